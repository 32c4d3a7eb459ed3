package layout

import (
	"cmp"
	"encoding/xml"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"
)

// Origin is the folder that a machine's manifest was in. It is zero for a machine that a program asked for.
type Origin struct {
	Folder string `xml:"folder,attr" json:"folder"`
	// Client tells apart computers that have a folder of that name, and Computer is for people to read.
	Client   string `xml:"client,attr" json:"client"`
	Computer string `xml:"computer,attr,omitempty" json:"computer"`
}

func (o Origin) String() string {
	switch {
	case o.Folder == "":
		return "a program that named no folder"
	case o.Computer == "":
		return o.Folder
	}
	return o.Folder + " on " + o.Computer
}

// OriginKey is the same for two origins if they are the same folder on the same computer.
type OriginKey string

// Key is short enough for a volume's name.
func (o Origin) Key() OriginKey {
	if o.Folder == "" {
		return "none"
	}
	return OriginKey(Digest("origin", o.Client, o.Folder)[:12])
}

// Place is one pool of one host. Several places can share a folder, by NFS or a symbolic link.
type Place string

// PlaceOf takes any UUID that only this host has.
func PlaceOf(hostUUID string, pool Pool) Place {
	return Place(Digest("place", hostUUID, pool.Name, pool.Path)[:12])
}

// OwnerMark is the volume that says whose the volumes with this one's machine and id are.
func (n VolumeName) OwnerMark(place Place, origin OriginKey) VolumeName {
	n.Role, n.Disk, n.StoredAs.Disk, n.Extension = RoleOwner, "", "", string(place)+"-"+string(origin)
	return n
}

// Owner reads the name of an owner mark.
func (n VolumeName) Owner() (Place, OriginKey) {
	place, origin, _ := strings.Cut(n.Extension, "-")
	return Place(place), OriginKey(origin)
}

// Farewell is what a machine leaves in the owner marks of its kept disks, since its record goes with it.
type Farewell struct {
	Version int    `json:"version"`
	Origin  Origin `json:"origin"`
	// Disks names its data disks, in the order in which the guest saw them.
	Disks []string `json:"disks"`
	// Record is set for a machine with an Identity, which its volumes' names do not tell.
	// Such a one leaves its farewell at once, since `virsh undefine` would give it no time to.
	Record string `json:"record,omitempty"`
}

// FarewellOf is that of the machine with this record and definition.
func FarewellOf(record Record, definition *libvirtxml.Domain) Farewell {
	farewell := Farewell{Version: RecordVersion, Origin: record.Origin, Disks: DataDiskNames(definition)}
	if record.Identity != nil {
		farewell.Record = Record{Name: record.Name, NICs: record.NICs, Identity: record.Identity}.Element()
	}
	return farewell
}

// Revived has the identity and the NICs for a machine that comes back with this root disk. It is nil if they follow from its names.
func (f Farewell) Revived(root VolumeName) *Record {
	var was Record
	_ = xml.Unmarshal([]byte(f.Record), &was) // without one, the names have to do
	stored, identity := root.Stored(), was.identity()
	if stored != (Names{Project: root.Project, Machine: root.Machine}) && len(identity.Former) == 0 {
		identity.Former = []string{DomainName(stored.Project, stored.Machine)}
	} else if was.Identity == nil {
		return nil
	}
	if former := cmp.Or(was.Name, stored.Machine); former != root.Machine {
		identity.Hostnames = append(slices.Clone(identity.Hostnames), former)
	}
	return &Record{Name: root.Machine, NICs: was.NICs, Identity: &identity}
}

// Claim is the volume that says which place put n in the folder.
func (n SharedName) Claim(place Place) SharedName {
	return SharedName{SharedClaim, string(place), n.Content()}
}
