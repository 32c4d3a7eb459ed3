package libvirt

import (
	"context"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Pool is a storage pool.
type Pool struct {
	Name, Type, Path  string
	Active, Autostart bool
	// Mode is the folder's permissions in octal; it may be empty.
	Mode      string
	Available uint64
	// Volumes is empty unless the pool is active.
	Volumes []Volume
}

// Pools reads every pool, with the names of its volumes.
func (h *Host) Pools(ctx context.Context) (pools []*Pool, err error) {
	err = h.call(ctx, "list storage pools", func(l *rpc.Libvirt) error {
		refs, _, err := l.ConnectListAllStoragePools(1, 0)
		for _, ref := range refs {
			pool, err := readPool(l, ref)
			if err == nil {
				pools = append(pools, pool)
			} else if !hasCode(err, rpc.ErrNoStoragePool) {
				return err
			}
		}
		return err
	})
	return pools, err
}

func readPool(l *rpc.Libvirt, ref rpc.StoragePool) (*Pool, error) {
	text, err := l.StoragePoolGetXMLDesc(ref, 0)
	if err != nil {
		return nil, err
	}
	var parsed libvirtxml.StoragePool
	if err := parsed.Unmarshal(text); err != nil {
		return nil, err
	}
	pool := &Pool{Name: ref.Name, Type: parsed.Type}
	if parsed.Available != nil {
		pool.Available = parsed.Available.Value
	}
	if parsed.Target != nil {
		pool.Path = parsed.Target.Path
		if parsed.Target.Permissions != nil {
			pool.Mode = parsed.Target.Permissions.Mode
		}
	}
	autostart, err := l.StoragePoolGetAutostart(ref)
	if err != nil {
		return nil, err
	}
	pool.Autostart = autostart != 0
	volumes, _, err := l.StoragePoolListAllVolumes(ref, 1, 0)
	if hasCode(err, rpc.ErrOperationInvalid) {
		return pool, nil // not active
	}
	pool.Active = true
	for _, volume := range volumes {
		pool.Volumes = append(pool.Volumes, Volume{Pool: ref.Name, Name: volume.Name, Path: volume.Key})
	}
	return pool, err
}

func (h *Host) onPool(ctx context.Context, verb, name string, do func(*rpc.Libvirt, rpc.StoragePool) error) error {
	return h.call(ctx, verb+" storage pool "+name, func(l *rpc.Libvirt) error {
		ref, err := l.StoragePoolLookupByName(name)
		if err != nil {
			return err
		}
		return do(l, ref)
	})
}

// DefinePool defines a folder pool, unless another client has just done so.
func (h *Host) DefinePool(ctx context.Context, name, path string) error {
	text, err := (&libvirtxml.StoragePool{Type: "dir", Name: name, Target: &libvirtxml.StoragePoolTarget{
		Path: path, Permissions: &libvirtxml.StoragePoolTargetPermissions{Mode: "0711"},
	}}).Marshal()
	if err != nil {
		return err
	}
	return h.call(ctx, "define storage pool "+name, func(l *rpc.Libvirt) error {
		_, err := l.StoragePoolDefineXML(text, 0)
		if err != nil {
			if _, lookupErr := l.StoragePoolLookupByName(name); lookupErr == nil {
				return nil
			}
		}
		return err
	})
}

// StartPool starts a pool unless it is active. For a pool of virtspace's own,
// it also makes the folder and has the pool start with the host.
func (h *Host) StartPool(ctx context.Context, name string, own bool) error {
	return whilePoolIsBusy(ctx, callTimeout, func() error {
		return h.onPool(ctx, "start", name, func(l *rpc.Libvirt, ref rpc.StoragePool) error {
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

// RefreshPool makes libvirt look at the pool's folder again. libvirt refuses
// while any volume is being made; if that lasts, its list stays as it is.
func (h *Host) RefreshPool(ctx context.Context, name string, patience time.Duration) error {
	err := whilePoolIsBusy(ctx, patience, func() error {
		return h.onPool(ctx, "refresh", name, func(l *rpc.Libvirt, ref rpc.StoragePool) error { return l.StoragePoolRefresh(ref, 0) })
	})
	if poolIsBusy(err) {
		return nil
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
