package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// RenamesProject reports that the host may have the project under an earlier name.
// One that is run under another name than its manifest's has no claim to that.
func (w Wish) RenamesProject() bool {
	m := w.Manifest
	return m.RenamedFrom != "" && m.RenamedFrom != w.Name && w.Job == nil && w.Name == cmp.Or(m.Name, spec.NameFromFolder(m.Dir))
}

// renamer plans what `renamed_from` asks for, and what a change of `count` implies.
type renamer struct {
	Wish
	*Work
	survey *state.Survey
	// to has the new names of each machine, by its old ones. The machine may be gone, and have left kept disks.
	to      map[layout.Names]layout.Renaming
	markers []libvirt.Volume
}

// planRenames returns the work of renaming, and the host as that will leave it.
func planRenames(wish Wish, survey *state.Survey) (*Work, *state.Survey, error) {
	r := &renamer{Wish: wish, Work: newWork(wish.Name), survey: survey, to: map[layout.Names]layout.Renaming{}}
	if wish.Job != nil || wish.Arrival != nil {
		return r.Work, survey, nil
	}
	if err := r.match(); err != nil || len(r.to) == 0 {
		return r.Work, survey, err
	}
	r.Busy = true
	after, err := r.plan()
	return r.Work, after, err
}

// holders lists the names in a project that have a machine or a disk, and reports whether the caller has made them all.
func (r *renamer) holders(project string) (names map[string]bool, own bool) {
	names, own = map[string]bool{}, true
	for _, m := range r.survey.Machines {
		if m.Project == project {
			names[m.Name], own = true, own && MayDestroy(r.Caller, m) == nil
		}
	}
	for _, volume := range r.survey.Owned[project] {
		if volume.IsDisk() {
			names[volume.Parsed.Machine], own = true, own && !isOthers(r.Caller, volume)
		}
	}
	return names, own
}

func (r *renamer) match() error {
	where := map[string]string{}
	present, _ := r.holders(r.Name)
	for name := range present {
		where[name] = r.Name
	}
	if r.RenamesProject() {
		former := r.Manifest.RenamedFrom
		// Once the project has its new name, somebody else may use the old one.
		if names, own := r.holders(former); own || len(present) == 0 {
			if err := cmp.Or(r.survey.CheckVersions(former), r.survey.RequireNativeProject(former)); err != nil {
				return err
			}
			for name := range names {
				if present[name] && !r.isHalfRenamed(former, name) {
					return errBothExist(layout.DomainName(former, name), layout.DomainName(r.Name, name))
				}
				where[name], r.to[layout.Names{Project: former, Machine: name}] = former, layout.Renaming{Project: r.Name, Machine: name}
			}
		}
	}
	inManifest := map[string]bool{}
	for _, group := range r.Manifest.Workspaces {
		for _, host := range group.Hosts {
			inManifest[host.Name] = true
		}
	}
	for g := range r.Manifest.Workspaces {
		group := &r.Manifest.Workspaces[g]
		for _, host := range group.Hosts {
			if err := r.matchHost(group, host.Name, where, inManifest); err != nil {
				return err
			}
		}
	}
	return nil
}

// isHalfRenamed reports a machine that an interrupted command has left with some disks under its new name.
func (r *renamer) isHalfRenamed(project, name string) bool {
	at := slices.IndexFunc(r.survey.Machines, func(m *state.Machine) bool { return m.Project == project && m.Name == name })
	return at >= 0 && slices.ContainsFunc(r.survey.Owned[r.Name], func(v state.Volume) bool {
		return (project != r.Name || v.Parsed.Machine != name) && slices.Contains(layout.PathsOf(r.survey.Machines[at].Domain.Config), v.Path)
	})
}

func errBothExist(old, now string) error {
	return fault.Refused(fmt.Errorf("%s cannot be renamed to %s, which has a workspace or kept disks already\nfix: remove `renamed_from`, or take one of them away (see `virtspace ls --all` and `virtspace disk ls --all`)", old, now))
}

func (r *renamer) matchHost(group *spec.Workspace, name string, where map[string]string, inManifest map[string]bool) error {
	from := layout.Names{Project: where[name], Machine: name}
	for _, former := range formerNames(group, name) {
		if where[former] == "" || inManifest[former] || !r.wasOf(group, layout.Names{Project: where[former], Machine: former}) {
			continue
		}
		if where[name] == "" || r.isHalfRenamed(where[former], former) {
			from, inManifest[former] = layout.Names{Project: where[former], Machine: former}, true
			break
		}
		if group.RenamedFrom != "" && strings.HasPrefix(former, group.RenamedFrom) && !strings.HasPrefix(former, group.Name) {
			return errBothExist(former, name)
		}
	}
	to := layout.Renaming{Project: r.Name, Machine: name, Disks: map[string]string{}}
	for _, disk := range group.Disks {
		if disk.RenamedFrom == "" || !r.hasDisk(from, disk.RenamedFrom) {
			continue
		}
		if r.hasStoredDisk(from, disk.Name) && r.hasStoredDisk(from, disk.RenamedFrom) {
			return errBothExist("disk "+name+"/"+disk.RenamedFrom, disk.Name)
		}
		to.Disks[disk.RenamedFrom] = disk.Name
	}
	if from.Project != "" && (from.Project != r.Name || from.Machine != name || len(to.Disks) > 0) {
		r.to[from] = to
	}
	return nil
}

// wasOf tells a machine of an entry from one that is only named like it.
func (r *renamer) wasOf(group *spec.Workspace, old layout.Names) bool {
	for _, m := range r.survey.Machines {
		if m.Project == old.Project && m.Name == old.Machine {
			return m.Group == group.Name || group.RenamedFrom != "" && (m.Group == group.RenamedFrom || m.Name == group.RenamedFrom)
		}
	}
	return r.Folder != "" // without one, the manifest may describe only a part of the project
}

func (r *renamer) hasStoredDisk(machine layout.Names, disk string) bool {
	return slices.ContainsFunc(r.survey.DataDisks(machine.Project), func(v state.Volume) bool { return v.Parsed.Machine == machine.Machine && v.Parsed.Disk == disk })
}

// hasDisk also counts a disk that only the machine's definition still knows by that name.
func (r *renamer) hasDisk(machine layout.Names, disk string) bool {
	return r.hasStoredDisk(machine, disk) || slices.ContainsFunc(r.survey.Machines, func(m *state.Machine) bool {
		return m.Project == machine.Project && m.Name == machine.Machine && slices.Contains(layout.DataDiskNames(m.Domain.Config), disk)
	})
}

// formerNames are those that a machine of an entry may have had, the likeliest first.
func formerNames(group *spec.Workspace, name string) (names []string) {
	index, counted := strings.CutPrefix(name, group.Name+"-")
	for _, entry := range []string{group.RenamedFrom, group.Name} {
		switch {
		case entry == "":
		case counted && index == "0":
			names = append(names, entry+"-0", entry)
		case counted:
			names = append(names, entry+"-"+index)
		case name == group.Name, len(group.Hosts) == 1 && entry == group.RenamedFrom:
			names = append(names, entry, entry+"-0")
		}
	}
	return slices.DeleteFunc(names, func(former string) bool { return former == name })
}

// PresentName is what a manifest calls the machine that once had this name. manifest may be nil.
func PresentName(manifest *spec.Manifest, former string) string {
	present := former
	for _, group := range cmp.Or(manifest, new(spec.Manifest)).Workspaces {
		for _, host := range group.Hosts {
			if host.Name == former {
				return former
			} else if slices.Contains(formerNames(&group, host.Name), former) {
				present = host.Name
			}
		}
	}
	return present
}

func (r *renamer) plan() (*state.Survey, error) {
	var renamed, stopping []*state.Machine
	var renames []Op
	domains := slices.Clone(r.survey.Domains)
	for _, m := range r.survey.Machines {
		to, due := r.to[layout.Names{Project: m.Project, Machine: m.Name}]
		if !due {
			continue
		}
		after := *m.Domain
		after.Config = to.Apply(m.Domain.Config)
		if m.Project != r.Name && !m.IsAdopted() {
			stopping, after.Live, after.State = append(stopping, m), nil, libvirt.Stopped
		}
		domains[slices.Index(domains, m.Domain)] = &after
		renamed, renames = append(renamed, m), append(renames, Rename{Definition: to.Apply(m.Domain.Config), Mark: r.survey.OwnerMarkOf(m.Record)})
	}
	r.Refusal = MayDestroy(r.Caller, renamed...)
	r.planMarkers()
	r.showRenames()
	networks, leave, err := r.planNetwork(renamed, stopping)
	r.do(slices.Concat([]Op{ShutDownAll{Machines: stopping}}, leave, []Op{PutMarkers{Markers: r.markers}}, renames)...)
	return state.NewSurvey(r.survey.Only, domains, networks, r.poolsWithMarkers()), err
}

func (r *renamer) showRenames() {
	for _, from := range slices.SortedFunc(maps.Keys(r.to), func(a, b layout.Names) int { return state.CompareNames(a.Machine, b.Machine) }) {
		to := r.to[from]
		step := Step{Resource: ResourceWorkspace, Name: to.Machine, Action: ActionRename, Detail: "it keeps its disks, its address and its snapshots"}
		change := func(field, from, to string, effect Effect) {
			if from != to {
				step.Changes = append(step.Changes, Change{Change: layout.Change{Field: field, From: from, To: to, Effect: effect}})
			}
		}
		change("project", from.Project, to.Project, EffectRestart)
		change("name", from.Machine, to.Machine, EffectLive)
		for _, disk := range slices.Sorted(maps.Keys(to.Disks)) {
			change("disk", disk, to.Disks[disk], EffectLive)
		}
		r.show(step)
	}
}

// planNetwork removes the old project's network, so that the new one's can have its subnet. It returns the networks that stay.
func (r *renamer) planNetwork(renamed, stopping []*state.Machine) ([]*libvirt.Network, []Op, error) {
	if at := slices.IndexFunc(stopping, (*state.Machine).Active); at >= 0 && !r.Restart {
		r.Refusal = cmp.Or(r.Refusal, fault.Refused(fmt.Errorf("nothing was changed: a renamed project gets a new network, which %s can join only by a restart: run `virtspace up --restart`", stopping[at].Name)))
	}
	if !slices.ContainsFunc(renamed, func(m *state.Machine) bool { return m.Project != r.Name }) {
		return r.survey.Networks, nil, nil
	}
	var ops []Op
	old := r.survey.OwnNetworks(r.Manifest.RenamedFrom)
	for _, network := range old {
		name := network.Config.Name
		if other := otherOn(r.survey, name, stopping); other != nil {
			return nil, nil, fault.Refused(fmt.Errorf("the project cannot be renamed while domain %s is on its network %s: take that off first", other.Config.Name, name))
		}
		r.show(Step{Resource: ResourceNetwork, Name: name, Action: ActionDelete, Detail: "the renamed project's takes its subnet"})
		ops = append(ops, DeleteNetwork{Name: name})
	}
	return slices.DeleteFunc(slices.Clone(r.survey.Networks), func(n *libvirt.Network) bool { return slices.Contains(old, n) }), ops, nil
}

// planMarkers notes the new names beside the disks, which may outlive the records.
func (r *renamer) planMarkers() {
	for _, project := range slices.Sorted(maps.Keys(r.survey.Owned)) {
		owned, marked := r.survey.Owned[project], map[state.VolumeSet]bool{}
		for _, disk := range owned {
			to, due := r.to[layout.Names{Project: project, Machine: disk.Parsed.Machine}]
			if !due || !disk.IsDisk() {
				continue
			}
			if isOthers(r.Caller, disk) {
				r.Refusal = cmp.Or(r.Refusal, errOtherOrigin(r.Caller, disk.Title(), "another folder or computer"))
			}
			turn, pool := 1, layout.Pool{Name: disk.Pool, Path: path.Dir(disk.Path)}
			for _, other := range owned {
				if taken, _ := other.Parsed.Marked(); other.Set() == disk.Set() {
					turn = max(turn, taken+1)
				}
			}
			if !marked[disk.Set()] && (to.Project != project || to.Machine != disk.Parsed.Machine) {
				marked[disk.Set()], r.markers = true, append(r.markers, state.VolumeIn(pool, disk.Parsed.NameMarker(turn, to.Project, to.Machine).String()))
			}
			if name := to.Disks[disk.Parsed.Disk]; name != "" && disk.IsDataDisk() {
				r.markers = append(r.markers, state.VolumeIn(pool, disk.Parsed.CalledMarker(turn, name).String()))
			}
		}
	}
}

func (r *renamer) poolsWithMarkers() (pools []*libvirt.Pool) {
	for _, pool := range r.survey.Pools {
		after := *pool
		after.Volumes = slices.Concat(pool.Volumes, slices.DeleteFunc(slices.Clone(r.markers), func(v libvirt.Volume) bool { return v.Pool != pool.Name }))
		pools = append(pools, &after)
	}
	return pools
}

// isCalledOtherwise reports that the file which a new disk would get is that of a disk with another name.
func (p *planner) isCalledOtherwise(file libvirt.Volume, disk layout.Volume) bool {
	return slices.ContainsFunc(p.Survey.Owned[p.Name], func(v state.Volume) bool { return v.Volume == file && v.Parsed.Disk != disk.Name.Disk })
}

// outdatedMarkers would give new disks the names of deleted ones, whose files were called as theirs are.
func (p *planner) outdatedMarkers(disks []layout.Volume) (markers []libvirt.Volume) {
	for _, v := range p.Survey.Owned[p.Name] {
		if v.Parsed.Role == layout.RoleCalled && slices.ContainsFunc(disks, func(d layout.Volume) bool { return d.Name.ID == v.Parsed.ID && d.Name.Stored() == v.Parsed.Stored() }) {
			markers = append(markers, v.Volume)
		}
	}
	return markers
}
