package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/isobuilder"
)

// Shared is one that is to exist on the host.
type Shared struct {
	Name layout.SharedName
	// Size is that of the disk that a guest sees, and Needs the space that filling it takes.
	Size, Needs uint64
	Create      func(context.Context, libvirt.Volume) error
	// Fill is optional. It may run again on a volume in use, so it writes the same bytes each time.
	Fill func(context.Context, libvirt.Volume) error
}

// EnsureShared makes a shared volume unless it is complete. Of several
// processes one does the work. Its claim comes first, and the marker last.
func EnsureShared(ctx context.Context, host *libvirt.Host, pool layout.Pool, shared Shared) error {
	return lock.With(ctx, host, state.VolumeLock(pool.Name, shared.Name.Content()), func(ctx context.Context) error {
		s := new(state.Survey)
		if err := cmp.Or(host.Pools.Refresh(ctx, pool.Name, 5*time.Second), s.ReadPools(ctx, host)); err != nil {
			return err
		}
		stored := state.ContentsOf(s.Pool(pool.Name))[shared.Name.Content()]
		if stored.Complete() {
			return nil
		}
		if stored != nil {
			if inUse, err := clearUnfinished(ctx, host, s, stored); err != nil {
				return err
			} else if inUse {
				return finishShared(ctx, host, pool, shared)
			}
		}
		if err := state.RequireSpace(s.Pool(pool.Name), shared.Needs); err != nil {
			return err
		}
		volume, claim := state.VolumeIn(pool, shared.Name.String()), state.VolumeIn(pool, shared.Name.Claim(s.PlaceOf(pool.Name)).String())
		if err := CreateRaw(ctx, host, claim, 0); err != nil {
			return err
		}
		undo := []libvirt.Volume{claim}
		err := shared.Create(ctx, volume)
		if err == nil || ctx.Err() != nil { // one that could not be made may be another host's
			undo = []libvirt.Volume{volume, claim}
		}
		if err == nil {
			err = finishShared(ctx, host, pool, shared)
		}
		if err != nil && !errors.Is(err, libvirt.ErrDisconnected) {
			ctx, cancel := deadline.ForCleanup(ctx)
			defer cancel()
			_ = DeleteVolumes(ctx, host, undo) // without its marker it does not count, and gc finds it
		}
		return err
	})
}

// clearUnfinished makes way for a new try, unless somebody has removed just the marker of a base that overlays need.
func clearUnfinished(ctx context.Context, host *libvirt.Host, s *state.Survey, stored *state.Content) (inUse bool, err error) {
	if stored.Volume.Name == "" {
		return false, DeleteVolumes(ctx, host, slices.Concat(stored.Markers, stored.Claims))
	}
	if err := s.ReadDomains(ctx, host); err != nil {
		return false, err
	}
	used := s.Attachments(nil)
	if err := state.AsFarAsKnown(state.AddOverlays(ctx, host, s, used, state.AnyVolume)); err != nil || len(s.UsersOf(used)(stored.Volume)) > 0 {
		return true, err
	}
	if s.ProofOf(stored) == state.ProvenElsewhere {
		return false, fmt.Errorf("another host or pool that shares the folder of pool %s is writing %s, or was interrupted\n"+
			"fix: try again when it has finished, or run `virtspace gc` there; if it is gone, run `virsh vol-delete %s`", stored.Volume.Pool, stored.Volume.Name, stored.Volume.Path)
	}
	return false, DeleteVolumes(ctx, host, slices.Concat([]libvirt.Volume{stored.Volume}, stored.Claims))
}

func finishShared(ctx context.Context, host *libvirt.Host, pool layout.Pool, shared Shared) error {
	if shared.Fill != nil {
		if err := shared.Fill(ctx, state.VolumeIn(pool, shared.Name.String())); err != nil {
			return err
		}
	}
	return CreateRaw(ctx, host, state.VolumeIn(pool, shared.Name.Marker(shared.Size).String()), 0)
}

// PutBlank makes the empty base of discovery workers' disks.
func PutBlank(ctx context.Context, host *libvirt.Host, pool layout.Pool, size uint64) error {
	return EnsureShared(ctx, host, pool, Shared{Name: layout.BlankName(size), Size: size, Create: func(ctx context.Context, volume libvirt.Volume) error {
		return host.Volumes.Create(ctx, volume.Pool, layout.VolumeXML(volume.Name, layout.FormatQCOW2, size))
	}})
}

// PutTools stores this installation's agents.
func PutTools(ctx context.Context, c *connection.Conn, pool layout.Pool) error {
	tools, err := c.Tools()
	if err != nil {
		return err
	}
	iso, err := isobuilder.Tools(tools.Agents)
	if err != nil {
		return err
	}
	return putBytes(ctx, c.Host, pool, tools.Name, iso)
}

// PutHashKey stores a pool's key, unless it has one.
func PutHashKey(ctx context.Context, host *libvirt.Host, pool layout.Pool, key layout.HashKey) error {
	return putBytes(ctx, host, pool, layout.HashKeyName, key)
}

func putBytes(ctx context.Context, host *libvirt.Host, pool layout.Pool, name layout.SharedName, content []byte) error {
	size := uint64(len(content))
	return EnsureShared(ctx, host, pool, Shared{
		Name: name, Size: size, Needs: size,
		Create: func(ctx context.Context, volume libvirt.Volume) error { return CreateRaw(ctx, host, volume, size) },
		Fill:   func(ctx context.Context, volume libvirt.Volume) error { return Write(ctx, host, volume, content) },
	})
}

// PreparePool makes all that a plan expects of a machine's pool.
func PreparePool(ctx context.Context, c *connection.Conn, s *state.Survey, pool layout.Pool) error {
	if err := EnsurePoolAndLogs(ctx, c, s, pool); err != nil {
		return err
	}
	if err := s.ReadPools(ctx, c.Host); err != nil {
		return err
	}
	_, err := ensureHashKey(ctx, c, s, pool)
	return err
}

func ensureHashKey(ctx context.Context, c *connection.Conn, s *state.Survey, pool layout.Pool) (layout.HashKey, error) {
	key, missing, err := state.ReadHashKey(ctx, c.Host, s, pool)
	if !missing {
		return key, err
	}
	if err := EnsurePoolAndLogs(ctx, c, s, pool); err != nil {
		return nil, err
	}
	if err := cmp.Or(PutHashKey(ctx, c.Host, pool, key), s.ReadPools(ctx, c.Host)); err != nil {
		return nil, err
	}
	key, _, err = state.ReadHashKey(ctx, c.Host, s, pool) // another process may have been quicker
	return key, err
}

// DropIdleHashKey deletes the key of a pool that holds nothing else of virtspace's. It needs the sweep lock.
func DropIdleHashKey(ctx context.Context, host *libvirt.Host, poolName string) error {
	s := new(state.Survey)
	if err := s.ReadPools(ctx, host); err != nil {
		return err
	}
	pool := s.Pool(poolName)
	key := state.ContentsOf(pool)[layout.HashKeyName.Content()]
	if key == nil || slices.ContainsFunc(pool.Volumes, func(v libvirt.Volume) bool { return layout.IsOurs(v.Name) && !slices.Contains(key.Volumes(), v) }) {
		return nil
	}
	return DeleteVolumes(ctx, host, key.Volumes())
}

// RemoveUnfinished is for callers without the sweep lock. It spares what has been finished meanwhile.
func RemoveUnfinished(ctx context.Context, host *libvirt.Host, u state.Upload) error {
	return lock.With(ctx, host, state.VolumeLock(u.Pool, u.Key), func(ctx context.Context) error {
		s := new(state.Survey)
		if err := s.ReadPools(ctx, host); err != nil {
			return err
		}
		if stored := state.ContentsOf(s.Pool(u.Pool))[u.Key]; stored != nil && !stored.Complete() {
			return DeleteVolumes(ctx, host, stored.Volumes())
		}
		return nil
	})
}
