package state

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// PrimaryNIC is the one to reach the guest by: the first that virtspace
// reserves an address for, else the first with a known address.
func (m *Machine) PrimaryNIC() layout.NIC {
	nics := m.currentNICs()
	for _, fits := range []func(layout.NIC) bool{
		func(nic layout.NIC) bool { return nic.Subnet.IsValid() },
		func(nic layout.NIC) bool { return nic.Address().IsValid() },
		func(layout.NIC) bool { return true },
	} {
		if at := slices.IndexFunc(nics, fits); at >= 0 {
			return nics[at]
		}
	}
	return layout.NIC{}
}

// Address is the recorded one, else the one that the agent reports for the NIC's MAC.
func (m *Machine) Address(answer *protocol.Status) netip.Addr {
	nic := m.PrimaryNIC()
	if nic.Address().IsValid() || answer == nil {
		return nic.Address()
	}
	for _, reported := range answer.Interfaces {
		for _, text := range reported.Addresses {
			address, err := netip.ParsePrefix(text)
			if err == nil && strings.EqualFold(reported.MAC, nic.MAC) && address.Addr().Is4() && address.Addr().IsGlobalUnicast() {
				return address.Addr()
			}
		}
	}
	return netip.Addr{}
}

// Address6 is the first IPv6 address that virtspace has given it, if any.
func (m *Machine) Address6() netip.Addr {
	for _, nic := range append([]layout.NIC{m.PrimaryNIC()}, m.currentNICs()...) {
		if nic.IP6.IsValid() {
			return nic.IP6
		}
	}
	return netip.Addr{}
}

// FindAddress falls back on the newest lease, which only tells where a guest may be.
func FindAddress(ctx context.Context, host *libvirt.Host, m *Machine, answer *protocol.Status) netip.Addr {
	address, nic := m.Address(answer), m.PrimaryNIC()
	if address.IsValid() || nic.Network == "" || !m.Active() {
		return address
	}
	leases, _ := host.Networks.Leases(ctx, nic.Network) // a network without DHCP has none
	slices.SortFunc(leases, func(a, b libvirt.Lease) int { return b.Expires.Compare(a.Expires) })
	if at := slices.IndexFunc(leases, func(lease libvirt.Lease) bool { return lease.MAC == nic.MAC }); at >= 0 {
		return leases[at].IP
	}
	return address
}

// AddressText is empty for an address that is not known.
func AddressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}
