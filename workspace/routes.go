package workspace

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// localRoutes reads this machine's IPv4 routes, but for those of one interface.
// libvirt does not tell them, so a remote host's only show when a network fails to start.
func localRoutes(except string) (links, routed []netip.Prefix) {
	table, _ := os.ReadFile("/proc/net/route") // only Linux has it
	return parseRoutes(string(table), except)
}

func parseRoutes(table, except string) (links, routed []netip.Prefix) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 8 || fields[0] == except {
			continue
		}
		destination, err := strconv.ParseUint(fields[1], 16, 32)
		mask, _ := strconv.ParseUint(fields[7], 16, 32)
		// Anything wider than a /8 is a default route, whole or in parts.
		if length := bits.OnesCount64(mask); err == nil && length >= 8 {
			prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(destination)))), length)
			if fields[2] == "00000000" {
				links = append(links, prefix)
			} else {
				routed = append(routed, prefix)
			}
		}
	}
	return links, routed
}
