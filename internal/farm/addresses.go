package farm

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

func cardName(place int) string { return fmt.Sprint("eth", place) }

// nmState is a node's static addresses as OpenShift takes them.
type nmState struct {
	Interfaces []nmInterface `json:"interfaces"`
	Resolver   struct {
		Config struct {
			Servers []netip.Addr `json:"server"`
		} `json:"config"`
	} `json:"dns-resolver,omitzero"`
	Routes struct {
		Config []nmRoute `json:"config"`
	} `json:"routes,omitzero"`
}

type nmInterface struct {
	Name       string   `json:"name"`
	Type       string   `json:"type"`
	State      string   `json:"state"`
	Identifier string   `json:"identifier,omitempty"`
	MAC        string   `json:"mac-address"`
	MTU        int      `json:"mtu,omitempty"`
	IPv4       nmFamily `json:"ipv4"`
	IPv6       nmFamily `json:"ipv6"`
}

type nmFamily struct {
	Enabled   bool        `json:"enabled"`
	Addresses []nmAddress `json:"address,omitempty"`
}

type nmAddress struct {
	IP   netip.Addr `json:"ip"`
	Bits int        `json:"prefix-length"`
}

type nmRoute struct {
	Destination netip.Prefix `json:"destination"`
	Router      netip.Addr   `json:"next-hop-address"`
	Interface   string       `json:"next-hop-interface"`
}

func everywhere(via netip.Addr) netip.Prefix { return netip.PrefixFrom(via, 0).Masked() }

// nmState leaves a card without a known address to DHCP, and is nil if all are so. byMAC is for a reader that maps no names to MACs.
func (n Node) nmState(byMAC bool) *nmState {
	state := new(nmState)
	state.Resolver.Config.Servers = n.main().DNS
	for place, nic := range n.NICs {
		if len(nic.Addresses) == 0 {
			continue
		}
		card := nmInterface{Name: cardName(place), Type: "ethernet", State: "up", Identifier: map[bool]string{true: "mac-address"}[byMAC], MAC: nic.MAC, MTU: nic.MTU}
		for _, address := range nic.Addresses {
			*map[bool]*nmFamily{true: &card.IPv4, false: &card.IPv6}[address.Addr().Is4()] = nmFamily{true, []nmAddress{{address.Addr(), address.Bits()}}}
			if address.Router.IsValid() && nic.MAC == n.main().MAC {
				state.Routes.Config = append(state.Routes.Config, nmRoute{everywhere(address.Router), address.Router, card.Name})
			}
		}
		state.Interfaces = append(state.Interfaces, card)
	}
	return map[bool]*nmState{true: state}[len(state.Interfaces) > 0]
}

// networkData is the same in the form of OpenStack's network_data.json.
type networkData struct {
	Links    []dataLink    `json:"links"`
	Networks []dataNetwork `json:"networks"`
	Services []dataService `json:"services"`
}

type dataLink struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	MAC  string `json:"ethernet_mac_address"`
	MTU  int    `json:"mtu,omitempty"`
}

type dataNetwork struct {
	ID        string      `json:"id"`
	NetworkID string      `json:"network_id"`
	Link      string      `json:"link"`
	Type      string      `json:"type"`
	Address   netip.Addr  `json:"ip_address,omitzero"`
	Mask      string      `json:"netmask,omitzero"`
	Routes    []dataRoute `json:"routes,omitzero"`
}

type dataRoute struct {
	Network netip.Addr `json:"network"`
	Mask    netip.Addr `json:"netmask"`
	Router  netip.Addr `json:"gateway"`
}

type dataService struct {
	Type    string     `json:"type"`
	Address netip.Addr `json:"address"`
}

func (n Node) networkData() *networkData {
	data := &networkData{Services: []dataService{}}
	for _, server := range n.main().DNS {
		data.Services = append(data.Services, dataService{"dns", server})
	}
	for place, nic := range n.NICs {
		data.Links = append(data.Links, dataLink{cardName(place), "phy", nic.MAC, nic.MTU})
		if id := cardName(place) + "-dhcp"; len(nic.Addresses) == 0 { // a reader sets up only what is listed
			data.Networks = append(data.Networks, dataNetwork{ID: id, NetworkID: id, Link: cardName(place), Type: "ipv4_dhcp"})
		}
		for _, address := range nic.Addresses {
			family := map[bool]string{true: "ipv4", false: "ipv6"}[address.Addr().Is4()]
			id := strings.Join([]string{cardName(place), family}, "-")
			network := dataNetwork{id, id, cardName(place), family, address.Addr(), net.IP(net.CIDRMask(address.Bits(), address.Addr().BitLen())).String(), []dataRoute{}}
			if address.Router.IsValid() && nic.MAC == n.main().MAC {
				anywhere := everywhere(address.Router).Addr()
				network.Routes = append(network.Routes, dataRoute{anywhere, anywhere, address.Router})
			}
			data.Networks = append(data.Networks, network)
		}
	}
	return map[bool]*networkData{true: data}[slices.ContainsFunc(n.NICs, func(nic NIC) bool { return len(nic.Addresses) > 0 })]
}
