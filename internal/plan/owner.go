package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// planOwnership refuses what is not this origin's to destroy or to take, and asks before a kept disk is passed over.
func (p *planner) planOwnership() {
	destroyed := state.Filter(p.Leaving, func(m *state.Machine) bool { return !m.Disposable() })
	for _, setup := range p.setups {
		if len(setup.Lost) > 0 && setup.Have != nil {
			destroyed = append(destroyed, setup.Have)
		}
		for _, disk := range p.disksTakenBy(setup) {
			p.Refusal = cmp.Or(p.Refusal, mayTake(p.Caller, disk, p.found.Answers))
			switch {
			case disk.Proof == state.ProvenElsewhere:
				setup.asks = append(setup.asks, disk.Title()+" is another host's or pool's, and must not be in use there")
			case disk.Proof == state.Unproven && !disk.Kept && !p.TakeOver && !disk.Parsed.Exported: // for that one, the state does
				p.Refusal = cmp.Or(p.Refusal, fault.Refused(fmt.Errorf("nothing was changed: the pool has %s, and nothing shows whether it is this host's or that of another that shares the folder\n"+
					"fix: if it is this host's, `virtspace up --take-over` brings %s back with it; if not, give this project another `name:`", disk.Name, disk.Parsed.Machine)))
			}
		}
		for _, blank := range setup.NewVolumes {
			for _, what := range p.idleDisksLike(blank) {
				setup.asks = append(setup.asks, fmt.Sprintf("disk %s starts blank, while %s", blank.Name.Disk, what))
			}
		}
	}
	p.Refusal = cmp.Or(MayDestroy(p.Caller, destroyed...), p.Refusal)
}

// disksOf lists the disks that exist, and that a machine is to have.
func (p *planner) disksOf(want *layout.Machine) []state.Volume {
	if want.Unchangeable {
		return nil
	}
	paths := layout.PathsOf(want.Domain)
	var disks []state.Volume
	for _, volume := range p.Survey.Owned[p.Name] {
		if volume.Parsed.Machine == want.Record.Name && volume.IsDisk() && slices.Contains(paths, volume.Path) {
			disks = append(disks, volume)
		}
	}
	return disks
}

// disksTakenBy lists those of them that it does not have yet.
func (p *planner) disksTakenBy(setup *Setup) []state.Volume {
	return slices.DeleteFunc(p.disksOf(setup.Want), func(v state.Volume) bool {
		return setup.Have != nil && (v.Parsed.ID == setup.Have.ID || slices.Contains(layout.PathsOf(setup.Have.Domain.Config), v.Path))
	})
}

// idleDisksLike catches a rename, after which a blank disk would stand in for a kept one.
func (p *planner) idleDisksLike(blank layout.Volume) (idle []string) {
	if blank.Name.Disk == "" || p.Job != nil || p.Arrival != nil {
		return nil
	}
	twin := func(v state.Volume) bool {
		return v.Kept && v.IsDataDisk() && v.Parsed.Machine == blank.Name.Machine && v.Parsed.Disk == blank.Name.Disk
	}
	for _, disk := range p.Survey.DataDisks(p.Name) {
		alike := blank.Keep || disk.Parsed.Disk == blank.Name.Disk
		// Without a folder, the manifest may describe only a part of the project.
		known := p.Folder != "" || len(p.Names) == 0 || disk.Parsed.Machine == blank.Name.Machine
		if disk.Kept && alike && known && !p.manifestHas(disk) {
			idle = append(idle, fmt.Sprintf("kept %s lies unused: put its names back in the manifest to go on with its data", disk.Title()))
		}
	}
	for _, disk := range p.Survey.Foreign[p.Name] {
		if twin(disk) {
			idle = append(idle, fmt.Sprintf("the pool's folder has a kept %s of another host or pool: `up --take-over` attaches that", disk.Title()))
		}
	}
	for _, disk := range p.namesakeDisks() {
		if twin(disk) && p.mayBeRenamed(disk) {
			idle = append(idle, fmt.Sprintf("project %s has a kept %s: put `name: %[1]s` in the manifest to go on with its data", disk.Parsed.Project, disk.Title()))
		}
	}
	return idle
}

func (s *Scope) manifestHas(disk state.Volume) bool {
	return slices.ContainsFunc(s.Manifest.Workspaces, func(group spec.Workspace) bool {
		return hasDisk(&group, disk.Parsed.Disk) && slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return host.Name == disk.Parsed.Machine })
	})
}

// namesakeDisks are other projects' kept disks that have the names of one in the manifest.
func (s *Scope) namesakeDisks() (disks []state.Volume) {
	if s.Folder == "" || s.Job != nil {
		return nil
	}
	for _, project := range slices.Sorted(maps.Keys(s.Survey.Owned)) {
		for _, disk := range s.Survey.Owned[project] {
			if project != s.Name && disk.Kept && disk.IsDataDisk() && s.manifestHas(disk) {
				disks = append(disks, disk)
			}
		}
	}
	return disks
}

func userOf(s *state.Survey, disk state.Volume) *state.Machine {
	if at := slices.IndexFunc(s.Machines, func(m *state.Machine) bool { return slices.Contains(layout.PathsOf(m.Domain.Config), disk.Path) }); at >= 0 {
		return s.Machines[at]
	}
	return nil
}

// mayBeRenamed reports another project's disk that came from this folder, or from one on this computer that is gone.
func (p *planner) mayBeRenamed(disk state.Volume) bool {
	origin := p.found.Farewells[disk.Set()].Origin
	switch user := userOf(p.Survey, disk); {
	case user != nil && p.AnyOrigin: // with --project, one folder runs several side by side
		return false
	case user != nil:
		origin = user.Origin
	case disk.Origin == "" || disk.Origin == p.Origin.Key():
		return true
	}
	return origin.Client == p.Origin.Client && (origin.Folder == p.Origin.Folder || p.found.GoneFolders[origin.Folder])
}

// markings are the owner marks that the plan's machines and their disks lack. A new machine's is made with its volumes.
func (p *planner) markings() (due []state.Marking) {
	seen := map[state.VolumeSet]bool{}
	add := func(volume state.Volume) {
		if marking := p.Survey.MarkingOf(volume, volume.Origin); !seen[volume.Set()] && !marking.Done() {
			due = append(due, marking)
		}
		seen[volume.Set()] = true
	}
	for _, volume := range p.takenOver {
		add(volume)
	}
	for _, setup := range p.setups {
		record := setup.Want.Record
		for _, volume := range p.disksOf(setup.Want) {
			if volume.Parsed.ID == record.ID || volume.Origin == "" || volume.Proof == state.ProvenElsewhere {
				volume.Origin = record.Origin.Key()
			}
			add(volume)
		}
	}
	return due
}
