package assist

import (
	"context"
	"fmt"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// MakePool also takes one that an earlier DropPool has left.
func MakePool(ctx context.Context, host *libvirt.Host, pool layout.Pool) error {
	s := new(state.Survey)
	if err := s.ReadPools(ctx, host); err != nil {
		return err
	}
	if other := s.PoolAt(pool.Path); other != nil && other.Name != pool.Name {
		return fmt.Errorf("pool %s has the folder %s already: use that one", other.Name, pool.Path)
	}
	return store.EnsurePool(ctx, host, s, pool)
}

// FindPool returns nil if the host has none of that name.
func FindPool(ctx context.Context, host *libvirt.Host, name string) (*libvirt.Pool, error) {
	s := new(state.Survey)
	err := s.ReadPools(ctx, host)
	return s.Pool(name), err
}

// DropPool leaves a pool that holds anything, such as a kept disk.
func DropPool(ctx context.Context, host *libvirt.Host, name string) error {
	if err := host.Pools.RequireFresh(ctx, name, time.Minute); err != nil {
		return libvirt.IgnoreNotFound(err)
	}
	pool, err := FindPool(ctx, host, name)
	if err != nil || pool == nil || len(pool.Volumes) > 0 {
		return err
	}
	return host.Pools.Delete(ctx, name)
}
