package layout

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// projectNetwork is one of the manifest's networks, resolved against the host.
type projectNetwork struct {
	spec.Network
	project, backend string
	// name is libvirt's; it is empty for a bridge. key is what its subnet, bridge and MACs are derived from.
	name, key string
	// existing is the host's network of that name, if it has one.
	existing        *libvirtxml.Network
	subnet, subnet6 netip.Prefix
	gateway         netip.Addr
	domain          string
	// placeholders keep set-aside addresses out of the DHCP range of the network in `use:`.
	placeholders []Entry
	gatewayPorts []uint16
}

func (n *projectNetwork) own() bool { return n.Mode != "" }

// reserves says that virtspace gives out the addresses.
func (n *projectNetwork) reserves() bool { return n.own() && !n.NoDHCP || n.Register }

func (n *projectNetwork) gateway6() netip.Addr { return n.subnet6.Addr().Next() }

// projectNetworks are the default one, and then the named ones.
type projectNetworks []*projectNetwork

func (all projectNetworks) find(fits func(*projectNetwork) bool) *projectNetwork {
	if at := slices.IndexFunc(all, fits); at >= 0 {
		return all[at]
	}
	return nil
}

// of is nil for a NIC that names an existing network or a bridge.
func (all projectNetworks) of(nic spec.NIC) *projectNetwork {
	return all.find(func(n *projectNetwork) bool { return n.Name == nic.Joins && nic.Network == "" && nic.Bridge == "" })
}

// holding is the same for a NIC that is plugged in.
func (all projectNetworks) holding(nic NIC) *projectNetwork {
	return all.find(func(n *projectNetwork) bool { return n.name == nic.Network && n.Bridge == nic.Bridge })
}

func (all projectNetworks) homeOf(group *spec.Workspace) *projectNetwork {
	return all.of(spec.NIC{Joins: spec.HomeOf(group)})
}

func findNetwork(networks []*libvirtxml.Network, name string) *libvirtxml.Network {
	if at := slices.IndexFunc(networks, func(n *libvirtxml.Network) bool { return n.Name == name }); at >= 0 {
		return networks[at]
	}
	return nil
}

func errNoNetwork(name string) error {
	return fmt.Errorf("the host has no network %q: see `virsh net-list --all`, or leave it out to get a private network", name)
}

func resolveNetworks(manifest *spec.Manifest, facts Facts) (all projectNetworks, err error) {
	// One that chooses its subnet keeps clear of those that the others state, or have got.
	var stated []netip.Prefix
	for _, wanted := range manifest.AllNetworks() {
		stated = append(stated, wanted.CIDR)
	}
	for _, wanted := range manifest.AllNetworks() {
		n := &projectNetwork{
			Network: wanted, project: facts.Project, backend: facts.Backend, key: strings.TrimSuffix(facts.Project+"."+wanted.Name, "."),
			subnet: wanted.CIDR, domain: wanted.Domain, gatewayPorts: gatewayPorts(manifest, wanted.Name),
		}
		switch {
		case n.Use != "":
			err = n.resolveUsed(facts)
		case n.Bridge == "":
			err = n.resolveOwn(manifest, facts, stated)
		}
		if err != nil {
			return nil, err
		}
		all, stated = append(all, n), append(stated, n.subnet)
	}
	return all, nil
}

func (n *projectNetwork) resolveOwn(manifest *spec.Manifest, facts Facts, stated []netip.Prefix) error {
	if n.name = OwnNetworkName(n.project, n.Name); !n.NoDHCP {
		n.domain = cmp.Or(n.domain, strings.TrimPrefix(n.Name+"."+n.project+".internal", "."))
	}
	if n.existing = findNetwork(facts.Networks, n.name); n.existing != nil {
		owner, err := NetworkOwner(n.existing)
		if err != nil {
			return err
		}
		if owner != n.project {
			return fmt.Errorf("network %s exists and is not virtspace's: choose another project name, or join it with `network: {use: %s}`", n.name, n.name)
		}
	}
	if n.IPv6 {
		if err := n.resolveSubnet6(facts); err != nil {
			return err
		}
	}
	if n.NoIPv4 {
		return nil
	}
	err := n.resolveSubnet(manifest, facts, stated)
	n.gateway = n.subnet.Addr().Next()
	return err
}

// recordedSubnet is the one that a machine on the network has, if any. That outranks the network, which may have been edited or removed.
func (n *projectNetwork) recordedSubnet(facts Facts, subnetOf func(NIC) netip.Prefix) netip.Prefix {
	for _, name := range slices.Sorted(maps.Keys(facts.Records)) {
		for _, nic := range facts.Records[name].NICs {
			if nic.Network == n.name && subnetOf(nic).IsValid() {
				return subnetOf(nic)
			}
		}
	}
	return netip.Prefix{}
}

func (n *projectNetwork) resolveSubnet6(facts Facts) error {
	current := n.recordedSubnet(facts, func(nic NIC) netip.Prefix { return nic.Subnet6 })
	if n.subnet6 = cmp.Or(n.CIDR6, current); n.subnet6.IsValid() && n.subnet6 == current {
		return nil
	}
	claims := claimsBeside(n.name, facts.Networks, facts.Links)
	if n.existing != nil {
		current = Gateway6Of(n.existing).Masked()
	} else if facts.Arrival != nil {
		current = facts.Arrival.formerSubnet6(n.Name)
	}
	if conflict(current, claims, "") != nil {
		current = netip.Prefix{}
	}
	n.subnet6 = cmp.Or(n.CIDR6, current, chooseSubnet6(n.key))
	return conflict(n.subnet6, claims, n.Key())
}

func (n *projectNetwork) resolveUsed(facts Facts) error {
	n.name = n.Use
	if n.existing = findNetwork(facts.Networks, n.Use); n.existing == nil {
		return errNoNetwork(n.Use)
	}
	if n.domain == "" && n.existing.Domain != nil {
		n.domain = n.existing.Domain.Name
	}
	address := GatewayOf(n.existing)
	switch {
	case !address.IsValid() && n.Register:
		return fmt.Errorf("network %s has no IPv4 address, so libvirt serves no DHCP or DNS there: remove %s.register", n.Use, n.Key())
	case !address.IsValid():
	case n.subnet.IsValid() && n.subnet != address.Masked():
		return fmt.Errorf("%s.cidr is %s, but network %s has %s: correct or remove %[1]s.cidr", n.Key(), n.subnet, n.Use, address.Masked())
	default:
		n.subnet, n.gateway = address.Masked(), address.Addr()
	}
	return nil
}

func (n *projectNetwork) resolveSubnet(manifest *spec.Manifest, facts Facts, stated []netip.Prefix) (err error) {
	var current netip.Prefix
	if n.existing != nil {
		current = SubnetOf(n.existing)
	} else if facts.Arrival != nil {
		current = facts.Arrival.formerSubnet(n.Name)
	}
	inUse := n.recordedSubnet(facts, func(nic NIC) netip.Prefix { return nic.Subnet })
	claims := claimsBeside(n.name, facts.Networks, slices.Concat(facts.Links, facts.Avoid, stated))
	switch {
	case inUse.IsValid() && (!n.subnet.IsValid() || n.subnet == inUse):
		n.subnet = inUse
	case n.subnet.IsValid():
		return conflict(n.subnet, claimsBeside(n.name, facts.Networks, facts.Links), n.Key())
	case current.IsValid() && conflict(current, claims, "") == nil:
		n.subnet = current
	default:
		machines := 0
		for _, workspace := range manifest.Workspaces {
			machines += len(workspace.Hosts)
		}
		n.subnet, err = chooseSubnet(n.key, machines, claims)
	}
	return err
}

// qualify makes a record's name absolute.
func (n *projectNetwork) qualify(name string) string {
	if absolute, ok := strings.CutSuffix(name, "."); ok || n.domain == "" {
		return absolute
	}
	if name == n.domain || strings.HasSuffix(name, "."+n.domain) {
		return name
	}
	return name + "." + n.domain
}
