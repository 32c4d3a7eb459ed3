package apply

import (
	"cmp"
	"context"
	"slices"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/lease"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
)

func (e *Executor) start(ctx context.Context, op plan.Start) error {
	defer lease.Keep(ctx, e.Host, op.Leased)()
	failed, machines, options := e.failed.ByName(), op.Machines, e.Options
	options.NoWait, options.Installed = options.NoWait && !op.Awaited, op.Installed
	for _, cold := range op.Cold {
		boot.WarnOfColdBoot(ctx, cold.Machine, cold.Text)
	}
	for _, result := range op.Results {
		if failed[result.Machine] == nil {
			progress.Done(ctx, result.Machine, result.Text)
		}
	}
	if op.NoStart {
		machines = state.Filter(machines, func(m *state.Machine) bool { return failed[m.Name] == nil })
	}
	gate := boot.NewGate(func() error { return e.each(ctx, op.Gate) })
	if len(op.Clones.Machines) > 0 {
		warm := boot.NewWarm(ctx, e.Conn, gate, op.Clones)
		err := boot.StartAll(ctx, e.Host, warm, machines, options, failed)
		warm.DiscardBroken(ctx)
		return cmp.Or(err, gate.Wait())
	}
	var early *layout.Record
	if at := slices.IndexFunc(op.Early, func(record layout.Record) bool { return failed[record.Name] == nil }); at >= 0 {
		early = &op.Early[at]
	}
	cold, err := boot.NewCold(ctx, e.Conn, gate, early)
	if err != nil {
		return err
	}
	return boot.StartAll(ctx, e.Host, cold, machines, options, failed)
}

// wave leaves a machine off that its BMC has turned off while it waited for its turn.
func (e *Executor) wave(ctx context.Context, op plan.Wave) error {
	off := map[string]bool{}
	for _, m := range state.Filter(op.ShutDown.Machines, func(m *state.Machine) bool { return m.BMC != nil }) {
		now, err := state.Reload(ctx, e.Host, m)
		if err != nil {
			return err
		}
		off[m.Name] = now.BMCHoldsPower() && !now.Active()
	}
	on := func(m *state.Machine) bool { return !off[m.Name] }
	op.ShutDown.Machines, op.Start.Machines = state.Filter(op.ShutDown.Machines, on), state.Filter(op.Start.Machines, on)
	return e.each(ctx, []plan.Op{op.ShutDown, op.SetUp, op.Start})
}
