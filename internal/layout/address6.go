package layout

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"libvirt.org/go/libvirtxml"
)

// chooseSubnet6 gives each network a unique local prefix of its own, so two are as good as never the same.
func chooseSubnet6(key string) netip.Prefix {
	sum, bytes := sumOf([]string{"subnet6", key}), [16]byte{0xfd}
	copy(bytes[1:6], sum[:])
	return netip.PrefixFrom(netip.AddrFrom16(bytes), 64)
}

// addressFromMAC needs no list of the others: no two NICs have one MAC.
func addressFromMAC(subnet netip.Prefix, mac string) netip.Addr {
	bytes := subnet.Addr().As16()
	hardware, _ := net.ParseMAC(mac) // it was checked
	copy(bytes[10:], hardware)
	return netip.AddrFrom16(bytes)
}

// assignAddresses6 completes what wire has begun, once every NIC has its MAC.
func assignAddresses6(seats []*seat) error {
	holders := map[netip.Addr]string{}
	var problems []error
	for _, seat := range seats {
		for i := range seat.nics {
			nic := &seat.nics[i]
			if !nic.Subnet6.IsValid() {
				continue
			}
			if !nic.IP6.IsValid() {
				nic.IP6 = addressFromMAC(nic.Subnet6, nic.MAC)
			}
			if holder := holders[nic.IP6]; holder != "" {
				problems = append(problems, fmt.Errorf("%s and %s would both have %s: give one of them another ip6", holder, seat.host.Name, nic.IP6))
			}
			holders[nic.IP6] = seat.host.Name
		}
	}
	return errors.Join(problems[:min(len(problems), 10)]...)
}

// duidPrefix starts a DUID-LL, which is made of an Ethernet address alone.
const duidPrefix = "00:03:00:01:"

// DUID is the one that a NIC's IPv6 address is reserved for.
func DUID(mac string) string { return duidPrefix + mac }

// serverDUIDOption fixes the DUID that dnsmasq would choose by itself, and that libvirt would not tell.
func serverDUIDOption(gateway netip.Addr) string {
	return "dhcp-duid=0," + net.HardwareAddr(gateway.AsSlice()).String()
}

// ServerDUID is that of a network's DHCPv6 server, or nil if it is not known.
func ServerDUID(network *libvirtxml.Network) []byte {
	gateway := Gateway6Of(network).Addr()
	if !slices.Contains(OptionsOf(network), serverDUIDOption(gateway)) {
		return nil
	}
	byEnterpriseZero := []byte{0, 2, 0, 0, 0, 0}
	return append(byEnterpriseZero, gateway.AsSlice()...)
}
