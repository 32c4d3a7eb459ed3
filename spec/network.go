package spec

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// network is one of the project's, with the places that later checks point at.
type network struct {
	Network
	cidr, cidr6, egress, boot field
	// subnetPlace is cidr, or the address that the subnet follows from.
	subnetPlace field
	// reserved has a field for each of Network.Reserved.
	reserved []field
}

func readNetwork(f field) *network {
	n := &network{cidr: f.get("cidr"), subnetPlace: f.get("cidr"), boot: f.get("boot")}
	if !f.object() {
		n.Mode = ModeNAT
		return n
	}
	mode, use, bridge, register := f.get("mode"), f.get("use"), f.get("bridge"), f.get("register")
	n.Use, n.Bridge, n.Register = use.checked(checkLibvirtName), bridge.checked(checkBridgeName), register.boolean(false)
	own := !use.isSet() && !bridge.isSet()
	switch {
	case own:
		n.Mode = NetworkMode(mode.enum(string(ModeNAT)))
	case use.isSet() && bridge.isSet():
		bridge.errorf("give use or bridge, not both")
	case mode.isSet():
		mode.errorf("an existing network or bridge keeps its own mode: remove this key")
	}
	if n.Register && !use.isSet() {
		register.errorf("register is only for an existing libvirt network: add `use: NAME`, or remove it")
	}
	n.NoDHCP, n.MTU, n.Boot = !f.get("dhcp").boolean(true), f.get("mtu").integer(0), readNetworkBoot(n.boot)
	for _, name := range []string{"cidr6", "dhcp", "mtu", "boot"} {
		if f.get(name).isSet() && !own {
			f.get(name).errorf("an existing network or bridge keeps its own %s: remove this key, and set it there", name)
		}
	}
	for _, name := range []string{"domain", "dns", "reserved", "boot"} {
		if f.get(name).isSet() && own && n.NoDHCP {
			f.get(name).errorf("with `dhcp: false`, somebody else's server does DHCP and DNS: remove this key, and set it there")
		}
	}
	n.readFamilies(f, own)
	n.readEgress(f, own)
	if server := n.Boot.Server; server.Is4() && n.NoIPv4 || server.Is6() && !n.IPv6 {
		n.boot.errorf("no machine could reach the server %s on this network: give one in its subnet's family", server)
	}
	n.Domain = parsed(f.get("domain"), parseDomain)

	// refusal is why we may not add to this network's DHCP and DNS, if so.
	var refusal string
	switch {
	case bridge.isSet():
		refusal = "virtspace runs no DHCP or DNS on a bridge: set this on the LAN's own server"
	case use.isSet() && !n.Register:
		refusal = "this concerns the DHCP and DNS of a network that virtspace does not own: allow it with `register: true`"
	}
	reserved := f.get("reserved")
	for _, item := range reserved.list() {
		if addresses := parsed(item, parseRange); addresses.First.IsValid() {
			n.Reserved, n.reserved = append(n.Reserved, addresses), append(n.reserved, item)
		}
	}
	if len(n.Reserved) > 0 && n.NoIPv4 {
		reserved.errorf("these are IPv4 addresses, and the network has `cidr: none`: remove them")
	}
	if len(n.Reserved) > 0 && refusal != "" {
		reserved.errorf("%s", refusal)
	}
	n.DNS = readDNS(f.get("dns"), own, refusal)
	return n
}

func readDNS(f field, own bool, refusal string) DNS {
	if !f.object() {
		return DNS{}
	}
	records, forwarders := f.get("records"), f.get("forwarders")
	dns := DNS{Forwarders: readAddresses(forwarders)}
	if len(dns.Forwarders) > 0 && !own {
		forwarders.errorf("an existing network or bridge keeps its own forwarders: set them there")
	}
	for _, item := range records.list() {
		if !item.object() {
			continue
		}
		record := Record{Name: parsed(item.get("name"), parseRecordName), IP: parsed(item.get("ip"), parseAddress)}
		switch {
		case strings.HasPrefix(record.Name, "*") && !own && refusal == "":
			item.get("name").errorf("libvirt cannot add a wildcard to a network that exists: list each name, or add it to that network's dnsmasq options")
		case record.Name != "" && record.IP.IsValid() && slices.Contains(dns.Records, record):
			item.errorf("this record is listed twice: remove one")
		}
		dns.Records = append(dns.Records, record)
	}
	if len(dns.Records) > 0 && refusal != "" {
		records.errorf("%s", refusal)
	}
	return dns
}

func readAddresses(list field) []netip.Addr {
	var addresses []netip.Addr
	for _, item := range list.list() {
		addresses = append(addresses, parsed(item, parseAddress))
	}
	return addresses
}

func checkLibvirtName(name string) error {
	if len(name) > 255 || name == "." || name == ".." || strings.Contains(name, "/") || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%q is not a name in libvirt: give the name that virsh lists, not a path", clip(name))
	}
	return nil
}

var bridgeName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+@-]{0,14}$`)

func checkBridgeName(name string) error {
	if !bridgeName.MatchString(name) {
		return fmt.Errorf("%q is not a bridge's name: give one that `ip link` lists, such as br0", clip(name))
	}
	return nil
}

func parseDomain(text string) (string, error) {
	domain := strings.TrimSuffix(strings.ToLower(text), ".")
	if !isDNSName(domain) {
		return "", fmt.Errorf("%q is not a DNS domain: write one such as lab.internal", clip(text))
	}
	return domain, nil
}

func parseRecordName(text string) (string, error) {
	name := strings.ToLower(text)
	if !isDNSName(strings.TrimSuffix(strings.TrimPrefix(name, "*."), ".")) {
		return "", fmt.Errorf("%q is not a DNS name: write one such as api or \"*.apps\"", clip(text))
	}
	return name, nil
}

func parseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil || address.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address: write one such as 10.77.0.21, without leading zeros or a prefix length", clip(text))
	}
	return address.Unmap(), nil
}

// parseMachineAddress reads an address that a machine or a router can have.
func parseMachineAddress(text string) (netip.Addr, error) {
	address, err := parseAddress(text)
	switch {
	case err != nil:
		return address, err
	case !address.Is4():
		return address, fmt.Errorf("%s is an IPv6 address: use IPv4 here, and ip6 for a NIC's fixed IPv6 address", address)
	case !isUnicast(address):
		return address, fmt.Errorf("%s is a loopback, link-local, multicast or reserved address: choose another", address)
	}
	return address, nil
}

func isUnicast(address netip.Addr) bool {
	first := address.As4()[0]
	return address.IsGlobalUnicast() && first != 0 && first < 240
}

func parseIPv4Prefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !prefix.Addr().Is4():
		return prefix, fmt.Errorf("%q is not an IPv4 subnet: write one such as 10.77.0.0/24", clip(text))
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("%s is an address inside a subnet: did you mean %s?", prefix, prefix.Masked())
	}
	return prefix, nil
}

func parseSubnet(text string, own bool) (netip.Prefix, error) {
	prefix, err := parseIPv4Prefix(text)
	if err != nil {
		return prefix, err
	}
	return prefix, checkSubnet(prefix, own)
}

func checkSubnet(prefix netip.Prefix, own bool) error {
	widest := 8
	if own {
		// libvirt refuses a DHCP range of more than 65535 addresses.
		widest = 16
	}
	switch {
	case prefix.Bits() < widest || prefix.Bits() > 30:
		return fmt.Errorf("%s is too large or too small: use a prefix length from /%d to /30", prefix, widest)
	case !isUnicast(prefix.Addr()):
		return fmt.Errorf("%s is a loopback, link-local, multicast or reserved subnet: use a private one, such as 10.77.0.0/24", prefix)
	}
	return nil
}

// lastAddress returns an IPv4 subnet's broadcast address.
func lastAddress(prefix netip.Prefix) netip.Addr {
	octets := prefix.Addr().As4()
	binary.BigEndian.PutUint32(octets[:], binary.BigEndian.Uint32(octets[:])|^uint32(0)>>prefix.Bits())
	return netip.AddrFrom4(octets)
}

func parseRange(text string) (AddressRange, error) {
	if strings.Contains(text, "/") {
		prefix, err := parseIPv4Prefix(text)
		if err != nil {
			return AddressRange{}, err
		}
		return AddressRange{prefix.Addr(), lastAddress(prefix)}, nil
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, _ := netip.ParseAddr(strings.TrimSpace(from))
	last, _ := netip.ParseAddr(strings.TrimSpace(to))
	switch {
	case !first.Is4() || !last.Is4():
		return AddressRange{}, fmt.Errorf("%q is not an IPv4 address, range or subnet: write 10.77.0.5, 10.77.0.5-10.77.0.9 or 10.77.0.8/29", clip(text))
	case last.Less(first):
		return AddressRange{}, fmt.Errorf("the range runs backwards: did you mean %s-%s?", last, first)
	}
	return AddressRange{first, last}, nil
}

// parseHardwareAddress takes colons, hyphens, dots or bare digits.
func parseHardwareAddress(text string) (net.HardwareAddr, bool) {
	mac, err := net.ParseMAC(text)
	if err != nil {
		mac, err = hex.DecodeString(text)
	}
	return mac, err == nil && len(mac) == 6
}

func parseMAC(text string) (string, error) {
	mac, ok := parseHardwareAddress(text)
	switch {
	case !ok || mac.String() == "00:00:00:00:00:00":
		return "", fmt.Errorf("%q is not a MAC: write one such as 52:54:00:aa:00:21", clip(text))
	case mac[0]&1 != 0:
		return "", fmt.Errorf("%s is a multicast MAC: make the first byte even, as in 52:54:00:%s", mac, mac[3:])
	}
	return mac.String(), nil
}
