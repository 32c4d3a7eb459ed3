package libvirt

import (
	"context"
	"encoding/xml"
	"fmt"
	"slices"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Capabilities is what a host can run. Architectures are spelled as libvirt
// spells them.
type Capabilities struct {
	Arch string
	// Emulators are the architectures that QEMU is installed for.
	Emulators []string
	// NoKVM says why KVM cannot be used, and is empty where it works.
	NoKVM string
	IOMMU bool
	// CPU describes the host's processor, for telling whether it has changed.
	CPU string
}

// Capabilities asks the host what it can run.
func (h *Host) Capabilities(ctx context.Context) (Capabilities, error) {
	var caps Capabilities
	err := h.call(ctx, "read the host's capabilities", func(l *rpc.Libvirt) error {
		text, err := l.ConnectGetCapabilities()
		if err != nil {
			return err
		}
		var parsed libvirtxml.Caps
		if err := parsed.Unmarshal(text); err != nil {
			return err
		}
		caps, err = interpretCapabilities(&parsed, func(cpu string) (string, error) {
			return l.ConnectBaselineCPU([]string{cpu}, rpc.ConnectBaselineCPUExpandFeatures)
		})
		return err
	})
	return caps, err
}

// interpretCapabilities calls expand to list all features of the host's CPU:
// the capabilities leave out those that its model implies, svm among them.
func interpretCapabilities(parsed *libvirtxml.Caps, expand func(cpu string) (string, error)) (Capabilities, error) {
	cpu := parsed.Host.CPU
	if cpu == nil {
		return Capabilities{}, fmt.Errorf("libvirt describes no host CPU")
	}
	caps := Capabilities{Arch: cpu.Arch, IOMMU: parsed.Host.IOMMU != nil && parsed.Host.IOMMU.Support == "yes"}
	caps.CPU = fmt.Sprint(cpu.Vendor, cpu.Model, cpu.FeatureFlags)
	offered := false
	for _, guest := range parsed.Guests {
		caps.Emulators = append(caps.Emulators, guest.Arch.Name)
		offered = offered || guest.Arch.Name == cpu.Arch &&
			slices.ContainsFunc(guest.Arch.Domains, func(d libvirtxml.CapsGuestDomain) bool { return d.Type == "kvm" })
	}
	switch {
	case cpu.Arch == "x86_64" && lacksVirtualization(cpu, expand):
		caps.NoKVM = "its CPU has neither vmx nor svm (turn on virtualization in the firmware, or nesting in the outer hypervisor)"
	case !offered:
		caps.NoKVM = "QEMU cannot open /dev/kvm (load kvm_intel or kvm_amd, and check the device's permissions)"
	}
	return caps, nil
}

func lacksVirtualization(cpu *libvirtxml.CapsHostCPU, expand func(cpu string) (string, error)) bool {
	if slices.ContainsFunc(cpu.FeatureFlags, func(f libvirtxml.CapsHostCPUFeatureFlag) bool { return isVirtualization(f.Name) }) {
		return false
	}
	text, err := xml.Marshal(cpu)
	if err != nil {
		return false
	}
	expanded, err := expand(string(text))
	var full libvirtxml.DomainCPU
	if err != nil || full.Unmarshal(expanded) != nil {
		return false // libvirt does not know this CPU, so its offer of KVM stands
	}
	return !slices.ContainsFunc(full.Features, func(f libvirtxml.DomainCPUFeature) bool {
		return isVirtualization(f.Name) && f.Policy != "disable"
	})
}

func isVirtualization(feature string) bool { return feature == "vmx" || feature == "svm" }

// MachineSupport is what the host offers to one kind of domain.
type MachineSupport struct {
	UEFI, SecureBoot, TPM, Nested bool
	MaxCPUs                       uint
}

// MachineSupport asks about domains of that architecture, machine type and domain type.
func (h *Host) MachineSupport(ctx context.Context, arch, machine, domainType string) (MachineSupport, error) {
	var caps libvirtxml.DomainCaps
	err := h.call(ctx, "read the host's domain capabilities", func(l *rpc.Libvirt) error {
		text, err := l.ConnectGetDomainCapabilities(nil, rpc.OptString{arch}, rpc.OptString{machine}, rpc.OptString{domainType}, 0)
		if err != nil {
			return err
		}
		return caps.Unmarshal(text)
	})
	if err != nil {
		return MachineSupport{}, err
	}
	return interpretDomainCapabilities(&caps), nil
}

func interpretDomainCapabilities(caps *libvirtxml.DomainCaps) MachineSupport {
	offers := func(enums []libvirtxml.DomainCapsEnum, name, value string) bool {
		return slices.ContainsFunc(enums, func(e libvirtxml.DomainCapsEnum) bool { return e.Name == name && slices.Contains(e.Values, value) })
	}
	var support MachineSupport
	if caps.VCPU != nil {
		support.MaxCPUs = caps.VCPU.Max
	}
	if caps.OS != nil {
		support.UEFI = offers(caps.OS.Enums, "firmware", "efi")
		support.SecureBoot = caps.OS.Loader != nil && offers(caps.OS.Loader.Enums, "secure", "yes")
	}
	if caps.Devices != nil {
		// A libvirt that is too old to say is left to try.
		support.TPM = caps.Devices.TPM == nil || offers(caps.Devices.TPM.Enums, "backendModel", "emulator")
	}
	if caps.CPU != nil && caps.Domain == "kvm" {
		for _, mode := range caps.CPU.Modes {
			support.Nested = support.Nested || mode.Name == "host-model" &&
				slices.ContainsFunc(mode.Features, func(f libvirtxml.DomainCapsCPUFeature) bool { return isVirtualization(f.Name) && f.Policy == "require" })
		}
	}
	return support
}

// Version is that of libvirt on the host, such as 9.0.0.
func (h *Host) Version(ctx context.Context) (version string, err error) {
	err = h.call(ctx, "read libvirt's version", func(l *rpc.Libvirt) error {
		v, err := l.ConnectGetLibVersion()
		version = fmt.Sprintf("%d.%d.%d", v/1e6, v/1e3%1e3, v%1e3)
		return err
	})
	return version, err
}
