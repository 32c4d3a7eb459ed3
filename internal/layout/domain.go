package layout

import (
	"fmt"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// The domain types.
const (
	TypeKVM      = "kvm"
	TypeEmulated = "qemu"
)

func (m *Machine) domainXML(facts Facts) (*libvirtxml.Domain, error) {
	record, built := m.Record, m.Record.Build
	memory := uint(roundUp(uint64(m.Spec.Memory), 1<<20) >> 10)
	domain := &libvirtxml.Domain{
		Name:     DomainName(record.Project, record.Name),
		UUID:     record.UUID(),
		Memory:   &libvirtxml.DomainMemory{Value: memory, Unit: "KiB"},
		VCPU:     &libvirtxml.DomainVCPU{Value: m.Spec.CPUs},
		Features: &libvirtxml.DomainFeatureList{ACPI: &libvirtxml.DomainFeature{}},
		Clock:    &libvirtxml.DomainClock{Offset: "utc"},
		OnReboot: "restart",
	}
	kvm := m.Spec.Accel == spec.AccelKVM || m.Spec.Nested || m.Spec.Accel != spec.AccelTCG && facts.KVM && built.Arch == facts.Arch
	domain.Type, domain.CPU = processor(kvm, built.Arch)
	setFirmware(domain, built)
	if m.Seed != nil {
		traitsOf[m.Record.Build.Kind].announceSeed(domain, m.Seed.Path())
	}
	if len(m.Spec.Mounts) > 0 {
		// virtiofsd maps the guest's memory.
		domain.MemoryBacking = &libvirtxml.DomainMemoryBacking{
			MemorySource: &libvirtxml.DomainMemorySource{Type: "memfd"},
			MemoryAccess: &libvirtxml.DomainMemoryAccess{Mode: "shared"},
		}
	}
	var err error
	if domain.Devices, err = m.devices(facts); err != nil {
		return nil, err
	}
	if err := mergeUserXML(domain, m.Spec.DomainXML); err != nil {
		return nil, fmt.Errorf("domain_xml: %w", err)
	}
	ensureVideo(domain)
	if record.Backend == "" { // a job needs none, but must have the hardware of a workspace to share its template
		addHotplugBridge(domain)
	}
	if SetRecord(domain, record); record.decidesBoot() {
		setBootOrder(domain, record)
	}
	if m.Arrival != nil && m.Arrival.bootMode() != BootModeOf(domain) && record.BMC != nil {
		domain = WithBMCState(domain, BMCState{Mode: m.Arrival.bootMode()})
	}
	return domain, nil
}

func processor(kvm bool, arch spec.Arch) (domainType string, cpu *libvirtxml.DomainCPU) {
	switch {
	case kvm:
		return TypeKVM, &libvirtxml.DomainCPU{Mode: "host-passthrough"}
	case arch == spec.ARM64:
		// The maximum Arm CPU signs pointers, which is very slow to emulate.
		return TypeEmulated, &libvirtxml.DomainCPU{Mode: "custom", Model: &libvirtxml.DomainCPUModel{Value: "cortex-a72"}}
	}
	return TypeEmulated, &libvirtxml.DomainCPU{Mode: "maximum"}
}

func setFirmware(domain *libvirtxml.Domain, built Built) {
	arch, machine := Platform(built.Arch)
	domain.OS = &libvirtxml.DomainOS{Type: &libvirtxml.DomainOSType{Type: "hvm", Arch: arch, Machine: machine}}
	if built.Arch == spec.AMD64 {
		domain.Features.APIC = &libvirtxml.DomainFeatureAPIC{}
	}
	if built.Firmware == spec.BIOS {
		// The BIOS then says in the console log that it found nothing to boot.
		domain.OS.BIOS = &libvirtxml.DomainBIOS{UseSerial: "yes"}
		return
	}
	features := []libvirtxml.DomainOSFirmwareFeature{{Name: "enrolled-keys", Enabled: "no"}, {Name: "secure-boot", Enabled: "no"}}
	if built.SecureBoot {
		features[0].Enabled, features[1].Enabled = "yes", "yes"
		if built.Arch == spec.AMD64 {
			domain.Features.SMM = &libvirtxml.DomainFeatureSMM{State: "on"}
		}
	}
	domain.OS.Firmware, domain.OS.FirmwareInfo = "efi", &libvirtxml.DomainOSFirmwareInfo{Features: features}
}
