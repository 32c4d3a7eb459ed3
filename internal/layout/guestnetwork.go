package layout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/virtspace/virtspace/spec"
)

// guestNetwork is what a guest is to make of its NICs. Stored machines hold a hash
// of its JSON, so any change to that would have them all rebuilt.
type guestNetwork struct {
	Version int           `json:"version"`
	Config  []guestDevice `json:"config"`
}

type guestDevice struct {
	Type     string        `json:"type"`
	Name     string        `json:"name"`
	MAC      string        `json:"mac_address,omitempty"`
	MTU      int           `json:"mtu,omitempty"`
	VLANLink string        `json:"vlan_link,omitempty"`
	VLANID   int           `json:"vlan_id,omitempty"`
	Subnets  []guestSubnet `json:"subnets,omitempty"`
}

type guestSubnet struct {
	Type    string       `json:"type"`
	Address netip.Prefix `json:"address,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	DNS     []netip.Addr `json:"dns_nameservers,omitempty"`
	Metric  int          `json:"metric,omitempty"`
}

// fallbackMetric ranks a route behind those that any renderer makes by default.
const fallbackMetric = 2000

// guestNetwork is nil where cloud-init's default, DHCP on the one NIC, is right.
func (s *seat) guestNetwork(facts Facts, networks projectNetworks, macOf func(NIC) string) (*guestNetwork, error) {
	if !traitsOf[kindOf(s.group)].takesNetworkConfig {
		return nil, nil
	}
	config := &guestNetwork{Version: 1}
	needed := len(s.group.NICs) > 1
	// Default routes of equal rank clash, so the first gateway that is stated wins, or else the first NIC.
	outward := max(0, slices.IndexFunc(s.group.NICs, func(nic spec.NIC) bool { return nic.Gateway.IsValid() }))
	for i, wanted := range s.wantedNICs() {
		network := networks.of(wanted)
		subnet, err := guestSubnetOf(wanted, s.nics[i], facts, network)
		if err != nil {
			return nil, err
		}
		if i != outward && !wanted.Gateway.IsValid() {
			subnet.Gateway = netip.Addr{}
		}
		if i != outward && (subnet.Type == "dhcp" || subnet.Gateway.IsValid()) {
			subnet.Metric = fallbackMetric + i
		}
		subnets := s.withIPv6(subnet, s.nics[i], network, i == outward)
		needed = needed || len(subnets) > 1 || subnets[0].Type != "dhcp" || len(subnet.DNS) > 0 || wanted.VLAN != 0 || wanted.MTU != 0
		device := guestDevice{Type: "physical", Name: fmt.Sprintf("eth%d", i), MAC: macOf(s.nics[i]), MTU: wanted.MTU}
		if wanted.VLAN != 0 {
			config.Config = append(config.Config, device)
			device = guestDevice{Type: "vlan", Name: fmt.Sprintf("%s.%d", device.Name, wanted.VLAN), MTU: wanted.MTU, VLANLink: device.Name, VLANID: wanted.VLAN}
		}
		device.Subnets = subnets
		config.Config = append(config.Config, device)
	}
	if !needed {
		return nil, nil
	}
	return config, nil
}

// withIPv6 adds the address to the seed only where no agent will see to it. It can then change only with a rebuild.
func (s *seat) withIPv6(first guestSubnet, nic NIC, network *projectNetwork, outward bool) []guestSubnet {
	if !nic.Subnet6.IsValid() || s.agentWires() {
		return []guestSubnet{first}
	}
	static := guestSubnet{Type: "static6", Address: netip.PrefixFrom(nic.IP6, nic.Subnet6.Bits())}
	if outward && !network.NoDHCP && network.Mode != spec.ModeIsolated {
		static.Gateway = network.gateway6()
	}
	if first.Type != "dhcp6" {
		return []guestSubnet{first, static}
	}
	if static.DNS = first.DNS; len(static.DNS) == 0 && !network.NoDHCP {
		static.DNS = []netip.Addr{network.gateway6()}
	}
	return []guestSubnet{static}
}

// guestSubnetOf takes a nil network for a NIC that is on none of the manifest's.
func guestSubnetOf(wanted spec.NIC, nic NIC, facts Facts, network *projectNetwork) (guestSubnet, error) {
	subnet := guestSubnet{Type: "dhcp", DNS: wanted.DNS}
	if network != nil && network.NoIPv4 && network.IPv6 && wanted.VLAN == 0 {
		subnet.Type = "dhcp6"
	}
	if !wanted.IP.IsValid() || nic.Subnet.IsValid() && !wanted.Gateway.IsValid() {
		return subnet, nil
	}
	// On a libvirt network, what the manifest leaves out is what DHCP would have said.
	var known netip.Prefix
	if network != nil {
		known = netip.PrefixFrom(cmp.Or(network.gateway, network.subnet.Addr()), network.subnet.Bits())
	} else if existing := findNetwork(facts.Networks, nic.Network); existing != nil {
		known = GatewayOf(existing)
	}
	bits, gateway := wanted.Prefix, wanted.Gateway
	if known.Contains(wanted.IP) {
		bits = cmp.Or(bits, known.Bits())
		if nic.Network != "" && known != known.Masked() && (network == nil || !network.NoDHCP) {
			gateway = cmp.Or(gateway, known.Addr())
			if len(subnet.DNS) == 0 {
				subnet.DNS = []netip.Addr{known.Addr()}
			}
		}
	}
	if bits == 0 {
		return subnet, fmt.Errorf("the subnet of %s is not known: write the address with its prefix length, like %[1]s/24, or set network.cidr", wanted.IP)
	}
	subnet.Type, subnet.Address, subnet.Gateway = "static", netip.PrefixFrom(wanted.IP, bits), gateway
	return subnet, nil
}

// nicsHash covers what the guest learns of its NICs at its first boot.
func (s *seat) nicsHash(id string, facts Facts, networks projectNetworks) (Hash, error) {
	config, err := s.guestNetwork(facts, networks, NIC.firstMAC)
	var text []byte
	if config != nil {
		text, err = json.MarshalIndent(config, "", "  ")
	}
	parts := []string{string(text)}
	for _, nic := range s.nics {
		parts = append(parts, nic.firstMAC())
	}
	return hashOf(id, fieldNICs, parts...), err
}
