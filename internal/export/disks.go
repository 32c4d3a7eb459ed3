package export

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

// honourExportedKeep makes the survey count as kept what an export has kept, though no apply may have marked it yet.
func honourExportedKeep(s *state.Survey, project string, earlier terraform.Memory) {
	for i, volume := range s.Owned[project] {
		s.Owned[project][i].Kept = volume.Kept || slices.ContainsFunc(earlier.DataDisks, func(disk terraform.RememberedDisk) bool {
			return disk.Keep && disk.Pool.PathOf(disk.Volume) == volume.Path
		})
	}
}

// recallDisks lets the earlier export stand in for a host that cannot be reached.
func (e *exporter) recallDisks() {
	if e.Host != nil {
		return
	}
	for _, disk := range e.earlier.DataDisks {
		name, _ := layout.ParseVolumeName(disk.Volume)
		volume := layout.Volume{Name: name.Renamed(layout.Names{Project: e.project, Machine: disk.Machine, Disk: disk.Name}), Pool: disk.Pool, Keep: disk.Keep}
		// As on the libvirt backend, `keep` counts in the very edit that takes the disk's machine away.
		volume.Keep = volume.Keep || plan.Keeps(e.Manifest, e.prior[disk.Machine], disk.Name)
		e.facts.DataDisks = append(e.facts.DataDisks, volume)
	}
}

// dataDisks are the layout's, and the kept ones that it does not use. Each machine's are in the order that its guest knows.
func (e *exporter) dataDisks() (disks []layout.Volume) {
	for _, m := range e.Layout.Machines {
		disks = append(disks, m.Data...)
	}
	place := func(disk layout.Volume) int { return slices.Index(e.diskOrderOf(disk.Name.Machine), disk.Name.Disk) }
	for _, stored := range slices.SortedFunc(slices.Values(e.facts.DataDisks), func(a, b layout.Volume) int {
		return cmp.Or(strings.Compare(a.Name.Machine, b.Name.Machine), place(a)-place(b), strings.Compare(a.Path(), b.Path()))
	}) {
		if stored.Keep && !slices.ContainsFunc(disks, func(disk layout.Volume) bool { return disk.Path() == stored.Path() }) {
			disks = append(disks, stored)
		}
	}
	return disks
}

// originOf is what a disk is to be marked with if it is kept, which may be decided only as it is destroyed. One that was only lent to this folder stays its owner's.
func (e *exporter) originOf(disk layout.Volume) layout.OriginKey {
	if !e.bound {
		return ""
	}
	var known layout.OriginKey
	for _, stored := range e.Survey.DataDisks(e.project) {
		if stored.Path == disk.Path() && stored.Proof != state.ProvenElsewhere {
			known = stored.Origin
		}
	}
	for _, remembered := range e.earlier.DataDisks {
		if e.Host == nil && remembered.Volume == disk.Name.String() {
			known = remembered.Origin
		}
	}
	if known == "" || e.TakeOver {
		return e.Origin.Key()
	}
	return known
}

// nameMarkers are those that the project's renamed disks have or are to get, each as POOL/VOLUME.
func (e *exporter) nameMarkers() (markers []string) {
	if e.Host == nil {
		markers = slices.Clone(e.earlier.Names)
	}
	for _, volume := range e.Survey.Owned[e.project] {
		if turn, _ := volume.Parsed.Marked(); turn > 0 {
			markers = append(markers, path.Join(volume.Pool, volume.Name))
		}
	}
	disks := e.dataDisks()
	markers = slices.DeleteFunc(markers, func(marker string) bool { // it would rename the disks of the next machine with that id
		name, _ := layout.ParseVolumeName(marker)
		return !slices.ContainsFunc(disks, func(disk layout.Volume) bool { return disk.Name.ID == name.ID }) &&
			!slices.ContainsFunc(e.Layout.Machines, func(m *layout.Machine) bool { return m.Record.ID == name.ID })
	})
	for _, disk := range disks { // the first one of a machine that was renamed without any
		first := path.Join(disk.Pool.Name, disk.Name.NameMarker(1, e.project, disk.Name.Machine).String())
		ofItsSet := func(marker string) bool {
			return strings.TrimSuffix(marker, path.Ext(marker)) == strings.TrimSuffix(first, path.Ext(first))
		}
		if disk.Name.StoredAs.Machine != "" && !slices.ContainsFunc(markers, ofItsSet) {
			markers = append(markers, first)
		}
	}
	slices.Sort(markers)
	return markers
}

// describeDisks adds what the root module and the next export must know of the data disks.
func (e *exporter) describeDisks(root *terraform.Root, memory *terraform.Memory) {
	root.Origins, root.Names = map[string]layout.OriginKey{}, e.nameMarkers()
	memory.Names = root.Names
	for _, disk := range e.dataDisks() {
		if root.Origins[disk.Path()] = e.originOf(disk); disk.Keep && disk.Name.Role == layout.RoleData {
			root.Kept = append(root.Kept, disk.Name.String())
		}
		memory.DataDisks = append(memory.DataDisks, terraform.RememberedDisk{
			Volume: disk.Name.String(), Pool: disk.Pool, Machine: disk.Name.Machine, Name: disk.Name.Disk, Keep: disk.Keep, Origin: root.Origins[disk.Path()],
		})
	}
	slices.Sort(root.Kept)
}

// settleDisks gives a root disk of no stated size the one that it has, and refuses to shrink any.
func (e *exporter) settleDisks(ctx context.Context, m *layout.Machine) error {
	name := m.Record.Name
	for i, volume := range append([]layout.Volume{m.Root}, m.Data...) {
		field, remedy := "disk", "rebuild it with --replace "+name
		if i > 0 {
			field = "disks." + volume.Name.Disk
		}
		if volume.Keep {
			remedy = "give the new disk another name"
		}
		sameKey := func(other layout.Volume) bool {
			return other.Name != volume.Name && m.Record.DiskKey(other) == volume.Name.Disk
		}
		if slices.ContainsFunc(m.Data, sameKey) || slices.ContainsFunc(e.facts.DataDisks, func(other layout.Volume) bool {
			return other.Path() == volume.Path() && other.Name.Disk != volume.Name.Disk
		}) {
			return fmt.Errorf("%s: another of its disks had that name first, and its file still has it: choose another name", field)
		}
		switch size, err := e.sizeOf(ctx, volume); {
		case err != nil:
			return err
		case volume.Size == 0:
			m.Root.Size = cmp.Or(size, layout.DiskSize(max(uint64(spec.DefaultDisk), m.Record.Build.Image.Size)))
		case size > volume.Size:
			return fmt.Errorf("%s is %s, and a disk cannot shrink to %s: keep it at %[2]s or more, or %[4]s", field, spec.Size(size), spec.Size(volume.Size), remedy)
		}
	}
	return nil
}

// sizeOf is zero for a disk that is yet to be made.
func (e *exporter) sizeOf(ctx context.Context, volume layout.Volume) (uint64, error) {
	if e.Host == nil {
		return e.earlier.Machines[volume.Name.Machine].Disks[volume.Name.String()], nil
	}
	stored, exists := e.Survey.Volumes[volume.Path()]
	if !exists {
		return 0, nil
	}
	info, err := e.Host.Volumes.Info(ctx, stored)
	return info.Capacity, err
}
