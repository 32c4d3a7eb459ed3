package spec

import (
	"fmt"
	"slices"
)

// AllNetworks are the default network, and then those under `networks:`.
func (m *Manifest) AllNetworks() []Network { return append([]Network{m.Network}, m.Networks...) }

// NetworkOf is the one of the manifest's that a NIC is on. It is nil for a NIC that names an existing network or a bridge.
func (m *Manifest) NetworkOf(nic NIC) *Network {
	if at := slices.IndexFunc(m.Networks, func(n Network) bool { return n.Name == nic.Joins }); at >= 0 {
		return &m.Networks[at]
	}
	if nic.Network != "" || nic.Bridge != "" {
		return nil
	}
	return &m.Network
}

// Key is where a manifest has the network: `network`, or `networks.NAME`.
func (n Network) Key() string {
	if n.Name == "" {
		return "network"
	}
	return "networks." + n.Name
}

// networks are the default one, and then the named ones.
type networks []*network

func (p *parser) readNetworks(top field) networks {
	all := networks{readNetwork(top.get("network"))}
	named := top.get("networks")
	if pairs := named.dict(); len(pairs) > maxNetworks {
		named.errorf("there are %d networks, and the limit is %d", len(pairs), maxNetworks)
		return all
	}
	for _, written := range named.dict() {
		field{written.key, p, aName}.check(CheckProjectName(written.key.text))
		n := readNetwork(field{written.value, p, networkKeys})
		n.Name = written.key.text
		if at := slices.IndexFunc(all, n.isSameAs); at >= 0 {
			p.errorf(written.key, "%s joins the same network or bridge: remove one of them", all[at].Key())
		}
		all = append(all, n)
	}
	return all
}

func (n *network) isSameAs(other *network) bool {
	return n.Mode == "" && n.Use == other.Use && n.Bridge == other.Bridge
}

// of is nil for a NIC that names an existing network or a bridge.
func (all networks) of(nic NIC) *network {
	if nic.Network != "" || nic.Bridge != "" {
		return nil
	}
	return all[slices.IndexFunc(all, func(n *network) bool { return n.Name == nic.Joins })]
}

// join settles which NICs mean one of the named networks, and not one that the host has.
func (all networks) join(entries []*entry) {
	for _, e := range entries {
		for i, nic := range e.NICs {
			if nic.Network != "" && slices.ContainsFunc(all, func(n *network) bool { return n.Name == nic.Network }) {
				e.NICs[i].Joins, e.NICs[i].Network = nic.Network, ""
			}
		}
	}
}

// checkOverlaps needs the subnets to have been inferred.
func (all networks) checkOverlaps() {
	for i, n := range all {
		for _, earlier := range all[:i] {
			if n.Mode == "" && earlier.Mode == "" {
				continue
			}
			overlap := func(what fmt.Stringer) string {
				return fmt.Sprintf("%s overlaps the subnet of %s: give each network its own", what, earlier.Key())
			}
			if n.CIDR.Overlaps(earlier.CIDR) {
				n.subnetPlace.errorf("%s", overlap(n.CIDR))
			}
			if n.CIDR6.Overlaps(earlier.CIDR6) {
				n.cidr6.errorf("%s", overlap(n.CIDR6))
			}
		}
	}
}
