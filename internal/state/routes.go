package state

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// LocalRoutes reads this machine's routes, but for those of some interfaces.
// libvirt does not tell them, so a remote host's only show when a network fails to start.
func LocalRoutes(except ...string) (links, routed []netip.Prefix) {
	table, _ := os.ReadFile("/proc/net/route") // only Linux has these
	table6, _ := os.ReadFile("/proc/net/ipv6_route")
	links, routed = ParseRoutes(string(table), except...)
	return append(links, ParseLinks6(string(table6), except...)...), routed
}

// ParseLinks6 finds the subnets without a gateway, and the host's own addresses, in /proc/net/ipv6_route.
func ParseLinks6(table string, except ...string) (links []netip.Prefix) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 10 || slices.Contains(except, fields[9]) || strings.Trim(fields[4], "0") != "" {
			continue
		}
		bytes, _ := hex.DecodeString(fields[0])
		address, _ := netip.AddrFromSlice(bytes) // a zero one is not global
		length, _ := strconv.ParseUint(fields[1], 16, 8)
		if prefix := netip.PrefixFrom(address, int(length)); address.Is6() && address.IsGlobalUnicast() && prefix.Bits() >= 16 && !slices.Contains(links, prefix) {
			links = append(links, prefix)
		}
	}
	return links
}

// ParseRoutes reads the text of /proc/net/route. links are the subnets without a gateway.
func ParseRoutes(table string, except ...string) (links, routed []netip.Prefix) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 8 || slices.Contains(except, fields[0]) {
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

// ParseLocalAddresses finds the host's own addresses in /proc/net/fib_trie. One on a /32 has no route that shows it.
func ParseLocalAddresses(trie string) (local []netip.Prefix) {
	var leaf netip.Addr
	for line := range strings.Lines(trie) {
		switch fields := strings.Fields(line); {
		case len(fields) == 2 && fields[0] == "|--":
			leaf, _ = netip.ParseAddr(fields[1]) // a zero one makes no valid prefix
		case len(fields) == 3 && fields[2] == "LOCAL":
			if prefix, err := netip.ParsePrefix(leaf.String() + fields[0]); err == nil && prefix.Bits() >= 8 && !slices.Contains(local, prefix) {
				local = append(local, prefix)
			}
		}
	}
	return local
}
