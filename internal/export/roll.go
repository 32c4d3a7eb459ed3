package export

import (
	"context"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/terraform"
)

// waves splits the survivors into those to shut down together, with only a few of each entry in each. There is always one.
func (p *terraformPlan) waves(wanted *layout.Layout, turns *plan.Turns) [][]*state.Machine {
	waves := [][]*state.Machine{nil}
	for _, m := range p.survivors {
		wave := 0
		if want := named(wanted.Machines, m.Name); !p.atOnce && m.Domain.State == libvirt.Running && slices.Contains(p.restarted, m) && slices.Contains(p.updated, m) &&
			m.Build.Image.Path == want.Record.Build.Image.Path && layout.KeepsAddresses(m.Domain.Live, want.Record) {
			wave = turns.Next(want.Record)
		}
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave] = append(waves[wave], m)
	}
	return waves
}

// awaitRestarted waits for the machines that an earlier command may have restarted, or each new try would break more of their entry.
func (r *terraformRun) awaitRestarted(ctx context.Context, e *exporter, planned *terraformPlan, options boot.Options) error {
	options.NoWait, options.Installed = false, e.Found.Probed
	return bringUp(ctx, r.Conn, state.Filter(e.Existing, func(m *state.Machine) bool {
		return m.Domain.State == libvirt.Running && !slices.Contains(planned.survivors, m) && !slices.Contains(planned.removed, m) &&
			slices.ContainsFunc(planned.restarted, func(other *state.Machine) bool { return other.Group == m.Group })
	}), options)
}

// roll applies a plan in parts, the first of which has been shut down. The machines of each are ready before the next.
func (r *terraformRun) roll(ctx context.Context, e *exporter, planned *terraformPlan, waves [][]*state.Machine, options boot.Options) error {
	awaited := options
	awaited.NoWait, awaited.Installed = false, e.Found.Probed
	for i, wave := range waves[:len(waves)-1] {
		var keys []string
		for _, m := range state.Filter(wave, func(m *state.Machine) bool { return slices.Contains(planned.updated, m) }) {
			keys = append(keys, m.StateKey())
		}
		if err := r.planPart(ctx, planned, keys); err != nil {
			return err
		}
		if err := r.applySaved(ctx, planned); err != nil {
			return err
		}
		machines, err := state.AllMachines(ctx, r.Host, r.project)
		if err != nil {
			return err
		}
		if err := bringUp(ctx, r.Conn, state.Filter(machines, func(m *state.Machine) bool {
			return slices.Contains(keys, m.StateKey()) && state.Called(planned.restarted, m.Name) != nil
		}), awaited); err != nil {
			return err
		}
		if err := boot.ShutDownOrNone(ctx, r.Host, waves[i+1], options); err != nil {
			return err
		}
	}
	if err := r.planPart(ctx, planned, nil); err != nil {
		return err
	}
	return r.apply(ctx, planned)
}

// planPart saves the plan for some machines, or with none for all that is left. It may do nothing that the reviewed one did not.
func (r *terraformRun) planPart(ctx context.Context, reviewed *terraformPlan, keys []string) error {
	changes, err := r.runner.Plan(ctx, terraform.PlanOptions{Machines: keys})
	for _, change := range changes {
		if reviewed.actions[change.Address] != change.Action {
			return fmt.Errorf("the host has changed since the plan, which did not %s %s: run the command again", change.Action, change.Address)
		}
	}
	return err
}
