package spec

import (
	"fmt"
	"net/netip"
	"strings"
)

// DynamicBlock is the part of an IPv6 subnet that DHCPv6 gives to clients which it has no reservation for.
func DynamicBlock(subnet netip.Prefix) netip.Prefix {
	bytes := subnet.Addr().As16()
	bytes[12], bytes[13] = 0xff, 0xff
	return netip.PrefixFrom(netip.AddrFrom16(bytes), 112)
}

func (n *network) readFamilies(f field, own bool) {
	n.cidr6 = f.get("cidr6")
	isWord := func(f field, word string) bool {
		return f.is(scalarNode) && strings.EqualFold(strings.TrimSpace(f.text), word)
	}
	if n.NoIPv4 = isWord(n.cidr, "none"); !n.NoIPv4 {
		n.CIDR = parsed(n.cidr, func(text string) (netip.Prefix, error) { return parseSubnet(text, own) })
	}
	if n.IPv6 = n.cidr6.isSet(); !isWord(n.cidr6, "auto") {
		n.CIDR6 = parsed(n.cidr6, parseSubnet6)
	}
	switch {
	case n.NoIPv4 && !own:
		n.cidr.errorf("an existing network or bridge keeps its own addresses: remove this key")
	case n.NoIPv4 && !n.IPv6 && !n.NoDHCP:
		n.cidr.errorf("the network would have no address at all: add `cidr6: auto` for IPv6 only, or `dhcp: false` for a plain switch")
	case n.NoIPv4 && !n.IPv6 && f.get("mode").isSet() && n.Mode != ModeIsolated:
		f.get("mode").errorf("without a subnet, the host can pass nothing on: remove this key")
	case n.NoIPv4 && !n.IPv6:
		n.Mode = ModeIsolated
	}
}

func parseSubnet6(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !prefix.Addr().Is6() || prefix.Addr().Is4In6():
		return prefix, fmt.Errorf("%q is not an IPv6 subnet: write one such as fd00:77::/64, or auto", clip(text))
	case prefix.Bits() != 64:
		return prefix, fmt.Errorf("%s is not a /64, which is all that libvirt serves: did you mean %s?", prefix, netip.PrefixFrom(prefix.Addr(), 64).Masked())
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("%s is an address inside a subnet: did you mean %s?", prefix, prefix.Masked())
	case !prefix.Addr().IsGlobalUnicast():
		return prefix, fmt.Errorf("%s is a link-local, multicast or reserved subnet: use a private one, such as fd00:77::/64", prefix)
	}
	return prefix, nil
}

func parseMachineAddress6(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	switch {
	case err != nil || !address.Is6() || address.Is4In6() || address.Zone() != "":
		return netip.Addr{}, fmt.Errorf("%q is not an IPv6 address: write one such as fd00:77::21, without a prefix length", clip(text))
	case !address.IsGlobalUnicast():
		return netip.Addr{}, fmt.Errorf("%s is a loopback, link-local or multicast address: choose another", address)
	}
	return address, nil
}

// checkLink6 checks a fixed IPv6 address. n is nil for a NIC that is on none of the manifest's networks.
func checkLink6(n *network, l link) {
	switch {
	case n == nil || n.Mode == "" || l.VLAN != 0:
		l.ip6.errorf("%s is an IPv6 address, which can be fixed only on a network of the project's own, without a VLAN: remove it", l.IP6)
	case !n.CIDR6.IsValid():
		l.ip6.errorf("%s is an IPv6 address, and %s has no such subnet: add `cidr6: %s` there, or remove the address", l.IP6, n.Key(), netip.PrefixFrom(l.IP6, 64).Masked())
	case !n.CIDR6.Contains(l.IP6):
		l.ip6.errorf("%s is outside the subnet %s: change it, or %s.cidr6", l.IP6, n.CIDR6, n.Key())
	case l.IP6 == n.CIDR6.Addr() || l.IP6 == n.CIDR6.Addr().Next():
		l.ip6.errorf("%s is the network address or the gateway of %s: choose another", l.IP6, n.CIDR6)
	case DynamicBlock(n.CIDR6).Contains(l.IP6) && !n.NoDHCP:
		l.ip6.errorf("%s is in %s, which DHCPv6 keeps for clients without a reservation: choose another", l.IP6, DynamicBlock(n.CIDR6))
	}
}
