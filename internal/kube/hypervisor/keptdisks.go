package hypervisor

import (
	"context"

	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
)

// KeptDisk is a data disk that outlives its workspace.
type KeptDisk = state.Disk

// keptDisks leaves out those that were made from a folder, whatever their project is called.
func keptDisks(ctx context.Context, host *libvirt.Host, s *state.Survey) (disks []KeptDisk, err error) {
	attached := s.Attachments(nil)
	for project := range s.Owned {
		for _, volume := range s.DataDisks(project) {
			if !volume.Kept || volume.Origin != "" && volume.Origin != (layout.Origin{}).Key() {
				continue
			}
			info, err := host.Volumes.Info(ctx, volume.Volume)
			if libvirt.IgnoreNotFound(err) != nil {
				return nil, err
			} else if err == nil {
				disks = append(disks, volume.AsDisk(info, attached))
			}
		}
	}
	return disks, nil
}

// RemoveDisk deletes a disk, unless a domain has it once the project's lock is taken.
func (h *Host) RemoveDisk(ctx context.Context, disk KeptDisk) error {
	confirmed := func(*plan.Plan) error { return nil }
	return converge.RemoveDisks(ctx, h.Conn, state.Project{Name: disk.Project}, []string{disk.Volume}, confirmed)
}
