package plan

import (
	"cmp"
	"slices"
	"sync"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Wish is what `up` is asked for.
type Wish struct {
	state.Caller
	Manifest *spec.Manifest
	// Names limits the work to these workspaces and what they depend on.
	Names []string
	// Replace names workspaces to rebuild, and Accept those whose failed first boot is forgiven.
	Replace, Accept            []string
	Restart, NoStart, TakeOver bool
	// Arrival is nil unless the one machine to work on comes with its disks. It replaces any that has its name.
	Arrival *layout.Arrival
	// Job is nil unless the project is a throwaway one.
	Job *JobWish
}

// JobWish is what only a job asks for.
type JobWish struct {
	// JobInfo also names the project whose warm templates it may use.
	layout.JobInfo
	// Reuse refuses any machine but one that runs, and is as good as new.
	Reuse bool
	// RequireWarm makes a cold boot a failure.
	RequireWarm bool
}

// Scope is the part of a host that a wish is about. It tells what else has to be read for a plan.
type Scope struct {
	Wish
	// Survey is a copy, in which the disks that are to be kept or taken over count as such.
	Survey *state.Survey
	// Pool takes new volumes, and Logs the console logs.
	Pool, Logs layout.Pool
	// Existing are the project's machines, and Leaving those of them that are removed or rebuilt.
	Existing, Leaving []*state.Machine
	// Selected names the machines to work on, and Rebuilt those of them to make anew.
	Selected, Rebuilt map[string]bool

	// adopted has the root disk of each machine whose domain was undefined.
	adopted map[string]state.Volume
	// takenOver are kept disks that get this origin.
	takenOver []state.Volume
	newlyKept []state.Volume
	// renames have been made in Survey, and are yet to be made on the host.
	renames *Work
}

// Select finds the machines that a wish is about, under their new names, and the disks that are the project's. That is
// enough for a layout. It fails if the project is not the caller's, or if a name stands for nothing.
func Select(wish Wish, survey *state.Survey, pool, logs layout.Pool) (*Scope, error) {
	renames, survey, err := planRenames(wish, survey)
	if err != nil {
		return nil, err
	}
	s := &Scope{Wish: wish, Survey: survey.Copy(), Pool: pool, Logs: logs, renames: renames}
	if s.Existing, err = survey.MachinesOf(wish.Caller); err != nil {
		return nil, err
	}
	if err := s.selectMachines(); err != nil {
		return nil, err
	}
	s.takeOverDisks()
	s.newlyKept = honourKeep(s.Survey, s.Leaving, s.Manifest)
	return s, nil
}

// NewScope is Select for Up. It refuses what virtspace itself may not work on.
func NewScope(wish Wish, survey *state.Survey, pool, logs layout.Pool) (*Scope, error) {
	s, err := Select(wish, survey, pool, logs)
	if err = cmp.Or(err, survey.RequireNativeProject(wish.Name)); err == nil && wish.Job != nil {
		err = requireJob(survey, wish.Name)
	}
	if err != nil {
		return nil, err
	}
	s.findOrphanedRoots()
	return s, nil
}

// Have is nil if there is no machine of that name.
func (s *Scope) Have(name string) *state.Machine { return state.Called(s.Existing, name) }

// Makes reports that a machine of the manifest is to be made, or made anew.
func (s *Scope) Makes(name string) bool {
	return s.Selected[name] && (s.Rebuilt[name] || s.Have(name) == nil)
}

// Members returns the selected machines of an entry that stay, and whether any is to be made.
func (s *Scope) Members(group *spec.Workspace) (staying []*state.Machine, makes bool) {
	for _, host := range group.Hosts {
		if s.Makes(host.Name) {
			makes = true
		} else if s.Selected[host.Name] {
			staying = append(staying, s.Have(host.Name))
		}
	}
	return staying, makes
}

func (s *Scope) selectMachines() (err error) {
	// Stand-ins for the manifest's machines let the names be resolved as for existing ones.
	var all, replaced []*state.Machine
	inManifest := map[string]bool{}
	for _, group := range s.Manifest.Workspaces {
		for _, host := range group.Hosts {
			inManifest[host.Name] = true
			all = append(all, &state.Machine{Record: layout.Record{Name: host.Name, Group: group.Name, DependsOn: group.DependsOn}})
		}
	}
	if len(s.Replace) > 0 {
		if replaced, err = state.Pick(all, s.Replace, s.Project); err != nil {
			return err
		}
	}
	if _, err := state.Pick(all, s.Accept, s.Project); err != nil {
		return err
	}
	all = append(all, state.Filter(s.Existing, func(m *state.Machine) bool { return !inManifest[m.Name] })...)
	chosen, err := state.Pick(all, s.Names, s.Project)
	if err != nil {
		return err
	}
	s.Selected, s.Rebuilt = map[string]bool{}, map[string]bool{}
	for _, m := range state.WithDependencies(append(chosen, replaced...), all) {
		s.Selected[m.Name] = true
	}
	for _, m := range replaced {
		s.Rebuilt[m.Name] = true
	}
	if s.Arrival != nil {
		s.Selected, s.Rebuilt = map[string]bool{s.Arrival.As: true}, map[string]bool{s.Arrival.As: true}
	}
	for _, m := range s.Existing {
		if s.Selected[m.Name] && inManifest[m.Name] && (m.Phase == layout.PhaseCreating || m.Disposable()) {
			s.Rebuilt[m.Name] = true
		}
		if s.Rebuilt[m.Name] || s.Selected[m.Name] && !inManifest[m.Name] {
			s.Leaving = append(s.Leaving, m)
		}
	}
	return nil
}

// takeOverDisks lets --take-over use what another host or pool has marked, unless a domain here has it through another pool.
func (s *Scope) takeOverDisks() {
	if !s.TakeOver {
		return
	}
	owned := s.Survey.Owned[s.Name]
	for _, volume := range s.Survey.Foreign[s.Name] {
		twin := slices.ContainsFunc(owned, func(v state.Volume) bool { return v.Name == volume.Name })
		if name := volume.Parsed.Machine; volume.Pool == s.Pool.Name && s.Selected[name] && (s.Have(name) == nil || volume.Kept && !twin) {
			owned = append(owned, volume)
		}
	}
	s.Survey.Owned[s.Name] = owned
	for _, volume := range owned {
		if volume.IsDisk() && volume.Proof != state.ProvenElsewhere && (len(s.Names) == 0 || s.Selected[volume.Parsed.Machine]) && volume.Kept {
			volume.Origin = s.Origin.Key()
			s.takenOver = append(s.takenOver, volume)
		}
	}
}

// findOrphanedRoots lets a machine that `virsh undefine` removed come back with its disk.
func (s *Scope) findOrphanedRoots() {
	s.adopted = map[string]state.Volume{}
	attached := sync.OnceValue(func() state.Users { return s.Survey.Attachments(nil) })
	for _, volume := range s.Survey.Owned[s.Name] {
		name := volume.Parsed
		if name.Role == layout.RoleRoot && name.Extension == layout.FormatQCOW2 && volume.Pool == s.Pool.Name &&
			s.Have(name.Machine) == nil && !s.Rebuilt[name.Machine] && len(attached()[volume.Path]) == 0 {
			s.adopted[name.Machine] = volume
		}
	}
}

// TakesImage reports that an entry's machines are made from an image, and neither blank nor come with their disks.
func (s *Scope) TakesImage(group *spec.Workspace) bool {
	return !group.Adopted && !group.Blank && s.Arrival == nil
}

// KeepsAny reports that some selected machine is there once the plan is carried out.
func (s *Scope) KeepsAny() bool { return len(s.Selected) > len(s.Leaving) || len(s.Rebuilt) > 0 }

// DiskPools are the pool for new volumes, and those that the selected machines are in.
func (s *Scope) DiskPools() (pools []layout.Pool) {
	if s.KeepsAny() {
		pools = append(pools, s.Pool)
	}
	for _, m := range s.Existing {
		if s.Selected[m.Name] && !slices.ContainsFunc(pools, func(pool layout.Pool) bool { return pool.Path == m.Build.Pool.Path }) {
			pools = append(pools, m.Build.Pool)
		}
	}
	return pools
}
