package apply

import (
	"context"
	"errors"
	"slices"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

func (e *Executor) setUp(ctx context.Context, setups []*plan.Setup) error {
	records := make([]layout.Record, len(setups))
	for i, setup := range setups {
		records[i] = setup.Want.Record
	}
	err := schedule.Each(ctx, records, schedule.SideBySide, schedule.APIWorkers, func(ctx context.Context, i int) error { return e.carryOut(ctx, setups[i]) })
	if errors.As(err, &e.failed) {
		return nil
	}
	return err
}

// carryOut makes or changes one machine. Its record says what is under way
// before that begins, and says that it is complete only afterwards.
func (e *Executor) carryOut(ctx context.Context, setup *plan.Setup) error {
	c := e.Conn
	if !setup.Create {
		progress.Stage(ctx, setup.Want.Record.Name, "updating")
		return update(ctx, c, setup)
	}
	progress.Stage(ctx, setup.Want.Record.Name, "creating")
	if setup.Adopt { // its volumes hold data, so it must never look half created
		if err := makeVolumes(ctx, c, setup); err != nil {
			return err
		}
		if err := c.Host.Domains.Define(ctx, setup.Want.Domain); err != nil {
			return err
		}
		if err := store.DeleteVolumes(ctx, c.Host, setup.Drop); err != nil {
			return err
		}
		return applyAutostart(ctx, c.Host, setup)
	}
	err := e.create(ctx, setup)
	if err == nil {
		return store.DeleteVolumes(ctx, c.Host, setup.Drop)
	}
	if ctx.Err() == nil {
		undoCreate(ctx, c.Host, setup)
	} else if setup.Want.Arrival != nil { // the next `up` would not finish it, but make a blank one
		cleanup, cancel := deadline.ForCleanup(ctx)
		defer cancel()
		undoCreate(cleanup, c.Host, setup)
	}
	return err
}

func (e *Executor) create(ctx context.Context, setup *plan.Setup) error {
	c, intent := e.Conn, *setup.Want.Domain
	layout.SetRecord(&intent, store.InPhase(setup.Want.Record, layout.PhaseCreating))
	if err := c.Host.Domains.Define(ctx, &intent); err != nil {
		return err
	}
	if err := store.CreateRaw(ctx, c.Host, setup.OwnerMark, 0); err != nil {
		return err
	}
	fill := makeVolumes
	if setup.Want.Arrival != nil {
		fill = e.unload
	}
	if err := fill(ctx, c, setup); err != nil {
		return err
	}
	if err := store.SaveRecord(ctx, c.Host, setup.Want.Record); err != nil {
		return err
	}
	return applyAutostart(ctx, c.Host, setup)
}

// undoCreate removes what a failed create made. If it fails too, the record's phase leads the next command here.
func undoCreate(ctx context.Context, host *libvirt.Host, setup *plan.Setup) {
	var volumes []libvirt.Volume
	for _, volume := range setup.NewVolumes {
		volumes = append(volumes, state.LibvirtVolume(volume))
		if setup.Want.Arrival != nil && volume.Keep {
			volumes = append(volumes, keepMarkerOf(volume))
		}
	}
	for _, volume := range []*layout.Volume{setup.Want.Seed, setup.Want.Settings} {
		if volume != nil {
			volumes = append(volumes, state.LibvirtVolume(*volume))
		}
	}
	if store.SaveRecord(ctx, host, store.InPhase(setup.Want.Record, layout.PhaseCreating)) == nil && host.Power.Cut(ctx, setup.Want.Record.UUID()) == nil &&
		store.DeleteVolumes(ctx, host, append(volumes, setup.OwnerMark)) == nil {
		_ = host.Domains.Undefine(ctx, setup.Want.Record.UUID())
	}
}

func update(ctx context.Context, c *connection.Conn, setup *plan.Setup) error {
	have := setup.Have
	if err := clearCheckpoints(ctx, c.Host, setup); err != nil {
		return err
	}
	if setup.WriteSeed || setup.WriteSettings {
		phase := layout.PhaseUpdating
		if setup.WriteSeed {
			phase = layout.PhaseRepairing
		}
		if err := store.MarkPhase(ctx, c.Host, have, phase); err != nil {
			return err
		}
	}
	if err := makeVolumes(ctx, c, setup); err != nil {
		return err
	}
	if booted, _ := layout.RecordOf(have.Domain.Live); setup.Rekey && booted != nil {
		if err := c.Host.Domains.SetLiveMetadata(ctx, have.UUID(), layout.RecordNamespace, booted.Element()); err != nil {
			return err
		}
	}
	if setup.Define {
		if err := redefine(ctx, c.Host, setup); err != nil {
			return err
		}
	}
	if setup.Define && have.DueName(have.Domain.Config) != "" {
		if err := hold.SettleName(ctx, c.Host, have.UUID()); err != nil {
			return err
		}
	}
	if !setup.Restart {
		for _, disk := range setup.Hotplug {
			if err := c.Host.Domains.AttachDisk(ctx, have.UUID(), disk); err != nil {
				return err
			}
		}
		for _, nic := range setup.Refilter {
			if err := c.Host.Domains.UpdateNIC(ctx, have.UUID(), nic); err != nil {
				return err
			}
		}
	}
	if err := store.DeleteVolumes(ctx, c.Host, setup.Drop); err != nil {
		return err
	}
	return applyAutostart(ctx, c.Host, setup)
}

// redefine reads a machine with a BMC again, since that takes no lock.
func redefine(ctx context.Context, host *libvirt.Host, setup *plan.Setup) (err error) {
	have := setup.Have.Domain
	if setup.Have.BMC != nil {
		if have, err = host.Domains.ByUUID(ctx, setup.Have.UUID()); err != nil {
			return err
		}
	}
	return host.Domains.Define(ctx, layout.Patch(have.Config, setup.Want.Domain))
}

func applyAutostart(ctx context.Context, host *libvirt.Host, setup *plan.Setup) error {
	if !setup.SetAutostart {
		return nil
	}
	return host.Domains.SetAutostart(ctx, setup.Want.Record.UUID(), setup.Want.Spec.Autostart)
}

func makeVolumes(ctx context.Context, c *connection.Conn, setup *plan.Setup) error {
	for _, volume := range setup.NewVolumes {
		if err := c.Host.Volumes.Create(ctx, volume.Pool.Name, volume.XML()); err != nil {
			return err
		}
	}
	if err := markKept(ctx, c.Host, setup.MarkKept); err != nil {
		return err
	}
	for _, growth := range setup.Grow {
		if err := grow(ctx, c.Host, setup, growth); err != nil {
			return err
		}
	}
	return writeSeedAndSettings(ctx, c, setup)
}

func writeSeedAndSettings(ctx context.Context, c *connection.Conn, setup *plan.Setup) error {
	if setup.WriteSeed {
		if err := writeSeed(ctx, c, setup); err != nil {
			return err
		}
	}
	if !setup.WriteSettings {
		return nil
	}
	// The guest has the volume open, so it is written in place.
	settings := state.LibvirtVolume(*setup.Want.Settings)
	if setup.HasSettings {
		padded := make([]byte, setup.Want.Settings.Size) // zeros cover the secrets that were there
		copy(padded, setup.Want.SettingsContent)
		return store.Write(ctx, c.Host, settings, padded)
	}
	return store.CreateWith(ctx, c.Host, settings, setup.Want.SettingsContent, setup.Want.Settings.Size)
}

func grow(ctx context.Context, host *libvirt.Host, setup *plan.Setup, growth plan.Growth) error {
	resize := func() error { return host.Volumes.Grow(ctx, growth.Volume, growth.Size) }
	if growth.Device != "" && !setup.Restart {
		resize = func() error { return host.Domains.GrowDisk(ctx, setup.Have.UUID(), growth.Device, growth.Size) }
	}
	err := resize()
	// A crash leaves a checkpoint's bitmap broken, and QEMU then refuses to resize its disk.
	if err != nil && !setup.Create {
		if dropped, _ := hold.DropCheckpoints(ctx, host, setup.Have.UUID()); dropped {
			return resize()
		}
	}
	return err
}

func writeSeed(ctx context.Context, c *connection.Conn, setup *plan.Setup) error {
	content, err := store.SeedOf(c, setup.Want)
	if err != nil {
		return err
	}
	seed := state.LibvirtVolume(*setup.Want.Seed)
	if setup.HasSeed {
		if err := c.Host.Volumes.Delete(ctx, seed); err != nil {
			return err
		}
	}
	return store.CreateWith(ctx, c.Host, seed, content, 0)
}

// clearCheckpoints comes before a data disk leaves its machine. Nothing could take their bitmaps out of it afterwards.
func clearCheckpoints(ctx context.Context, host *libvirt.Host, setup *plan.Setup) (err error) {
	if !setup.Define {
		return nil
	}
	wanted := layout.DataDiskNames(setup.Want.Domain)
	if slices.ContainsFunc(layout.DataDiskNames(setup.Have.Domain.Config), func(name string) bool { return !slices.Contains(wanted, name) }) {
		_, err = hold.DropCheckpoints(ctx, host, setup.Have.UUID())
	}
	return err
}
