package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/lease"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/state"
)

// Restore saves the present as a snapshot named before-restore-TIME, puts the workspace back, kept disks
// included, and waits for it if the snapshot was of a running one. The agent's settings and the addresses stay the current ones.
func Restore(ctx context.Context, c *connection.Conn, project state.Project, workspace, name string, review plan.Review, options boot.Options) error {
	present := "before-restore-" + NameFor(time.Now())
	step := plan.Step{Action: plan.ActionRestore, Asks: []string{fmt.Sprintf("every disk of %s goes back; the present is saved first, as snapshot %s", workspace, present)}}
	return onSnapshot(ctx, c.Host, project, workspace, name, review, step, func(ctx context.Context, m *state.Machine) error {
		s, err := state.ReadFresh(ctx, c)
		if err != nil {
			return err
		}
		if err := cmp.Or(requireDisksOf(s, m, name), networks.StartFor(ctx, c.Host, []*state.Machine{m})); err != nil {
			return err
		}
		for m.HasSnapshot(present) {
			present += "b"
		}
		if err := savePresent(ctx, c.Host, m, present, options); err != nil {
			return fmt.Errorf("nothing was restored, since the present could not be saved first: %w", err)
		}
		return schedule.EachMachine(ctx, []*state.Machine{m}, schedule.SideBySide, 1, func(ctx context.Context, m *state.Machine) error { return revert(ctx, c, s, m, name, options) })
	})
}

// requireDisksOf refuses a restore that libvirt would give up halfway, with the guest off and some disks put back.
func requireDisksOf(s *state.Survey, m *state.Machine, name string) error {
	for _, snapshot := range m.Snapshots {
		paths := slices.DeleteFunc(layout.PathsOf(snapshot.Domain), layout.IsMedia)
		if at := slices.IndexFunc(paths, s.Lacks); at >= 0 && snapshot.Name == name {
			return fmt.Errorf("snapshot %s cannot be restored, since its disk %s has been deleted; nothing was changed", name, path.Base(paths[at]))
		}
	}
	return nil
}

// savePresent shuts a guest down whose memory cannot be saved.
func savePresent(ctx context.Context, host *libvirt.Host, m *state.Machine, name string, options boot.Options) error {
	if m.Active() {
		if err := save(ctx, host, m, name); err == nil || errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
			return err
		}
	}
	if err := boot.ShutDown(ctx, host, m, options); err != nil {
		return err
	}
	stopped, err := state.Reload(ctx, host, m)
	if err == nil {
		err = save(ctx, host, stopped, name)
	}
	if err != nil && m.Active() {
		err = errors.Join(err, host.Power.Start(ctx, m.UUID()))
	}
	return err
}

func revert(ctx context.Context, c *connection.Conn, s *state.Survey, m *state.Machine, name string, options boot.Options) error {
	progress.Stage(ctx, m.Name, "restoring")
	if err := dropCheckpoints(ctx, c.Host, m); err != nil { // QEMU would stop the guest, and then refuse
		return err
	}
	if err := revertOnItsNetworks(ctx, c.Host, s, m, name); err != nil {
		return err
	}
	// The record went back too, but the settings volume and the networks did not.
	domain, err := c.Host.Domains.ByUUID(ctx, m.UUID())
	if err != nil {
		return err
	}
	restored, _ := state.MachineOf(domain)
	if restored == nil { // the snapshot is from before it was adopted
		restored = &state.Machine{Record: m.Record, Domain: domain}
		layout.SetRecord(domain.Config, m.Record)
	}
	definition, rewired := layout.WithWiringOf(layout.WithNamesOf(restored.Domain.Config, m.Domain.Config), m.Domain.Config)
	if err := protectRestored(ctx, c.Host, s, restored); err != nil {
		return err
	}
	record := m.Record
	record.DomainXML = restored.DomainXML
	if record.Build.Kind.Installs() { // its drive has that ISO again
		record.Build.Image = restored.Build.Image
	}
	layout.SetRecord(definition, record)
	definition = layout.WithBootOf(definition, m.Domain.Config, restored.Record)
	if drive, wanted := layout.MediaDrive(restored.Domain.Live), layout.MediaDrive(definition); drive != nil && wanted != nil && layout.DiskPath(*drive) != layout.DiskPath(*wanted) {
		err = c.Host.Domains.ChangeMedia(ctx, m.UUID(), layout.WithMedia(*drive, layout.DiskPath(*wanted)))
	}
	if err := errors.Join(err, c.Host.Domains.Define(ctx, definition), lease.Renew(ctx, c.Host, record), c.Host.Power.DropSavedState(ctx, m.UUID())); err != nil {
		return err
	}
	if !restored.Active() {
		progress.Done(ctx, m.Name, "restored, and stopped as it was")
		return nil
	}
	if rewired {
		progress.Note(ctx, m.Name+" restarts, since its address or its network has changed since the snapshot")
		if err := boot.ShutDown(ctx, c.Host, restored, options); err != nil {
			return err
		}
		if err := networks.FreeAddresses(ctx, c.Host, []layout.Record{record}); err != nil {
			return err
		}
	}
	if m, err = state.Reload(ctx, c.Host, m); err != nil {
		return err
	}
	return boot.AfterRestore(ctx, c, m, options, !rewired)
}

// revertOnItsNetworks covers a snapshot from before its project was renamed, which names a network that is gone.
func revertOnItsNetworks(ctx context.Context, host *libvirt.Host, s *state.Survey, m *state.Machine, name string) error {
	for _, snapshot := range m.Snapshots {
		if snapshot.Name != name || m.Identity == nil {
			continue
		}
		if rewired := layout.OnPresentNetworks(snapshot.DomainSnapshot, m.Domain.Config, s.NetworkDefinitions()); rewired != nil {
			if err := host.Snapshots.Redefine(ctx, m.UUID(), rewired); err != nil {
				return err
			}
		}
	}
	return host.Snapshots.RevertTo(ctx, m.UUID(), name)
}

// protectRestored keys the hashes that came back with a snapshot of the first release.
func protectRestored(ctx context.Context, host *libvirt.Host, s *state.Survey, m *state.Machine) error {
	key, missing, err := state.ReadHashKey(ctx, host, s, m.Build.Pool)
	if err != nil || missing || !m.Protect(key) || !m.Active() {
		return err
	}
	return host.Domains.SetLiveMetadata(ctx, m.UUID(), layout.RecordNamespace, m.Element())
}
