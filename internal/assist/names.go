package assist

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// PutNames makes the markers, each a POOL/VOLUME, that say what renamed disks are called now.
func PutNames(ctx context.Context, host *libvirt.Host, markers []string) error {
	for _, marker := range markers {
		volume, err := nameMarker(marker)
		if err == nil {
			err = store.CreateRaw(ctx, host, volume, 0)
		}
		if err != nil && !errors.Is(err, libvirt.ErrExists) {
			return err
		}
	}
	return nil
}

// DropIdleNames deletes those of the markers that have no disk left to speak for.
func DropIdleNames(ctx context.Context, host *libvirt.Host, markers []string) error {
	s := new(state.Survey)
	if err := s.ReadPools(ctx, host); err != nil {
		return err
	}
	for _, volumes := range s.Owned {
		for _, v := range volumes {
			if v.IsMark() && slices.Contains(markers, path.Join(v.Pool, v.Name)) &&
				!slices.ContainsFunc(volumes, func(disk state.Volume) bool { return disk.IsDisk() && disk.Set() == v.Set() }) {
				if err := host.Volumes.Delete(ctx, v.Volume); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func nameMarker(marker string) (libvirt.Volume, error) {
	name, _ := layout.ParseVolumeName(marker)
	if turn, _ := name.Marked(); turn == 0 {
		return libvirt.Volume{}, fmt.Errorf("%q is not a marker that an export has named: export again", marker)
	}
	return libvirt.Volume{Pool: path.Dir(marker), Name: path.Base(marker)}, nil
}
