package bmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

var errFetching = fault.NotReady(errors.New("the machine's BMC is still fetching media"))

// Insert returns once an ISO is in the machine's pool, and in its drive in place of any other. If it fails, that other one stays.
func (c *Controller) Insert(ctx context.Context, m *state.Machine, url string) error {
	turn := &c.turnsOf(m).media
	if !turn.TryLock() {
		return errFetching
	}
	defer turn.Unlock()
	m, err := state.Reload(ctx, c.conn.Host, m)
	if err != nil {
		return err
	}
	volume := state.LibvirtVolume(m.Volume(layout.RoleMedia, "", state.NewID()+".iso"))
	err = c.fetch(ctx, m, url, volume)
	if err == nil {
		err = c.change(ctx, m, func(ctx context.Context, s *server) error { return s.load(ctx, volume.Path, redact.URL(url)) })
	}
	ctx, cancel := deadline.ForCleanup(ctx)
	defer cancel()
	return errors.Join(err, c.dropUnusedMedia(ctx, m))
}

// Eject empties the drive, and deletes what was in it.
func (c *Controller) Eject(ctx context.Context, m *state.Machine) error {
	turn := &c.turnsOf(m).media
	if !turn.TryLock() {
		return errFetching
	}
	defer turn.Unlock()
	if err := c.change(ctx, m, func(ctx context.Context, s *server) error { return s.load(ctx, "", "") }); err != nil {
		return err
	}
	return c.dropUnusedMedia(context.WithoutCancel(ctx), m)
}

// VerifyMedia says whether a server of media must have a certificate that the host trusts.
func (c *Controller) VerifyMedia(ctx context.Context, m *state.Machine, verify bool) error {
	return c.change(ctx, m, func(ctx context.Context, s *server) error {
		s.set.MediaUnverified = !verify
		return s.note(ctx)
	})
}

// RulesFor are those by which a machine's media are fetched.
func (c *Controller) RulesFor(m *state.Machine) image.MediaRules {
	return image.MediaRules{Local: c.media.Local, Unverified: c.media.Unverified || layout.BMCStateOf(m.Domain.Config).MediaUnverified}
}

func (c *Controller) fetch(ctx context.Context, m *state.Machine, url string, volume libvirt.Volume) error {
	select {
	case c.downloads <- struct{}{}:
		defer func() { <-c.downloads }()
	case <-ctx.Done():
		return ctx.Err()
	}
	downloaded, err := image.DownloadMedia(ctx, url, c.conn.Config.CacheDir, c.RulesFor(m))
	if errors.Is(err, image.ErrLocalAddress) {
		err = fmt.Errorf("%w: serve the file on another address, such as the network's gateway, or run `virtspace serve` with --local-media", err)
	}
	if err != nil {
		return fault.Refused(err)
	}
	defer downloaded.Remove() //nolint:errcheck // `image prune` finds what stays
	room := store.RoomFor(ctx, c.conn, m.Build.Pool)
	file, err := image.Open(ctx, downloaded.Path, image.InstallISO, "", room, nil)
	if err != nil {
		return fault.Refused(fmt.Errorf("%s: %w", redact.URL(url), cmp.Or(errors.Unwrap(err), err)))
	}
	defer file.Close()
	if err := room.Pool(uint64(file.Info.Size)); err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	if err := store.CreateRaw(ctx, c.conn.Host, volume, uint64(file.Info.Size)); err != nil {
		return err
	}
	return c.conn.Host.Volumes.Upload(ctx, volume, io.NewSectionReader(file, 0, file.Info.Size), 0, file.Info.Size)
}

// load changes the running guest's drive first, since that may fail.
func (s *server) load(ctx context.Context, path, url string) error {
	if drive := layout.MediaDrive(s.Domain.Live); drive != nil && layout.DiskPath(*drive) != path {
		if err := s.Host.Domains.ChangeMedia(ctx, s.UUID(), layout.WithMedia(*drive, path)); err != nil {
			return err
		}
	}
	if err := s.reload(ctx); err != nil { // that has taken a while
		return err
	}
	drive := layout.MediaDrive(s.Domain.Config)
	if drive == nil {
		return fault.NotReady(errors.New("the machine's drive has been removed: `virtspace up` puts it back"))
	}
	*drive, s.set.MediaURL = layout.WithMedia(*drive, path), url
	return s.define(ctx)
}

// dropUnusedMedia also finds what a killed process has left.
func (c *Controller) dropUnusedMedia(ctx context.Context, m *state.Machine) error {
	_ = c.conn.Host.Pools.Refresh(ctx, m.Build.Pool.Name, time.Second) // what a stale list lacks goes the next time
	s, err := state.ReadProject(ctx, c.conn.Host, m.Project)
	if err != nil {
		return err
	}
	attached := s.Attachments(nil)
	return store.DeleteVolumes(ctx, c.conn.Host, state.PlainVolumes(slices.DeleteFunc(s.VolumesOf(m.Record), func(v state.Volume) bool {
		return v.Parsed.Role != layout.RoleMedia || len(attached[v.Path]) > 0
	})))
}
