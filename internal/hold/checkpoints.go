package hold

import (
	"context"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

const checkpointPrefix = "virtspace-"

// CheckpointOf names the checkpoint that a backup leaves.
func CheckpointOf(backup string) string { return checkpointPrefix + backup }

// Checkpoints lists those that backups have left, oldest first. Other tools' are theirs.
func Checkpoints(ctx context.Context, host *libvirt.Host, id string) ([]libvirt.Checkpoint, error) {
	all, err := host.Backups.Checkpoints(ctx, id)
	return slices.DeleteFunc(all, func(c libvirt.Checkpoint) bool { return !strings.HasPrefix(c.Name, checkpointPrefix) }), err
}

// DropCheckpoints deletes them all, and reports whether there were any. It needs the project's lock.
func DropCheckpoints(ctx context.Context, host *libvirt.Host, id string) (dropped bool, err error) {
	all, err := Checkpoints(ctx, host, id)
	if err != nil || len(all) == 0 {
		return false, libvirt.IgnoreNotFound(err)
	}
	return true, Open(ctx, host, id, func(*libvirtxml.Domain) error {
		if err := EndStrayBackup(ctx, host, id); err != nil {
			return err
		}
		return DeleteCheckpoints(ctx, host, id, all)
	})
}

// DeleteCheckpoints takes an active domain.
func DeleteCheckpoints(ctx context.Context, host *libvirt.Host, id string, checkpoints []libvirt.Checkpoint) error {
	for _, checkpoint := range checkpoints {
		if err := host.Backups.DeleteCheckpoint(ctx, id, checkpoint.Name); err != nil {
			return err
		}
	}
	return nil
}

// EndStrayBackup ends the job that a killed command has left, and no other tool's. It needs the project's lock.
func EndStrayBackup(ctx context.Context, host *libvirt.Host, id string) error {
	text, err := host.Backups.Unfinished(ctx, id)
	if !strings.Contains(text, "/"+layout.VolumesPrefix) {
		return err
	}
	return host.Backups.End(ctx, id)
}
