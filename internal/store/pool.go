package store

import (
	"context"
	"fmt"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// EnsurePool leaves the folder and autostart of somebody else's pool as they are.
func EnsurePool(ctx context.Context, host *libvirt.Host, s *state.Survey, pool layout.Pool) error {
	existing := s.PoolAt(pool.Path)
	if existing == nil {
		if other := s.Pool(pool.Name); other != nil {
			return fmt.Errorf("pool %s is needed at %s, and one of that name is at %s: rename that one", pool.Name, pool.Path, other.Path)
		}
		mode := "0711" // QEMU's user must be able to enter it
		if pool == layout.LogPool {
			mode = ""
		}
		if err := host.Pools.Define(ctx, pool.Name, pool.Path, mode); err != nil {
			return err
		}
		return host.Pools.Start(ctx, pool.Name, true)
	}
	if own := state.OwnPool(existing); !existing.Active || own && !existing.Autostart {
		return host.Pools.Start(ctx, existing.Name, own)
	}
	return nil
}

// EnsurePoolAndLogs is for what makes claims or owner marks alone: they name the host by its pool for logs.
func EnsurePoolAndLogs(ctx context.Context, c *connection.Conn, s *state.Survey, pool layout.Pool) error {
	if logs := state.LogPool(c, s); logs.Path != "" {
		if err := EnsurePool(ctx, c.Host, s, logs); err != nil {
			return err
		}
	}
	return EnsurePool(ctx, c.Host, s, pool)
}

// WakePools starts the pools that volumes may be in, since libvirt cannot list or delete them otherwise.
func WakePools(ctx context.Context, c *connection.Conn, s *state.Survey, machines []*state.Machine) error {
	var pools []layout.Pool
	if pool := s.Pool(c.Config.Pool); pool != nil {
		pools = append(pools, layout.Pool{Name: pool.Name, Path: pool.Path})
	}
	for _, m := range machines {
		pools = append(pools, m.Build.Pool)
		if logs := state.LogPool(c, s); logs.Path != "" { // owner marks name the host by it
			pools = append(pools, logs)
		}
	}
	for _, pool := range pools {
		if existing := s.PoolAt(pool.Path); existing != nil && existing.Active {
			continue
		}
		if err := EnsurePool(ctx, c.Host, s, pool); err != nil {
			return err
		}
		if err := s.ReadPools(ctx, c.Host); err != nil {
			return err
		}
	}
	return nil
}
