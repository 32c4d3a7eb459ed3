package carry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/archive"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// mostCheckpoints allows for a month of daily backups that each go back to the first.
const mostCheckpoints = 40

// capture has QEMU copy a machine's disks, flat and as of one instant, into files on its host. It needs the project's lock.
type capture struct {
	*connection.Conn
	machine *state.Machine
	// Machine gets the firmware's state, and says which disks hold only changes.
	*archive.Machine
	// into has the file for each of the portrait's disks. None may exist.
	into []layout.Volume
	// backup is the id under which a checkpoint is left, and since that of an earlier one. Either may be empty.
	backup, since string

	// missing is the firmware's state that the host did not give.
	missing []string
}

// newCapture copies into scratch volumes.
func newCapture(c *connection.Conn, m *state.Machine, portrait *layout.Portrait) *capture {
	k := &capture{Conn: c, machine: m, Machine: &archive.Machine{Portrait: portrait}}
	for _, disk := range portrait.Disks {
		k.into = append(k.into, k.scratch("copy", disk))
	}
	return k
}

func (k *capture) scratch(purpose string, disk layout.PortraitDisk) layout.Volume {
	volume := k.machine.Volume(layout.RoleScratch, purpose+"-"+disk.Target, layout.FormatQCOW2)
	volume.Name.Exported, volume.Size = false, layout.DiskSize(disk.Size) // so that gc finds it
	return volume
}

// discard deletes the copies, also if ctx has ended. gc finds what stays.
func (k *capture) discard(ctx context.Context) {
	ctx, cancel := deadline.ForCleanup(ctx)
	defer cancel()
	_ = k.deleteFiles(ctx, k.into)
}

// deleteFiles also finds those that QEMU has made without a word to the pool.
func (k *capture) deleteFiles(ctx context.Context, files []layout.Volume) error {
	err := k.Host.Pools.Refresh(ctx, k.machine.Build.Pool.Name, 5*time.Second)
	for _, file := range files {
		err = cmp.Or(err, k.Host.Volumes.Delete(ctx, state.LibvirtVolume(file)))
	}
	return err
}

func (k *capture) run(ctx context.Context) error {
	id := k.machine.UUID()
	if saved, err := k.Host.Power.HasSavedState(ctx, id); saved {
		k.LeftOut = append(k.LeftOut, "its saved memory, so its disks are as after a power cut")
	} else if err != nil {
		return err
	}
	err := hold.Open(ctx, k.Host, id, func(live *libvirtxml.Domain) (err error) {
		if err := cmp.Or(hold.EndStrayBackup(ctx, k.Host, id), k.deleteFiles(ctx, k.into)); err != nil {
			return err
		}
		if k.missing, err = readFirmware(ctx, k.Host, k.Machine, live); err != nil {
			return err
		}
		return k.copyDisks(ctx, live)
	})
	if err != nil {
		return err
	}
	return state.AwaitFreshPool(ctx, k.Host, k.into[0].Pool.Name)
}

// copyDisks asks for less each time that libvirt refuses: a crash breaks checkpoints, and old qcow2 files can have none.
func (k *capture) copyDisks(ctx context.Context, live *libvirtxml.Domain) error {
	if err := k.chooseChanges(ctx, live); err != nil {
		return err
	}
	err := k.tryCopy(ctx, live)
	if errors.As(err, new(refusedError)) && k.backup != "" {
		if _, dropErr := hold.DropCheckpoints(ctx, k.Host, k.machine.UUID()); dropErr != nil {
			return errors.Join(err, dropErr)
		}
		for i := range k.Disks {
			k.Disks[i].Since = ""
		}
		if k.since != "" {
			progress.Warn(ctx, k.Name, "all of it is backed up, since QEMU has lost track of what has changed, as it does in a crash")
		}
		err = k.tryCopy(ctx, live)
	}
	if errors.As(err, new(refusedError)) && k.backup != "" {
		progress.Warn(ctx, k.Name, "the next backup will be a full one, since no checkpoint can be made: "+err.Error())
		k.backup = ""
		err = k.tryCopy(ctx, live)
	}
	return err
}

// chooseChanges marks the disks that the earlier backup's checkpoint has followed, and makes room for a new one.
func (k *capture) chooseChanges(ctx context.Context, live *libvirtxml.Domain) error {
	if k.backup == "" {
		return nil
	}
	all, err := hold.Checkpoints(ctx, k.Host, k.machine.UUID())
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(all, func(c libvirt.Checkpoint) bool { return c.Name == hold.CheckpointOf(k.since) }); at >= 0 {
		for i, disk := range k.Disks {
			if file := all[at].Sources[disk.Target]; file != "" && file == layout.DiskPath(diskAt(live, disk.Target)) {
				k.Disks[i].Since = k.since
			}
		}
		all = slices.Delete(all, at, at+1)
	} else if k.since != "" {
		progress.Warn(ctx, k.Name, "all of it is backed up, since it has no checkpoint of that earlier backup; a restore, a move and most snapshots end them")
	}
	return hold.DeleteCheckpoints(ctx, k.Host, k.machine.UUID(), all[:max(0, len(all)-mostCheckpoints+1)])
}

// refusedError is a job that libvirt would not begin.
type refusedError struct{ error }

func (k *capture) tryCopy(ctx context.Context, live *libvirtxml.Domain) error {
	sparse, err := k.weigh(ctx, live)
	if err != nil {
		return err
	}
	if sparse {
		if err := k.job(ctx, live, k.pullJob(live), func() error { return k.pull(ctx, live) }); err == nil || ctx.Err() != nil || errors.Is(err, libvirt.ErrDisconnected) {
			return err
		}
		// A confined host may keep qemu-img from QEMU's socket.
		if err := cmp.Or(k.Host.Backups.DeleteCheckpoint(ctx, k.machine.UUID(), hold.CheckpointOf(k.backup)), k.deleteFiles(ctx, k.into)); err != nil {
			return err
		}
	}
	return k.job(ctx, live, k.pushJob(), func() error {
		report := progress.Transfer(ctx, k.Name)
		return k.Host.Backups.Await(ctx, k.machine.UUID(), func(done, total int64) { report("copying its disks", done, total) })
	})
}

// weigh refuses a pool without room for the copies. It reports whole disks that are so empty that QEMU's own job would spend its time on the gaps.
func (k *capture) weigh(ctx context.Context, live *libvirtxml.Domain) (sparse bool, err error) {
	const smallEnough, emptyEnough = 32 << 30, 16
	var size, needs uint64
	for _, disk := range k.Disks {
		if disk.Since != "" {
			return false, nil
		}
		_, top, err := k.Host.Backups.DiskSizes(ctx, k.machine.UUID(), disk.Target)
		chain, chainErr := state.ChainSize(ctx, k.Host, layout.DiskPath(diskAt(live, disk.Target)))
		if err := cmp.Or(err, chainErr); err != nil {
			return false, err
		}
		size, needs = size+disk.Size, needs+min(max(top, chain), disk.Size)
	}
	s := new(state.Survey)
	if err := s.ReadPools(ctx, k.Host); err != nil {
		return false, err
	}
	return size > smallEnough && size > emptyEnough*needs, state.RequireSpace(s.Pool(k.into[0].Pool.Name), needs)
}

// job begins one with the guest's file systems frozen, and sees that it ends.
func (k *capture) job(ctx context.Context, live *libvirtxml.Domain, job *libvirtxml.DomainBackup, finish func() error) (err error) {
	id := k.machine.UUID()
	defer func() {
		cleanup, cancel := deadline.ForCleanup(ctx)
		defer cancel()
		err = cmp.Or(err, hold.EndStrayBackup(cleanup, k.Host, id))
	}()
	begin := func() error {
		err := k.Host.Backups.Begin(ctx, id, job, k.checkpoint(live))
		if err != nil && ctx.Err() == nil && !errors.Is(err, libvirt.ErrDisconnected) {
			return refusedError{err}
		}
		return err
	}
	if !k.machine.Active() {
		err = begin()
	} else {
		var thawed string
		if thawed, err = channel.WhileFrozen(ctx, k.Host, k.machine, begin); thawed != "" && err == nil {
			if note := "what the guest had yet to write, since " + thawed + ": its disks are as after a power cut"; !slices.Contains(k.LeftOut, note) {
				k.LeftOut = append(k.LeftOut, note)
			}
		}
	}
	if err != nil {
		return err
	}
	progress.Stage(ctx, k.Name, "copying its disks")
	return finish()
}

func (k *capture) checkpoint(live *libvirtxml.Domain) *libvirtxml.DomainCheckpoint {
	var disks []libvirtxml.DomainCheckpointDisk
	for _, disk := range k.Disks {
		if driver := diskAt(live, disk.Target).Driver; driver != nil && driver.Type == layout.FormatQCOW2 {
			disks = append(disks, libvirtxml.DomainCheckpointDisk{Name: disk.Target, Checkpoint: "bitmap"})
		}
	}
	if k.backup == "" || len(disks) == 0 {
		return nil
	}
	return &libvirtxml.DomainCheckpoint{Name: hold.CheckpointOf(k.backup), Disks: &libvirtxml.DomainCheckpointDisks{Disks: disks}}
}

func fileSource(volume layout.Volume) *libvirtxml.DomainDiskSource {
	return &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: volume.Path()}}
}

var asQCOW2 = &libvirtxml.DomainBackupDiskDriver{Type: layout.FormatQCOW2}

// pushJob has QEMU write the copies. It ends by itself, also if this process dies.
func (k *capture) pushJob() *libvirtxml.DomainBackup {
	disks := new(libvirtxml.DomainBackupPushDisks)
	for i, disk := range k.Disks {
		pushed := libvirtxml.DomainBackupPushDisk{Name: disk.Target, Backup: "yes", Driver: asQCOW2, Target: fileSource(k.into[i])}
		if disk.Since != "" {
			pushed.BackupMode, pushed.Incremental = "incremental", hold.CheckpointOf(disk.Since)
		}
		disks.Disks = append(disks.Disks, pushed)
	}
	return &libvirtxml.DomainBackup{Push: &libvirtxml.DomainBackupPush{Disks: disks}}
}

// exportSocket is in the folder that libvirt gives each QEMU for itself.
func exportSocket(live *libvirtxml.Domain) string {
	return fmt.Sprintf("/var/lib/libvirt/qemu/domain-%d-%.20s/copy.sock", *live.ID, live.Name)
}

// pullJob has QEMU serve the disks as they were, for pull.
func (k *capture) pullJob(live *libvirtxml.Domain) *libvirtxml.DomainBackup {
	disks := new(libvirtxml.DomainBackupPullDisks)
	for _, disk := range k.Disks {
		disks.Disks = append(disks.Disks, libvirtxml.DomainBackupPullDisk{Name: disk.Target, Backup: "yes", Driver: asQCOW2, Scratch: fileSource(k.scratch("overwritten", disk))})
	}
	server := &libvirtxml.DomainBackupPullServer{UNIX: &libvirtxml.DomainBackupPullServerUNIX{Socket: exportSocket(live)}}
	return &libvirtxml.DomainBackup{Pull: &libvirtxml.DomainBackupPull{Server: server, Disks: disks}}
}

// pull has libvirt copy an empty overlay on each served disk. Its qemu-img asks where the data is.
func (k *capture) pull(ctx context.Context, live *libvirtxml.Domain) error {
	for i, disk := range k.Disks {
		view := k.scratch("view", disk)
		volume, copied := state.LibvirtVolume(view), k.into[i]
		err := k.deleteFiles(ctx, []layout.Volume{view})
		if err == nil {
			err = k.Host.Volumes.Create(ctx, volume.Pool, view.XML())
		}
		var head []byte
		if err == nil {
			head, err = k.Host.Volumes.Download(ctx, volume, 0, image.HeadSize)
		}
		if err == nil {
			err = image.Rebase(head, "nbd+unix:///"+disk.Target+"?socket="+(&url.URL{Path: exportSocket(live)}).EscapedPath(), layout.FormatRaw)
		}
		if err == nil {
			err = k.Host.Volumes.Upload(ctx, volume, bytes.NewReader(head), 0, int64(len(head)))
		}
		if err == nil {
			err = k.Host.Volumes.Copy(ctx, copied.Pool.Name, copied.XML(), volume)
		}
		cleanup, cancel := deadline.ForCleanup(ctx)
		err = cmp.Or(err, store.DeleteVolume(cleanup, k.Host, volume))
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

// length is that of the copy of one disk.
func (k *capture) length(ctx context.Context, i int) (int64, error) {
	info, err := k.Host.Volumes.Info(ctx, state.LibvirtVolume(k.into[i]))
	return int64(info.Physical), err
}

// send writes the copy of one disk. libvirt makes a file of changes name the machine's own disk as its base, which is taken out.
func (k *capture) send(ctx context.Context, i int, out io.Writer, length int64) error {
	volume := state.LibvirtVolume(k.into[i])
	head, err := k.Host.Volumes.Download(ctx, volume, 0, image.HeadSize)
	if err = cmp.Or(err, image.Detach(head)); err != nil {
		return err
	}
	if _, err := out.Write(head); err != nil {
		return err
	}
	return k.Host.Volumes.DownloadTo(ctx, volume, out, image.HeadSize, length-image.HeadSize)
}
