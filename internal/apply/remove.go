package apply

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/store"
)

func (e *Executor) removeAll(ctx context.Context, all plan.RemoveAll) error {
	records := make([]layout.Record, len(all))
	for i, op := range all {
		records[i] = op.Machine.Record
	}
	return schedule.Each(ctx, records, schedule.DependentsFirst, schedule.APIWorkers, func(ctx context.Context, i int) error {
		progress.Stage(ctx, records[i].Name, "removing")
		err := e.remove(ctx, all[i])
		if err == nil && !all[i].Rebuilt {
			progress.Done(ctx, records[i].Name, "removed")
		}
		return err
	})
}

// remove undefines the domain last, so that its record leads a later command to whatever is left.
func (e *Executor) remove(ctx context.Context, op plan.Remove) error {
	m := op.Machine
	if !m.Disposable() {
		if err := libvirt.IgnoreNotFound(store.MarkPhase(ctx, e.Host, m, layout.PhaseDeleting)); err != nil {
			return err
		}
	}
	if op.Outlived {
		if err := e.releaseDisks(ctx, op); err != nil {
			return err
		}
	}
	if err := e.Host.Power.Cut(ctx, m.UUID()); err != nil {
		return err
	}
	for _, warning := range op.Warnings {
		progress.Warn(ctx, m.Name, warning)
	}
	if err := store.DeleteVolumes(ctx, e.Host, op.Volumes); err != nil {
		return err
	}
	if err := e.leaveFarewell(ctx, op); err != nil {
		return err
	}
	if err := e.Host.Domains.Undefine(ctx, m.UUID()); err != nil {
		return err
	}
	return e.Host.Power.Cut(ctx, m.UUID()) // in case that it was started meanwhile
}

// releaseDisks has the guest write out what it holds, and takes its snapshots out of the disks that stay.
func (e *Executor) releaseDisks(ctx context.Context, op plan.Remove) error {
	m, options := op.Machine, e.Options
	options.Force = options.Force || op.Force
	if err := libvirt.IgnoreNotFound(boot.ShutDown(ctx, e.Host, m, options)); err != nil {
		return err
	}
	// Their bitmaps would keep the disks' next machine from restoring a snapshot.
	if _, err := hold.DropCheckpoints(ctx, e.Host, m.UUID()); errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
		return err
	}
	for _, snapshot := range m.Snapshots {
		// One that libvirt cannot delete only takes space.
		if err := e.Host.Snapshots.Delete(ctx, m.UUID(), snapshot.Name); errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (e *Executor) leaveFarewell(ctx context.Context, op plan.Remove) error {
	for _, marking := range op.Marks {
		if err := store.Mark(ctx, e.Host, marking); err != nil {
			return err
		}
		if err := writeFarewell(ctx, e.Host, marking.Mark, op.Farewell); err != nil {
			return err
		}
	}
	return nil
}

// writeFarewell passes over a mark that cannot be written: a full pool must not stop the removal that would make room.
func writeFarewell(ctx context.Context, host *libvirt.Host, mark libvirt.Volume, farewell layout.Farewell) error {
	text, err := json.Marshal(farewell)
	if err != nil {
		return err
	}
	if err := store.Write(ctx, host, mark, text); errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
		return err
	}
	return nil
}
