package state

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Proof is what shows that a volume belongs to the host and pool that list it. Its name does
// not: by NFS or a symbolic link, several may list the same folder.
type Proof int

const (
	// Unproven volumes have no owner mark and no domain here. They were copied in, or made by the first release.
	Unproven Proof = iota
	// ProvenHere by an owner mark, or by a domain on this host.
	ProvenHere
	// ProvenElsewhere by the mark of another host or pool.
	ProvenElsewhere
)

// Volume is a volume whose name says that it is a machine's.
type Volume struct {
	libvirt.Volume
	Parsed layout.VolumeName
	Kept   bool
	Proof  Proof
	// Origin is empty if it is not known.
	Origin layout.OriginKey
	// marks are the owner marks of its machine, in its pool.
	marks []libvirt.Volume
}

// IsDisk is true of what may hold a user's data.
func (v Volume) IsDisk() bool {
	return v.Parsed.Role == layout.RoleRoot || v.Parsed.Role == layout.RoleData || v.Parsed.Role == layout.RoleKept
}

// IsDataDisk is true of a disk under `disks:`.
func (v Volume) IsDataDisk() bool {
	return v.IsDisk() && v.Parsed.Disk != "" && v.Parsed.Extension == layout.FormatQCOW2
}

// IsMark is true of a volume that only tells whose the others of its set are, or what they are called.
func (v Volume) IsMark() bool {
	return v.Parsed.Role == layout.RoleOwner || v.Parsed.Role == layout.RoleName || v.Parsed.Role == layout.RoleCalled
}

// KeepMarker is the volume that makes a data disk a kept one.
func (v Volume) KeepMarker() libvirt.Volume {
	return VolumeIn(layout.Pool{Name: v.Pool, Path: path.Dir(v.Path)}, v.Parsed.KeepMarker().String())
}

// Title names the volume in a message.
func (v Volume) Title() string {
	if v.IsDataDisk() {
		return "disk " + v.Parsed.Machine + "/" + v.Parsed.Disk
	}
	return "volume " + v.Name
}

// VolumeSet is the volumes of one machine in one pool, which share their owner marks.
type VolumeSet struct{ pool, project, machine, id string }

// Set is the one that the volume is in.
func (v Volume) Set() VolumeSet {
	return VolumeSet{v.Pool, v.Parsed.Project, v.Parsed.Machine, v.Parsed.ID}
}

// PlaceOf takes the pool for logs to stand for the host: virtspace makes it on each, so
// that it has a UUID of its own also where a shared pool's definition was copied.
func (s *Survey) PlaceOf(poolName string) layout.Place {
	pool := cmp.Or(s.Pool(poolName), new(libvirt.Pool))
	return layout.PlaceOf(cmp.Or(s.PoolAt(layout.LogPool.Path), pool).UUID, layout.Pool{Name: pool.Name, Path: pool.Path})
}

// sortOutVolumes decides whose each machine's volume is.
func (s *Survey) sortOutVolumes() {
	s.Owned, s.Foreign = map[string][]Volume{}, map[string][]Volume{}
	sets := map[VolumeSet][]Volume{}
	names := s.readNames()
	for _, volume := range s.Volumes {
		if s.Only != "" && !names.mayBeOf(volume.Name, s.Only) {
			continue
		}
		if name, ok := layout.ParseVolumeName(volume.Name); ok && !name.BackendsAlone() {
			if v := (Volume{Volume: volume, Parsed: names.current(name)}); s.Only == "" || v.Parsed.Project == s.Only {
				sets[v.Set()] = append(sets[v.Set()], v)
			}
		}
	}
	attached := map[string]*Machine{}
	s.defined = map[string]*Machine{}
	for _, m := range s.Machines {
		root := m.Root().Path()
		if disk := layout.DiskOf(m.Domain.Config, m.Root()); disk != nil {
			root = layout.DiskPath(*disk)
		}
		s.defined[m.Project+"."+m.ID], m.rootGone = m, s.Lacks(root)
		for _, path := range layout.PathsOf(m.Domain.Config) {
			attached[path] = m
		}
	}
	for key, volumes := range sets {
		whose := s.ownerOf(volumes, s.defined[key.project+"."+key.id], attached)
		into := map[bool]map[string][]Volume{false: s.Owned, true: s.Foreign}[whose.Proof == ProvenElsewhere]
		for _, v := range volumes {
			marked := slices.ContainsFunc(volumes, func(other Volume) bool { return other.Parsed == v.Parsed.KeepMarker() })
			v.Kept = v.Parsed.Role == layout.RoleKept || v.Parsed.Role == layout.RoleData && marked
			v.Proof, v.Origin, v.marks = whose.Proof, whose.Origin, whose.marks
			into[key.project] = append(into[key.project], v)
		}
	}
	for _, byProject := range []map[string][]Volume{s.Owned, s.Foreign} {
		for _, volumes := range byProject {
			slices.SortFunc(volumes, func(a, b Volume) int { return strings.Compare(a.Path, b.Path) })
		}
	}
}

// ownerOf fills in what the volumes of one set have in common. maker is the machine with their id, if this host has it.
func (s *Survey) ownerOf(volumes []Volume, maker *Machine, attached map[string]*Machine) (whose Volume) {
	here, folder := s.PlaceOf(volumes[0].Pool), path.Dir(volumes[0].Path)
	var user *Machine
	for _, v := range volumes {
		if m := attached[v.Path]; m != nil && m.Project == v.Parsed.Project && m.Name == v.Parsed.Machine {
			user = m
		}
		if v.Parsed.Role == layout.RoleOwner {
			place, origin := v.Parsed.Owner()
			whose.marks, whose.Origin = append(whose.marks, v.Volume), origin
			whose.Proof = max(whose.Proof, map[bool]Proof{true: ProvenHere, false: ProvenElsewhere}[place == here])
		}
	}
	switch {
	case maker != nil && (user != nil || maker.Build.Pool.Path == folder):
		whose.Proof, whose.Origin = ProvenHere, maker.OriginKey()
	case user != nil:
		whose.Proof, whose.Origin = ProvenHere, cmp.Or(whose.Origin, user.OriginKey())
	case folder == layout.LogPool.Path: // no other host has that folder
		whose.Proof = ProvenHere
	case maker != nil: // these are its volumes again, seen through another pool
		whose.Proof = ProvenElsewhere
	}
	return whose
}

// PlainVolumes drops what is known of their owners.
func PlainVolumes(volumes []Volume) (plain []libvirt.Volume) {
	for _, v := range volumes {
		plain = append(plain, v.Volume)
	}
	return plain
}

// Marking gives a set of volumes one owner mark, in place of those that it has.
type Marking struct {
	Mark libvirt.Volume
	Had  []libvirt.Volume
}

// MarkingOf marks a volume's set as this host's, this pool's and that origin's.
func (s *Survey) MarkingOf(volume Volume, origin layout.OriginKey) Marking {
	name := volume.Parsed.OwnerMark(s.PlaceOf(volume.Pool), origin).String()
	return Marking{libvirt.Volume{Pool: volume.Pool, Name: name, Path: path.Join(path.Dir(volume.Path), name)}, volume.marks}
}

// OwnerMarkOf is the mark that a new machine gets.
func (s *Survey) OwnerMarkOf(record layout.Record) libvirt.Volume {
	root := record.Root()
	return VolumeIn(root.Pool, root.Name.OwnerMark(s.PlaceOf(root.Pool.Name), record.Origin.Key()).String())
}

// Done reports that the set has this mark, and no other.
func (m Marking) Done() bool { return slices.Equal(m.Had, []libvirt.Volume{m.Mark}) }

// LibvirtVolume is how libvirt names a volume of a layout.
func LibvirtVolume(volume layout.Volume) libvirt.Volume {
	return VolumeIn(volume.Pool, volume.Name.String())
}
