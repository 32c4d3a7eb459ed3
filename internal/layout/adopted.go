package layout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// AdoptedRecord is the record that takes a domain in as it is, for the entry that stands for it.
func AdoptedRecord(domain *libvirtxml.Domain, entry *spec.Workspace, facts Facts) (Record, error) {
	if domain.OS == nil || domain.OS.Type == nil || domain.Devices == nil || domain.VCPU == nil {
		return Record{}, errors.New("its definition lacks <os>, <vcpu> or <devices>")
	}
	arch := ArchOf(strings.Replace(domain.OS.Type.Arch, "i686", "x86_64", 1))
	if arch == "" {
		return Record{}, fmt.Errorf("its architecture is %s, and virtspace manages only amd64 and arm64", domain.OS.Type.Arch)
	}
	built := Built{Kind: KindAdopted, Arch: arch, Pool: facts.Pool}
	built.Firmware, built.SecureBoot = BootModeOf(domain).Firmware()
	return Record{
		Version: NewestRecordVersion, Project: facts.Project, Name: entry.Name, Group: entry.Name, ID: facts.NewID(entry.Name), Origin: facts.Origin,
		Build: built, NICs: nicsOf(domain), User: entry.User, TimeoutSeconds: int64(entry.Agent.Timeout.Seconds()), Stopped: entry.Stopped,
		Identity: &Identity{UUID: strings.ToLower(domain.UUID)},
	}, nil
}

func nicsOf(domain *libvirtxml.Domain) (nics []NIC) {
	for _, device := range domain.Devices.Interfaces {
		if device.MAC == nil {
			continue
		}
		nic := NIC{MAC: strings.ToLower(device.MAC.Address), Network: NetworkOf(device)}
		if device.Source != nil && device.Source.Bridge != nil {
			nic.Bridge = device.Source.Bridge.Bridge
		}
		nics = append(nics, nic)
	}
	return nics
}

// adoptedAspects are all that the manifest decides of an adopted machine.
var adoptedAspects = []string{"cpus", "memory", "consoles"}

func aspectsOf(record Record) []aspect {
	if record.Build.Kind != KindAdopted {
		return aspects
	}
	return slices.DeleteFunc(slices.Clone(aspects), func(a aspect) bool { return !slices.Contains(adoptedAspects, a.field) })
}

var errNothingToAdopt = errors.New("it has `adopted: true`, so there is no image to make it from\n" +
	"fix: bring its VM in with `virtspace adopt` or `virtspace restore`, or take it out of the manifest")

// wireAdopted takes the NICs that the machine has. One that arrives is given the networks of the host that it comes to.
func (s *seat) wireAdopted(facts Facts) error {
	s.frozen = true
	switch definition := facts.Definitions[s.host.Name]; {
	case facts.Arrival.Of(s.host.Name):
		s.nics = facts.Arrival.adoptedNICs(facts.Project)
		for _, nic := range s.nics {
			if nic.Network != "" && findNetwork(facts.Networks, nic.Network) == nil {
				return fmt.Errorf("it is on the network %s, which this host lacks: make one of that name with `virsh net-define`", nic.Network)
			}
		}
	case s.existing() && s.record.Build.Kind == KindAdopted && definition != nil:
		s.nics = nicsOf(definition)
	case s.existing():
		s.nics = s.record.NICs
	case s.selected:
		return errNothingToAdopt
	}
	if len(s.nics) == 0 {
		s.nics = nil
	}
	return nil
}

// decideAdopted starts from the definition that the machine has, or comes with.
func (m *Machine) decideAdopted(seat *seat, facts Facts) (err error) {
	built := &m.Record.Build
	if m.Arrival != nil {
		*built = m.Arrival.built(Built{Kind: KindAdopted, Pool: facts.Pool})
		m.Extras = m.Arrival.extras(m.Record)
		m.Domain = m.Arrival.transplant(m, facts)
	} else {
		*built, m.Domain = seat.record.Build, clone(facts.Definitions[seat.host.Name])
	}
	if cpus := m.Spec.CPUs; cpus != 0 && cpus != m.Domain.VCPU.Value {
		if m.Domain.VCPU, m.Domain.VCPUs = (&libvirtxml.DomainVCPU{Value: cpus}), nil; m.Domain.CPU != nil {
			m.Domain.CPU.Topology = nil
		}
	}
	if memory := spec.Size(roundUp(uint64(m.Spec.Memory), 1<<20)); memory != 0 && memory != MemoryOf(m.Domain) {
		m.Domain.Memory, m.Domain.CurrentMemory = &libvirtxml.DomainMemory{Value: uint(memory >> 10), Unit: "KiB"}, nil
	}
	if built.Agent = !m.Spec.Agent.Disabled; built.Agent {
		built.Tools = cmp.Or(built.Tools, facts.Pool.PathOf(facts.Tools))
		m.Settings = new(m.Record.Volume(RoleSettings, "", FormatRaw))
		m.Settings.Size = protocol.SettingsCapacity
		err = cmp.Or(m.decideSettings(facts), addAgentDevices(m.Domain, built.Tools, m.Settings.Path()))
	} else {
		built.Tools, m.Domain = "", WithoutOurDevices(m.Domain)
	}
	SetRecord(m.Domain, m.Record)
	return err
}

func addAgentDevices(domain *libvirtxml.Domain, tools, settings string) error {
	devices := domain.Devices
	for _, disk := range []libvirtxml.DomainDisk{readOnlyDisk(tools, protocol.SerialTools), readOnlyDisk(settings, protocol.SerialSettings)} {
		if matchingDisk(domain, disk) == nil {
			devices.Disks = append(devices.Disks, withFreeTarget(disk, domain))
		}
	}
	if slices.ContainsFunc(devices.Consoles, func(c libvirtxml.DomainConsole) bool { return aliasName(c.Alias) == AgentConsole }) {
		return nil
	}
	var ours libvirtxml.DomainDeviceList
	addConsoles(&ours, nil, true)
	theirs := len(slices.DeleteFunc(slices.Clone(devices.Consoles), func(c libvirtxml.DomainConsole) bool { return c.Target == nil || c.Target.Type != "virtio" }))
	if theirs > 1 {
		return errors.New("the agent needs the second virtio console, which this VM uses for something else: remove that with `virsh edit`")
	}
	ours.Consoles[1].Alias = alias(aliasPrefix + "first-console")
	devices.Consoles = append(devices.Consoles, ours.Consoles[1+theirs:]...)
	return nil
}

// WithoutOurDevices returns an adopted machine's definition without what the agent has needed.
func WithoutOurDevices(definition *libvirtxml.Domain) *libvirtxml.Domain {
	bare := clone(definition)
	bare.Devices.Disks = slices.DeleteFunc(bare.Devices.Disks, func(d libvirtxml.DomainDisk) bool { return managed(d.Alias) })
	bare.Devices.Consoles = slices.DeleteFunc(bare.Devices.Consoles, func(c libvirtxml.DomainConsole) bool { return managed(c.Alias) })
	return bare
}

// Released returns an adopted machine's definition with nothing of virtspace's in it.
func Released(definition *libvirtxml.Domain) *libvirtxml.Domain {
	released := WithoutOurDevices(definition)
	for _, namespace := range []string{RecordNamespace, HostKeysNamespace, LeaseNamespace, FailureNamespace, string(SignAsleep)} {
		if ours := findElement(released.Metadata.XML, namespace); ours != "" {
			released.Metadata.XML = strings.Replace(released.Metadata.XML, ours, "", 1)
		}
	}
	if strings.TrimSpace(released.Metadata.XML) == "" {
		released.Metadata = nil
	}
	return released
}
