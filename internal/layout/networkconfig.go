package layout

import (
	"encoding/json"
	"net/netip"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// networkConfig is the seed's network-config, if it needs one. It is in version 2, which
// reaches netplan whole, and which can find a card by its MAC without renaming it.
// cloud-init cannot rename a card that the initramfs has given an address.
func (s *seat) networkConfig(facts Facts, networks projectNetworks) ([]byte, error) {
	wanted, err := s.guestNetwork(facts, networks, func(nic NIC) string { return nic.MAC })
	if wanted == nil {
		return nil, err
	}
	config := protocol.Network{Version: 2, Ethernets: map[string]protocol.Link{}, VLANs: map[string]protocol.Link{}}
	for _, device := range wanted.Config {
		switch link := device.link(); {
		case device.VLANLink != "":
			config.VLANs[device.Name] = link
		case len(device.Subnets) > 0:
			config.Ethernets[protocol.CardPrefix+strings.TrimPrefix(device.Name, "eth")] = link
		default:
			// Other renderers take the key of a VLAN's card for its name, so this one is renamed.
			// That is a second entry's job: netplan applies the first even if the renaming fails.
			link.Optional = true // networkd would wait for it to get an address
			config.Ethernets[device.Name] = link
			link.SetName = device.Name
			config.Ethernets[device.Name+"name"] = link
		}
	}
	return json.MarshalIndent(config, "", "  ")
}

func (d guestDevice) link() protocol.Link {
	link := protocol.Link{Parent: d.VLANLink, VLAN: d.VLANID, MTU: d.MTU}
	link.Match.MAC = d.MAC
	for _, subnet := range d.Subnets {
		if len(subnet.DNS) > 0 {
			link.Nameservers.Addresses = subnet.DNS
		}
		if subnet.Type == "dhcp6" {
			link.DHCP6 = true
			continue
		}
		if !subnet.Address.IsValid() {
			link.DHCP, link.DHCPOverrides.Metric = true, subnet.Metric
			continue
		}
		link.Addresses = append(link.Addresses, subnet.Address)
		if subnet.Gateway.IsValid() {
			// Older renderers do not know "default", and newer ones deprecate gateway4.
			everywhere := netip.PrefixFrom(subnet.Gateway, 0).Masked()
			link.Routes = append(link.Routes, protocol.Route{To: everywhere, Via: subnet.Gateway, Metric: subnet.Metric})
		}
	}
	return link
}
