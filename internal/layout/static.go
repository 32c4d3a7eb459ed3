package layout

import (
	"fmt"
	"net/netip"
	"strings"
)

// Static is what the manifest says of a NIC's IPv4 address that its network does not tell. Any field but MAC may be zero.
type Static struct {
	MAC     string       `xml:"mac,attr"`
	Address netip.Prefix `xml:"address,attr"`
	Gateway netip.Addr   `xml:"gateway,attr"`
	DNS     []netip.Addr `xml:"dns"`
}

// statics passes over a VLAN, which no inventory describes.
func (s *seat) statics(facts Facts, networks projectNetworks) (statics []Static) {
	wanted := s.wantedNICs()
	for i, nic := range s.nics[:min(len(s.nics), len(wanted))] {
		stated := wanted[i].Prefix != 0 || wanted[i].Gateway.IsValid() || len(wanted[i].DNS) > 0 || nic.Bridge != "" && nic.IP.IsValid()
		if subnet, err := guestSubnetOf(wanted[i], nic, facts, networks.of(wanted[i])); stated && err == nil && wanted[i].VLAN == 0 {
			statics = append(statics, Static{nic.MAC, subnet.Address, subnet.Gateway, subnet.DNS})
		}
	}
	return statics
}

func staticsText(statics []Static) string {
	var parts []string
	for _, static := range statics {
		if static.Address.IsValid() {
			parts = append(parts, static.Address.String())
		}
		if static.Gateway.IsValid() {
			parts = append(parts, "via "+static.Gateway.String())
		}
		if len(static.DNS) > 0 {
			parts = append(parts, fmt.Sprint("DNS ", static.DNS))
		}
		parts = append(parts, "on "+static.MAC)
	}
	return strings.Join(parts, " ")
}
