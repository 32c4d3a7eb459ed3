//go:build linux

package guest

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

var (
	errRootFull = errors.New("the root file system is full: set a larger `disk` and run `virtspace up`, which grows it and boots again if need be; or delete something")
	errReadOnly = errors.New("the root file system is read-only: `dmesg` tells if that is for errors, which take an fsck from `virtspace rescue --from IMAGE`")
)

// checkRoom looks at where cloud-init and the agent keep their state. CoreOS has a root that is read-only by design.
func (s *storage) checkRoom() error {
	const plenty, enough = 64 << 20, 256 << 10
	folder := s.path(path.Dir(stateDir))
	var stat unix.Statfs_t
	switch measured := unix.Statfs(folder, &stat) == nil; {
	case !measured:
		return nil
	case stat.Flags&unix.ST_RDONLY != 0:
		return errReadOnly
	case stat.Bavail*uint64(stat.Bsize) > plenty && (stat.Ffree > 0 || stat.Files == 0):
		return nil
	}
	// How much of the rest root may use differs by file system.
	probe, err := os.CreateTemp(folder, ".virtspace-")
	if err == nil {
		_, err = probe.Write(make([]byte, enough))
		err = errors.Join(err, probe.Close(), os.Remove(probe.Name()))
	}
	if errors.Is(err, unix.ENOSPC) {
		return errRootFull
	}
	return nil
}

// systemDisk is the one that checkRoom looks at.
func (s *storage) systemDisk() (disk, bool) {
	disks := s.disks()
	at := slices.IndexFunc(disks, func(d disk) bool {
		return d.mount != nil && slices.Contains([]string{"/", "/var", "/var/lib"}, d.mount.target) || d.id == protocol.SerialRoot
	})
	if at < 0 {
		return disk{}, false
	}
	return disks[at], true
}

// awaitRoom reports whether the pass may go on. It comes before cloud-init, which hangs or fails without room.
func (a *agent) awaitRoom(ctx context.Context, settings protocol.Settings) bool {
	storage := a.machine.storage
	for !settings.Live && storage.checkRoom() != nil {
		a.grower.grow(settings.InstanceID)
		problem := storage.checkRoom()
		if problem == nil {
			break
		}
		if root, _ := storage.systemDisk(); a.fullAt == 0 {
			a.fullAt = max(root.bytes, 1)
		}
		if a.progress.report(ctx, failedAt(protocol.StageDisk, problem)); !sleep(ctx, a.pace.probeInterval) {
			return false
		}
	}
	if state, _ := a.cloudInit.state(); a.fullAt == 0 || state.finished && state.failure == nil || a.cloudInit.inFirstBoot() {
		a.fullAt = 0
		return true
	}
	problem := errors.New("the root file system has room again, but had none for cloud-init: run `virtspace restart`")
	if root, _ := storage.systemDisk(); root.bytes > a.fullAt {
		a.progress.report(ctx, step{stage: protocol.StageStopping, detail: "booting again, now that the root file system has room"})
		problem = a.machine.runTool("reboot")
	}
	if problem != nil {
		a.progress.report(ctx, failedAt(protocol.StageDisk, problem))
	}
	return false
}

func (w *cloudInitWatch) inFirstBoot() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.first.BootID == w.bootID
}
