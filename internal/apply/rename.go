package apply

import (
	"context"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/libvirt"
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

func rename(ctx context.Context, host *libvirt.Host, definition *libvirtxml.Domain) error {
	if err := host.Domains.Define(ctx, definition); err != nil {
		return err
	}
	return hold.SettleName(ctx, host, definition.UUID)
}
