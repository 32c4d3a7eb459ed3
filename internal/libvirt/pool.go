package libvirt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Pools has the calls that work on storage pools, and look into folders through them.
type Pools struct{ host *Host }

// Pool is a storage pool.
type Pool struct {
	Name, UUID, Type, Path string
	Active, Autostart      bool
	// Mode is the folder's permissions in octal; it may be empty.
	Mode                string
	Capacity, Available uint64
	// Volumes is empty unless the pool is active.
	Volumes []Volume
}

// List reads every pool, with the names of its volumes.
func (p *Pools) List(ctx context.Context) ([]*Pool, error) {
	pools, _, err := p.ListFresh(ctx, func(*Pool) bool { return false })
	return pools, err
}

// ListFresh first has libvirt look again at the folders of the pools that matter. It asks of
// each before it lists the volumes, and again after. stale names those that were too busy for it.
func (p *Pools) ListFresh(ctx context.Context, matters func(*Pool) bool) (pools []*Pool, stale []string, err error) {
	err = p.host.call(ctx, "list storage pools", func(l *rpc.Libvirt) error {
		refs, _, err := l.ConnectListAllStoragePools(1, 0)
		for _, ref := range slices.DeleteFunc(refs, isWindow) {
			pool, err := describePool(l, ref)
			if err == nil && !matters(pool) {
				err = listVolumes(l, ref, pool)
			}
			if err == nil && matters(pool) {
				if err = l.StoragePoolRefresh(ref, 0); poolIsBusy(err) {
					stale, err = append(stale, pool.Name), nil
				}
				if err = unlessInactive(err); err == nil {
					pool, err = describePool(l, ref) // for its free space
				}
				if err == nil {
					err = listVolumes(l, ref, pool)
				}
			}
			if err == nil {
				pools = append(pools, pool)
			} else if !hasCode(err, rpc.ErrNoStoragePool) {
				return err
			}
		}
		return err
	})
	return pools, stale, err
}

func readPool(l *rpc.Libvirt, ref rpc.StoragePool) (*Pool, error) {
	pool, err := describePool(l, ref)
	if err != nil {
		return nil, err
	}
	return pool, listVolumes(l, ref, pool)
}

// describePool leaves out the volumes, and whether the pool is active.
func describePool(l *rpc.Libvirt, ref rpc.StoragePool) (*Pool, error) {
	text, err := l.StoragePoolGetXMLDesc(ref, 0)
	if err != nil {
		return nil, err
	}
	var parsed libvirtxml.StoragePool
	if err := parsed.Unmarshal(text); err != nil {
		return nil, err
	}
	pool := &Pool{Name: ref.Name, UUID: parsed.UUID, Type: parsed.Type}
	if parsed.Capacity != nil && parsed.Available != nil {
		pool.Capacity, pool.Available = parsed.Capacity.Value, parsed.Available.Value
	}
	if parsed.Target != nil {
		pool.Path = parsed.Target.Path
		if parsed.Target.Permissions != nil {
			pool.Mode = parsed.Target.Permissions.Mode
		}
	}
	autostart, err := l.StoragePoolGetAutostart(ref)
	pool.Autostart = autostart != 0
	return pool, err
}

func listVolumes(l *rpc.Libvirt, ref rpc.StoragePool, pool *Pool) error {
	volumes, _, err := l.StoragePoolListAllVolumes(ref, 1, 0)
	if pool.Active, pool.Volumes = !hasCode(err, rpc.ErrOperationInvalid), nil; !pool.Active {
		return nil
	}
	for _, volume := range volumes {
		pool.Volumes = append(pool.Volumes, Volume{Pool: ref.Name, Name: volume.Name, Path: volume.Key})
	}
	return err
}

func (p *Pools) onPool(ctx context.Context, verb, name string, do func(*rpc.Libvirt, rpc.StoragePool) error) error {
	return p.host.call(ctx, verb+" storage pool "+name, func(l *rpc.Libvirt) error {
		ref, err := l.StoragePoolLookupByName(name)
		if err != nil {
			return err
		}
		return do(l, ref)
	})
}

// Define defines a folder pool, unless another client has just done so. Without a mode, a folder keeps its own.
func (p *Pools) Define(ctx context.Context, name, path, mode string) error {
	text, err := (&libvirtxml.StoragePool{Type: "dir", Name: name, Target: &libvirtxml.StoragePoolTarget{
		Path: path, Permissions: &libvirtxml.StoragePoolTargetPermissions{Mode: mode},
	}}).Marshal()
	if err != nil {
		return err
	}
	return p.host.call(ctx, "define storage pool "+name, func(l *rpc.Libvirt) error {
		_, err := l.StoragePoolDefineXML(text, 0)
		if err != nil {
			if _, lookupErr := l.StoragePoolLookupByName(name); lookupErr == nil {
				return nil
			}
		}
		return err
	})
}

// Start starts a pool unless it is active. For a pool of virtspace's own,
// it also makes the folder and has the pool start with the host.
func (p *Pools) Start(ctx context.Context, name string, own bool) error {
	return whilePoolIsBusy(ctx, callTimeout, func() error {
		return p.onPool(ctx, "start", name, func(l *rpc.Libvirt, ref rpc.StoragePool) error {
			flags := rpc.StoragePoolCreateNormal
			if own {
				flags = rpc.StoragePoolCreateWithBuild
				if err := l.StoragePoolSetAutostart(ref, 1); err != nil {
					return err
				}
			}
			err := l.StoragePoolCreate(ref, flags)
			if err != nil {
				if active, _ := l.StoragePoolIsActive(ref); active != 0 {
					return nil
				}
			}
			return err
		})
	})
}

// Delete removes an active pool with its folder, which must be empty.
func (p *Pools) Delete(ctx context.Context, name string) error {
	return IgnoreNotFound(p.onPool(ctx, "delete", name, func(l *rpc.Libvirt, ref rpc.StoragePool) error {
		if err := l.StoragePoolDestroy(ref); err != nil {
			return err
		}
		if err := l.StoragePoolDelete(ref, 0); err != nil {
			return errors.Join(err, l.StoragePoolCreate(ref, 0))
		}
		return l.StoragePoolUndefine(ref)
	}))
}

// ErrPoolBusy means that libvirt would not refresh a pool, since a volume is being made there.
var ErrPoolBusy = errors.New("a volume is being made there")

// Refresh makes libvirt look at the pool's folder again. If that is refused for longer than patience, its list stays as it is.
func (p *Pools) Refresh(ctx context.Context, name string, patience time.Duration) error {
	if err := p.RequireFresh(ctx, name, patience); !errors.Is(err, ErrPoolBusy) {
		return err
	}
	return nil
}

// RequireFresh is RefreshPool for a caller that would draw conclusions from the list. It may fail with ErrPoolBusy.
func (p *Pools) RequireFresh(ctx context.Context, name string, patience time.Duration) error {
	err := whilePoolIsBusy(ctx, patience, func() error {
		return p.onPool(ctx, "refresh", name, func(l *rpc.Libvirt, ref rpc.StoragePool) error { return l.StoragePoolRefresh(ref, 0) })
	})
	if poolIsBusy(err) {
		return fmt.Errorf("cannot refresh storage pool %s: %w", name, ErrPoolBusy)
	}
	return err
}

func poolIsBusy(err error) bool {
	return mentions(err, "asynchronous jobs") || mentions(err, "is starting up") || mentions(err, "still being allocated") || mentions(err, "still in use")
}

func whilePoolIsBusy(ctx context.Context, patience time.Duration, try func() error) error {
	for start := time.Now(); ; {
		err := try()
		if !poolIsBusy(err) || time.Since(start) >= patience {
			return err
		}
		if err := sleep(ctx, 30*time.Millisecond); err != nil {
			return err
		}
	}
}
