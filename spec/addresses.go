package spec

import (
	"cmp"
	"fmt"
	"net/netip"
)

// link is one NIC of one machine.
type link struct {
	NIC
	card
	machine string
	// fromRow marks an IP from `hosts:`, which has no prefix length.
	fromRow bool
}

// links lists every machine's NICs, the first with its row's addresses.
func links(entries []*entry) []link {
	var all []link
	for _, e := range entries {
		for h, host := range e.Hosts {
			for i, nic := range e.NICs {
				l := link{NIC: nic, card: e.cards[i], machine: clip(host.Name)}
				if row := e.machines[h]; i == 0 {
					if row.ip.isSet() {
						l.IP, l.ip, l.fromRow = host.IP, row.ip, true
					}
					if row.ip6.isSet() {
						l.IP6, l.ip6 = host.IP6, row.ip6
					}
					if row.mac.isSet() {
						l.MAC, l.mac = host.MAC, row.mac
					}
				}
				all = append(all, l)
			}
		}
	}
	return all
}

// checkAddresses checks fixed addresses against each other and their subnet,
// which it infers for an own network that has none.
func (p *parser) checkAddresses(networks networks, entries []*entry) {
	all, on := links(entries), map[*network][]link{}
	for _, l := range all {
		on[networks.of(l.NIC)] = append(on[networks.of(l.NIC)], l)
	}
	subnetNotes := map[*network]string{}
	for _, n := range networks {
		if n.Mode != "" && !n.cidr.isSet() {
			subnetNotes[n] = p.inferSubnet(n, on[n])
		}
		n.checkRoom(len(on[n]), subnetNotes[n])
	}

	type segmentAddress struct {
		network, bridge, joins string
		vlan                   int
		ip                     netip.Addr
	}
	ips, macs := map[segmentAddress]link{}, map[string]link{}
	for _, l := range all {
		if first, taken := macs[l.MAC]; taken {
			l.mac.errorf("%s and %s (%s) both have the MAC %s: change one", l.machine, first.machine, p.place(first.mac.node), l.MAC)
		} else if l.MAC != "" {
			macs[l.MAC] = l
		}
		n, address := networks.of(l.NIC), segmentAddress{l.Network, l.Bridge, l.Joins, l.VLAN, l.IP}
		if n != nil && n.Mode == "" {
			address.network, address.bridge, address.joins = n.Use, n.Bridge, ""
		}
		if first, taken := ips[address]; taken {
			l.ip.errorf("%s and %s (%s) both have the address %s: change one", l.machine, first.machine, p.place(first.ip.node), l.IP)
		} else if l.IP.IsValid() {
			ips[address] = l
			checkLink(n, l, subnetNotes[n])
		}
		address.ip = l.IP6
		if first, taken := ips[address]; taken {
			l.ip6.errorf("%s and %s (%s) both have the address %s: change one", l.machine, first.machine, p.place(first.ip6.node), l.IP6)
		} else if l.IP6.IsValid() {
			ips[address] = l
			checkLink6(n, l)
		}
	}
}

func (n *network) checkRoom(wanted int, subnetNote string) {
	if !n.CIDR.IsValid() {
		return
	}
	for i, reserved := range n.Reserved {
		if !n.CIDR.Contains(reserved.First) || !n.CIDR.Contains(reserved.Last) {
			n.reserved[i].errorf("%s is outside the subnet %s%s", clip(n.reserved[i].text), n.CIDR, subnetNote)
		}
	}
	if room := 1<<(32-n.CIDR.Bits()) - 3; wanted > room && n.Mode != "" && n.cidr.isSet() && !n.NoDHCP {
		n.cidr.errorf("%s has room for %d machines, and %d need an address: use a larger subnet", n.CIDR, room, wanted)
	}
}

// inferSubnet sets n.CIDR from the first fixed or reserved address, and returns
// the end of a message about an address outside it.
func (p *parser) inferSubnet(n *network, on []link) string {
	adopt := func(place field, address netip.Addr, bits int) string {
		subnet := netip.PrefixFrom(address, cmp.Or(bits, 24)).Masked()
		if place.check(checkSubnet(subnet, true)) {
			n.CIDR, n.subnetPlace = subnet, place
		}
		return fmt.Sprintf(", which follows from %s: set %s.cidr to one that holds every address", p.place(place.node), n.Key())
	}
	for _, l := range on {
		if l.IP.IsValid() && l.VLAN == 0 {
			return adopt(l.ip, l.IP, l.Prefix)
		}
	}
	if len(n.Reserved) > 0 {
		return adopt(n.reserved[0], n.Reserved[0].First, 0)
	}
	return ""
}

// checkLink checks a fixed address against the subnet that it is on. n is nil for a NIC that is on none of the manifest's networks.
func checkLink(n *network, l link, subnetNote string) {
	// A VLAN is another segment, with a subnet of its own.
	project := n != nil && l.VLAN == 0
	var subnet netip.Prefix
	switch {
	case project && n.CIDR.IsValid():
		subnet = n.CIDR
	case project && n.NoIPv4 && (!n.NoDHCP || l.Prefix == 0):
		l.ip.errorf("%s is an IPv4 address, and %s has `cidr: none`: remove one of them", l.IP, n.Key())
	case l.Prefix != 0:
		subnet = netip.PrefixFrom(l.IP, l.Prefix).Masked()
	case !l.fromRow && (l.Bridge != "" || n != nil && n.Bridge != ""):
		l.ip.errorf("a bridge does not tell its subnet: add the prefix length, as in %s/24", l.IP)
	}
	if project {
		for _, reserved := range n.Reserved {
			if !l.IP.Less(reserved.First) && !reserved.Last.Less(l.IP) {
				l.ip.errorf("%s is in %s.reserved: choose another address", l.IP, n.Key())
			}
		}
	}
	switch {
	case !subnet.IsValid():
	case project && !subnet.Contains(l.IP):
		l.ip.errorf("%s is outside the subnet %s%s", l.IP, subnet, cmp.Or(subnetNote, ": change it, or "+n.Key()+".cidr"))
	case l.Prefix != 0 && l.Prefix != subnet.Bits():
		l.ip.errorf("/%d differs from the subnet %s: remove the prefix length", l.Prefix, subnet)
	case subnet.Bits() <= 30 && l.IP == subnet.Addr():
		l.ip.errorf("%s is the network address of %s: choose another", l.IP, subnet)
	case subnet.Bits() <= 30 && l.IP == lastAddress(subnet):
		l.ip.errorf("%s is the broadcast address of %s: choose another", l.IP, subnet)
	case l.IP == l.Gateway || project && n.Mode != "" && !n.NoIPv4 && l.IP == subnet.Addr().Next():
		l.ip.errorf("%s is the gateway of %s: choose another address", l.IP, subnet)
	case l.Gateway.IsValid() && !subnet.Contains(l.Gateway):
		l.gateway.errorf("the gateway %s is outside the subnet %s: change it, or the prefix length", l.Gateway, subnet)
	}
}
