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

func (l link) onProjectNetwork() bool { return l.Network == "" && l.Bridge == "" }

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
func (p *parser) checkAddresses(n *network, entries []*entry) {
	all := links(entries)
	subnetNote := ""
	if n.Mode != "" && !n.cidr.isSet() {
		subnetNote = p.inferSubnet(n, all)
	}
	for i, reserved := range n.Reserved {
		if n.CIDR.IsValid() && (!n.CIDR.Contains(reserved.First) || !n.CIDR.Contains(reserved.Last)) {
			n.reserved[i].errorf("%s is outside the subnet %s%s", clip(n.reserved[i].text), n.CIDR, subnetNote)
		}
	}

	type segmentAddress struct {
		network, bridge string
		vlan            int
		ip              netip.Addr
	}
	ips, macs, wanted := map[segmentAddress]link{}, map[string]link{}, 0
	for _, l := range all {
		if first, taken := macs[l.MAC]; taken {
			l.mac.errorf("%s and %s (%s) both have the MAC %s: change one", l.machine, first.machine, p.place(first.mac.node), l.MAC)
		} else if l.MAC != "" {
			macs[l.MAC] = l
		}
		address := segmentAddress{l.Network, l.Bridge, l.VLAN, l.IP}
		if l.onProjectNetwork() {
			address.network, address.bridge = n.Use, n.Bridge
			wanted++
		}
		if first, taken := ips[address]; taken {
			l.ip.errorf("%s and %s (%s) both have the address %s: change one", l.machine, first.machine, p.place(first.ip.node), l.IP)
		} else if l.IP.IsValid() {
			ips[address] = l
			n.checkLink(l, subnetNote)
		}
	}
	if n.Mode != "" && n.cidr.isSet() && n.CIDR.IsValid() {
		if room := 1<<(32-n.CIDR.Bits()) - 3; wanted > room {
			n.cidr.errorf("%s has room for %d machines, and %d need an address: use a larger subnet", n.CIDR, room, wanted)
		}
	}
}

// inferSubnet sets n.CIDR from the first fixed or reserved address, and returns
// the end of a message about an address outside it.
func (p *parser) inferSubnet(n *network, all []link) string {
	adopt := func(place field, address netip.Addr, bits int) string {
		subnet := netip.PrefixFrom(address, cmp.Or(bits, 24)).Masked()
		if place.check(checkSubnet(subnet, true)) {
			n.CIDR = subnet
		}
		return fmt.Sprintf(", which follows from %s: set network.cidr to one that holds every address", p.place(place.node))
	}
	for _, l := range all {
		if l.IP.IsValid() && l.onProjectNetwork() && l.VLAN == 0 {
			return adopt(l.ip, l.IP, l.Prefix)
		}
	}
	if len(n.Reserved) > 0 {
		return adopt(n.reserved[0], n.Reserved[0].First, 0)
	}
	return ""
}

// checkLink checks a fixed address against the subnet that it is on.
func (n *network) checkLink(l link, subnetNote string) {
	// A VLAN is another segment, with a subnet of its own.
	project := l.onProjectNetwork() && l.VLAN == 0
	var subnet netip.Prefix
	switch {
	case project && n.CIDR.IsValid():
		subnet = n.CIDR
	case l.Prefix != 0:
		subnet = netip.PrefixFrom(l.IP, l.Prefix).Masked()
	case !l.fromRow && (l.Bridge != "" || l.onProjectNetwork() && n.Bridge != ""):
		l.ip.errorf("a bridge does not tell its subnet: add the prefix length, as in %s/24", l.IP)
	}
	if project {
		for _, reserved := range n.Reserved {
			if !l.IP.Less(reserved.First) && !reserved.Last.Less(l.IP) {
				l.ip.errorf("%s is in network.reserved: choose another address", l.IP)
			}
		}
	}
	switch {
	case !subnet.IsValid():
	case !subnet.Contains(l.IP):
		l.ip.errorf("%s is outside the subnet %s%s", l.IP, subnet, cmp.Or(subnetNote, ": change it, or network.cidr"))
	case l.Prefix != 0 && l.Prefix != subnet.Bits():
		l.ip.errorf("/%d differs from the subnet %s: remove the prefix length", l.Prefix, subnet)
	case subnet.Bits() <= 30 && l.IP == subnet.Addr():
		l.ip.errorf("%s is the network address of %s: choose another", l.IP, subnet)
	case subnet.Bits() <= 30 && l.IP == lastAddress(subnet):
		l.ip.errorf("%s is the broadcast address of %s: choose another", l.IP, subnet)
	case l.IP == l.Gateway || project && n.Mode != "" && l.IP == subnet.Addr().Next():
		l.ip.errorf("%s is the gateway of %s: choose another address", l.IP, subnet)
	case l.Gateway.IsValid() && !subnet.Contains(l.Gateway):
		l.gateway.errorf("the gateway %s is outside the subnet %s: change it, or the prefix length", l.Gateway, subnet)
	}
}
