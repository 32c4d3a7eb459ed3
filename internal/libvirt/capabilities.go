package libvirt

import (
	"context"
	"fmt"
	"slices"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Node has the calls that tell what the machine and its daemon can do.
type Node struct{ host *Host }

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
func (n *Node) Capabilities(ctx context.Context) (Capabilities, error) {
	var caps Capabilities
	err := n.host.call(ctx, "read the host's capabilities", func(l *rpc.Libvirt) error {
		text, err := l.ConnectGetCapabilities()
		if err != nil {
			return err
		}
		var parsed libvirtxml.Caps
		if err := parsed.Unmarshal(text); err != nil {
			return err
		}
		caps, err = interpretCapabilities(&parsed, expanderOf(l))
		return err
	})
	return caps, err
}

func interpretCapabilities(parsed *libvirtxml.Caps, expand cpuExpander) (Capabilities, error) {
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

func lacksVirtualization(cpu *libvirtxml.CapsHostCPU, expand cpuExpander) bool {
	listed := CPUFeatures{}
	for _, feature := range cpu.FeatureFlags {
		listed[feature.Name] = true
	}
	if listed.virtualizes() {
		return false
	}
	// If libvirt does not know this CPU, its offer of KVM stands.
	features := expand.featuresOf(cpu)
	return features != nil && !features.virtualizes()
}

// MachineSupport is what the host offers to one kind of domain.
type MachineSupport struct {
	UEFI, SecureBoot, TPM, Nested bool
	MaxCPUs                       uint
	// CPU is what an x86 guest gets: the host's with KVM, or all that QEMU emulates.
	CPU CPUFeatures
}

// MachineSupport asks about domains of that architecture, machine type and domain type.
func (n *Node) MachineSupport(ctx context.Context, arch, machine, domainType string) (support MachineSupport, err error) {
	err = n.host.call(ctx, "read the host's domain capabilities", func(l *rpc.Libvirt) error {
		text, err := l.ConnectGetDomainCapabilities(nil, rpc.OptString{arch}, rpc.OptString{machine}, rpc.OptString{domainType}, 0)
		if err != nil {
			return err
		}
		var caps libvirtxml.DomainCaps
		if err := caps.Unmarshal(text); err != nil {
			return err
		}
		support = interpretDomainCapabilities(&caps, expanderOf(l))
		return nil
	})
	return support, err
}

func interpretDomainCapabilities(caps *libvirtxml.DomainCaps, expand cpuExpander) MachineSupport {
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
	features, virtualizes := guestCPU(caps, expand)
	support.CPU, support.Nested = features, virtualizes && caps.Domain == "kvm"
	return support
}

// Version is that of libvirt on the host, such as 9.0.0.
func (n *Node) Version(ctx context.Context) (version string, err error) {
	err = n.host.call(ctx, "read libvirt's version", func(l *rpc.Libvirt) error {
		v, err := l.ConnectGetLibVersion()
		version = fmt.Sprintf("%d.%d.%d", v/1e6, v/1e3%1e3, v%1e3)
		return err
	})
	return version, err
}

// EnforcesReadOnlyShares reports a libvirt that passes a share's <readonly/> on to virtiofsd. Older ones refuse it.
func (n *Node) EnforcesReadOnlyShares(ctx context.Context) (bool, error) {
	return n.atLeast(ctx, 11_000_000)
}

// HasNVMeDisks reports a libvirt that can emulate them.
func (n *Node) HasNVMeDisks(ctx context.Context) (bool, error) { return n.atLeast(ctx, 11_005_000) }

func (n *Node) atLeast(ctx context.Context, first uint64) (is bool, err error) {
	err = n.host.call(ctx, "read libvirt's version", func(l *rpc.Libvirt) error {
		version, err := l.ConnectGetLibVersion()
		is = version >= first
		return err
	})
	return is, err
}
