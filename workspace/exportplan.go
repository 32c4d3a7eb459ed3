package workspace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/terraform"
)

const (
	typeDomain  = "libvirt_domain"
	typeNetwork = "libvirt_network"
	typePool    = "libvirt_pool"
	typeVolume  = "libvirt_volume"
)

// bookkeeping are the types of resource that stand for nothing on the host.
var bookkeeping = []string{"terraform_data", "virtspace_ready"}

// terraformPlan is an engine's plan in virtspace's terms.
type terraformPlan struct {
	plan *Plan
	// pending has the step of each resource's address, or nil for one that is not shown.
	pending map[string]*terraformStep
	// restarted run now and are to be changed; removed lose their domain.
	restarted, removed []*machine
}

type terraformStep struct {
	Step
	// operations counts what the engine has yet to finish for it.
	operations int
}

// describe gathers the changes of each workspace, and refuses those that the provider would fail on.
func (r *terraformRun) describe(w *work, changes []terraform.Change, options UpOptions) (*terraformPlan, error) {
	planned := &terraformPlan{plan: &Plan{Project: r.project.Name, Steps: []Step{}}, pending: map[string]*terraformStep{}}
	var steps []*terraformStep
	for _, change := range changes {
		if planned.pending[change.Address] = nil; slices.Contains(bookkeeping, change.Type) {
			continue
		}
		if err := r.checkChange(w.survey, change); err != nil {
			return nil, err
		}
		resource, name, destroys := r.subjectOf(change)
		at := slices.IndexFunc(steps, func(s *terraformStep) bool { return s.Resource == resource && s.Name == name })
		if at < 0 {
			at, steps = len(steps), append(steps, &terraformStep{Step: Step{Resource: resource, Name: name, Action: ActionUpdate}})
		}
		step := steps[at]
		if resource != ResourceWorkspace || change.Type == typeDomain {
			step.Action = Action(change.Action)
		}
		if step.operations++; change.Action == terraform.Replace {
			step.operations++
		}
		if destroys && (change.Action == terraform.Replace || change.Action == terraform.Delete) {
			step.Destroys = append(step.Destroys, cmp.Or(change.Before, change.Address))
		}
		planned.pending[change.Address] = step
	}
	order := []Resource{ResourcePool, ResourceImage, ResourceNetwork, ResourceWorkspace}
	slices.SortStableFunc(steps, func(a, b *terraformStep) int {
		return cmp.Or(slices.Index(order, a.Resource)-slices.Index(order, b.Resource), compareNames(a.Name, b.Name))
	})
	for _, step := range steps {
		if step.Resource == ResourceWorkspace {
			planned.explain(&step.Step, w, options)
		}
		planned.plan.Steps = append(planned.plan.Steps, step.Step)
	}
	for _, m := range w.existing {
		changed := slices.ContainsFunc(steps, func(s *terraformStep) bool { return s.Resource == ResourceWorkspace && s.Name == m.Name })
		if !changed && !m.active() && !options.NoStart {
			planned.plan.Steps = append(planned.plan.Steps, Step{Resource: ResourceWorkspace, Name: m.Name, Action: ActionStart, Detail: "it is " + string(m.domain.State)})
		}
	}
	return planned, nil
}

func (r *terraformRun) checkChange(s *survey, change terraform.Change) error {
	if change.Type == typeVolume && change.Action == terraform.Update {
		return fmt.Errorf("volume %s differs from the export, and the provider cannot change a volume: undo what was done to it, or rebuild its workspace with --replace", change.Before)
	}
	if change.Action != terraform.Create {
		return nil
	}
	var exists bool
	switch change.Type {
	case typeDomain:
		exists = slices.ContainsFunc(s.machines, func(m *machine) bool { return m.domain.Config.Name == change.After })
	case typeNetwork:
		exists = s.network(change.After) != nil
	case typePool:
		exists = s.pool(change.After) != nil
	case typeVolume:
		for _, volume := range s.volumes {
			exists = exists || volume.Name == change.After && strings.HasPrefix(volume.Name, layout.ExportedPrefix)
		}
	}
	if exists {
		return r.errNotInState(strings.TrimPrefix(change.Type, "libvirt_") + " " + change.After)
	}
	return nil
}

// subjectOf tells what a resource is part of, and whether it holds data. One
// that the user added to the export is taken to.
func (r *terraformRun) subjectOf(change terraform.Change) (resource Resource, name string, holdsData bool) {
	name = cmp.Or(change.Before, change.After, change.Address)
	machine, inProject := strings.CutPrefix(name, layout.DomainName(r.project.Name, ""))
	switch owned, shared := layout.ParseExportedName(r.project.Name, name); {
	case change.Type == typeDomain && inProject:
		return ResourceWorkspace, machine, false
	case change.Type == typeNetwork:
		return ResourceNetwork, name, false
	case change.Type == typePool:
		return ResourcePool, name, false // only an empty one can be deleted
	case change.Type != typeVolume:
		return Resource(change.Type), change.Address, true
	case owned.Exported:
		return ResourceWorkspace, owned.Machine, owned.Role == layout.RoleRoot || owned.Role == layout.RoleData
	case shared.Kind != "":
		return ResourceImage, fmt.Sprintf("%s %.12s", shared.Kind, shared.Key), false
	}
	return ResourceVolume, name, true
}

// explain adds what the layout knows of a workspace's step.
func (p *terraformPlan) explain(step *Step, w *work, options UpOptions) {
	var have *machine
	var want *layout.Machine
	if at := slices.IndexFunc(w.existing, func(m *machine) bool { return m.Name == step.Name }); at >= 0 {
		have = w.existing[at]
	}
	if at := slices.IndexFunc(w.jobs, func(j *job) bool { return j.want.Record.Name == step.Name }); at >= 0 {
		want = w.jobs[at].want
	}
	if want == nil && (have == nil || w.layout == nil) {
		step.Action = ActionDelete // also where only volumes are left
	}
	if want != nil && step.Action != ActionUpdate {
		step.Detail = summarize(want)
	}
	switch {
	case have == nil:
	case step.Action != ActionUpdate:
		p.removed = append(p.removed, have)
	case want != nil:
		changes := append(layout.CompareRecords(have.Record, want.Record), layout.CompareDomains(have.domain.Config, want.Domain)...)
		if have.domain.Autostart != want.Spec.Autostart {
			changes = append(changes, autostartChange(want.Spec.Autostart).Change)
		}
		if len(changes) == 0 {
			changes = []layout.Change{{Field: "its network, volumes or module"}}
		}
		waitsFor := ""
		if have.active() {
			if p.restarted, step.Restart = append(p.restarted, have), options.Restart; !options.Restart {
				waitsFor = "--restart"
			}
		}
		for _, change := range changes {
			change.Effect = layout.EffectRestart
			step.Changes = append(step.Changes, Change{change, waitsFor})
		}
	}
}
