package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"libvirt.org/go/libvirtxml"
)

// Identity is what a machine keeps when it is adopted, renamed, moved or restored.
// Each part that is empty follows from its record's names and id.
type Identity struct {
	UUID       string `xml:"uuid,attr,omitempty" json:"uuid"`
	InstanceID string `xml:"instance-id,attr,omitempty" json:"instance_id"`
	SeedID     string `xml:"seed-id,attr,omitempty" json:"seed_id"`
	// Former are the names that it has had, as PROJECT.MACHINE. Its volumes have the first.
	Former []string `xml:"former" json:"-"`
	// Hostnames are those that its guest may still have.
	Hostnames []string `xml:"hostname" json:"former_hostnames,omitempty"`
	// Serials are those of the data disks that the guest knows by another than their name.
	Serials []DiskSerial `xml:"serial" json:"-"`
}

// DiskSerial is what a guest knows a data disk by.
type DiskSerial struct {
	Disk   string `xml:"disk,attr"`
	Serial string `xml:"value,attr"`
}

// Names are a volume's project, machine and data disk.
type Names struct{ Project, Machine, Disk string }

func (r Record) identity() Identity { return *cmp.Or(r.Identity, new(Identity)) }

// StoredAs has the names that the machine's volumes are made with.
func (r Record) StoredAs() Names {
	if former := r.identity().Former; len(former) > 0 {
		project, machine, _ := strings.Cut(former[0], ".")
		return Names{Project: project, Machine: machine}
	}
	return Names{Project: r.Project, Machine: r.Name}
}

func (r Record) formerHostnames() []string { return r.identity().Hostnames }

// DueName is the name that a renamed machine's domain is yet to get. It is empty if there is none.
func (r Record) DueName(domain *libvirtxml.Domain) string {
	if due := DomainName(r.Project, r.Name); due != domain.Name && slices.Contains(r.identity().Former, domain.Name) {
		return due
	}
	return ""
}

// serialOf keeps the serial that a guest knows, unless the manifest gives one.
func (m *Machine) serialOf(volume Volume) string {
	disk := m.DiskSpec(volume)
	for _, known := range m.Record.identity().Serials {
		if known.Disk == disk.Name && disk.Serial == disk.Name {
			return known.Serial
		}
	}
	return disk.Serial
}

// Stored has the names in the volume's file name.
func (n VolumeName) Stored() Names {
	return Names{cmp.Or(n.StoredAs.Project, n.Project), cmp.Or(n.StoredAs.Machine, n.Machine), cmp.Or(n.StoredAs.Disk, n.Disk)}
}

// Renamed returns the same file under other names.
func (n VolumeName) Renamed(to Names) VolumeName {
	ifChanged := func(stored, now string) string { return map[bool]string{true: stored}[stored != now] }
	stored := n.Stored()
	n.Project, n.Machine, n.Disk = to.Project, to.Machine, to.Disk
	n.StoredAs = Names{ifChanged(stored.Project, to.Project), ifChanged(stored.Machine, to.Machine), ifChanged(stored.Disk, to.Disk)}
	return n
}

// NameMarker is the volume that says what the volumes with this one's machine and id are called. The highest turn counts.
func (n VolumeName) NameMarker(turn int, project, machine string) VolumeName {
	n.Role, n.Disk, n.StoredAs.Disk, n.Extension = RoleName, "", "", fmt.Sprint(turn, "_", project, "_", machine)
	return n
}

// CalledMarker is NameMarker for a data disk's own name.
func (n VolumeName) CalledMarker(turn int, disk string) VolumeName {
	n.Role, n.Extension = RoleCalled, fmt.Sprint(turn, "_", disk)
	return n
}

// Marked reads a NameMarker or a CalledMarker. turn is zero for any other volume.
func (n VolumeName) Marked() (turn int, names Names) {
	parts := strings.Split(n.Extension, "_")
	turn, _ = strconv.Atoi(parts[0]) // what is no number is no marker
	switch {
	case n.Role == RoleName && len(parts) == 3:
		return turn, Names{Project: parts[1], Machine: parts[2]}
	case n.Role == RoleCalled && len(parts) == 2:
		return turn, Names{Disk: parts[1]}
	}
	return 0, Names{}
}

// Renaming is the new names of one machine.
type Renaming struct {
	Project, Machine string
	// Disks maps the old name of a data disk to its new one.
	Disks map[string]string
}

// Apply returns a machine's definition with the new names in its record and devices. The domain's own name stays.
func (to Renaming) Apply(definition *libvirtxml.Domain) *libvirtxml.Domain {
	renamed, record := clone(definition), recordIn(definition)
	identity := record.identity()
	if record.Backend == "" {
		identity.UUID = record.UUID()
	} else { // the backend may make the domain anew, with another UUID
		record.BackendKey = record.StateKey()
	}
	if to.Project != record.Project || to.Machine != record.Name {
		identity.Former = append(slices.Clone(identity.Former), DomainName(record.Project, record.Name))
		identity.Hostnames = append(slices.Clone(identity.Hostnames), record.Name)
	}
	for i, disk := range renamed.Devices.Disks {
		if name := to.Disks[strings.TrimPrefix(aliasName(disk.Alias), dataAliasPrefix)]; name != "" && isData(disk) {
			renamed.Devices.Disks[i].Alias = alias(dataAliasPrefix + name)
			identity.Serials = append(slices.DeleteFunc(slices.Clone(identity.Serials), func(s DiskSerial) bool { return s.Disk == name || to.Disks[s.Disk] == name }),
				DiskSerial{name, disk.Serial})
		}
	}
	moveNICs(renamed, &record, to.Project)
	record.Project, record.Name, record.Identity = to.Project, to.Machine, &identity
	SetRecord(renamed, record)
	return renamed
}

// moveNICs takes them from the networks of the record's project to those of another.
func moveNICs(definition *libvirtxml.Domain, record *Record, to string) {
	move := func(network *string) {
		if name, ours := declaredName(record.Project, *network); ours {
			*network = OwnNetworkName(to, name)
		}
	}
	record.NICs = slices.Clone(record.NICs)
	for i := range record.NICs {
		move(&record.NICs[i].Network)
	}
	for _, nic := range definition.Devices.Interfaces {
		if NetworkOf(nic) != "" {
			move(&nic.Source.Network.Network)
		}
	}
}

// WithNamesOf gives a definition that came back from a snapshot what a renaming has changed since.
func WithNamesOf(restored, present *libvirtxml.Domain) *libvirtxml.Domain {
	named := clone(restored)
	if recordIn(present).Identity == nil {
		return named
	}
	named.Name = present.Name
	if present.OS != nil && named.OS != nil && present.OS.NVRam != nil {
		named.OS.NVRam = present.OS.NVRam
	}
	for i, disk := range named.Devices.Disks {
		for _, now := range present.Devices.Disks {
			if isData(disk) && isData(now) && DiskPath(now) == DiskPath(disk) {
				named.Devices.Disks[i].Alias = now.Alias
			}
		}
	}
	return named
}

// OnPresentNetworks returns a snapshot whose NICs have left the networks that are gone for those that they are on now. It is nil if none has to.
func OnPresentNetworks(snapshot libvirtxml.DomainSnapshot, present *libvirtxml.Domain, networks []*libvirtxml.Network) *libvirtxml.DomainSnapshot {
	if snapshot.Domain == nil {
		return nil
	}
	changed := false
	snapshot.Domain = clone(snapshot.Domain)
	for i, nic := range snapshot.Domain.Devices.Interfaces {
		for _, now := range present.Devices.Interfaces {
			if NetworkOf(nic) != "" && findNetwork(networks, NetworkOf(nic)) == nil && nic.MAC.Address == now.MAC.Address {
				snapshot.Domain.Devices.Interfaces[i].Source, changed = now.Source, true
			}
		}
	}
	return map[bool]*libvirtxml.DomainSnapshot{true: &snapshot}[changed]
}

// WithVariablesAt returns a definition that keeps its UEFI variables in that file.
func WithVariablesAt(definition *libvirtxml.Domain, file string) *libvirtxml.Domain {
	pinned := clone(definition)
	if store := pinned.OS.VarStore; store != nil {
		store.Path = file
		return pinned
	}
	pinned.OS.NVRam = cmp.Or(pinned.OS.NVRam, new(libvirtxml.DomainNVRam))
	pinned.OS.NVRam.NVRam, pinned.OS.NVRam.Source = file, nil
	return pinned
}
