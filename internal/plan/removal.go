package plan

import (
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// removal is machines that are to go, with all that decides what goes with them.
type removal struct {
	survey   *state.Survey
	machines []*state.Machine
	// used is what other domains, and volumes that are not virtspace's, still need once they are gone.
	used    state.Users
	usersOf func(libvirt.Volume) []string
}

// newRemoval needs the machines' snapshots and the foreign overlays.
func newRemoval(s *state.Survey, machines []*state.Machine, answers state.Answers) removal {
	leaving := map[*libvirt.Domain]bool{}
	for _, m := range machines {
		leaving[m.Domain] = true
	}
	used := s.Attachments(leaving).With(answers.ForeignOverlays)
	return removal{s, machines, used, s.UsersOf(used)}
}

// honourKeep makes the survey count as kept the machines' disks that the manifest keeps, and returns those that did not. The manifest may be nil.
func honourKeep(s *state.Survey, machines []*state.Machine, manifest *spec.Manifest) (newlyKept []state.Volume) {
	for _, m := range machines {
		owned := s.Owned[m.Project]
		for i, volume := range owned {
			if volume.Parsed.ID == m.ID && volume.IsDataDisk() && !volume.Kept && !m.Disposable() && Keeps(manifest, m.Record, volume.Parsed.Disk) {
				owned[i].Kept = true
				newlyKept = append(newlyKept, owned[i])
			}
		}
	}
	return newlyKept
}

// Keeps reports that a manifest, which may be nil, keeps a machine's data disk.
func Keeps(manifest *spec.Manifest, record layout.Record, disk string) bool {
	return manifest != nil && slices.ContainsFunc(manifest.Workspaces, func(group spec.Workspace) bool {
		return (group.Name == record.Group || slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return host.Name == record.Name })) &&
			slices.ContainsFunc(group.Disks, func(wanted spec.Disk) bool { return wanted.Keep && wanted.Name == disk })
	})
}

func markKept(disks []state.Volume) (ops []Op) {
	for _, disk := range disks {
		ops = append(ops, MarkKept{Marker: disk.KeepMarker()})
	}
	return ops
}

// lostWith names the disks and snapshots whose data goes with a machine.
func (r removal) lostWith(m *state.Machine) []string {
	if m.Disposable() {
		return nil
	}
	// The root disk counts even where its pool cannot be listed.
	s, lost := r.survey, []string{m.Root().Name.String()}
	if m.IsAdopted() {
		lost[0] = "the definition of " + m.Name + ", with any UEFI variables and TPM state"
	}
	for _, volume := range s.VolumesOf(m.Record) {
		if volume.IsDataDisk() && !volume.Kept {
			lost = append(lost, volume.Name)
		}
	}
	for _, path := range layout.PathsOf(m.Domain.Config) {
		if name, ok := layout.ParseVolumeName(path); ok && name.ID == m.ID && name.Role == layout.RoleData && !s.Lacks(path) && s.Volumes[path].Name == "" {
			lost = append(lost, name.String())
		}
	}
	for _, snapshot := range m.Snapshots {
		lost = append(lost, m.SnapshotTitle(snapshot.Name))
	}
	return lost
}

// disposable reports whether a volume goes when its machine does.
func disposable(s *state.Survey, volume state.Volume) bool {
	if volume.Parsed.Role == layout.RoleKeepMarker {
		return !slices.ContainsFunc(s.Owned[volume.Parsed.Project], func(v state.Volume) bool { return v.Kept && v.Parsed.KeepMarker() == volume.Parsed })
	}
	return !volume.Kept
}

// withFreedMarks adds, last, the owner marks that have nothing left to speak for once the doomed volumes are gone from among all.
func withFreedMarks(all, doomed []state.Volume) []state.Volume {
	isMark := state.Volume.IsMark
	going, staying := map[string]bool{}, map[state.VolumeSet]bool{}
	for _, v := range doomed {
		going[v.Path] = true
	}
	for _, v := range all {
		staying[v.Set()] = staying[v.Set()] || !isMark(v) && !going[v.Path]
	}
	marks := slices.DeleteFunc(slices.Clone(doomed), func(v state.Volume) bool { return !isMark(v) || staying[v.Set()] })
	return append(slices.DeleteFunc(slices.Clone(doomed), isMark), marks...)
}

// doomedWith lists a machine's volumes in the order to delete them in. The root disk
// follows the data disks, so that a machine which has it can be brought back.
func (r removal) doomedWith(m *state.Machine) []libvirt.Volume {
	all := r.survey.VolumesOf(m.Record)
	doomed := slices.DeleteFunc(slices.Clone(all), func(v state.Volume) bool { return len(r.used[v.Path]) > 0 || !disposable(r.survey, v) })
	isRoot := func(v state.Volume) int { return map[bool]int{true: 1}[v.Parsed.Role == layout.RoleRoot] }
	slices.SortStableFunc(doomed, func(a, b state.Volume) int { return isRoot(a) - isRoot(b) })
	return state.PlainVolumes(withFreedMarks(all, doomed))
}

// writesToSurvivor reports that a machine writes to something that stays.
func writesToSurvivor(m *state.Machine, doomed []libvirt.Volume) bool {
	return m.WritesToFolder() ||
		slices.ContainsFunc(m.Current().Devices.Disks, func(disk libvirtxml.DomainDisk) bool {
			name, ours := layout.ParseVolumeName(layout.DiskPath(disk))
			isDoomed := slices.ContainsFunc(doomed, func(v libvirt.Volume) bool { return v.Path == layout.DiskPath(disk) })
			return disk.ReadOnly == nil && !isDoomed && (!ours || name.Role != layout.RoleRoot)
		})
}

func (r removal) op(m *state.Machine) Remove {
	op := Remove{
		Machine: m, Volumes: r.doomedWith(m), Lost: r.lostWith(m),
		Farewell: layout.FarewellOf(m.Record, m.Domain.Config),
	}
	op.Outlived = !m.Disposable() && writesToSurvivor(m, op.Volumes)
	for _, disk := range m.ForeignDisks() {
		if m.IsAdopted() {
			op.Warnings = append(op.Warnings, "its disk "+layout.DiskPath(disk)+" is kept")
		}
	}
	paths, marked := layout.PathsOf(m.Domain.Config), map[state.VolumeSet]bool{}
	for _, volume := range r.survey.Owned[m.Project] {
		own := volume.Parsed.ID == m.ID && volume.Parsed.Machine == m.Name
		if others := r.used[volume.Path]; own && len(others) > 0 && !volume.Kept {
			op.Warnings = append(op.Warnings, fmt.Sprintf("volume %s stays, since %s uses it", volume.Name, others[0]))
		}
		stays := volume.IsDisk() && (own || volume.Kept && slices.Contains(paths, volume.Path)) && !slices.Contains(op.Volumes, volume.Volume)
		// One of another origin was only lent to this machine.
		if stays && !marked[volume.Set()] && volume.Origin == m.Origin.Key() {
			marked[volume.Set()], op.Marks = true, append(op.Marks, r.survey.MarkingOf(volume, volume.Origin))
		}
	}
	return op
}

func (r removal) ops(rebuilt map[string]bool) (all RemoveAll) {
	for _, m := range r.machines {
		op := r.op(m)
		op.Rebuilt = rebuilt[m.Name]
		all = append(all, op)
	}
	return all
}

func (all RemoveAll) outlived() (machines []*state.Machine) {
	for _, one := range all {
		if one.Outlived {
			machines = append(machines, one.Machine)
		}
	}
	return machines
}

// marks reports that one of the removals makes that owner mark.
func (all RemoveAll) marks(mark libvirt.Volume) bool {
	return slices.ContainsFunc(all, func(one Remove) bool {
		return slices.ContainsFunc(one.Marks, func(marking state.Marking) bool { return marking.Mark == mark })
	})
}

// withdrawal removes machines' DHCP and DNS entries while their records still name them. own are the project's networks that stay.
func withdrawal(leaving, staying []*state.Machine, own []*libvirt.Network) []Op {
	var going, needed []layout.Entry
	var records []layout.Record
	for _, m := range leaving {
		going, records = append(going, m.Entries...), append(records, m.Record)
	}
	for _, m := range staying {
		needed = append(needed, m.Entries...)
	}
	ops := []Op{Unregister{Entries: layout.Without(going, needed)}}
	for _, network := range own {
		ops = append(ops, WithdrawEntries{Network: network.Config.Name, Records: records})
	}
	return ops
}
