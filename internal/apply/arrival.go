package apply

import (
	"context"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// unload is makeVolumes for a machine that arrives. A disk counts as kept only once all are whole.
func (e *Executor) unload(ctx context.Context, c *connection.Conn, setup *plan.Setup) error {
	want := setup.Want
	if err := writeSeedAndSettings(ctx, c, setup); err != nil {
		return err
	}
	if keys := want.Arrival.HostKeys; len(keys) > 0 && !want.Arrival.Copy {
		if err := c.Host.Domains.SetMetadata(ctx, want.Record.UUID(), layout.HostKeysNamespace, layout.HostKeysElement(keys)); err != nil {
			return err
		}
	}
	if err := writeFarewell(ctx, c.Host, setup.OwnerMark, layout.FarewellOf(want.Record, want.Domain)); err != nil {
		return err
	}
	if err := e.Unload(ctx, want); err != nil {
		return err
	}
	return markKept(ctx, c.Host, setup.MarkKept)
}

func keepMarkerOf(disk layout.Volume) libvirt.Volume {
	return state.VolumeIn(disk.Pool, disk.Name.KeepMarker().String())
}

func markKept(ctx context.Context, host *libvirt.Host, disks []layout.Volume) error {
	for _, disk := range disks {
		if err := store.CreateRaw(ctx, host, keepMarkerOf(disk), 0); err != nil {
			return err
		}
	}
	return nil
}
