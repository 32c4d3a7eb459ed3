package layout

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/uuid"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// Portrait describes a machine apart from its host, so that it can be made again around its disks.
// One from an archive is not trusted: nothing in it names a file or a device of the host.
type Portrait struct {
	Project  string   `json:"project"`
	Name     string   `json:"name"`
	Identity Identity `json:"identity"`

	Kind       Kind          `json:"kind"`
	Image      string        `json:"image"`
	Agent      bool          `json:"agent"`
	User       string        `json:"user"`
	Arch       spec.Arch     `json:"arch"`
	Firmware   spec.Firmware `json:"firmware"`
	SecureBoot bool          `json:"secure_boot"`
	TPM        bool          `json:"tpm"`
	CPUs       uint          `json:"cpus"`
	Memory     spec.Size     `json:"memory_bytes"`
	Autostart  bool          `json:"autostart"`
	Stopped    bool          `json:"stopped"`
	Timeout    int64         `json:"timeout_seconds"`

	Disks   []PortraitDisk `json:"disks"`
	NICs    []PortraitNIC  `json:"nics"`
	Network NetworkOutline `json:"network"`
	// Networks has the named ones that it is on.
	Networks map[string]NetworkOutline `json:"networks,omitempty"`
	Role     string                    `json:"role,omitempty"`
	Boot     []spec.BootDevice         `json:"boot,omitempty"`
	HostKeys []string                  `json:"host_keys,omitempty"`
	// LeftOut describes what the machine has beyond all this.
	LeftOut []string `json:"left_out,omitempty"`

	// These are files of their own in an archive. Each may be nil.
	Definition *libvirtxml.Domain `json:"-"`
	Seed       []byte             `json:"-"`
	Settings   *protocol.Settings `json:"-"`
}

// DiskUse is what a disk is to its machine.
type DiskUse string

// The uses.
const (
	UseRoot DiskUse = "root"
	UseData DiskUse = "data"
	// UseExtra was attached by hand, or came with an adopted VM. Its name is its target.
	UseExtra DiskUse = "extra"
)

// PortraitDisk is a disk that the guest can write to.
type PortraitDisk struct {
	Use    DiskUse  `json:"use"`
	Name   string   `json:"name"`
	Target string   `json:"target"`
	Serial string   `json:"serial,omitempty"`
	Bus    spec.Bus `json:"bus,omitempty"`
	WWN    string   `json:"wwn,omitempty"`
	Size   uint64   `json:"size_bytes"`
	Keep   bool     `json:"keep"`
	// Since is the id of the backup that this one holds the changes from. It is empty for a whole disk.
	Since string `json:"since,omitempty"`
}

// Label tells it from the machine's other disks.
func (d PortraitDisk) Label() string {
	if d.Use == UseRoot {
		return string(UseRoot)
	}
	return string(d.Use) + "-" + d.Name
}

// PortraitNIC is on one of its project's networks, unless it names another or a bridge.
type PortraitNIC struct {
	MAC     string       `json:"mac"`
	Network string       `json:"network,omitempty"`
	Bridge  string       `json:"bridge,omitempty"`
	IP      netip.Addr   `json:"ip,omitzero"`
	Subnet  netip.Prefix `json:"subnet,omitzero"`
	// Joins is the key of that one under `networks:`.
	Joins string       `json:"joins,omitempty"`
	IPv6  netip.Prefix `json:"ipv6,omitzero"`
}

// NetworkOutline is what decides whom a machine can reach on its project's own network.
type NetworkOutline struct {
	Mode         spec.NetworkMode `json:"mode,omitempty"`
	InternetOnly bool             `json:"internet_only"`
	NoIPv4       bool             `json:"no_ipv4,omitempty"`
	IPv6         bool             `json:"ipv6,omitempty"`
	NoDHCP       bool             `json:"no_dhcp,omitempty"`
	MTU          int              `json:"mtu,omitempty"`
}

// addNetwork describes one of the project's own, if the machine is on it.
func (p *Portrait) addNetwork(network *libvirtxml.Network) {
	read := NetworkSpecOf(network, nil)
	outline := NetworkOutline{read.Mode, p.Network.InternetOnly, read.NoIPv4, read.IPv6, read.NoDHCP, read.MTU}
	if read.Name == "" {
		p.Network = outline
	} else if slices.ContainsFunc(p.NICs, func(nic PortraitNIC) bool { return nic.Joins == read.Name }) {
		p.Networks[read.Name] = outline
	}
}

// PortraitOf describes all but the disks' sizes, the seed and the settings. networks are the project's own.
func PortraitOf(definition *libvirtxml.Domain, networks []*libvirtxml.Network) (*Portrait, error) {
	record := recordIn(definition)
	built := record.Build
	p := &Portrait{
		Project: record.Project, Name: record.Name, Definition: definition,
		Identity: Identity{UUID: record.UUID(), InstanceID: record.InstanceID(), SeedID: record.SeedID(), Hostnames: record.formerHostnames()},
		Kind:     cmp.Or(built.Kind, KindCloudInit), Image: built.Image.Source, Agent: built.Agent, User: record.User, Arch: built.Arch, Firmware: built.Firmware,
		SecureBoot: built.SecureBoot, CPUs: definition.VCPU.Value, Memory: MemoryOf(definition), Stopped: record.Stopped, Timeout: record.TimeoutSeconds,
		TPM:     slices.ContainsFunc(definition.Devices.TPMs, isEmulated),
		Network: NetworkOutline{InternetOnly: egressParameters(definition) != nil},
		LeftOut: notCarried(definition, record), Networks: map[string]NetworkOutline{}, Role: record.Role, Boot: record.Boot,
	}
	if mode := BMCStateOf(definition).Mode; mode != "" {
		p.Firmware, p.SecureBoot = mode.Firmware()
	}
	nics := record.NICs
	if built.Kind == KindAdopted {
		nics = nicsOf(definition)
	}
	for _, nic := range nics {
		described := PortraitNIC{MAC: nic.MAC, Network: nic.Network, Bridge: nic.Bridge, IP: nic.IP, Subnet: nic.Subnet}
		if name, ours := declaredName(record.Project, nic.Network); ours && built.Kind != KindAdopted {
			described.Network, described.Joins = "", name
		} else if nic.Network == "" && nic.Bridge == "" {
			continue
		}
		if nic.IP6.IsValid() {
			described.IPv6 = netip.PrefixFrom(nic.IP6, nic.Subnet6.Bits())
		}
		p.NICs = append(p.NICs, described)
	}
	for _, network := range networks {
		p.addNetwork(network)
	}
	for _, disk := range OwnDisks(definition) {
		described := PortraitDisk{Use: UseExtra, Name: disk.Target.Dev, Target: disk.Target.Dev, Serial: disk.Serial, Keep: true}
		if name, data := strings.CutPrefix(aliasName(disk.Alias), dataAliasPrefix); data {
			described.Use, described.Name, described.Keep = UseData, name, false
		} else if root := DiskOf(definition, record.Root()); root != nil && root.Target.Dev == disk.Target.Dev {
			described.Use, described.Name, described.Keep = UseRoot, "", false
		}
		if described.Use != UseExtra && disk.Target.Bus != string(spec.BusVirtio) {
			described.Bus, described.WWN = spec.Bus(disk.Target.Bus), wwnOf(disk)
		}
		p.Disks = append(p.Disks, described)
	}
	var err error
	p.HostKeys, err = HostKeysOf(definition)
	return p, err
}

func isEmulated(tpm libvirtxml.DomainTPM) bool {
	return tpm.Backend != nil && tpm.Backend.Emulator != nil
}

// OwnDisks are those that a guest writes to, and shares with no other.
func OwnDisks(domain *libvirtxml.Domain) []libvirtxml.DomainDisk {
	return slices.DeleteFunc(slices.Clone(domain.Devices.Disks), func(d libvirtxml.DomainDisk) bool { return !isOwnDisk(d) })
}

func isOwnDisk(d libvirtxml.DomainDisk) bool {
	return cmp.Or(d.Device, "disk") == "disk" && d.Source != nil && d.Target != nil && d.ReadOnly == nil && d.Shareable == nil
}

// notCarried lists what belongs to the host, or to no one guest.
func notCarried(definition *libvirtxml.Domain, record Record) (left []string) {
	devices := definition.Devices
	for _, disk := range devices.Disks {
		if path := DiskPath(disk); !isOwnDisk(disk) && path != "" && (!managed(disk.Alias) || disk.Device == "cdrom") {
			left = append(left, "the read-only or shared disk "+path)
		}
	}
	for _, share := range devices.Filesystems {
		if share.Source != nil && share.Source.Mount != nil {
			left = append(left, "the host's folder "+share.Source.Mount.Dir)
		}
	}
	isOurs := ourNICs(record)
	for _, nic := range devices.Interfaces {
		if !isOurs(nic) && record.Build.Kind != KindAdopted || NetworkOf(nic) == "" && (nic.Source == nil || nic.Source.Bridge == nil) {
			left = append(left, "the NIC "+describeNIC(nic))
		}
	}
	for _, other := range []struct {
		has  bool
		what string
	}{
		{len(devices.Hostdevs) > 0, "the host's PCI and USB devices"},
		{slices.ContainsFunc(devices.TPMs, func(tpm libvirtxml.DomainTPM) bool { return !isEmulated(tpm) }), "the host's TPM"},
		{record.DomainXML != "", "what domain_xml adds"},
		{definition.QEMUCommandline != nil || definition.OS.Kernel != "", "QEMU's extra arguments, or a kernel on the host"},
	} {
		if other.has {
			left = append(left, other.what)
		}
	}
	return left
}

const (
	mostPortraitDisks = 64
	// LargestDisk is the most that a disk of an archive may hold.
	LargestDisk = 64 << 40
)

// Check refuses what no machine could be. What goes into a manifest's entry is checked as that is parsed.
func (p *Portrait) Check() error {
	_, badUUID := uuid.Parse(p.Identity.UUID)
	_, knownKind := traitsOf[p.Kind]
	switch {
	case spec.CheckName(p.Name) != nil || spec.CheckProjectName(p.Project) != nil || badUUID != nil:
		return errors.New("its name or its UUID is not valid")
	case !knownKind:
		return fmt.Errorf("its kind, %.40q, is not known", p.Kind)
	case len(p.Disks) == 0 || len(p.Disks) > mostPortraitDisks:
		return fmt.Errorf("it has %d disks, and may have from 1 to %d", len(p.Disks), mostPortraitDisks)
	case p.Arch != spec.AMD64 && p.Arch != spec.ARM64, p.Firmware != spec.BIOS && p.Firmware != spec.UEFI:
		return errors.New("its architecture or its firmware is not known")
	}
	for _, nic := range p.NICs {
		if mac, err := net.ParseMAC(nic.MAC); err != nil || mac.String() != nic.MAC || nic.IP.Is6() ||
			nic.IPv6.IsValid() && (nic.IPv6.Bits() != 64 || !nic.IPv6.Addr().Is6() || !nic.IPv6.Addr().IsGlobalUnicast()) {
			return errors.New("a NIC's address is not valid")
		}
	}
	if slices.ContainsFunc(p.HostKeys, func(key string) bool { return len(strings.Fields(key)) != 2 || strings.ContainsAny(key, "\r\n") }) {
		return errors.New("a host key is not valid")
	}
	labels := map[string]bool{}
	for _, disk := range p.Disks {
		named := disk.Use == UseRoot && p.Kind != KindAdopted || (disk.Use == UseExtra || disk.Use == UseData && p.Kind != KindAdopted) && spec.CheckName(disk.Name) == nil
		if !named || labels[disk.Label()] || disk.Size == 0 || disk.Size > LargestDisk {
			return fmt.Errorf("its disk %.80q is listed twice, has no valid name, or has a size outside the limit of %s", disk.Label(), spec.Size(LargestDisk))
		}
		labels[disk.Label()] = true
	}
	if !labels[string(UseRoot)] && p.Kind != KindAdopted {
		return errors.New("it has no root disk")
	}
	return nil
}
