package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// RemoveDisks is the Removal of data disks that no domain has.
type RemoveDisks struct {
	state.Caller
	// Names are each WORKSPACE/DISK, a disk's name if only one workspace has it, or a volume's.
	Names []string
}

// Questions implements Removal.
func (d RemoveDisks) Questions(s *state.Survey) state.Questions {
	machines, _ := s.MachinesOf(d.Caller) // Plan fails as well
	return state.Questions{AllOverlays: true, Snapshots: machines, Farewells: othersDisks(d.Caller, s)}
}

// Plan implements Removal.
func (d RemoveDisks) Plan(s *state.Survey, answers state.Answers) (*Work, error) {
	machines, err := s.MachinesOf(d.Caller)
	if err != nil {
		return nil, err
	}
	w, usersOf := newWork(d.Name), s.UsersOf(s.Attachments(nil).With(answers.AllOverlays))
	var doomed []state.Volume
	for _, name := range d.Names {
		disk, err := d.find(s, name)
		if err != nil {
			return nil, err
		}
		if users := usersOf(disk.Volume); len(users) > 0 {
			return nil, fault.Refused(fmt.Errorf("disk %s is in use by %s: take the workspace down, or take the disk out of the manifest and run `virtspace up --restart`",
				name, strings.Join(users, ", ")))
		}
		if err := mayTake(d.Caller, disk, answers); err != nil {
			return nil, err
		}
		doomed = append(doomed, disk)
		step := Step{Resource: ResourceVolume, Name: disk.Parsed.Machine + "/" + disk.Parsed.Disk, Action: ActionDelete, Destroys: []string{disk.Name}}
		for _, m := range state.Filter(machines, func(m *state.Machine) bool { return m.Name == disk.Parsed.Machine }) {
			step.Destroys = append(step.Destroys, m.SnapshotsNeeding([]libvirt.Volume{disk.Volume})...)
		}
		w.show(step)
	}
	w.Ops, w.Busy = []Op{DeleteVolumes{deleteDisks(removable(s, d.Name), doomed).Volumes, w.Plan.Destroys()}}, true
	return w, nil
}

func (d RemoveDisks) find(s *state.Survey, name string) (state.Volume, error) {
	matches := slices.DeleteFunc(s.DataDisks(d.Name), func(v state.Volume) bool {
		return name != v.Parsed.Machine+"/"+v.Parsed.Disk && name != v.Parsed.Disk && name != v.Name
	})
	switch len(matches) {
	case 0:
		return state.Volume{}, fault.NotFound(fmt.Errorf("project %s has no disk %q: see `virtspace disk ls`", d.Name, name))
	case 1:
		return matches[0], nil
	}
	return state.Volume{}, fmt.Errorf("%q stands for %d disks: name one as WORKSPACE/DISK, or by its volume from `virtspace disk ls -o json`", name, len(matches))
}

// removable leaves out the marker of a renamed machine that is still there. Its next disk needs that, and an export makes it only once.
func removable(s *state.Survey, project string) []state.Volume {
	return slices.DeleteFunc(slices.Clone(s.Owned[project]), func(v state.Volume) bool { return v.Parsed.Role == layout.RoleName && s.Defines(v) })
}

// deleteDisks deletes data disks from among all, and then the marks that have nothing left to speak for.
func deleteDisks(all, disks []state.Volume) (op DeleteVolumes) {
	doomed := slices.Clone(disks)
	for _, v := range all {
		if slices.ContainsFunc(disks, func(disk state.Volume) bool {
			return v.Set() == disk.Set() && (v.Parsed == disk.Parsed.KeepMarker() || v.IsMark())
		}) {
			doomed = append(doomed, v)
		}
	}
	for _, disk := range disks {
		op.Lost = append(op.Lost, disk.Name)
	}
	op.Volumes = state.PlainVolumes(withFreedMarks(all, doomed))
	return op
}

// DiskWithItsMarks lists what goes with one data disk, in the order to delete it in.
func DiskWithItsMarks(s *state.Survey, disk state.Volume) []libvirt.Volume {
	owned := removable(s, disk.Parsed.Project)
	doomed := deleteDisks(owned, []state.Volume{disk}).Volumes
	for _, v := range owned { // it would rename the next disk with that file's name
		if v.Parsed.Role == layout.RoleCalled && v.Set() == disk.Set() && v.Parsed.Stored() == disk.Parsed.Stored() && !slices.Contains(doomed, v.Volume) {
			doomed = append(doomed, v.Volume)
		}
	}
	return doomed
}
