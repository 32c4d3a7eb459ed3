// Package commit turns a workspace's root disk into an image.
package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// Image makes a reusable image of a workspace's root disk, without its
// machine-id, host keys, cloud-init state and virtspace's keys. The workspace's
// own disk is not changed; if it runs, it is shut down meanwhile. A name that is
// taken leads to the new image from now on.
func Image(ctx context.Context, c *connection.Conn, project state.Project, workspace, title string, options boot.Options) error {
	if err := spec.CheckName(title); err != nil {
		return fmt.Errorf("image name: %w", err)
	}
	if _, taken := c.Catalogue[title]; taken {
		return fmt.Errorf("%s is a name in the catalogue: choose another", title)
	}
	ctx, unlock, err := lock.Take(ctx, c.Host, state.ProjectLock(project.Name))
	if err != nil {
		return err
	}
	defer unlock()
	m, err := state.FindMachine(ctx, c.Host, project, workspace)
	if err != nil {
		return err
	}
	if !m.Build.Agent || !m.Family().Sealable() {
		return fmt.Errorf("only a cloud-init workspace with the agent can be cleaned for an image, and %s is not one", m.Name)
	}
	if err := cmp.Or(m.RequireWhole(), state.RequireNative(m)); err != nil {
		return err
	}
	sealer, err := planSealer(ctx, c.Host, m)
	if err != nil {
		return err
	}
	if err := boot.ShutDownAll(ctx, c.Host, []*state.Machine{m}, options, ""); err != nil {
		return err
	}
	if err = commitStopped(ctx, c.Host, m, sealer, title); m.Active() && ctx.Err() == nil {
		err = errors.Join(err, boot.BringUpAll(ctx, c, []*state.Machine{m}, options))
	}
	return err
}

// planSealer refuses, before the workspace is stopped, a pool that has no room for cleaning the copy.
func planSealer(ctx context.Context, host *libvirt.Host, m *state.Machine) (*layout.Sealer, error) {
	s := new(state.Survey)
	if err := cmp.Or(host.Pools.Refresh(ctx, m.Build.Pool.Name, 5*time.Second), s.ReadPools(ctx, host)); err != nil {
		return nil, err
	}
	info, err := host.Volumes.Info(ctx, state.LibvirtVolume(m.Root()))
	if err != nil {
		return nil, err
	}
	sealer, err := layout.NewSealer(m.Domain.Config, m.Record, info.Capacity)
	if err != nil {
		return nil, err
	}
	return sealer, state.RequireSpace(s.Pool(m.Build.Pool.Name), sealer.Needs)
}

func commitStopped(ctx context.Context, host *libvirt.Host, m *state.Machine, sealer *layout.Sealer, title string) error {
	size := sealer.Overlay.Size
	overlay := state.LibvirtVolume(sealer.Overlay)
	scratch := []libvirt.Volume{overlay, state.LibvirtVolume(sealer.Settings)}
	if err := store.DeleteVolumes(ctx, host, scratch); err != nil { // an interrupted commit may have left them
		return err
	}
	defer func() {
		ctx, cancel := deadline.ForCleanup(ctx)
		defer cancel()
		_ = store.DeleteVolumes(ctx, host, scratch) // gc finds what stays
	}()
	progress.Stage(ctx, m.Name, "cleaning a copy")
	if err := host.Volumes.Create(ctx, sealer.Overlay.Pool.Name, sealer.Overlay.XML()); err != nil {
		return err
	}
	needs, err := boot.Seal(ctx, host, m.Record, sealer)
	if err == nil && needs == 0 { // an agent of the first release does not say
		needs, err = state.ChainSize(ctx, host, sealer.Overlay.Backing.Path)
	}
	if err != nil {
		return err
	}
	progress.Stage(ctx, m.Name, "writing image "+title)
	key := strings.Join([]string{title, string(m.Build.Arch), string(m.Build.Firmware), time.Now().UTC().Format("20060102t150405")}, "_")
	err = store.EnsureShared(ctx, host, m.Build.Pool, store.Shared{
		Name: layout.SharedName{Kind: layout.SharedImage, Key: key, Extension: layout.FormatQCOW2}, Size: size, Needs: needs,
		Create: func(ctx context.Context, volume libvirt.Volume) error {
			return host.Volumes.Copy(ctx, volume.Pool, layout.VolumeXML(volume.Name, layout.FormatQCOW2, size), overlay)
		},
	})
	if err == nil {
		progress.Done(ctx, m.Name, "committed as "+title)
	}
	return err
}
