// Package apply carries out a plan's operations. It decides nothing: what to do, and in which order, is in them.
package apply

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// Executor runs the operations of one plan.
type Executor struct {
	*connection.Conn
	Options boot.Options
	// Survey and Sources are needed only by the operations that make pools and images.
	Survey  *state.Survey
	Sources map[string]*store.Source

	// Unload makes the disks of a machine that arrives with them. Its domain, its seed and its settings exist by then.
	Unload func(context.Context, *layout.Machine) error
	// failed has the machines that could not be set up. The others go on.
	failed *schedule.FleetError
	// spared are the chores whose guest did not shut down.
	spared []error
}

// Run stops at the first operation that fails as a whole.
func (e *Executor) Run(ctx context.Context, ops []plan.Op) error {
	if err := e.each(ctx, ops); err != nil {
		return err
	}
	if e.failed != nil {
		return e.failed
	}
	return errors.Join(e.spared...)
}

// allWentWell reports that no machine has been left behind so far.
func (e *Executor) allWentWell() bool { return e.failed == nil && len(e.spared) == 0 }

func (e *Executor) each(ctx context.Context, ops []plan.Op) error {
	for _, op := range ops {
		if err := e.one(ctx, op); err != nil {
			return err
		}
	}
	return nil
}

func (e *Executor) one(ctx context.Context, op plan.Op) error {
	host := e.Host
	switch op := op.(type) {
	case plan.EnsurePool:
		return store.EnsurePool(ctx, host, e.Survey, op.Pool)
	case plan.PutImage:
		return e.putImage(ctx, op)
	case plan.RefImage:
		return store.EnsureRef(ctx, host, e.Sources[op.Group], op.Pool)
	case plan.PutHashKey:
		return store.PutHashKey(ctx, host, op.Pool, op.Key)
	case plan.DropHashKey:
		return store.DropIdleHashKey(ctx, host, op.Pool)
	case plan.PutBlank:
		return store.PutBlank(ctx, host, op.Pool, op.Size)
	case plan.PutTools:
		return store.PutTools(ctx, e.Conn, op.Pool)
	case plan.MarkKept:
		return store.CreateRaw(ctx, host, op.Marker, 0)
	case plan.PutMarkers:
		return putMarkers(ctx, host, op.Markers)
	case plan.Rename:
		return rename(ctx, host, op)
	case plan.MarkOwner:
		return store.Mark(ctx, host, op.Marking)
	case plan.DeleteVolumes:
		return store.DeleteVolumes(ctx, host, op.Volumes)
	case plan.DeleteUpload:
		return store.RemoveUnfinished(ctx, host, op.Upload)

	case plan.CreateNetwork:
		return e.createNetwork(ctx, op)
	case plan.DefineNetwork:
		return host.Networks.Define(ctx, op.Network)
	case plan.StartNetwork:
		return host.Networks.Start(ctx, op.Name)
	case plan.RestartNetwork:
		return networks.Restart(ctx, host, op.Network)
	case plan.DeleteNetwork:
		if e.allWentWell() {
			return host.Networks.Delete(ctx, op.Name)
		}
		return nil
	case plan.EditEntries:
		return networks.EditLive(ctx, host, op.Network, op.Edits)
	case plan.WithdrawEntries:
		return networks.Withdraw(ctx, host, op.Network, op.Records)
	case plan.Register:
		return networks.Register(ctx, host, layout.Without(op.Entries, e.unrecordedEntries(op.Records)), op.Manifest)
	case plan.Unregister:
		return networks.Unregister(ctx, host, op.Entries)
	case plan.DefineFilter:
		return host.Networks.DefineFilter(ctx, map[bool]string{false: layout.EgressFilter(), true: layout.EgressFilter6()}[op.IPv6])
	case plan.FreeAddresses:
		return networks.FreeAddresses(ctx, host, op.Records)

	case plan.ShutDown:
		return boot.ShutDown(ctx, host, op.Machine, e.Options)
	case plan.ShutDownAll:
		return boot.ShutDownOrNone(ctx, host, op.Machines, e.Options)
	case plan.SetUp:
		return e.setUp(ctx, op.Setups)
	case plan.Remove:
		return e.remove(ctx, op)
	case plan.RemoveAll:
		return e.removeAll(ctx, op)
	case plan.Start:
		return e.start(ctx, op)
	case plan.Wave:
		if e.allWentWell() {
			return e.wave(ctx, op)
		}
		return nil
	case plan.Chore:
		return e.chore(ctx, op)
	}
	return fmt.Errorf("there is no way to carry out a %T", op)
}

func (e *Executor) putImage(ctx context.Context, op plan.PutImage) error {
	src := e.Sources[op.Group]
	return store.Put(ctx, e.Conn, src, op.Pool, false, func() error {
		for _, group := range op.For {
			if err := layout.CheckDiskSize(group, src.Image); err != nil {
				return fmt.Errorf("workspace %s: %w", group.Name, err)
			}
		}
		return e.each(ctx, op.Checked)
	})
}

// SubnetTakenError is a network that was not made, since its subnet was taken and another would do.
type SubnetTakenError struct {
	error
	Subnet netip.Prefix
}

func (e *Executor) createNetwork(ctx context.Context, op plan.CreateNetwork) error {
	err := networks.Create(ctx, e.Host, op.Network)
	if op.MayMove && errors.As(err, new(networks.SubnetTakenError)) {
		return SubnetTakenError{err, layout.SubnetOf(op.Network)}
	}
	return err
}

// unrecordedEntries are those that only machines which could not be set up would have needed.
func (e *Executor) unrecordedEntries(records []layout.Record) []layout.Entry {
	var lost, needed []layout.Entry
	failed := e.failed.ByName()
	for _, record := range records {
		if failed[record.Name] != nil {
			lost = append(lost, record.Entries...)
		} else {
			needed = append(needed, record.Entries...)
		}
	}
	return layout.Without(lost, needed)
}

func (e *Executor) chore(ctx context.Context, chore plan.Chore) error {
	err := e.each(ctx, chore.Ops)
	if errors.Is(err, boot.ErrStillRunning) {
		e.spared = append(e.spared, fmt.Errorf("%s stays: %w", chore.Step.Name, err))
		return nil
	}
	return err
}
