package protocol

import "net/netip"

// Network is the seed's network-config, in cloud-init's version 2, which is netplan's
// format. The agent reads it too, to add what the guest's renderer leaves out.
type Network struct {
	Version   int             `json:"version"`
	Ethernets map[string]Link `json:"ethernets"`
	VLANs     map[string]Link `json:"vlans,omitempty"`
}

// CardPrefix and a NIC's place in the manifest make its key in Ethernets. It is no interface's name.
const CardPrefix = "nic"

// Link is a card, or a VLAN on one.
type Link struct {
	Match struct {
		MAC string `json:"macaddress"`
	} `json:"match,omitzero"`
	SetName  string `json:"set-name,omitempty"`
	Optional bool   `json:"optional,omitempty"`
	Parent   string `json:"link,omitempty"`
	VLAN     int    `json:"id,omitempty"`
	MTU      int    `json:"mtu,omitempty"`

	DHCP          bool `json:"dhcp4,omitempty"`
	DHCP6         bool `json:"dhcp6,omitempty"`
	DHCPOverrides struct {
		Metric int `json:"route-metric"`
	} `json:"dhcp4-overrides,omitzero"`
	Addresses   []netip.Prefix `json:"addresses,omitempty"`
	Routes      []Route        `json:"routes,omitempty"`
	Nameservers struct {
		Addresses []netip.Addr `json:"addresses"`
	} `json:"nameservers,omitzero"`
}

// Card is what the agent does for a NIC, beyond the seed's network-config.
type Card struct {
	MAC string `json:"mac"`
	// FormerMACs may still be in the guest's configuration.
	FormerMACs []string `json:"former_macs,omitempty"`
	// IPv6 is its address, with the length of its subnet. Gateway6 is zero where that leads nowhere.
	IPv6     netip.Prefix `json:"ipv6,omitzero"`
	Gateway6 netip.Addr   `json:"gateway6,omitzero"`
	NoIPv4   bool         `json:"no_ipv4,omitempty"`
}

// Route is a link's static route.
type Route struct {
	To     netip.Prefix `json:"to"`
	Via    netip.Addr   `json:"via"`
	Metric int          `json:"metric,omitempty"`
}
