// Package hold works on what QEMU keeps for a machine beside its data: checkpoints, UEFI variables and TPM state.
// For a stopped machine, it starts a QEMU that opens those and never runs the guest.
package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Open gives work the definition of an active domain. One that was stopped stops again afterwards, or when this process dies.
func Open(ctx context.Context, host *libvirt.Host, id string, work func(live *libvirtxml.Domain) error) error {
	domain, err := host.Domains.ByUUID(ctx, id)
	if err != nil {
		return err
	}
	if domain.Live != nil {
		return work(domain.Live)
	}
	return holding(ctx, host, layout.Holder(domain.Config, false), work)
}

func holding(ctx context.Context, host *libvirt.Host, holder *libvirtxml.Domain, work func(live *libvirtxml.Domain) error) (err error) {
	stop, err := host.Domains.HoldTransient(ctx, holder)
	if err != nil {
		return err
	}
	defer stop()
	defer func() { // the closing connection would do it too late for the next step
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		err = errors.Join(err, host.Power.Cut(cleanup, holder.UUID))
	}()
	held, err := host.Domains.ByUUID(ctx, holder.UUID)
	if err != nil {
		return err
	}
	if held.Live == nil {
		return errors.New("the QEMU that opened its disks has stopped")
	}
	return work(held.Live)
}

// SettleName gives a renamed machine's domain its new name, unless it has to wait for a restart.
func SettleName(ctx context.Context, host *libvirt.Host, id string) error {
	domain, err := host.Domains.ByUUID(ctx, id)
	if err != nil {
		return err
	}
	record, err := layout.RecordOf(domain.Config)
	if record == nil || record.DueName(domain.Config) == "" || domain.Live != nil {
		return err
	}
	if saved, err := host.Power.HasSavedState(ctx, id); saved || err != nil {
		return err
	}
	if record.Backend != "" {
		return RenameWithVariables(ctx, host, domain.Config, record.DueName(domain.Config))
	}
	if err := moveVariables(ctx, host, domain.Config, id); err != nil {
		return err
	}
	return host.Domains.Rename(ctx, id, record.DueName(domain.Config))
}

// RenameWithVariables is for a stopped domain that another tool defines, and whose UEFI variables libvirt therefore looks for under its name.
func RenameWithVariables(ctx context.Context, host *libvirt.Host, definition *libvirtxml.Domain, name string) error {
	switch _, err := host.Domains.Named(ctx, name); {
	case err == nil: // its variables would be overwritten
		return fmt.Errorf("domain %s cannot be renamed to %s, which exists", definition.Name, name)
	case !errors.Is(err, libvirt.ErrNotFound):
		return err
	}
	if err := moveVariables(ctx, host, definition, name); err != nil {
		return err
	}
	return host.Domains.Rename(ctx, definition.UUID, name)
}
