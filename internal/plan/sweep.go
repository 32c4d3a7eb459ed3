package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// GC is the Removal, in every project, of what interrupted commands and hand-made changes have orphaned.
type GC struct {
	// Locks are read before the survey, so that what a command finishes in between is seen whole.
	Locks state.Locks
}

func (g GC) spares(s *state.Survey, project string) bool {
	return g.Locks.HasProject(project) || s.CheckVersions(project) != nil || s.RequireNativeProject(project) != nil
}

func (g GC) unfinished(s *state.Survey) []*state.Machine {
	return state.Filter(s.Machines, func(m *state.Machine) bool {
		return (m.Disposable() || m.Phase == layout.PhaseDeleting) && !g.spares(s, m.Project)
	})
}

// Questions implements Removal.
func (g GC) Questions(s *state.Survey) state.Questions {
	return state.Questions{Snapshots: g.unfinished(s), ForeignOverlays: true, AllOverlays: len(incompleteUploads(s)) > 0}
}

// Plan implements Removal.
func (g GC) Plan(s *state.Survey, answers state.Answers) (*Work, error) {
	w, r := newWork(""), newRemoval(s, g.unfinished(s), answers)
	for _, project := range g.Locks.Projects() {
		w.note("project " + project + " is left alone, since another process is working on it")
	}
	for _, m := range r.machines {
		w.add(r.chore(m, "a command was interrupted while "+string(m.Phase)+" it"))
	}
	for _, project := range slices.Sorted(maps.Keys(s.Owned)) {
		if w.note(unprovenNotes(s, project)...); !g.spares(s, project) {
			for _, volume := range r.strays(project) {
				w.add(strayChore(volume))
			}
		}
	}
	for _, log := range abandonedLogs(s) {
		if !g.Locks.HasProject(log.Parsed.Project) {
			w.add(strayChore(log))
		}
	}
	w.add(r.emptyNetworks(func(project string) bool { return g.spares(s, project) })...)
	answers.Locks = g.Locks
	for _, upload := range abandonedUploads(s, answers) {
		w.add(Chore{uploadStep(upload), []Op{DeleteVolumes{Volumes: upload.Volumes()}}})
	}
	return w, nil
}

// Reap is the Removal, in every project, of the workspaces whose lease has ended, with their network.
type Reap struct {
	Locks state.Locks
	Now   time.Time
}

func (e Reap) spares(s *state.Survey, project string) bool {
	return e.Locks.HasProject(project) || s.CheckVersions(project) != nil
}

func (e Reap) expired(s *state.Survey) []*state.Machine {
	return state.Filter(s.Machines, func(m *state.Machine) bool { return m.Expired(e.Now) && !e.spares(s, m.Project) })
}

func (e Reap) networkExpired(network *libvirt.Network) bool {
	expires := layout.NetworkLeaseOf(network.Config)
	return !expires.IsZero() && e.Now.After(expires)
}

// Due reports whether there may be anything to reap. It needs only the survey's domains and networks.
func (e Reap) Due(s *state.Survey) bool {
	return len(e.expired(s)) > 0 || slices.ContainsFunc(s.Networks, func(network *libvirt.Network) bool {
		return e.networkExpired(network) && len(s.DomainsOn(network.Config.Name)) == 0
	})
}

// Questions implements Removal.
func (e Reap) Questions(s *state.Survey) state.Questions {
	return state.Questions{Snapshots: e.expired(s), ForeignOverlays: true}
}

// Plan implements Removal.
func (e Reap) Plan(s *state.Survey, answers state.Answers) (*Work, error) {
	w, r := newWork(""), newRemoval(s, slices.DeleteFunc(e.expired(s), (*state.Machine).LeaseMayBeOld), answers)
	for _, m := range state.Filter(e.expired(s), (*state.Machine).LeaseMayBeOld) {
		w.note(m.Domain.Config.Name + " stays, since its lease may be an old one that a snapshot has brought back; `virtspace up` renews it")
	}
	for _, m := range r.machines {
		why := "its lease ended at " + layout.LeaseOf(m.Domain.Config).In(e.Now.Location()).Format(time.DateTime)
		if m.Untaken() {
			why = "it has stopped while it stood by"
		}
		w.add(r.chore(m, why))
	}
	w.add(r.emptyNetworks(func(project string) bool {
		return e.spares(s, project) ||
			!slices.ContainsFunc(s.OwnNetworks(project), e.networkExpired) && !slices.ContainsFunc(r.machines, func(m *state.Machine) bool { return m.Project == project })
	})...)
	return w, nil
}

func (w *Work) add(chores ...Chore) {
	for _, chore := range chores {
		w.show(chore.Step)
		w.Ops, w.Busy = append(w.Ops, chore), true
	}
}

// Within returns the chores of a sweep that an earlier plan has shown, and that plan's steps that are no longer due.
func (w *Work) Within(reviewed *Plan) (ops []Op, lapsed []Step) {
	left := slices.Clone(w.Ops)
	for _, shown := range reviewed.Steps {
		at := slices.IndexFunc(left, func(op Op) bool {
			chore, ok := op.(Chore)
			return ok && chore.Step.Resource == shown.Resource && chore.Step.Name == shown.Name && slices.Equal(chore.Step.Destroys, shown.Destroys)
		})
		if at < 0 {
			lapsed = append(lapsed, shown)
			continue
		}
		ops = append(ops, left[at])
		left = slices.Delete(left, at, at+1)
	}
	return ops, lapsed
}

func (r removal) chore(m *state.Machine, why string) Chore {
	remove := r.op(m)
	remove.Force = m.Job
	chore := Chore{Step: Step{Resource: ResourceWorkspace, Name: m.Domain.Config.Name, Action: ActionDelete, Detail: why, Destroys: remove.Lost}}
	if remove.Outlived && !m.Job {
		chore.Ops = []Op{ShutDown{Machine: m}}
	}
	staying := state.Filter(r.survey.Machines, func(other *state.Machine) bool {
		return other.Project == m.Project && !slices.Contains(r.machines, other)
	})
	chore.Ops = append(append(chore.Ops, withdrawal([]*state.Machine{m}, staying, r.survey.OwnNetworks(m.Project))...), remove)
	return chore
}

// emptyNetworks are the projects' networks that nothing is on once the machines are gone.
func (r removal) emptyNetworks(spared func(project string) bool) (chores []Chore) {
	for _, network := range r.survey.Networks {
		name := network.Config.Name
		project, _ := layout.NetworkOwner(network.Config) // spared sees a newer format
		if project != "" && !spared(project) && otherOn(r.survey, name, r.machines) == nil {
			chores = append(chores, Chore{Step{Resource: ResourceNetwork, Name: name, Action: ActionDelete, Detail: "no domain is on it"}, []Op{DeleteNetwork{Name: name}}})
		}
	}
	return chores
}
