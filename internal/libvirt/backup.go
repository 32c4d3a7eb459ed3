package libvirt

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Backups has the calls that copy the disks of an active domain, and track what changes on them.
type Backups struct{ host *Host }

// Checkpoint is a moment from which QEMU notes what is written to some disks.
type Checkpoint struct {
	Name string
	// Sources has the file of each of those disks, by its target.
	Sources map[string]string
	created int64
}

// Checkpoints lists a domain's, oldest first.
func (b *Backups) Checkpoints(ctx context.Context, id string) (all []Checkpoint, err error) {
	err = b.host.call(ctx, "list checkpoints", func(l *rpc.Libvirt) error {
		refs, _, err := l.DomainListAllCheckpoints(domainRef(id), 1, 0)
		for _, ref := range refs {
			text, err := l.DomainCheckpointGetXMLDesc(ref, 0)
			var parsed libvirtxml.DomainCheckpoint
			if err = cmp.Or(err, parsed.Unmarshal(text)); err != nil {
				return err
			}
			all = append(all, checkpointOf(&parsed))
		}
		return err
	})
	slices.SortFunc(all, func(a, b Checkpoint) int { return cmp.Compare(a.created, b.created) })
	return all, err
}

func checkpointOf(parsed *libvirtxml.DomainCheckpoint) Checkpoint {
	checkpoint := Checkpoint{Name: parsed.Name, Sources: map[string]string{}}
	checkpoint.created, _ = strconv.ParseInt(parsed.CreationTime, 10, 64) // libvirt writes it
	if parsed.Disks == nil || parsed.Domain == nil || parsed.Domain.Devices == nil {
		return checkpoint
	}
	for _, disk := range parsed.Domain.Devices.Disks {
		tracked := slices.ContainsFunc(parsed.Disks.Disks, func(d libvirtxml.DomainCheckpointDisk) bool {
			return d.Name == disk.Target.Dev && d.Checkpoint == "bitmap"
		})
		if tracked && disk.Source != nil && disk.Source.File != nil {
			checkpoint.Sources[disk.Target.Dev] = disk.Source.File.File
		}
	}
	return checkpoint
}

// DeleteCheckpoint also takes its bitmaps out of the disks, which takes an active domain.
func (b *Backups) DeleteCheckpoint(ctx context.Context, id, name string) error {
	return b.host.call(ctx, "delete checkpoint "+name, func(l *rpc.Libvirt) error {
		if err := l.DomainCheckpointDelete(rpc.DomainCheckpoint{Name: name, Dom: domainRef(id)}, 0); !hasCode(err, rpc.ErrNoDomainCheckpoint) {
			return err
		}
		return nil
	})
}

// Begin starts a job that sees the disks as they are now. checkpoint may be nil.
func (b *Backups) Begin(ctx context.Context, id string, job *libvirtxml.DomainBackup, checkpoint *libvirtxml.DomainCheckpoint) error {
	text, err := job.Marshal()
	var checkpointXML rpc.OptString
	if checkpoint != nil && err == nil {
		checkpointXML = rpc.OptString{""}
		checkpointXML[0], err = checkpoint.Marshal()
	}
	if err != nil {
		return err
	}
	return b.host.call(ctx, "begin to copy the disks", func(l *rpc.Libvirt) error { return l.DomainBackupBegin(domainRef(id), text, checkpointXML, 0) })
}

// Await follows a job that writes its own files, and tells report how far it has come.
func (b *Backups) Await(ctx context.Context, id string, report func(done, total int64)) error {
	for pause := 10 * time.Millisecond; ; pause = min(pause+pause/4, 250*time.Millisecond) {
		kind, stats, err := b.host.Domains.jobStats(ctx, id, 0)
		if err == nil && kind == rpc.DomainJobNone {
			if kind, stats, err = b.host.Domains.jobStats(ctx, id, rpc.DomainJobStatsCompleted); err == nil && kind != rpc.DomainJobCompleted {
				err = errors.New("QEMU could not copy the disks: " + cmp.Or(stats.text("errmsg"), "the job was cancelled, or the guest stopped"))
			}
			return err
		}
		if err != nil {
			return err
		}
		report(int64(stats.number("disk_processed")), int64(stats.number("disk_total")))
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Unfinished returns the XML of the domain's job, or "" if it has none.
func (b *Backups) Unfinished(ctx context.Context, id string) (text string, err error) {
	err = b.host.call(ctx, "look for a backup job", func(l *rpc.Libvirt) (err error) {
		if text, err = l.DomainBackupGetXMLDesc(domainRef(id), 0); hasCode(err, rpc.ErrNoDomainBackup, rpc.ErrOperationInvalid) {
			return nil
		}
		return err
	})
	return text, err
}

// End stops the domain's job, if it has one, and returns once that is over.
func (b *Backups) End(ctx context.Context, id string) error {
	ctx, cancel := withDeadline(ctx, callTimeout)
	defer cancel()
	for {
		if text, err := b.Unfinished(ctx, id); text == "" {
			return err
		}
		if err := cmp.Or(b.host.Domains.abortJob(ctx, id), sleep(ctx, 20*time.Millisecond)); err != nil {
			return err
		}
	}
}

// DiskSizes returns the size that the guest sees of a disk, and the space that its topmost file takes.
func (b *Backups) DiskSizes(ctx context.Context, id, target string) (capacity, used uint64, err error) {
	err = b.host.call(ctx, "read the size of disk "+target, func(l *rpc.Libvirt) error {
		allocation, size, physical, err := l.DomainGetBlockInfo(domainRef(id), target, 0)
		capacity, used = size, min(allocation, physical)
		return err
	})
	return capacity, used, err
}
