package apply

import (
	"context"

	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/store"
)

func putMarkers(ctx context.Context, host *libvirt.Host, markers []libvirt.Volume) error {
	for _, marker := range markers {
		if err := store.CreateRaw(ctx, host, marker, 0); err != nil {
			return err
		}
	}
	return nil
}

func rename(ctx context.Context, host *libvirt.Host, op plan.Rename) error {
	record, err := layout.RecordOf(op.Definition)
	if err == nil {
		err = writeFarewell(ctx, host, op.Mark, layout.FarewellOf(*record, op.Definition))
	}
	if err == nil && record.BMC != nil { // its clients have gone on since the plan
		var now *libvirt.Domain
		if now, err = host.Domains.ByUUID(ctx, op.Definition.UUID); err == nil {
			op.Definition = layout.WithBootOf(op.Definition, now.Config, *record)
		}
	}
	if err == nil {
		err = host.Domains.Define(ctx, op.Definition)
	}
	if err != nil {
		return err
	}
	return hold.SettleName(ctx, host, op.Definition.UUID)
}
