package spec

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Allowance is an exception to `egress: internet-only`. It has either a Subnet or a Name.
type Allowance struct {
	Subnet netip.Prefix
	Name   string
	// The ports are those of TCP and UDP. They are zero for every port and protocol.
	FirstPort, LastPort uint16
}

// ParseAllowance reads an item of `network.allow`.
func ParseAllowance(text string) (allowed Allowance, err error) {
	text = strings.TrimSpace(text)
	target, ports, hasPorts := strings.Cut(text, ":")
	switch inside, bracketed := strings.CutPrefix(text, "["); {
	case strings.HasPrefix(ports, "/"):
		return allowed, fmt.Errorf("%q is a URL: write an address, a subnet or a name, such as git.lan:443", clip(text))
	case bracketed:
		target, ports, hasPorts = strings.Cut(strings.TrimSuffix(inside, "]"), "]:")
	case strings.Contains(ports, ":"):
		target, hasPorts = text, false
	}
	if hasPorts {
		first, count, err := parsePortRange(ports)
		if err != nil {
			return allowed, fmt.Errorf("%w, and an item for each", err)
		}
		allowed.FirstPort, allowed.LastPort = first, first+uint16(count-1)
	}
	switch {
	case strings.Contains(target, ":"):
		allowed.Subnet, err = parseAllowed6(target)
	case strings.Contains(target, "/"):
		allowed.Subnet, err = parseIPv4Prefix(target)
	case strings.Trim(target, "0123456789.") == "":
		var address netip.Addr
		address, err = parseMachineAddress(target)
		allowed.Subnet = netip.PrefixFrom(address, 32)
	default:
		if allowed.Name = strings.ToLower(target); !isDNSName(strings.TrimSuffix(allowed.Name, ".")) {
			err = fmt.Errorf("%q is not an address, a subnet or a name: write one such as 192.168.1.5, 10.1.0.0/16 or git.lan, without wildcards", clip(target))
		}
	}
	return allowed, err
}

func parseAllowed6(text string) (netip.Prefix, error) {
	whole := text
	if !strings.Contains(text, "/") {
		whole += "/128"
	}
	prefix, err := netip.ParsePrefix(whole)
	if err != nil || prefix != prefix.Masked() || prefix.Addr().Is4In6() {
		return prefix, fmt.Errorf("%q is not an IPv6 address or subnet: write one such as fd00:1::5, fd00:1::/64 or [fd00:1::5]:443", clip(text))
	}
	return prefix, nil
}

func (n *network) readEgress(f field, own bool) {
	n.egress = f.get("egress")
	policy := n.egress.enum("")
	if n.InternetOnly, n.Unfiltered = policy == "internet-only", policy == "all"; n.InternetOnly && !own {
		n.egress.errorf("an existing network or bridge is a LAN itself: remove this key, or let the project have its own network")
	}
	if n.InternetOnly && own && n.NoDHCP {
		n.egress.errorf("the filter would cut the machines off from their DHCP server: remove this key, or `dhcp: false`")
	}
	allow := f.get("allow")
	for _, item := range allow.list() {
		n.Allow = append(n.Allow, parsed(item, ParseAllowance))
	}
	if len(n.Allow) > 0 && (n.Unfiltered || !own) {
		allow.errorf("these are exceptions to `egress: internet-only`, and this network is not filtered: remove them, or filter it")
	}
}

// Filterable reports whether the egress filter could see all of a NIC's traffic.
func (m *Manifest) Filterable(nic NIC) bool {
	n := m.NetworkOf(nic)
	return n != nil && n.Mode != "" && !n.NoDHCP && nic.VLAN == 0
}

// checkEgress refuses a NIC that would lead around a filter.
func (all networks) checkEgress(entries []*entry) {
	for _, e := range entries {
		if !slices.ContainsFunc(e.NICs, func(nic NIC) bool { n := all.of(nic); return n == nil || !n.InternetOnly || nic.VLAN != 0 }) {
			continue
		}
		for _, n := range all {
			if n.InternetOnly && slices.ContainsFunc(e.NICs, func(nic NIC) bool { return all.of(nic) == n || n.Name == "" && all.of(nic) == nil }) {
				n.egress.errorf("workspace %s has a NIC off the project's network, which this cannot filter: remove one or the other", clip(e.Name))
			}
		}
	}
}
