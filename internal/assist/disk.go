// Package assist does on a host what terraform-provider-libvirt cannot: it keeps and grows disks, and sees to a domain's power.
//
// It takes no project's lock, which `up --backend terraform` holds while the engine runs. The engine's own lock is on the state.
package assist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// marking is held over work on marks, which the disks of one machine share.
var marking sync.Mutex

// Disk is a qcow2 data disk.
type Disk struct {
	Pool, Name string
	Bytes      uint64
	Keep       bool
	// Origin is empty unless a kept disk is to be marked with one.
	Origin layout.OriginKey
}

// sighting is what a host has of a Disk.
type sighting struct {
	*state.Survey
	pool layout.Pool
	// volume has a Parsed name only if it exists, and is named as virtspace names its own.
	volume state.Volume
	exists bool
}

func (d Disk) look(ctx context.Context, c *connection.Conn) (*sighting, error) {
	s, err := state.ReadProjectFresh(ctx, c, "", d.Pool)
	if err != nil {
		return nil, err
	}
	if pool := s.Pool(d.Pool); pool == nil || !pool.Active {
		return nil, fmt.Errorf("no pool named %q is active on %s: start it, or give the virtspace provider the uri that the libvirt provider has", d.Pool, redact.URL(c.Config.URI))
	}
	seen := &sighting{Survey: s}
	if seen.pool, err = state.ChoosePool(c.Host, s, d.Pool); err != nil {
		return nil, err
	}
	seen.volume.Volume = state.VolumeIn(seen.pool, d.Name)
	_, seen.exists = s.Volumes[seen.volume.Path]
	for _, byProject := range []map[string][]state.Volume{s.Owned, s.Foreign} {
		for _, volumes := range byProject {
			if at := slices.IndexFunc(volumes, func(v state.Volume) bool { return v.Path == seen.volume.Path }); at >= 0 {
				seen.volume = volumes[at]
			}
		}
	}
	return seen, nil
}

// Create makes the disk, or goes on with a kept one of its name. It returns the path.
func (d Disk) Create(ctx context.Context, c *connection.Conn) (string, error) {
	seen, err := d.look(ctx, c)
	if err != nil {
		return "", err
	}
	if seen.exists && !d.Keep {
		return "", fmt.Errorf("volume %s exists, and a destroy would delete it: set keep to go on with its data, or remove it", d.Name)
	}
	if !seen.exists {
		name, _ := layout.ParseVolumeName(d.Name)
		for _, other := range seen.DataDisks(name.Project) {
			if other.Kept && other.Parsed.Machine == name.Machine && other.Parsed.Disk == name.Disk {
				return "", fmt.Errorf("the host has a kept %s, which a blank disk would stand in for: export again where the host can be reached", other.Title())
			}
		}
		if err := c.Host.Volumes.Create(ctx, d.Pool, layout.VolumeXML(d.Name, layout.FormatQCOW2, d.Bytes)); err != nil {
			return "", err
		}
	}
	return seen.volume.Path, d.Update(ctx, c)
}

// Update grows the disk, and notes on the host that it is kept.
func (d Disk) Update(ctx context.Context, c *connection.Conn) error {
	if err := Grow(ctx, c.Host, d.Pool, d.Name, d.Bytes); err != nil || !d.Keep {
		return err
	}
	marking.Lock()
	defer marking.Unlock()
	seen, err := d.look(ctx, c)
	if err != nil {
		return err
	}
	return d.markKept(ctx, c, seen)
}

func (d Disk) markKept(ctx context.Context, c *connection.Conn, seen *sighting) error {
	if !seen.volume.IsDataDisk() {
		return nil
	}
	if !seen.volume.Kept {
		if err := store.CreateRaw(ctx, c.Host, seen.volume.KeepMarker(), 0); err != nil {
			return err
		}
	}
	if d.Origin == "" {
		return nil
	}
	if err := store.EnsurePoolAndLogs(ctx, c, seen.Survey, seen.pool); err != nil {
		return err
	}
	if err := seen.ReadPools(ctx, c.Host); err != nil {
		return err
	}
	return store.Mark(ctx, c.Host, seen.MarkingOf(seen.volume, d.Origin))
}

// Delete spares a disk that is kept, by its own word or the host's, and one that another machine has.
func (d Disk) Delete(ctx context.Context, c *connection.Conn) error {
	marking.Lock()
	defer marking.Unlock()
	seen, err := d.look(ctx, c)
	if err != nil || !seen.exists {
		return err
	}
	if d.Keep || seen.volume.Kept {
		return d.markKept(ctx, c, seen)
	}
	if !seen.volume.IsDataDisk() {
		return c.Host.Volumes.Delete(ctx, seen.volume.Volume)
	}
	name, own := seen.volume.Parsed, map[*libvirt.Domain]bool{}
	for _, m := range seen.Machines {
		own[m.Domain] = m.Project == name.Project && m.ID == name.ID
	}
	if others := seen.Attachments(own)[seen.volume.Path]; len(others) > 0 {
		progress.Warn(ctx, "", fmt.Sprintf("volume %s stays, since %s uses it", d.Name, others[0]))
		return nil
	}
	return store.DeleteVolumes(ctx, c.Host, plan.DiskWithItsMarks(seen.Survey, seen.volume))
}

// SizeOf is zero for a volume that is gone. It fails for one in a pool that is not active.
func SizeOf(ctx context.Context, host *libvirt.Host, pool, name string) (uint64, error) {
	info, err := host.Volumes.Info(ctx, libvirt.Volume{Pool: pool, Name: name})
	if errors.Is(err, libvirt.ErrNotFound) {
		return 0, nil
	}
	return info.Capacity, err
}

// Grow gives a volume at least that size, also under a running guest.
func Grow(ctx context.Context, host *libvirt.Host, pool, name string, bytes uint64) error {
	volume := libvirt.Volume{Pool: pool, Name: name}
	if info, err := host.Volumes.Info(ctx, volume); err != nil || info.Capacity >= bytes {
		return err
	}
	s, err := state.Read(ctx, host)
	if err != nil {
		return err
	}
	volume = state.VolumeIn(layout.Pool{Name: pool, Path: cmp.Or(s.Pool(pool), new(libvirt.Pool)).Path}, name)
	for _, domain := range s.Domains {
		if domain.Live == nil || domain.Live.Devices == nil {
			continue
		}
		for _, disk := range domain.Live.Devices.Disks {
			if layout.DiskPath(disk) == volume.Path {
				return host.Domains.GrowDisk(ctx, domain.Config.UUID, disk.Target.Dev, bytes)
			}
		}
	}
	return host.Volumes.Grow(ctx, volume, bytes)
}
