package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// maxRounds bounds planning again: once for the images, and for each subnet that was taken.
const maxRounds = 12

// Up carries out the plan, starts the workspaces in the order of their
// dependencies, and waits until each is ready. After any interruption, another
// Up finishes the work.
func (c *Client) Up(ctx context.Context, project Project, manifest *spec.Manifest, options UpOptions) error {
	p := c.newPlanner(project, manifest, options)
	defer p.close()
	w, err := p.plan(ctx)
	if err != nil {
		return err
	}
	if w.refusal != nil {
		return w.refusal
	}
	if err := options.Review.of(w.plan); err != nil {
		return err
	}
	p.warnOfEmulation(w)
	reviewed, unlock := w.plan, func() {}
	if !w.idle() {
		if ctx, unlock, err = c.lock(ctx, projectLock(project.Name)); err != nil {
			return err
		}
		defer unlock()
		if w, err = p.converge(ctx, reviewed); err != nil {
			return err
		}
	}
	defer c.keepLeased(ctx, recordsOf(w.jobs))()
	for _, src := range w.unreferenced {
		if err := c.ensureRef(ctx, src, w.pool); err != nil {
			return err
		}
	}
	if p.options.warmer, err = p.newWarmer(ctx, w); err != nil {
		return err
	}
	// Nobody should wait for a boot to be able to run `down`, but a warm start changes volumes.
	if p.options.warmer == nil {
		if w.entriesWait {
			if err := p.launchBesideEntries(ctx, w); err != nil {
				return err
			}
		}
		unlock()
		return p.startAll(ctx, w)
	}
	err = p.startAll(ctx, w)
	return cmp.Or(err, p.options.warmer.addEntries())
}

// converge plans again under the lock, since another process may have acted meanwhile.
func (p *planner) converge(ctx context.Context, reviewed *Plan) (*work, error) {
	for range maxRounds {
		w, err := p.plan(ctx)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(w.refusal, withinReviewed(w.plan, reviewed)); err != nil {
			return nil, err
		}
		if !w.prepared() {
			if err := p.prepare(ctx, w); err != nil {
				return nil, err
			}
			continue
		}
		if w.network.fresh {
			err := p.createNetwork(ctx, w.network.want)
			if errors.As(err, new(errSubnetTaken)) && !p.manifest.Network.CIDR.IsValid() && len(w.existing) == 0 {
				p.avoid = append(p.avoid, layout.SubnetOf(w.network.want))
				continue
			}
			if err != nil {
				return nil, err
			}
		}
		return w, p.apply(ctx, w)
	}
	return nil, errors.New("the host keeps changing, or has no free subnet: run the command again, or set network.cidr")
}

func withinReviewed(plan, reviewed *Plan) error {
	confirmed := reviewed.Destroys()
	for _, volume := range plan.Destroys() {
		if !slices.Contains(confirmed, volume) {
			return fmt.Errorf("the plan now also destroys %s, which was not confirmed: run the command again", volume)
		}
	}
	return nil
}

// apply's order keeps every entry on another's network in some machine's record, at every moment.
func (p *planner) apply(ctx context.Context, w *work) error {
	if err := p.setRegistered(ctx, w.network.unregister, false); err != nil {
		return err
	}
	for _, marker := range w.markFirst {
		if err := p.createRaw(ctx, marker, 0); err != nil {
			return err
		}
	}
	var restarted []*machine
	var replaced []layout.Entry
	for _, j := range w.jobs {
		if j.restart {
			restarted = append(restarted, j.have)
		} else if j.create && j.have != nil {
			replaced = append(replaced, j.have.Entries...)
		}
	}
	// A rebuilt machine has no record for a moment.
	if err := p.setRegistered(ctx, replaced, false); err != nil {
		return err
	}
	if err := p.removeMachines(ctx, w.survey, w.remove, p.options.WaitOptions, w.rebuilt); err != nil {
		return err
	}
	if err := p.shutDownAll(ctx, restarted, p.options.WaitOptions, ""); err != nil {
		return err
	}
	network := w.network
	if w.entriesWait = network.syncLive && !network.restart && !network.start && (p.allStartWarm(w) || p.onlyAddsCold(w)); w.entriesWait {
		network.syncLive = false
	}
	if err := p.updateNetwork(ctx, network); err != nil {
		return err
	}
	if p.manifest.Network.InternetOnly {
		if err := p.host.DefineFilter(ctx, layout.EgressFilter()); err != nil {
			return err
		}
	}
	jobs := w.busyJobs()
	err := p.each(ctx, recordsOf(jobs), sideBySide, apiWorkers, func(ctx context.Context, i int) error { return p.carryOut(ctx, w.survey, jobs[i]) })
	if w.failed, _ = errors.AsType[*FleetError](err); err != nil && w.failed == nil {
		return err
	}
	register := layout.Without(append(w.network.register, layout.Without(replaced, w.network.unregister)...), w.unrecordedEntries())
	if err := p.setRegistered(ctx, register, true); err != nil {
		return err
	}
	for _, name := range w.network.borrowed {
		if err := p.host.StartNetwork(ctx, name); err != nil {
			return err
		}
	}
	if w.network.remove && w.failed == nil {
		return p.host.DeleteNetwork(ctx, w.network.have.Config.Name)
	}
	return nil
}

func (w *work) busyJobs() []*job { return slices.DeleteFunc(slices.Clone(w.jobs), (*job).idle) }

// unrecordedEntries are those that only machines whose job failed would have needed.
func (w *work) unrecordedEntries() []layout.Entry {
	var lost, needed []layout.Entry
	failed := w.failed.byName()
	for _, j := range w.jobs {
		if failed[j.want.Record.Name] != nil {
			lost = append(lost, j.want.Record.Entries...)
		} else {
			needed = append(needed, j.want.Record.Entries...)
		}
	}
	return layout.Without(lost, needed)
}

func recordsOf(jobs []*job) []layout.Record {
	records := make([]layout.Record, len(jobs))
	for i, j := range jobs {
		records[i] = j.want.Record
	}
	return records
}

func (p *planner) startAll(ctx context.Context, w *work) error {
	var machines []*machine
	failed := w.failed.byName()
	for _, j := range w.jobs {
		m := &machine{j.want.Record, &libvirt.Domain{Config: j.want.Domain}}
		if !j.create {
			m.domain = j.have.domain
		}
		switch {
		case p.options.NoStart && failed[m.Name] != nil:
		case !p.options.NoStart, !j.create && j.restart:
			machines = append(machines, m)
		case !j.create && m.domain.State == libvirt.Running && (j.writeSettings || len(j.grow) > 0):
			machines = append(machines, m) // a live change is only done once the agent has it
		case j.create:
			p.done(m.Name, "created")
		case !j.idle():
			p.done(m.Name, "updated")
		}
	}
	err := p.bringUpRest(ctx, machines, p.options.WaitOptions, failed)
	if err == nil && w.failed != nil {
		return w.failed
	}
	return err
}
