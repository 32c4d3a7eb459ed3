package libvirt

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Migration takes a running domain, with its disks, to another host. This client passes the messages
// between the daemons, so neither needs a login on the other. The two QEMUs connect directly.
type Migration struct {
	From, To *Host
	ID       string
	// Name is the domain's there, and Disks are the targets of those to copy into files that exist there.
	Name  string
	Disks []string
	// Relocate turns the running definition into that for the other host.
	Relocate func(*libvirtxml.Domain) *libvirtxml.Domain
	Report   func(done, total int64)

	// source is the connection that libvirt ties the migration to.
	source     *connection
	parameters []rpc.TypedParam
	cookie     []byte
}

// The copy stays paused, so that the caller decides when it takes over. Slowing the guest lets a busy one arrive.
const migrationFlags = rpc.MigrateLive | rpc.MigrateNonSharedDisk | rpc.MigratePaused | rpc.MigrateAutoConverge | rpc.MigrateAbortOnError

func (m *Migration) set(name, value string) {
	m.parameters = append(m.parameters, rpc.TypedParam{Field: name, Value: *rpc.NewTypedParamValueString(value)})
}

// Run leaves the guest paused on both hosts, for Conclude. If it fails, the guest runs on where it was.
func (m *Migration) Run(ctx context.Context) (err error) {
	if m.source, err = m.From.borrow(ctx); err != nil {
		return err
	}
	target, err := m.To.borrow(ctx)
	if err != nil {
		return errors.Join(err, m.Conclude(ctx, false))
	}
	defer target.socket.Close() // which ends a QEMU that still waits for the guest
	if err = m.transfer(ctx, target); err != nil {
		return errors.Join(fmt.Errorf("cannot migrate the running guest: %w", err), m.Conclude(ctx, false))
	}
	return nil
}

func (m *Migration) transfer(ctx context.Context, target *connection) error {
	if err := m.prepare(ctx, target); err != nil {
		return err
	}
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go m.watch(ctx, watching)
	// An interruption aborts the job instead of the call, so that libvirt resumes the guest.
	err := m.source.run(context.WithoutCancel(ctx), func(l *rpc.Libvirt) (err error) {
		m.cookie, err = l.DomainMigratePerform3Params(domainRef(m.ID), nil, m.parameters, m.cookie, migrationFlags|rpc.MigrateChangeProtection)
		return err
	})
	finishing, cancel := withDeadline(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	cancelled := map[bool]int32{true: 1}[err != nil]
	finishErr := target.run(finishing, func(l *rpc.Libvirt) (err error) {
		_, m.cookie, err = l.DomainMigrateFinish3Params(m.parameters, m.cookie, uint32(migrationFlags), cancelled)
		return err
	})
	if err != nil {
		return err
	}
	return finishErr
}

func (m *Migration) prepare(ctx context.Context, target *connection) error {
	ctx, cancel := withDeadline(ctx, startTimeout)
	defer cancel()
	m.set(rpc.MigrateParamDestName, m.Name)
	for _, disk := range m.Disks {
		m.set(rpc.MigrateParamMigrateDisks, disk)
	}
	running := new(libvirtxml.Domain)
	err := m.source.run(ctx, func(l *rpc.Libvirt) (err error) {
		var text string
		if m.cookie, text, err = l.DomainMigrateBegin3Params(domainRef(m.ID), m.parameters, uint32(migrationFlags|rpc.MigrateChangeProtection)); err != nil {
			return err
		}
		return running.Unmarshal(text)
	})
	if err != nil {
		return err
	}
	text, err := m.Relocate(running).Marshal()
	if err != nil {
		return err
	}
	known := len(m.parameters)
	m.set(rpc.MigrateParamDestXML, text)
	// Otherwise libvirt goes by the host's own name, or its setting migration_host.
	if address, err := netip.ParseAddr(m.To.transport.uri.Hostname()); err == nil && address.Is4() && !address.IsLoopback() {
		m.set(rpc.MigrateParamURI, "tcp://"+address.String())
	}
	return target.run(ctx, func(l *rpc.Libvirt) error {
		cookie, uri, err := l.DomainMigratePrepare3Params(m.parameters, m.cookie, uint32(migrationFlags))
		if m.cookie, m.parameters = cookie, m.parameters[:known]; err == nil && len(uri) > 0 {
			m.set(rpc.MigrateParamURI, uri[0])
		}
		return err
	})
}

// watch reports the progress until watching ends, and aborts the job once ctx has ended.
func (m *Migration) watch(ctx, watching context.Context) {
	for sleep(watching, 500*time.Millisecond) == nil {
		if ctx.Err() != nil {
			_ = m.From.Domains.abortJob(watching, m.ID) // it is asked again
		} else if _, stats, err := m.From.Domains.jobStats(watching, m.ID, 0); err == nil {
			m.Report(int64(stats.number("data_processed")), int64(stats.number("data_total")))
		}
	}
}

// Conclude ends the guest on the first host if it has arrived, and otherwise resumes it there. It does nothing a second time.
func (m *Migration) Conclude(ctx context.Context, arrived bool) error {
	if m.source == nil {
		return nil
	}
	source := m.source
	m.source = nil
	defer source.socket.Close()
	ctx, cancel := withDeadline(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	err := source.run(ctx, func(l *rpc.Libvirt) error {
		return l.DomainMigrateConfirm3Params(domainRef(m.ID), m.parameters, m.cookie, uint32(migrationFlags|rpc.MigrateChangeProtection), map[bool]int32{false: 1}[arrived])
	})
	if !arrived { // one that never began cannot be called off
		return m.From.Power.Start(ctx, m.ID)
	}
	return err
}
