package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Removal is a wish to remove something that needs no manifest to be found.
type Removal interface {
	// Questions are those that Plan may need the answers to.
	Questions(*state.Survey) state.Questions
	Plan(*state.Survey, state.Answers) (*Work, error)
}

// Down is the Removal of workspaces with their disks, and of the network once nothing is on it.
type Down struct {
	state.Caller
	// Names limits the work to these workspaces. With IgnoreMissing, one whose domain is gone still loses its volumes.
	Names         []string
	IgnoreMissing bool
	// Manifest may be nil. The disks that it keeps stay.
	Manifest *spec.Manifest
	// Moved says that another host has all the machines' data, so the kept disks that they have go too.
	Moved bool
	// Job refuses a project that is not a job's.
	Job bool
}

// Machines returns all of the project's, and those that are to go.
func (d Down) Machines(s *state.Survey) (all, leaving []*state.Machine, err error) {
	all, err = s.MachinesOf(d.Caller)
	if err = cmp.Or(err, s.RequireNativeProject(d.Name)); err == nil && d.Job {
		err = requireJob(s, d.Name)
	}
	if err != nil {
		return nil, nil, err
	}
	if d.IgnoreMissing && len(d.Names) > 0 {
		return all, state.Named(all, d.Names), nil
	}
	leaving, err = state.Pick(all, d.Names, d.Project)
	return all, leaving, err
}

// Questions implements Removal.
func (d Down) Questions(s *state.Survey) state.Questions {
	_, leaving, _ := d.Machines(s) // Plan fails as well
	leftovers := len(d.Names) == 0
	return state.Questions{
		Snapshots: leaving, Farewells: othersDisks(d.Caller, s), ForeignOverlays: len(leaving)+len(s.Owned[d.Name]) > 0,
		Locks: leftovers, AllOverlays: leftovers && len(incompleteUploads(s)) > 0,
	}
}

// Plan implements Removal.
func (d Down) Plan(s *state.Survey, answers state.Answers) (*Work, error) {
	all, leaving, err := d.Machines(s)
	if err = cmp.Or(err, MayDestroy(d.Caller, leaving...)); err != nil {
		return nil, err
	}
	if s.Only != "" && len(incompleteUploads(s)) > 0 { // any domain may use one that has only lost its marker
		return nil, ErrNeedsWholeHost
	}
	s = s.Copy()
	sweeps := len(d.Names) == 0 || d.IgnoreMissing
	newlyKept := honourKeep(s, leaving, d.Manifest)
	if sweeps {
		newlyKept = append(newlyKept, d.honourKeepOfStrays(s)...)
	}
	r, w := newRemoval(s, leaving, answers), newWork(d.Name)
	removals := r.ops(nil)
	var leftovers []Op
	for _, op := range removals {
		step := Step{Resource: ResourceWorkspace, Name: op.Machine.Name, Action: ActionDelete, Destroys: op.Lost}
		if d.Moved {
			kept := r.withKeptDisks(op)
			step.Destroys, leftovers = slices.Concat(op.Lost, kept.Lost), append(leftovers, kept)
		}
		w.show(step)
	}
	if sweeps {
		if leftovers, err = d.planLeftovers(w, r, answers); err != nil {
			return nil, err
		}
	}
	if !d.Moved {
		d.noteWhatStays(w, r)
	}
	staying := state.Filter(all, func(m *state.Machine) bool { return !slices.Contains(leaving, m) })
	var own []*libvirt.Network
	for _, network := range s.OwnNetworks(d.Name) {
		name := network.Config.Name
		if len(staying) > 0 {
			own = append(own, network)
		} else if other := otherOn(s, name, leaving); other != nil {
			w.note(fmt.Sprintf("network %s stays, since domain %s is on it", name, other.Config.Name))
			own = append(own, network)
		} else {
			w.show(Step{Resource: ResourceNetwork, Name: name, Action: ActionDelete})
			leftovers = append(leftovers, DeleteNetwork{Name: name})
		}
	}
	if w.Busy = len(w.Plan.Steps) > 0; w.Busy {
		w.Ops = slices.Concat([]Op{ShutDownAll{Machines: removals.outlived()}}, withdrawal(leaving, staying, own), markKept(newlyKept), []Op{removals}, leftovers)
	}
	return w, nil
}

// withKeptDisks deletes, after a machine's removal, the kept disks that it had and that nothing else uses.
func (r removal) withKeptDisks(op Remove) DeleteVolumes {
	owned := slices.DeleteFunc(slices.Clone(r.survey.Owned[op.Machine.Project]), func(v state.Volume) bool { return slices.Contains(op.Volumes, v.Volume) })
	disks := slices.DeleteFunc(slices.Clone(owned), func(v state.Volume) bool {
		return !v.Kept || !slices.Contains(layout.PathsOf(op.Machine.Domain.Config), v.Path) || len(r.usersOf(v.Volume)) > 0
	})
	return deleteDisks(owned, disks)
}

// honourKeepOfStrays is honourKeep for disks whose domain is gone.
func (d Down) honourKeepOfStrays(s *state.Survey) (newlyKept []state.Volume) {
	owned := s.Owned[d.Name]
	for i, volume := range owned {
		if volume.IsDataDisk() && !volume.Kept && volume.Proof == state.ProvenHere && !s.Defines(volume) && Keeps(d.Manifest, layout.Record{Name: volume.Parsed.Machine}, volume.Parsed.Disk) {
			owned[i].Kept = true
			newlyKept = append(newlyKept, owned[i])
		}
	}
	return newlyKept
}

// planLeftovers covers volumes whose domain is gone, and the half of an upload that an interrupted `up` leaves under no project's name.
func (d Down) planLeftovers(w *Work, r removal, answers state.Answers) (ops []Op, err error) {
	for _, volume := range r.strays(d.Name) {
		if len(d.Names) > 0 && !slices.Contains(d.Names, volume.Parsed.Machine) {
			continue
		}
		if err := mayTake(d.Caller, volume, answers); err != nil && volume.IsDisk() {
			return nil, err
		}
		chore := strayChore(volume)
		w.show(chore.Step)
		ops = append(ops, chore.Ops...)
	}
	w.note(unprovenNotes(r.survey, d.Name)...)
	if len(d.Names) == 0 {
		for _, upload := range abandonedUploads(r.survey, answers) {
			w.show(uploadStep(upload))
			ops = append(ops, DeleteUpload{Upload: upload})
		}
	}
	return ops, nil
}

func (d Down) noteWhatStays(w *Work, r removal) {
	for _, volume := range r.survey.Owned[d.Name] {
		if volume.Kept && (len(d.Names) == 0 || slices.ContainsFunc(r.machines, func(m *state.Machine) bool { return m.Name == volume.Parsed.Machine })) {
			w.note(volume.Title() + " is kept; `virtspace disk rm` deletes it")
		}
	}
	known := map[string]bool{}
	for _, m := range r.survey.Machines {
		known[m.Project] = true
	}
	for name := range r.survey.Owned {
		known[name] = true
	}
	if !known[d.Name] && len(r.survey.OwnNetworks(d.Name)) == 0 {
		w.note(noSuchProject(d.Name, slices.Sorted(maps.Keys(known))))
	}
}

func noSuchProject(project string, known []string) string {
	const mostSlips, mostShown = 2, 5
	near := slices.DeleteFunc(known, func(name string) bool {
		return levenshtein.Distance(name, project, nil) > mostSlips && !strings.HasPrefix(name, project) && !strings.HasPrefix(project, name)
	})
	if len(near) == 0 {
		return fmt.Sprintf("there is no such project as %s on this host; `virtspace ls --all` lists them", project)
	}
	return fmt.Sprintf("there is no such project as %s on this host; did you mean %s?", project, strings.Join(near[:min(len(near), mostShown)], " or "))
}
