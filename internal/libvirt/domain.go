package libvirt

import (
	"context"
	"fmt"
	"slices"

	rpc "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"libvirt.org/go/libvirtxml"
)

// State is a domain's power state.
type State string

// The power states.
const (
	Running   State = "running"
	Stopped   State = "stopped"
	Paused    State = "paused"
	Suspended State = "suspended"
	Crashed   State = "crashed"
	// DiskError is a domain that QEMU paused because a write failed.
	DiskError State = "disk-error"
)

// Domain is what libvirt holds of one domain.
type Domain struct {
	// Config is what the next start will use. Live is nil unless it is active.
	Config, Live          *libvirtxml.Domain
	State                 State
	Autostart, Persistent bool
}

// domainRef names a domain by UUID, so that no call can hit a namesake.
func domainRef(id string) rpc.Domain {
	parsed, _ := uuid.Parse(id) // a malformed id names no domain
	return rpc.Domain{Name: id, UUID: rpc.UUID(parsed)}
}

func (h *Host) listDomains(ctx context.Context) (refs []rpc.Domain, err error) {
	err = h.call(ctx, "list domains", func(l *rpc.Libvirt) (err error) {
		refs, _, err = l.ConnectListAllDomains(1, 0)
		return err
	})
	return refs, err
}

// Domains reads every domain but the locks.
func (h *Host) Domains(ctx context.Context) ([]*Domain, error) {
	refs, err := h.listDomains(ctx)
	if err != nil {
		return nil, err
	}
	refs = slices.DeleteFunc(refs, isLock)
	domains := make([]*Domain, len(refs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls / 2)
	for i, ref := range refs {
		group.Go(func() error {
			return IgnoreNotFound(h.call(ctx, "read domain "+ref.Name, func(l *rpc.Libvirt) (err error) {
				domains[i], err = readDomain(l, ref)
				return err
			}))
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(domains, func(d *Domain) bool { return d == nil }), nil
}

// Domain reads the domain with that name.
func (h *Host) Domain(ctx context.Context, name string) (domain *Domain, err error) {
	err = h.call(ctx, "read domain "+name, func(l *rpc.Libvirt) error {
		ref, err := l.DomainLookupByName(name)
		if err == nil {
			domain, err = readDomain(l, ref)
		}
		return err
	})
	return domain, err
}

func readDomain(l *rpc.Libvirt, ref rpc.Domain) (*Domain, error) {
	read := func(flags rpc.DomainXMLFlags) (*libvirtxml.Domain, error) {
		text, err := l.DomainGetXMLDesc(ref, flags|rpc.DomainXMLSecure)
		if err != nil {
			return nil, err
		}
		parsed := new(libvirtxml.Domain)
		return parsed, parsed.Unmarshal(text)
	}
	config, err := read(rpc.DomainXMLInactive)
	if err != nil {
		return nil, err
	}
	autostart, err := l.DomainGetAutostart(ref)
	if err != nil {
		return nil, err
	}
	domain := &Domain{Config: config, State: Stopped, Autostart: autostart != 0, Persistent: true}
	if ref.ID < 0 {
		return domain, nil
	}
	if domain.State, err = readState(l, ref); err != nil || domain.State == Stopped {
		return domain, err
	}
	if domain.Live, err = read(0); err != nil {
		return nil, err
	}
	persistent, err := l.DomainIsPersistent(ref)
	domain.Persistent = persistent != 0
	return domain, err
}

func readState(l *rpc.Libvirt, ref rpc.Domain) (State, error) {
	state, reason, err := l.DomainGetState(ref, 0)
	switch rpc.DomainState(state) {
	case rpc.DomainShutoff:
		return Stopped, err
	case rpc.DomainPaused:
		switch rpc.DomainPausedReason(reason) {
		case rpc.DomainPausedIoerror:
			return DiskError, err
		case rpc.DomainPausedStartingUp, rpc.DomainPausedShuttingDown, rpc.DomainPausedSnapshot, rpc.DomainPausedSave:
			return Running, err // these pass by themselves
		default:
			return Paused, err
		}
	case rpc.DomainPmsuspended:
		return Suspended, err
	case rpc.DomainCrashed:
		return Crashed, err
	default:
		return Running, err
	}
}

// State reads a domain's power state.
func (h *Host) State(ctx context.Context, id string) (state State, err error) {
	err = h.call(ctx, "read the domain's state", func(l *rpc.Libvirt) (err error) {
		state, err = readState(l, domainRef(id))
		return err
	})
	return state, err
}

// DefineDomain creates or replaces a persistent definition.
func (h *Host) DefineDomain(ctx context.Context, domain *libvirtxml.Domain) error {
	text, err := domain.Marshal()
	if err != nil {
		return err
	}
	// Where QEMU cannot open /dev/kvm, libvirt probes it anew many times in this one call.
	return h.callWithin(ctx, 4*callTimeout, "define domain "+domain.Name, func(l *rpc.Libvirt) error {
		_, err := l.DomainDefineXML(text)
		return err
	})
}

// SetMetadata replaces the element of that namespace in the persistent
// definition. The running domain keeps the metadata that it started with.
func (h *Host) SetMetadata(ctx context.Context, id, namespace, element string) error {
	return h.call(ctx, "write the domain's metadata", func(l *rpc.Libvirt) error {
		return l.DomainSetMetadata(domainRef(id), int32(rpc.DomainMetadataElement),
			rpc.OptString{element}, rpc.OptString{"virtspace"}, rpc.OptString{namespace}, rpc.DomainAffectConfig)
	})
}

// SetAutostart says whether a domain starts with the host.
func (h *Host) SetAutostart(ctx context.Context, id string, on bool) error {
	var value int32
	if on {
		value = 1
	}
	return h.call(ctx, "set autostart", func(l *rpc.Libvirt) error { return l.DomainSetAutostart(domainRef(id), value) })
}

// Start makes a domain run, from whatever state it is in.
func (h *Host) Start(ctx context.Context, id string) error {
	ref := domainRef(id)
	return h.callWithin(ctx, 10*callTimeout, "start the domain", func(l *rpc.Libvirt) error {
		state, err := readState(l, ref)
		switch {
		case err != nil, state == Running:
			return err
		case state == Paused, state == DiskError:
			return l.DomainResume(ref)
		case state == Suspended:
			return l.DomainPmWakeup(ref, 0)
		case state == Crashed:
			if err := l.DomainDestroy(ref); err != nil {
				return err
			}
		}
		err = l.DomainCreate(ref)
		if hasCode(err, rpc.ErrOperationInvalid) {
			if state, _ := readState(l, ref); state == Running {
				return nil // another client was quicker
			}
		}
		return err
	})
}

// StartPaused starts a stopped domain's QEMU, and leaves it to Start to run the guest.
func (h *Host) StartPaused(ctx context.Context, id string) error {
	return h.callWithin(ctx, 10*callTimeout, "start the domain", func(l *rpc.Libvirt) error {
		_, err := l.DomainCreateWithFlags(domainRef(id), uint32(rpc.DomainStartPaused))
		return err
	})
}

// PressPowerButton asks a guest to shut down, and does not wait.
func (h *Host) PressPowerButton(ctx context.Context, id string) error {
	return h.call(ctx, "shut the domain down", func(l *rpc.Libvirt) error {
		return unlessInactive(l.DomainShutdown(domainRef(id)))
	})
}

// CutPower ends a domain at once. One that is not running is left as it is.
func (h *Host) CutPower(ctx context.Context, id string) error {
	return IgnoreNotFound(h.call(ctx, "power the domain off", func(l *rpc.Libvirt) error {
		return unlessInactive(l.DomainDestroy(domainRef(id)))
	}))
}

// DropSavedState discards the memory that `virsh managedsave` put aside, so
// that the next start is a boot.
func (h *Host) DropSavedState(ctx context.Context, id string) error {
	if saved, err := h.HasSavedState(ctx, id); err != nil || !saved {
		return err
	}
	return h.call(ctx, "discard the saved state", func(l *rpc.Libvirt) error { return l.DomainManagedSaveRemove(domainRef(id), 0) })
}

// HasSavedState reports whether the next start resumes saved memory.
func (h *Host) HasSavedState(ctx context.Context, id string) (saved bool, err error) {
	err = h.call(ctx, "look for saved state", func(l *rpc.Libvirt) error {
		answer, err := l.DomainHasManagedSaveImage(domainRef(id), 0)
		saved = answer != 0
		return err
	})
	return saved, err
}

func unlessInactive(err error) error {
	if hasCode(err, rpc.ErrOperationInvalid) {
		return nil
	}
	return err
}

// UndefineDomain removes a definition with all that libvirt keeps beside it.
func (h *Host) UndefineDomain(ctx context.Context, id string) error {
	const everything = rpc.DomainUndefineManagedSave | rpc.DomainUndefineSnapshotsMetadata |
		rpc.DomainUndefineNvram | rpc.DomainUndefineCheckpointsMetadata
	return IgnoreNotFound(h.call(ctx, "undefine the domain", func(l *rpc.Libvirt) error {
		return l.DomainUndefineFlags(domainRef(id), everything)
	}))
}

// AttachDisk plugs a disk into a running domain.
func (h *Host) AttachDisk(ctx context.Context, id string, disk libvirtxml.DomainDisk) error {
	text, err := disk.Marshal()
	if err != nil {
		return err
	}
	return h.call(ctx, "attach disk "+disk.Serial, func(l *rpc.Libvirt) error {
		return l.DomainAttachDeviceFlags(domainRef(id), text, uint32(rpc.DomainDeviceModifyLive))
	})
}

// GrowDisk resizes a disk of a running domain, and tells the guest.
func (h *Host) GrowDisk(ctx context.Context, id, target string, size uint64) error {
	return h.call(ctx, "grow disk "+target, func(l *rpc.Libvirt) error {
		return l.DomainBlockResize(domainRef(id), target, size, rpc.DomainBlockResizeBytes)
	})
}

// RunTransient starts a domain that ends when stop is called or this process dies.
func (h *Host) RunTransient(ctx context.Context, domain *libvirtxml.Domain) (stop func(), err error) {
	conn, err := h.createTransient(ctx, domain, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot start domain %s: %w", domain.Name, err)
	}
	return func() { conn.socket.Close() }, nil
}

// createTransient returns the connection that the domain's life is tied to.
func (h *Host) createTransient(ctx context.Context, domain *libvirtxml.Domain, flags rpc.DomainCreateFlags) (*connection, error) {
	text, err := domain.Marshal()
	if err != nil {
		return nil, err
	}
	conn, err := h.borrow(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := withDeadline(ctx, callTimeout)
	defer cancel()
	err = conn.run(ctx, func(l *rpc.Libvirt) error {
		_, err := l.DomainCreateXML(text, flags|rpc.DomainStartAutodestroy)
		return err
	})
	if err != nil {
		conn.socket.Close()
		return nil, err
	}
	return conn, nil
}
