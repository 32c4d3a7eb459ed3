//go:build linux

package guest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

func (n *network) completeNetworkManager(links []seededLink) error {
	for _, file := range n.glob("/etc/NetworkManager/system-connections/cloud-init-*") {
		profile := n.text(file) + "\n"
		i := slices.IndexFunc(links, func(link seededLink) bool {
			return strings.Contains(profile, "\nmac-address="+strings.ToUpper(link.Match.MAC)+"\n") || strings.Contains(profile, "\ninterface-name="+link.name+"\n")
		})
		if i < 0 {
			continue
		}
		completed := completeProfile(profile, links[i].Link)
		if completed == profile {
			continue
		}
		if err := n.edit(file, func(string) string { return completed }); err != nil {
			return err
		}
		// Where NetworkManager or the link starts later, it reads the file then.
		if n.exists("/run/NetworkManager/devices") && n.runTool("nmcli", "connection", "load", file) == nil {
			_ = n.runTool("nmcli", "device", "reapply", links[i].name)
		}
	}
	return nil
}

// completeProfile adds the route metric to a NetworkManager profile, and keeps a VLAN's card from using DHCP itself.
func completeProfile(profile string, link protocol.Link) string {
	const ipv4 = "[ipv4]\n"
	metric := link.DHCPOverrides.Metric
	for _, route := range link.Routes {
		metric = route.Metric
	}
	switch {
	case !link.DHCP && !link.DHCP6 && len(link.Addresses) == 0 && !strings.Contains(profile, ipv4):
		return profile + "\n" + ipv4 + "method=disabled\n\n[ipv6]\nmethod=ignore\n"
	case metric > 0 && !strings.Contains(profile, "\nroute-metric="):
		return strings.Replace(profile, ipv4, fmt.Sprintf("%sroute-metric=%d\n", ipv4, metric), 1)
	}
	return profile
}
