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

// projectNetwork is the manifest's network, resolved against the host.
type projectNetwork struct {
	spec.Network
	project, backend string
	// name is libvirt's; it is empty for a bridge.
	name string
	// existing is the host's network of that name, if it has one.
	existing *libvirtxml.Network
	subnet   netip.Prefix
	gateway  netip.Addr
	domain   string
	// placeholders keep set-aside addresses out of the DHCP range of the network in `use:`.
	placeholders []Entry
	gatewayPorts []uint16
}

func (n *projectNetwork) own() bool { return n.Mode != "" }

// reserves says that virtspace gives out the addresses.
func (n *projectNetwork) reserves() bool { return n.own() || n.Register }

func findNetwork(networks []*libvirtxml.Network, name string) *libvirtxml.Network {
	if at := slices.IndexFunc(networks, func(n *libvirtxml.Network) bool { return n.Name == name }); at >= 0 {
		return networks[at]
	}
	return nil
}

func errNoNetwork(name string) error {
	return fmt.Errorf("the host has no network %q: see `virsh net-list --all`, or leave it out to get a private network", name)
}

func resolveNetwork(manifest *spec.Manifest, facts Facts) (*projectNetwork, error) {
	n := &projectNetwork{Network: manifest.Network, project: facts.Project, backend: facts.Backend, subnet: manifest.Network.CIDR, domain: manifest.Network.Domain}
	n.gatewayPorts = gatewayPorts(manifest)
	switch {
	case n.Bridge != "":
		return n, nil
	case n.Use != "":
		return n, n.resolveUsed(facts)
	}
	n.name, n.domain = NetworkName(n.project), cmp.Or(n.domain, n.project+".internal")
	if n.existing = findNetwork(facts.Networks, n.name); n.existing != nil {
		owner, err := NetworkOwner(n.existing)
		if err != nil {
			return nil, err
		}
		if owner != n.project {
			return nil, fmt.Errorf("network %s exists and is not virtspace's: choose another project name, or join it with `network: {use: %s}`", n.name, n.name)
		}
	}
	err := n.resolveSubnet(manifest, facts)
	n.gateway = n.subnet.Addr().Next()
	return n, err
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
		return fmt.Errorf("network %s has no IPv4 address, so libvirt serves no DHCP or DNS there: remove network.register", n.Use)
	case !address.IsValid():
	case n.subnet.IsValid() && n.subnet != address.Masked():
		return fmt.Errorf("network.cidr is %s, but network %s has %s: correct or remove network.cidr", n.subnet, n.Use, address.Masked())
	default:
		n.subnet, n.gateway = address.Masked(), address.Addr()
	}
	return nil
}

func (n *projectNetwork) resolveSubnet(manifest *spec.Manifest, facts Facts) (err error) {
	var current netip.Prefix
	if n.existing != nil {
		current = SubnetOf(n.existing)
	} else if facts.Arrival != nil {
		current = facts.Arrival.formerSubnet()
	}
	// The records outrank the network, which may have been edited or removed.
	inUse := false
	for _, name := range slices.Sorted(maps.Keys(facts.Records)) {
		for _, nic := range facts.Records[name].NICs {
			if nic.Network == n.name && nic.Subnet.IsValid() && !inUse {
				current, inUse = nic.Subnet, true
			}
		}
	}
	claims := claimsBeside(n.name, facts.Networks, slices.Concat(facts.Links, facts.Avoid))
	switch {
	case inUse && (!n.subnet.IsValid() || n.subnet == current):
		n.subnet = current
	case n.subnet.IsValid():
		return conflict(n.subnet, claimsBeside(n.name, facts.Networks, facts.Links))
	case current.IsValid() && conflict(current, claims) == nil:
		n.subnet = current
	default:
		machines := 0
		for _, workspace := range manifest.Workspaces {
			machines += len(workspace.Hosts)
		}
		n.subnet, err = chooseSubnet(n.project, machines, claims)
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

// ownXML is nil unless a machine that exists, or is about to, is on the network.
func (n *projectNetwork) ownXML(seats []*seat) *libvirtxml.Network {
	var entries []Entry
	for _, seat := range seats {
		if n.own() && (seat.selected || seat.record != nil) {
			entries = append(entries, n.machineEntries(seat)...)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	network := &libvirtxml.Network{
		Name:     n.name,
		UUID:     derivedUUID("network", n.project),
		Metadata: &libvirtxml.NetworkMetadata{XML: marshal(networkRecord{Version: RecordVersion, Project: n.project, Backend: n.backend})},
		// With STP, a new port would drop the guest's first seconds of traffic.
		Bridge: &libvirtxml.NetworkBridge{Name: bridgeName(n.project), STP: "off"},
		MAC:    &libvirtxml.NetworkMAC{Address: derivedMAC("bridge", n.project)},
		Domain: &libvirtxml.NetworkDomain{Name: n.domain, LocalOnly: "yes"},
		DNS:    new(libvirtxml.NetworkDNS),
		// There is no dynamic range: every address is reserved for its MAC.
		IPs: []libvirtxml.NetworkIP{{Address: n.gateway.String(), Prefix: uint(n.subnet.Bits()), LocalPtr: "yes"}},
	}
	if n.existing != nil {
		network.UUID = n.existing.UUID
	}
	if n.subnet.Bits()%8 != 0 {
		network.IPs[0].LocalPtr = "" // libvirt makes reverse zones of whole octets only
	}
	if n.Mode != spec.ModeIsolated {
		network.Forward = &libvirtxml.NetworkForward{Mode: string(n.Mode)}
	}
	for _, forwarder := range n.DNS.Forwarders {
		network.DNS.Forwarders = append(network.DNS.Forwarders, libvirtxml.NetworkDNSForwarder{Addr: forwarder.String()})
	}
	var wildcards []libvirtxml.NetworkDnsmasqOption
	for _, record := range n.DNS.Records {
		if zone, wild := strings.CutPrefix(n.qualify(record.Name), "*."); wild {
			wildcards = append(wildcards, libvirtxml.NetworkDnsmasqOption{Value: fmt.Sprintf("address=/%s/%s", zone, record.IP)})
		}
	}
	if len(wildcards) > 0 {
		network.DnsmasqOptions = &libvirtxml.NetworkDnsmasqOptions{Option: wildcards}
	}
	setEntries(network, mergeDNS(append(entries, n.recordEntries()...)))
	return network
}
