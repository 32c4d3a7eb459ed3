package assist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/state"
)

// Domain is one that the libvirt provider has defined. It need not be a workspace.
type Domain struct {
	host    *libvirt.Host
	machine *state.Machine
}

// FindDomain fails with libvirt.ErrNotFound if there is none with that UUID.
func FindDomain(ctx context.Context, c *connection.Conn, id string) (*Domain, error) {
	domain, err := c.Host.Domains.ByUUID(ctx, id)
	if errors.Is(err, libvirt.ErrNotFound) {
		err = fmt.Errorf("%w\nfix: the virtspace provider looks on %s; give it the uri that the libvirt provider has", err, redact.URL(c.Config.URI))
	}
	if err != nil {
		return nil, err
	}
	m, err := state.MachineOf(domain)
	if m == nil {
		m = state.StandIn(domain)
	}
	return &Domain{c.Host, m}, err
}

// Runs is false of a guest that is paused.
func (d *Domain) Runs() bool { return d.machine.Domain.State == libvirt.Running }

func (d *Domain) interfaces() []libvirtxml.DomainInterface {
	return cmp.Or(d.machine.Domain.Config.Devices, new(libvirtxml.DomainDeviceList)).Interfaces
}

// Prepare lets anybody start the domain, under that name if it is not empty. The libvirt provider would make it anew for a new one.
func (d *Domain) Prepare(ctx context.Context, name string) error {
	filters := map[string]string{layout.EgressFilterName: layout.EgressFilter(), layout.EgressFilter6Name: layout.EgressFilter6()}
	for _, nic := range d.interfaces() {
		if nic.FilterRef != nil && filters[nic.FilterRef.Filter] != "" {
			if err := d.host.Networks.DefineFilter(ctx, filters[nic.FilterRef.Filter]); err != nil {
				return err
			}
		}
	}
	switch definition := d.machine.Domain.Config; {
	case name == "" || name == definition.Name:
		return nil
	case d.machine.Active():
		return fmt.Errorf("domain %s can be renamed to %s only while it is stopped: shut it down, and apply again", definition.Name, name)
	default:
		return hold.RenameWithVariables(ctx, d.host, definition, name)
	}
}

// Start does not wait for the guest.
func (d *Domain) Start(ctx context.Context) error {
	if d.Runs() {
		return nil
	}
	if err := networks.StartFor(ctx, d.host, []*state.Machine{d.machine}); err != nil {
		return err
	}
	if err := networks.FreeAddresses(ctx, d.host, []layout.Record{d.machine.Record}); err != nil {
		return err
	}
	return d.host.Power.Start(ctx, d.machine.UUID())
}

// Stop fails if the guest has not shut down within timeout, or with force cuts its power then.
func (d *Domain) Stop(ctx context.Context, timeout time.Duration, force bool) error {
	err := boot.ShutDown(ctx, d.host, d.machine, boot.Options{StopTimeout: timeout, Force: force})
	if name := d.machine.Domain.Config.Name; errors.Is(err, boot.ErrStillRunning) {
		return fmt.Errorf("domain %s did not shut down in %s, and is left as it is\n"+
			"fix: mend the guest, or apply a longer stop_timeout first; `virsh destroy %[1]s` cuts its power, and loses what it has not written", name, timeout)
	}
	return err
}

// Address is that of the first NIC: recorded, reserved or leased. For a lease, it waits up to patience while the guest runs. It is zero if there is none.
func (d *Domain) Address(ctx context.Context, patience time.Duration) (netip.Addr, error) {
	nic := d.machine.PrimaryNIC()
	if nic.Address().IsValid() || nic.Network == "" {
		return nic.Address(), nil
	}
	network, err := d.host.Networks.Named(ctx, nic.Network)
	if err != nil {
		return netip.Addr{}, libvirt.IgnoreNotFound(err)
	}
	for _, entry := range layout.EntriesOf(network.Config) {
		if entry.MAC == nic.MAC {
			return netip.ParseAddr(entry.IP)
		}
	}
	leases := slices.ContainsFunc(network.Config.IPs, func(ip libvirtxml.NetworkIP) bool {
		return ip.Family != "ipv6" && ip.DHCP != nil && len(ip.DHCP.Ranges) > 0
	})
	for began := time.Now(); leases; {
		if d.machine.Domain, err = d.host.Domains.ByUUID(ctx, d.machine.UUID()); err != nil {
			return netip.Addr{}, err
		}
		if address := state.FindAddress(ctx, d.host, d.machine, nil); address.IsValid() || !d.Runs() || patience == 0 {
			return address, nil
		}
		if time.Since(began) > patience {
			progress.Warn(ctx, "", fmt.Sprintf("domain %s has asked for no address in %s, so its ip is not known", d.machine.Domain.Config.Name, patience))
			break
		}
		if err := deadline.Sleep(ctx, time.Second); err != nil {
			return netip.Addr{}, err
		}
	}
	return netip.Addr{}, nil
}
