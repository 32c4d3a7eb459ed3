package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// content is a shared volume with its marker and refs, in one pool. Any of them may be missing.
type content struct {
	// name is that of the volume, and zero if there is none.
	name   layout.SharedName
	volume libvirt.Volume
	// size is that of the disk that a guest sees.
	size          uint64
	markers, refs []libvirt.Volume
	// parts are a template's memory, which its clones' disks can do without.
	parts []libvirt.Volume
}

func (c *content) complete() bool { return c != nil && c.volume.Name != "" && len(c.markers) > 0 }

// volumes are in the order to remove them in: what is left never looks complete.
func (c *content) volumes() []libvirt.Volume {
	volumes := slices.Concat(c.parts, c.refs, c.markers)
	if c.volume.Name != "" {
		volumes = append(volumes, c.volume)
	}
	return volumes
}

// contentsOf groups a pool's shared volumes, by layout.SharedName.Content.
func contentsOf(pool *libvirt.Pool) map[string]*content {
	contents := map[string]*content{}
	if pool == nil {
		return contents
	}
	for _, volume := range pool.Volumes {
		name, ok := layout.ParseSharedName(volume.Name)
		if !ok {
			continue
		}
		if contents[name.Content()] == nil {
			contents[name.Content()] = new(content)
		}
		entry := contents[name.Content()]
		switch size, isMarker := name.MarkedSize(); {
		case isMarker:
			entry.size, entry.markers = size, append(entry.markers, volume)
		case name.Kind == layout.SharedRef:
			entry.refs = append(entry.refs, volume)
		case name.Kind == layout.SharedWarm && name.Extension != layout.FormatQCOW2:
			entry.parts = append(entry.parts, volume)
		default:
			entry.name, entry.volume = name, volume
		}
	}
	return contents
}

func volumeIn(pool layout.Pool, name string) libvirt.Volume {
	return libvirt.Volume{Pool: pool.Name, Name: name, Path: pool.PathOf(name)}
}

// sharedVolume is one that is to exist on the host.
type sharedVolume struct {
	name layout.SharedName
	// size is that of the disk that a guest sees, and needs the space that filling it takes.
	size, needs uint64
	create      func(context.Context, libvirt.Volume) error
	// fill is optional. It may run again on a volume in use, so it writes the same bytes each time.
	fill func(context.Context, libvirt.Volume) error
}

// ensureShared makes a shared volume unless it is complete. Of several
// processes one does the work, and the marker comes last.
func (c *Client) ensureShared(ctx context.Context, pool layout.Pool, shared sharedVolume) error {
	return c.locked(ctx, volumeLock(pool.Name, shared.name.Content()), func(ctx context.Context) error {
		s := new(survey)
		if err := s.readPools(ctx, c.host); err != nil {
			return err
		}
		stored := contentsOf(s.pool(pool.Name))[shared.name.Content()]
		if stored.complete() {
			return nil
		}
		volume, inUse := volumeIn(pool, shared.name.String()), false
		if stored != nil {
			// Somebody may have removed just the marker of a base that overlays need.
			if err := s.readDomains(ctx, c.host); err != nil {
				return err
			}
			inUse = stored.volume.Name != "" && len(s.attachments(nil)[volume.Path]) > 0
			if !inUse {
				if err := c.deleteVolumes(ctx, slices.Concat(stored.markers, []libvirt.Volume{volume})); err != nil {
					return err
				}
			}
		}
		if !inUse {
			if err := c.requireSpace(ctx, s, pool.Name, shared.needs); err != nil {
				return err
			}
		}
		err := c.fillShared(ctx, pool, shared, inUse)
		if err != nil && !inUse {
			ctx, cancel := cleanupContext(ctx)
			defer cancel()
			_ = c.host.DeleteVolume(ctx, volume) // without its marker it does not count, and gc finds it
		}
		return err
	})
}

func (c *Client) fillShared(ctx context.Context, pool layout.Pool, shared sharedVolume, exists bool) error {
	volume := volumeIn(pool, shared.name.String())
	if !exists {
		if err := shared.create(ctx, volume); err != nil {
			return err
		}
	}
	if shared.fill != nil {
		if err := shared.fill(ctx, volume); err != nil {
			return err
		}
	}
	return c.createRaw(ctx, volumeIn(pool, shared.name.Marker(shared.size).String()), 0)
}

// requireSpace refuses only on a fresh count: libvirt's is as old as the pool's last refresh.
func (c *Client) requireSpace(ctx context.Context, s *survey, name string, needs uint64) error {
	short := func() bool {
		pool := s.pool(name)
		return pool != nil && pool.Available > 0 && needs > pool.Available
	}
	if !short() {
		return nil
	}
	if err := c.host.RefreshPool(ctx, name, 5*time.Second); err != nil {
		return err
	}
	if err := s.readPools(ctx, c.host); err != nil || !short() {
		return err
	}
	return errPoolFull(s.pool(name), needs)
}

func errPoolFull(pool *libvirt.Pool, needs uint64) error {
	return fmt.Errorf("the disk of pool %s is too full: it has %d MiB of space left, and %d MiB are needed; free some (see `virtspace image prune` and `virtspace gc`), or set `pool:` to another",
		pool.Name, pool.Available>>20, needs>>20+1)
}

func (c *Client) createRaw(ctx context.Context, volume libvirt.Volume, size uint64) error {
	return c.host.CreateVolume(ctx, volume.Pool, layout.VolumeXML(volume.Name, layout.FormatRaw, size))
}

func (c *Client) write(ctx context.Context, volume libvirt.Volume, data []byte) error {
	return c.host.Upload(ctx, volume, bytes.NewReader(data), 0, int64(len(data)))
}

// createWith makes a raw volume that starts with data and has at least that size.
func (c *Client) createWith(ctx context.Context, volume libvirt.Volume, data []byte, size uint64) error {
	if err := c.createRaw(ctx, volume, max(size, uint64(len(data)))); err != nil {
		return err
	}
	return c.write(ctx, volume, data)
}

func (c *Client) deleteVolumes(ctx context.Context, volumes []libvirt.Volume) error {
	for _, volume := range volumes {
		if err := c.host.DeleteVolume(ctx, volume); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) blankVolume(name layout.SharedName, size uint64) sharedVolume {
	return sharedVolume{name: name, size: size, create: func(ctx context.Context, volume libvirt.Volume) error {
		return c.host.CreateVolume(ctx, volume.Pool, layout.VolumeXML(volume.Name, layout.FormatQCOW2, size))
	}}
}

// poolTypes are those that keep volumes as files, which overlays need.
var poolTypes = []string{"dir", "fs", "netfs"}

// choosePool finds the named pool, or says where it is to be made.
func (c *Client) choosePool(s *survey, name string) (layout.Pool, error) {
	if pool := s.pool(name); pool != nil {
		if !slices.Contains(poolTypes, pool.Type) {
			return layout.Pool{}, fmt.Errorf("pool %s is of type %s, and overlays need a pool of files (dir, fs or netfs): set `pool:` to another", name, pool.Type)
		}
		return layout.Pool{Name: name, Path: pool.Path}, nil
	}
	pool := defaultPool(name)
	if c.host.Session() {
		home, err := os.UserHomeDir()
		if err != nil || !c.host.Local() {
			return pool, errors.New("the session daemon has no pool " + name + ": make one with `virsh pool-define-as " + name + " dir --target FOLDER`")
		}
		pool.Path = filepath.Join(home, ".local/share/libvirt/images", name)
	}
	if other := s.poolAt(pool.Path); other != nil {
		pool.Name = other.Name // libvirt allows one pool per folder
	}
	return pool, nil
}

func defaultPool(name string) layout.Pool {
	return layout.Pool{Name: name, Path: "/var/lib/libvirt/images/" + name}
}

// ensurePool leaves the folder and autostart of somebody else's pool as they are.
func (c *Client) ensurePool(ctx context.Context, s *survey, pool layout.Pool) error {
	existing := s.poolAt(pool.Path)
	if existing == nil {
		if err := c.host.DefinePool(ctx, pool.Name, pool.Path); err != nil {
			return err
		}
		return c.host.StartPool(ctx, pool.Name, true)
	}
	if own := ownPool(existing); !existing.Active || own && !existing.Autostart {
		return c.host.StartPool(ctx, existing.Name, own)
	}
	return nil
}

// ownPool goes by where virtspace would have made it, since pools have no metadata.
func ownPool(pool *libvirt.Pool) bool {
	return pool.Name == DefaultPool || pool.Path == defaultPool(pool.Name).Path
}
