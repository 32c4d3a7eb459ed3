package networks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// FreeAddresses ends the DHCP leases that other MACs hold on the addresses of machines that are
// about to start. Until they end, dnsmasq gives such a machine another address, or none.
func FreeAddresses(ctx context.Context, host *libvirt.Host, records []layout.Record) error {
	wanted := map[string]map[netip.Addr]string{}
	for _, record := range records {
		for _, nic := range record.NICs {
			for address, subnet := range map[netip.Addr]netip.Prefix{nic.IP: nic.Subnet, nic.IP6: nic.Subnet6} {
				if !subnet.IsValid() {
					continue
				}
				if wanted[nic.Network] == nil {
					wanted[nic.Network] = map[netip.Addr]string{}
				}
				wanted[nic.Network][address] = nic.MAC
			}
		}
	}
	for network, macs := range wanted {
		stale := func() ([]libvirt.Lease, error) {
			leases, err := host.Networks.AllLeases(ctx, network)
			return slices.DeleteFunc(leases, func(lease libvirt.Lease) bool { return macs[lease.IP] == "" || holds(macs[lease.IP], lease) }), libvirt.IgnoreNotFound(err)
		}
		if err := endLeases(ctx, host, network, stale); err != nil {
			return err
		}
	}
	return nil
}

func holds(mac string, lease libvirt.Lease) bool {
	return lease.MAC == mac || lease.IP.Is6() && lease.DUID == layout.DUID(mac)
}

func release(ctx context.Context, host *libvirt.Host, network *libvirtxml.Network, lease libvirt.Lease) error {
	if lease.IP.Is4() {
		return host.Networks.ReleaseLease(ctx, layout.GatewayOf(network).Addr(), lease)
	}
	if layout.ServerDUID(network) == nil {
		return errors.New("the network was not laid out by virtspace; keep the old MAC, or choose another address")
	}
	return host.Networks.ReleaseLease6(ctx, network.Bridge.Name, layout.ServerDUID(network), lease)
}

func endLeases(ctx context.Context, host *libvirt.Host, name string, stale func() ([]libvirt.Lease, error)) error {
	leases, err := stale()
	if err != nil || len(leases) == 0 {
		return err
	}
	s, err := state.Read(ctx, host)
	if err != nil || s.Network(name) == nil || s.Network(name).Live == nil {
		return err
	}
	errHeld := func(lease libvirt.Lease, why error) error {
		return fmt.Errorf("%s is leased to %s until %s, so its new owner would not get it, and the lease cannot be ended: %w",
			lease.IP, cmp.Or(lease.MAC, lease.DUID), lease.Expires.Format("15:04"), why)
	}
	for _, lease := range leases {
		for _, domain := range s.DomainsOn(name) {
			hasMAC := func(nic libvirtxml.DomainInterface) bool { return nic.MAC != nil && holds(nic.MAC.Address, lease) }
			if domain.Live != nil && slices.ContainsFunc(domain.Live.Devices.Interfaces, hasMAC) {
				return errHeld(lease, fmt.Errorf("domain %s runs with it; restart or stop that, or choose another address", domain.Config.Name))
			}
		}
	}
	// A bridge that has had no guest since it was started has no IPv6 yet, so its dnsmasq hears nothing.
	if users := s.DomainsOn(name); len(users) > 0 && len(runningOn(s, name)) == 0 && slices.ContainsFunc(leases, func(l libvirt.Lease) bool { return l.IP.Is6() }) {
		unplug, err := host.Domains.HoldTransient(ctx, layout.Plug(users[0].Config, name, state.NewID()))
		if err != nil {
			return errHeld(leases[0], err)
		}
		defer unplug()
	}
	const patience = 30 * time.Second
	for began, pause := time.Now(), 50*time.Millisecond; len(leases) > 0; pause = min(2*pause, time.Second) {
		for _, lease := range leases {
			switch err := release(ctx, host, s.Network(name).Live, lease); {
			case time.Since(began) > patience:
				return errHeld(lease, cmp.Or(err, errors.New("dnsmasq did not take the release; keep the old MAC, or choose another address")))
			case err != nil && !errors.Is(err, syscall.EADDRNOTAVAIL) && !errors.Is(err, syscall.ENETUNREACH): // those pass once the bridge has its address
				return errHeld(lease, err)
			}
		}
		if err := deadline.Sleep(ctx, pause); err != nil {
			return err
		}
		if leases, err = stale(); err != nil {
			return err
		}
	}
	return nil
}
