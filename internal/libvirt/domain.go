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

// Domains has the calls that define and read domains, and open their consoles.
type Domains struct{ host *Host }

// Domain is what libvirt holds of one domain.
type Domain struct {
	// Config is what the next start will use. Live is nil unless it is active.
	Config, Live          *libvirtxml.Domain
	State                 State
	Autostart, Persistent bool
	// Unpaused says that it last began to run from a pause, and not by a boot or from saved memory.
	Unpaused bool
}

// domainRef names a domain by UUID, so that no call can hit a namesake.
func domainRef(id string) rpc.Domain {
	parsed, _ := uuid.Parse(id) // a malformed id names no domain
	return rpc.Domain{Name: id, UUID: rpc.UUID(parsed)}
}

func (d *Domains) listDomains(ctx context.Context) (refs []rpc.Domain, err error) {
	err = d.host.call(ctx, "list domains", func(l *rpc.Libvirt) (err error) {
		refs, _, err = l.ConnectListAllDomains(1, 0)
		return err
	})
	return refs, err
}

// DomainName is what a list says of a domain.
type DomainName struct {
	Name, UUID string
	// RunID is new for each start. It is negative while the domain is stopped.
	RunID int32
}

// Active is true also of a guest that is paused.
func (n DomainName) Active() bool { return n.RunID >= 0 }

// Names lists every domain but the locks, in one call.
func (d *Domains) Names(ctx context.Context) (names []DomainName, err error) {
	refs, err := d.listDomains(ctx)
	for _, ref := range slices.DeleteFunc(refs, isLock) {
		names = append(names, DomainName{ref.Name, uuid.UUID(ref.UUID).String(), ref.ID})
	}
	return names, err
}

// Read leaves out those that have gone meanwhile.
func (d *Domains) Read(ctx context.Context, names []DomainName) ([]*Domain, error) {
	domains := make([]*Domain, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls / 2)
	for i, name := range names {
		ref := rpc.Domain{Name: name.Name, UUID: domainRef(name.UUID).UUID, ID: name.RunID}
		group.Go(func() error {
			return IgnoreNotFound(d.host.call(ctx, "read domain "+ref.Name, func(l *rpc.Libvirt) (err error) {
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

// Named reads the domain with that name, once a start or a stop that is under way has ended.
func (d *Domains) Named(ctx context.Context, name string) (*Domain, error) {
	return d.settledDomain(ctx, name, func(l *rpc.Libvirt) (rpc.Domain, error) { return l.DomainLookupByName(name) })
}

// ByUUID is Domain for a UUID.
func (d *Domains) ByUUID(ctx context.Context, id string) (*Domain, error) {
	return d.settledDomain(ctx, id, func(l *rpc.Libvirt) (rpc.Domain, error) { return l.DomainLookupByUUID(domainRef(id).UUID) })
}

func (d *Domains) settledDomain(ctx context.Context, name string, lookUp func(*rpc.Libvirt) (rpc.Domain, error)) (domain *Domain, err error) {
	_, err = untilSettled(ctx, func() (State, error) {
		err := d.host.call(ctx, "read domain "+name, func(l *rpc.Libvirt) error {
			ref, err := lookUp(l)
			if err == nil {
				domain, err = readDomain(l, ref)
			}
			return err
		})
		if err != nil {
			return "", err
		}
		return domain.State, nil
	})
	if err != nil {
		return nil, err
	}
	return domain, nil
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
	state, reason, err := l.DomainGetState(ref, 0)
	if domain.State = stateOf(rpc.DomainState(state), reason); err != nil || domain.State == Stopped {
		return domain, err
	}
	domain.Unpaused = rpc.DomainState(state) == rpc.DomainRunning && rpc.DomainRunningReason(reason) == rpc.DomainRunningUnpaused
	if domain.Live, err = read(0); err != nil {
		return nil, err
	}
	persistent, err := l.DomainIsPersistent(ref)
	domain.Persistent = persistent != 0
	return domain, err
}

// Define creates or replaces a persistent definition.
func (d *Domains) Define(ctx context.Context, domain *libvirtxml.Domain) error {
	text, err := domain.Marshal()
	if err != nil {
		return err
	}
	// Where QEMU cannot open /dev/kvm, libvirt probes it anew many times in this one call.
	return d.host.callWithin(ctx, 4*callTimeout, "define domain "+domain.Name, func(l *rpc.Libvirt) error {
		_, err := l.DomainDefineXML(text)
		return err
	})
}

// SetMetadata replaces the element of that namespace in the persistent
// definition; an empty one removes it. The running domain keeps the metadata that it started with.
func (d *Domains) SetMetadata(ctx context.Context, id, namespace, element string) error {
	return d.setMetadata(ctx, id, namespace, element, rpc.DomainAffectConfig)
}

// SetLiveMetadata replaces it in the running domain instead, if there is one.
func (d *Domains) SetLiveMetadata(ctx context.Context, id, namespace, element string) error {
	return unlessInactive(d.setMetadata(ctx, id, namespace, element, rpc.DomainAffectLive))
}

func (d *Domains) setMetadata(ctx context.Context, id, namespace, element string, where rpc.DomainModificationImpact) error {
	var content, prefix rpc.OptString
	if element != "" {
		content, prefix = rpc.OptString{element}, rpc.OptString{"virtspace"}
	}
	return d.host.call(ctx, "write the domain's metadata", func(l *rpc.Libvirt) error {
		return l.DomainSetMetadata(domainRef(id), int32(rpc.DomainMetadataElement), content, prefix, rpc.OptString{namespace}, where)
	})
}

// HasMetadata reports whether a domain's definition has an element of that namespace. That costs far less than reading it.
func (d *Domains) HasMetadata(ctx context.Context, id, namespace string) (has bool, err error) {
	err = d.host.call(ctx, "read the domain's metadata", func(l *rpc.Libvirt) error {
		_, err := l.DomainGetMetadata(domainRef(id), int32(rpc.DomainMetadataElement), rpc.OptString{namespace}, rpc.DomainAffectConfig)
		if has = err == nil; hasCode(err, rpc.ErrNoDomainMetadata, rpc.ErrNoDomain, rpc.ErrOperationInvalid) {
			return nil
		}
		return err
	})
	return has, err
}

// Rename gives a stopped domain another name.
func (d *Domains) Rename(ctx context.Context, id, name string) error {
	return d.host.call(ctx, "rename the domain to "+name, func(l *rpc.Libvirt) error {
		_, err := l.DomainRename(domainRef(id), rpc.OptString{name}, 0)
		return err
	})
}

// SetAutostart says whether a domain starts with the host.
func (d *Domains) SetAutostart(ctx context.Context, id string, on bool) error {
	var value int32
	if on {
		value = 1
	}
	return d.host.call(ctx, "set autostart", func(l *rpc.Libvirt) error { return l.DomainSetAutostart(domainRef(id), value) })
}

// Undefine removes a definition with all that libvirt keeps beside it.
func (d *Domains) Undefine(ctx context.Context, id string) error {
	const everything = rpc.DomainUndefineManagedSave | rpc.DomainUndefineSnapshotsMetadata |
		rpc.DomainUndefineNvram | rpc.DomainUndefineCheckpointsMetadata
	return IgnoreNotFound(d.host.call(ctx, "undefine the domain", func(l *rpc.Libvirt) error {
		return l.DomainUndefineFlags(domainRef(id), everything)
	}))
}

// AttachDisk plugs a disk into a running domain.
func (d *Domains) AttachDisk(ctx context.Context, id string, disk libvirtxml.DomainDisk) error {
	text, err := disk.Marshal()
	if err != nil {
		return err
	}
	return d.host.call(ctx, "attach disk "+disk.Serial, func(l *rpc.Libvirt) error {
		return l.DomainAttachDeviceFlags(domainRef(id), text, uint32(rpc.DomainDeviceModifyLive))
	})
}

// UpdateNIC changes a NIC of a running domain, which keeps its link.
func (d *Domains) UpdateNIC(ctx context.Context, id string, nic libvirtxml.DomainInterface) error {
	text, err := nic.Marshal()
	if err != nil {
		return err
	}
	return d.host.call(ctx, "change the NIC", func(l *rpc.Libvirt) error {
		return l.DomainUpdateDeviceFlags(domainRef(id), text, rpc.DomainDeviceModifyLive)
	})
}

// ChangeMedia puts another medium in a drive of a running domain, or none. It overrules a guest that has locked the tray.
func (d *Domains) ChangeMedia(ctx context.Context, id string, drive libvirtxml.DomainDisk) error {
	text, err := drive.Marshal()
	if err != nil {
		return err
	}
	return d.host.call(ctx, "change the medium", func(l *rpc.Libvirt) error {
		return l.DomainUpdateDeviceFlags(domainRef(id), text, rpc.DomainDeviceModifyLive|rpc.DomainDeviceModifyForce)
	})
}

// GrowDisk resizes a disk of a running domain, and tells the guest.
func (d *Domains) GrowDisk(ctx context.Context, id, target string, size uint64) error {
	return d.host.call(ctx, "grow disk "+target, func(l *rpc.Libvirt) error {
		return l.DomainBlockResize(domainRef(id), target, size, rpc.DomainBlockResizeBytes)
	})
}

// RunTransient starts a domain that ends when stop is called or this process dies.
func (d *Domains) RunTransient(ctx context.Context, domain *libvirtxml.Domain) (stop func(), err error) {
	conn, err := d.createTransient(ctx, domain, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot start domain %s: %w", domain.Name, err)
	}
	return func() { conn.socket.Close() }, nil
}

// HoldTransient is RunTransient for a guest that stays paused.
func (d *Domains) HoldTransient(ctx context.Context, domain *libvirtxml.Domain) (stop func(), err error) {
	conn, err := d.createTransient(ctx, domain, rpc.DomainStartPaused)
	if err != nil {
		return nil, fmt.Errorf("cannot open the devices of domain %s: %w", domain.Name, err)
	}
	return func() { conn.socket.Close() }, nil
}

// createTransient returns the connection that the domain's life is tied to.
func (d *Domains) createTransient(ctx context.Context, domain *libvirtxml.Domain, flags rpc.DomainCreateFlags) (*connection, error) {
	text, err := domain.Marshal()
	if err != nil {
		return nil, err
	}
	conn, err := d.host.borrow(ctx)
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
