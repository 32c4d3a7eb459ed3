package export

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

const (
	typeDomain  = "libvirt_domain"
	typeNetwork = "libvirt_network"
	typeVolume  = "libvirt_volume"
	typeDisk    = "virtspace_disk"
	typeSize    = "virtspace_disk_size"
	typeEntries = "virtspace_network_entries"
	typePool    = "virtspace_pool"
	typePower   = "virtspace_power"
	// typeFirstPool is in a state that has not been applied since the first release.
	typeFirstPool = "libvirt_pool"
)

// bookkeeping are the types of resource whose work is shown with another's, or not at all.
var bookkeeping = []string{"terraform_data", "virtspace_ready", "virtspace_disk_names"}

// occasion is what an engine's plan is for. wanted is empty for a destroy.
type occasion struct {
	*state.Survey
	existing []*state.Machine
	wanted   []*layout.Machine
	networks []*libvirtxml.Network
	wish     plan.Wish
	handover plan.Handover
}

func named(machines []*layout.Machine, name string) *layout.Machine {
	if at := slices.IndexFunc(machines, func(m *layout.Machine) bool { return m.Record.Name == name }); at >= 0 {
		return machines[at]
	}
	return nil
}

// nameOf takes a machine's key in the state.
func (o occasion) nameOf(key string) string {
	for _, m := range o.wanted {
		if m.Record.StateKey() == key {
			return m.Record.Name
		}
	}
	for _, m := range o.existing {
		if m.StateKey() == key {
			return m.Name
		}
	}
	return key
}

// terraformPlan is an engine's plan in virtspace's terms.
type terraformPlan struct {
	plan    *plan.Plan
	refusal error
	// actions has what is done to each resource, by address. pending has its step, or nil if it is not shown.
	actions map[string]terraform.Action
	pending map[string]*terraformStep
	// updated get another definition, and removed lose their domain. restarted are those of either that run now, and are to run on.
	updated, removed, restarted []*state.Machine
	// survivors must be shut down, and a disk or a folder of theirs stays, so that their power must not be cut.
	survivors []*state.Machine
	// harmed lose a domain or a disk.
	harmed []*state.Machine
	// interrupted names a network that would restart under running guests without consent.
	interrupted string
	// atOnce says that the engine cannot carry the plan out in parts.
	atOnce bool
}

type terraformStep struct {
	plan.Step
	// operations counts what the engine has yet to finish for it.
	operations int
	// stops says that the engine would shut the guest down.
	stops bool
}

// describe gathers the changes of each workspace, and refuses those that the provider would fail on.
func (r *terraformRun) describe(ctx context.Context, changes []terraform.Change, o occasion) (*terraformPlan, error) {
	planned := &terraformPlan{
		plan:    &plan.Plan{Project: r.project.Name, Steps: append([]plan.Step{}, o.handover.Renames...)},
		actions: map[string]terraform.Action{}, pending: map[string]*terraformStep{},
	}
	var steps []*terraformStep
	stepOf := func(resource plan.Resource, name string) *terraformStep {
		at := slices.IndexFunc(steps, func(s *terraformStep) bool { return s.Resource == resource && s.Name == name })
		if at < 0 {
			at, steps = len(steps), append(steps, &terraformStep{Step: plan.Step{Resource: resource, Name: name, Action: plan.ActionUpdate}})
		}
		return steps[at]
	}
	for _, change := range changes {
		if err := r.checkChange(o, change); err != nil {
			return nil, err
		}
		planned.actions[change.Address], planned.pending[change.Address] = change.Action, nil
		planned.atOnce = planned.atOnce || change.Moved || change.Type == typeNetwork && change.Action != terraform.Create
		if resource, name := r.subjectOf(change, o); resource != "" {
			planned.pending[change.Address] = stepOf(resource, name)
			planned.pending[change.Address].add(change, o)
		}
	}
	for _, want := range o.wanted {
		if have := state.Called(o.existing, want.Record.Name); have != nil && (len(want.Deferred) > 0 || want.Spec.Stopped && have.Active()) {
			stepOf(plan.ResourceWorkspace, have.Name)
		}
	}
	if err := state.ReadSnapshots(ctx, r.Host, o.existing...); err != nil {
		return nil, err
	}
	order := []plan.Resource{plan.ResourcePool, plan.ResourceImage, plan.ResourceNetwork, plan.ResourceWorkspace}
	slices.SortStableFunc(steps, func(a, b *terraformStep) int {
		return cmp.Or(slices.Index(order, a.Resource)-slices.Index(order, b.Resource), state.CompareNames(a.Name, b.Name))
	})
	for _, step := range steps {
		if step.Resource == plan.ResourceWorkspace {
			planned.explain(step, o)
		} else if step.Resource == plan.ResourceNetwork && step.Action == plan.ActionUpdate {
			planned.explainNetwork(step, o)
		}
		planned.plan.Steps = append(planned.plan.Steps, step.Step)
	}
	for _, m := range o.existing {
		changed := slices.ContainsFunc(steps, func(s *terraformStep) bool { return s.Resource == plan.ResourceWorkspace && s.Name == m.Name })
		if !changed && m.Domain.State != libvirt.Running && !m.Stopped && !o.wish.NoStart {
			planned.plan.Steps = append(planned.plan.Steps, plan.Step{Resource: plan.ResourceWorkspace, Name: m.Name, Action: plan.ActionStart, Detail: "it is " + string(m.Domain.State)})
		}
	}
	return planned, nil
}

func (r *terraformRun) checkChange(o occasion, change terraform.Change) error {
	if change.Type == typeVolume && removes(change) && o.keeps(change.Before) {
		return fmt.Errorf("nothing was changed: the state is of an export that could not keep %s: first run `up --backend terraform` with that disk in the manifest", change.Before)
	}
	if change.Type == typeVolume && change.Action == terraform.Update {
		return fmt.Errorf("volume %s differs from the export, and the provider cannot change a volume: undo what was done to it, or rebuild its workspace with --replace", change.Before)
	}
	if change.Action != terraform.Create {
		return nil
	}
	var exists bool
	switch change.Type {
	case typeDomain:
		exists = slices.ContainsFunc(o.Machines, func(m *state.Machine) bool { return m.Domain.Config.Name == change.After })
	case typeNetwork:
		exists = o.Network(change.After) != nil
	case typeVolume:
		for _, volume := range o.Volumes {
			exists = exists || volume.Name == change.After && strings.HasPrefix(volume.Name, layout.ExportedPrefix)
		}
	}
	if exists {
		return r.errNotInState(strings.TrimPrefix(change.Type, "libvirt_") + " " + change.After)
	}
	return nil
}

func removes(change terraform.Change) bool {
	return change.Action == terraform.Replace || change.Action == terraform.Delete
}

// subjectOf tells what a resource is part of. It is empty for one that is not shown.
func (r *terraformRun) subjectOf(change terraform.Change, o occasion) (plan.Resource, string) {
	name := cmp.Or(change.Before, change.After, change.Address)
	shared, isShared := layout.ParseExportedName(name)
	switch {
	case slices.Contains(bookkeeping, change.Type),
		change.Type == typePower && !removes(change), change.Type == typeEntries && change.Action != terraform.Update,
		change.Type == typeSize && change.Action != terraform.Update:
		return "", ""
	case change.Machine != "":
		return plan.ResourceWorkspace, o.nameOf(change.Machine)
	case change.Type == typeNetwork, change.Type == typeEntries:
		return plan.ResourceNetwork, name
	case change.Type == typePool, change.Type == typeFirstPool:
		return plan.ResourcePool, name
	case change.Type != typeVolume:
		return plan.Resource(change.Type), change.Address
	case isShared:
		return plan.ResourceImage, fmt.Sprintf("%s %.12s", shared.Kind, shared.Key)
	}
	return plan.ResourceVolume, name
}

// holdsData takes a resource that the user added to the export to hold some. A kept disk's stays.
func (s *terraformStep) holdsData(change terraform.Change, o occasion) bool {
	switch volume, _ := layout.ParseVolumeName(change.Before); {
	case s.Resource != plan.ResourceWorkspace:
		return !slices.Contains([]plan.Resource{plan.ResourceNetwork, plan.ResourcePool, plan.ResourceImage}, s.Resource)
	case change.Type == typeDisk:
		return !change.Kept && !o.keeps(change.Before)
	default:
		return change.Type == typeVolume && (volume.Role == layout.RoleRoot || volume.Role == layout.RoleData)
	}
}

func (o occasion) keeps(volume string) bool {
	for _, m := range o.wanted {
		if slices.ContainsFunc(m.Data, func(disk layout.Volume) bool { return disk.Keep && disk.Name.String() == volume }) {
			return true
		}
	}
	return slices.ContainsFunc(o.DataDisks(o.wish.Name), func(v state.Volume) bool { return v.Kept && v.Name == volume })
}

func (s *terraformStep) add(change terraform.Change, o occasion) {
	if s.Resource != plan.ResourceWorkspace || change.Type == typeDomain {
		s.Action = plan.Action(change.Action)
	}
	if s.operations++; change.Action == terraform.Replace {
		s.operations++
	}
	if removes(change) && s.holdsData(change, o) {
		s.Destroys = append(s.Destroys, cmp.Or(change.Before, change.Address))
	}
	s.stops = s.stops || change.Type == typeDomain || change.Type == typePower
	live := func(field, from, to string) {
		s.Changes = append(s.Changes, plan.Change{Change: layout.Change{Field: field, From: from, To: to, Effect: layout.EffectLive}})
	}
	field := o.fieldOf(s.Name, cmp.Or(change.After, change.Before))
	switch isDisk := change.Type == typeDisk || change.Type == typeSize; {
	case change.Type == typeEntries:
		live("addresses and names", "", "")
	case change.Type == typeDisk && change.Action == terraform.Create && slices.ContainsFunc(o.DataDisks(o.wish.Name), func(v state.Volume) bool { return v.Name == change.After }):
		live(field, "kept", "attached")
	case !isDisk || change.Action != terraform.Update:
	case change.Bytes[0] != change.Bytes[1]:
		live(field, spec.Size(change.Bytes[0]).String(), spec.Size(change.Bytes[1]).String())
	default:
		live(field+".keep", "", "")
	}
}

// fieldOf is the manifest's name for one of a machine's disks.
func (o occasion) fieldOf(machine, volume string) string {
	for _, disk := range cmp.Or(named(o.wanted, machine), new(layout.Machine)).Data {
		if disk.Name.String() == volume {
			return "disks." + disk.Name.Disk
		}
	}
	return "disk"
}

// explainNetwork adds the changes that dnsmasq takes only at its start.
func (p *terraformPlan) explainNetwork(step *terraformStep, o occasion) {
	have, at := o.Network(step.Name), slices.IndexFunc(o.networks, func(n *libvirtxml.Network) bool { return n.Name == step.Name })
	if have == nil || have.Live == nil || at < 0 {
		return
	}
	inUse := slices.ContainsFunc(o.Domains, func(d *libvirt.Domain) bool { return state.UsesNetwork(d.Live, step.Name) })
	for _, change := range layout.CompareNetworks(have.Live, o.networks[at]) {
		waitsFor := ""
		if step.Restart = !inUse || o.wish.Restart; !step.Restart {
			waitsFor, p.interrupted = "--restart", step.Name
		}
		step.Changes = append(step.Changes, plan.Change{Change: change, WaitsFor: waitsFor})
	}
}

// explain adds what the layout knows of a workspace's step.
func (p *terraformPlan) explain(step *terraformStep, o occasion) {
	have, want := state.Called(o.existing, step.Name), named(o.wanted, step.Name)
	if step.Asks = o.handover.Asks[step.Name]; want == nil {
		step.Action = plan.ActionDelete // also where only volumes are left
	} else if step.Action != plan.ActionUpdate {
		step.Detail = plan.Summarize(want)
	}
	if have == nil {
		return
	}
	if step.Action != plan.ActionUpdate || len(step.Destroys) > 0 {
		p.harmed = append(p.harmed, have)
	}
	if step.Action == plan.ActionUpdate {
		p.explainUpdate(step, have, want, o.wish)
		return
	}
	p.removed = append(p.removed, have)
	if !losesAllDisks(have, step.Destroys) || have.WritesToFolder() {
		p.survivors = append(p.survivors, have)
		if have.Active() && step.Action == plan.ActionReplace && len(step.Destroys) == 0 {
			p.restarted, step.Restart = append(p.restarted, have), o.wish.Restart
		}
	}
	for _, snapshot := range have.Snapshots {
		step.Destroys = append(step.Destroys, have.SnapshotTitle(snapshot.Name))
	}
}

func (p *terraformPlan) explainUpdate(step *terraformStep, have *state.Machine, want *layout.Machine, wish plan.Wish) {
	for _, change := range want.Deferred {
		step.Changes = append(step.Changes, plan.Change{Change: change, WaitsFor: "--replace " + have.Name})
	}
	stopping := want.Spec.Stopped && have.Active()
	if stopping {
		step.Action = plan.ActionStop
	}
	if step.stops || stopping {
		p.survivors = append(p.survivors, have)
	}
	if !step.stops {
		return
	}
	changes := append(layout.CompareRecords(have.Record, want.Record), layout.CompareDomains(have.Domain.Config, want.Domain)...)
	if have.Domain.Autostart != want.Spec.Autostart {
		changes = append(changes, plan.AutostartChange(want.Spec.Autostart).Change)
	}
	if len(changes) == 0 {
		changes = []layout.Change{{Field: "its network, volumes or module"}}
	}
	p.updated = append(p.updated, have)
	waitsFor := ""
	if have.Active() && !stopping {
		if p.restarted, step.Restart = append(p.restarted, have), wish.Restart; !wish.Restart {
			waitsFor = "--restart"
		}
	}
	for _, change := range changes {
		change.Effect = layout.EffectRestart
		step.Changes = append(step.Changes, plan.Change{Change: change, WaitsFor: waitsFor})
	}
}

// losesAllDisks also counts those that were added by hand.
func losesAllDisks(m *state.Machine, destroyed []string) bool {
	return !slices.ContainsFunc(m.Current().Devices.Disks, func(disk libvirtxml.DomainDisk) bool {
		return disk.ReadOnly == nil && !slices.Contains(destroyed, path.Base(layout.DiskPath(disk)))
	})
}
