package store

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/family"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// SeedOf returns the NoCloud ISO, or the Ignition config.
func SeedOf(c *connection.Conn, m *layout.Machine) ([]byte, error) {
	// With another, cloud-init would take the next boot for a first one, as it should in a copy.
	if came := m.Arrival; came != nil && came.Seed != nil && (!came.Copy || !family.Of(came.Kind).Sealable()) {
		return came.Seed, nil
	}
	record, keys := m.Record, m.Spec.SSHAuthorizedKeys
	if !record.Build.Agent { // nobody could let this client in later
		identity, err := c.Identity()
		if err != nil {
			return nil, err
		}
		keys = append(identity.PublicKeys(), keys...)
	}
	return family.Of(record.Build.Kind).Seed(m, keys)
}

// RewriteVolumes makes a stopped machine's seed, settings and disks anew. Its data disks are
// copies of those in dataFrom, or blank if that is nil. It must hold nothing of value.
func RewriteVolumes(ctx context.Context, c *connection.Conn, m *layout.Machine, dataFrom []libvirt.Volume) error {
	seed, err := SeedOf(c, m)
	if err != nil {
		return err
	}
	replace := func(volume layout.Volume, create func() error) func() error {
		return func() error {
			if err := c.Host.Volumes.Delete(ctx, state.LibvirtVolume(volume)); err != nil {
				return err
			}
			return create()
		}
	}
	var group errgroup.Group
	group.Go(replace(*m.Seed, func() error { return CreateWith(ctx, c.Host, state.LibvirtVolume(*m.Seed), seed, 0) }))
	group.Go(replace(*m.Settings, func() error {
		return CreateWith(ctx, c.Host, state.LibvirtVolume(*m.Settings), m.SettingsContent, m.Settings.Size)
	}))
	group.Go(replace(m.Root, func() error { return c.Host.Volumes.Create(ctx, m.Root.Pool.Name, m.Root.XML()) }))
	for i, disk := range m.Data {
		group.Go(replace(disk, func() error {
			if dataFrom == nil {
				return c.Host.Volumes.Create(ctx, disk.Pool.Name, disk.XML())
			}
			return c.Host.Volumes.Copy(ctx, disk.Pool.Name, disk.XML(), dataFrom[i])
		}))
	}
	return group.Wait()
}
