package libvirt

import (
	"context"
	"strconv"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Snapshots has the calls that work on a domain's snapshots.
type Snapshots struct{ host *Host }

// Snapshot is a snapshot of a domain.
type Snapshot struct {
	libvirtxml.DomainSnapshot
	Current bool
}

// Created is by the host's clock.
func (s Snapshot) Created() time.Time {
	seconds, _ := strconv.ParseInt(s.CreationTime, 10, 64) // libvirt writes it
	return time.Unix(seconds, 0)
}

func snapshotRef(id, name string) rpc.DomainSnapshot {
	return rpc.DomainSnapshot{Name: name, Dom: domainRef(id)}
}

// List lists a domain's snapshots, in no order.
func (s *Snapshots) List(ctx context.Context, id string) (snapshots []Snapshot, err error) {
	err = s.host.call(ctx, "list snapshots", func(l *rpc.Libvirt) error {
		refs, _, err := l.DomainListAllSnapshots(domainRef(id), 1, 0)
		if err != nil {
			return err
		}
		for _, ref := range refs {
			text, err := l.DomainSnapshotGetXMLDesc(ref, uint32(rpc.DomainSnapshotXMLSecure))
			if err != nil {
				return err
			}
			current, err := l.DomainSnapshotIsCurrent(ref, 0)
			if err != nil {
				return err
			}
			snapshot := Snapshot{Current: current != 0}
			if err := snapshot.Unmarshal(text); err != nil {
				return err
			}
			snapshots = append(snapshots, snapshot)
		}
		return nil
	})
	return snapshots, err
}

// Create saves the writable disks, and the memory of a running domain,
// inside the qcow2 files.
func (s *Snapshots) Create(ctx context.Context, id, name, description string) error {
	text, err := (&libvirtxml.DomainSnapshot{Name: name, Description: description}).Marshal()
	if err != nil {
		return err
	}
	return s.host.callWithin(ctx, copyTimeout, "create snapshot "+name, func(l *rpc.Libvirt) error {
		_, err := l.DomainSnapshotCreateXML(domainRef(id), text, 0)
		return err
	})
}

// Redefine changes what libvirt knows of a snapshot, and not its data.
func (s *Snapshots) Redefine(ctx context.Context, id string, snapshot *libvirtxml.DomainSnapshot) error {
	text, err := snapshot.Marshal()
	if err != nil {
		return err
	}
	return s.host.call(ctx, "update snapshot "+snapshot.Name, func(l *rpc.Libvirt) error {
		_, err := l.DomainSnapshotCreateXML(domainRef(id), text, uint32(rpc.DomainSnapshotCreateRedefine))
		return err
	})
}

// RevertTo brings back a snapshot's disks, definition and power state.
func (s *Snapshots) RevertTo(ctx context.Context, id, name string) error {
	return s.host.callWithin(ctx, copyTimeout, "restore snapshot "+name, func(l *rpc.Libvirt) error {
		// Force lets libvirt restart QEMU when the machine's shape has changed.
		return l.DomainRevertToSnapshot(snapshotRef(id, name), uint32(rpc.DomainSnapshotRevertForce))
	})
}

// Delete removes a snapshot and its data.
func (s *Snapshots) Delete(ctx context.Context, id, name string) error {
	return s.host.callWithin(ctx, copyTimeout, "delete snapshot "+name, func(l *rpc.Libvirt) error {
		return l.DomainSnapshotDelete(snapshotRef(id, name), 0)
	})
}
