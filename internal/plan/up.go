package plan

import (
	"errors"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// Convergence is the work of `up`.
type Convergence struct {
	*Work
	Layout *layout.Layout
	// StalePools must be refreshed, and a new plan made: no disk is made on the word of a list that may be stale.
	StalePools []string
}

// planner holds one plan for `up` while it is being made.
type planner struct {
	*Scope
	*Work
	found   Findings
	layout  *layout.Layout
	removal removal
	setups  []*Setup
	// midInstall names the workers whose new ISO waits, since they are writing their disks.
	midInstall map[string]bool

	networks  []*networkPlanner
	borrowing borrowing
	// askedOfOthers says that the plan depends on which other domains are on a network.
	askedOfOthers bool
}

// ErrNeedsWholeHost says that a survey of one project is not enough for this plan.
var ErrNeedsWholeHost = errors.New("the plan depends on the host's other domains")

// needsWholeHost reports work that another domain could stand in the way of. None does so for a job, whose machine is throwaway.
func (s *Scope) needsWholeHost(depends bool) bool {
	return depends && s.Survey.Only != "" && s.Job == nil
}

// touchesDataDisks reports a disk that may be dropped, or a blank one that another project may have kept.
func (p *planner) touchesDataDisks() bool {
	return slices.ContainsFunc(p.setups, func(setup *Setup) bool {
		return len(setup.Drop) > 0 || slices.ContainsFunc(setup.NewVolumes, func(v layout.Volume) bool { return v.Name.Disk != "" }) ||
			slices.ContainsFunc(setup.changes, func(c Change) bool { return c.Effect == layout.EffectReplace })
	})
}

// Up plans what makes a host match a manifest. found must answer the scope's Questions.
func Up(scope *Scope, found Findings) (*Convergence, error) {
	if scope.needsWholeHost(len(scope.Leaving) > 0 || scope.Arrival != nil || scope.renames.Busy || scope.RenamesProject() || scope.Survey.HasLooseVolumes(scope.Name)) {
		return nil, ErrNeedsWholeHost
	}
	p := &planner{Scope: scope, Work: newWork(scope.Name), found: found}
	p.removal = newRemoval(scope.Survey, scope.Leaving, found.Answers)
	p.Plan.Steps, p.Refusal = append(p.Plan.Steps, scope.renames.Plan.Steps...), scope.renames.Refusal
	preparation := p.planPreparation()
	if err := p.layOut(); err != nil {
		return nil, err
	}
	if err := p.planMachines(); err != nil {
		return nil, err
	}
	if err := p.planNetworks(); err != nil {
		return nil, err
	}
	if p.needsWholeHost(p.askedOfOthers || p.touchesDataDisks()) {
		return nil, ErrNeedsWholeHost
	}
	if p.planOwnership(); p.reuses() && (len(preparation) > 0 || slices.ContainsFunc(p.networks, (*networkPlanner).outdated) || slices.ContainsFunc(p.setups, p.outdated)) {
		p.Refusal = ErrOutdated
	}
	p.planWaves()
	p.showMachines()
	result := &Convergence{Work: p.Work, Layout: p.layout}
	if slices.ContainsFunc(p.setups, func(s *Setup) bool { return len(s.NewVolumes) > 0 }) {
		result.StalePools = p.Survey.Stale
	}
	start, err := p.planStart()
	if err != nil {
		return nil, err
	}
	if scope.renames.Busy {
		preparation = scope.renames.Ops
	}
	if p.Partial = len(preparation) > 0; p.Partial {
		p.Ops, p.Busy = preparation, true
		return result, nil
	}
	markings := p.markings()
	p.Busy = p.changesNetworks() || len(p.Leaving)+len(markings)+len(p.busySetups())+len(p.inWave(1)) > 0 || len(p.Plan.Steps) > 0 && !p.NoStart
	if p.Busy {
		p.orderChanges(markings, &start)
	}
	waves := p.laterWaves(&start)
	p.do(slices.Concat(p.imageRefs(), []Op{start}, waves)...)
	return result, nil
}

func (p *planner) layOut() (err error) {
	facts := p.Facts(p.found)
	facts.Installed, facts.RunsOn, p.midInstall = map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, m := range p.Existing {
		facts.Installed[m.Name], facts.RunsOn[m.Name] = p.found.Installed[m.Name], m.Active() && !p.Restart
	}
	for g := range p.Manifest.Workspaces {
		group := &p.Manifest.Workspaces[g]
		image := p.found.Images[group.Name].Image
		for _, m := range p.OnOtherISO(group, image, p.found) {
			switch {
			case facts.Installed[m.Name], image.Path == m.Build.Image.Path: // the file was only touched
			case p.found.Installing[m.Name] && !p.Restart: // with the old ISO, it is no change once it is installed
				facts.Installed[m.Name], p.midInstall[m.Name] = true, true
			default:
				facts.RunsOn[m.Name] = false
			}
		}
	}
	if facts.DiskOrder, err = p.DiskOrder(p.found); err == nil {
		p.layout, err = layout.Build(p.Manifest, facts)
	}
	return err
}

func (p *planner) showMachines() {
	for _, m := range p.Leaving {
		if !p.Rebuilt[m.Name] {
			p.show(Step{Resource: ResourceWorkspace, Name: m.Name, Action: ActionDelete, Detail: "no longer in the manifest", Destroys: p.removal.lostWith(m)})
		}
	}
	for _, setup := range p.setups {
		if step := p.describe(setup); step.Action != ActionStart || setup.Have.Domain.State != libvirt.Running && !p.NoStart && !setup.stopped {
			p.show(step)
		}
	}
}

// busySetups are those of the first wave.
func (p *planner) busySetups() []*Setup {
	return slices.DeleteFunc(p.inWave(0), (*Setup).idle)
}

// orderChanges keeps every entry on another's network in some machine's record, at every moment.
func (p *planner) orderChanges(markings []state.Marking, start *Start) {
	allFresh := len(p.networks) > 0
	for _, n := range p.networks {
		if allFresh = allFresh && n.fresh; n.fresh {
			p.do(CreateNetwork{Network: n.want, MayMove: n.mayMove()})
		}
	}
	var restarted []*state.Machine
	var replaced []layout.Entry // a rebuilt machine has no record for a moment
	var starting []layout.Record
	for _, setup := range p.inWave(0) {
		if setup.Restart {
			restarted = append(restarted, setup.Have)
		} else if setup.Create && setup.Have != nil {
			replaced = append(replaced, setup.Have.Entries...)
		}
		if !setup.stopped && (setup.Create || setup.Restart || !setup.Have.Active()) {
			starting = append(starting, setup.Want.Record)
		}
	}
	removals := p.removal.ops(p.Rebuilt)
	p.do(ShutDownAll{Machines: append(restarted, removals.outlived()...)}, Unregister{Entries: slices.Concat(p.borrowing.unregister, replaced)})
	p.do(append(markKept(p.newlyKept), removals)...)
	for _, marking := range markings {
		if removals.marks(marking.Mark) {
			marking.Had = append(slices.Clone(marking.Had), marking.Mark)
		}
		p.do(MarkOwner{Marking: marking})
	}
	for _, n := range p.networks {
		n.order(start)
	}
	p.defineFilters()
	p.do(SetUp{p.busySetups()}, Register{Entries: append(p.borrowing.register, layout.Without(replaced, p.borrowing.unregister)...), Records: start.Leased, Manifest: p.Manifest})
	for _, name := range p.borrowing.start {
		p.do(StartNetwork{Name: name})
	}
	for _, n := range p.networks {
		if n.remove {
			p.do(DeleteNetwork{Name: n.have.Config.Name})
		}
	}
	if !allFresh || p.Job == nil { // a job's new network has no leases yet
		p.do(FreeAddresses{Records: starting})
	}
}
