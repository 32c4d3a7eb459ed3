package layout

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"
)

// Entry is a DHCP reservation if it has a MAC, and otherwise a DNS host. A reservation for IPv6 is for the DUID that is made of the MAC.
type Entry struct {
	Network string `xml:"network,attr"`
	MAC     string `xml:"mac,attr,omitempty"`
	IP      string `xml:"ip,attr"`
	// Names are separated by spaces; a reservation has one at most.
	Names string `xml:"names,attr,omitempty"`
}

func (e Entry) String() string {
	return strings.Join(strings.Fields(e.Names+" "+e.IP+" "+e.MAC), " ")
}

// XML returns the entry as the one of the two kinds that it is.
func (e Entry) XML() (*libvirtxml.NetworkDHCPHost, *libvirtxml.NetworkDNSHost) {
	if e.MAC != "" && e.Is6() {
		return &libvirtxml.NetworkDHCPHost{ID: DUID(e.MAC), IP: e.IP, Name: e.Names}, nil
	}
	if e.MAC != "" {
		return &libvirtxml.NetworkDHCPHost{MAC: e.MAC, IP: e.IP, Name: e.Names}, nil
	}
	host := &libvirtxml.NetworkDNSHost{IP: e.IP}
	for name := range strings.FieldsSeq(e.Names) {
		host.Hostnames = append(host.Hostnames, libvirtxml.NetworkDNSHostHostname{Hostname: name})
	}
	return nil, host
}

// Is6 reports that its address is an IPv6 one.
func (e Entry) Is6() bool { return strings.Contains(e.IP, ":") }

func (e Entry) hasName(name string) bool { return slices.Contains(strings.Fields(e.Names), name) }

// clashes reports whether libvirt would refuse to have both.
func (e Entry) clashes(other Entry) bool {
	return (e.MAC == "") == (other.MAC == "") &&
		(e.MAC == "" || e.Is6() == other.Is6()) &&
		(e.IP == other.IP || e.MAC != "" && e.MAC == other.MAC || slices.ContainsFunc(strings.Fields(e.Names), other.hasName))
}

// EntriesOf lists a network's reservations by MAC and its DNS hosts.
func EntriesOf(network *libvirtxml.Network) []Entry {
	if network == nil {
		return nil
	}
	var entries []Entry
	for _, ip := range network.IPs {
		if ip.DHCP == nil {
			continue
		}
		for _, host := range ip.DHCP.Hosts {
			if mac := macOf(host); mac != "" {
				entries = append(entries, Entry{network.Name, mac, host.IP, host.Name})
			}
		}
	}
	if network.DNS != nil {
		for _, host := range network.DNS.Host {
			var names []string
			for _, name := range host.Hostnames {
				names = append(names, name.Hostname)
			}
			entries = append(entries, Entry{network.Name, "", host.IP, strings.Join(names, " ")})
		}
	}
	return entries
}

// macOf is empty for a reservation by name, or by another kind of DUID.
func macOf(host libvirtxml.NetworkDHCPHost) string {
	if mac, linkLayer := strings.CutPrefix(host.ID, duidPrefix); linkLayer {
		return strings.ToLower(mac)
	}
	return strings.ToLower(host.MAC)
}

// WithEntries returns a project's own network with these entries in place of those that it has.
func WithEntries(network *libvirtxml.Network, entries []Entry) *libvirtxml.Network {
	changed := *network
	changed.IPs, changed.DNS = slices.Clone(network.IPs), new(*cmp.Or(network.DNS, new(libvirtxml.NetworkDNS)))
	changed.DNS.Host = nil
	setEntries(&changed, entries)
	return &changed
}

func setEntries(network *libvirtxml.Network, entries []Entry) {
	for _, six := range []bool{false, true} {
		served := slices.IndexFunc(network.IPs, func(ip libvirtxml.NetworkIP) bool { return (ip.Family == familyIPv6) == six })
		if served < 0 || !ServesNames(network) {
			continue
		}
		dhcp := *cmp.Or(network.IPs[served].DHCP, new(libvirtxml.NetworkDHCP))
		dhcp.Hosts = slices.DeleteFunc(slices.Clone(dhcp.Hosts), func(host libvirtxml.NetworkDHCPHost) bool { return macOf(host) != "" })
		for _, entry := range entries {
			if reservation, _ := entry.XML(); reservation != nil && entry.Is6() == six {
				dhcp.Hosts = append(dhcp.Hosts, *reservation)
			}
		}
		if network.IPs[served].DHCP != nil || len(dhcp.Hosts) > 0 {
			network.IPs[served].DHCP = &dhcp
		}
	}
	for _, entry := range entries {
		if _, host := entry.XML(); host != nil {
			network.DNS.Host = append(network.DNS.Host, *host)
		}
	}
}

// Without returns the entries that are not among others.
func Without(entries, others []Entry) []Entry {
	unwanted := make(map[Entry]bool, len(others))
	for _, entry := range others {
		unwanted[entry] = true
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return unwanted[e] })
}

// WithoutMachine returns a project's own entries as they are once a machine is gone.
func WithoutMachine(entries []Entry, record Record) []Entry {
	var kept []Entry
	for _, entry := range entries {
		if slices.ContainsFunc(record.NICs, func(nic NIC) bool { return nic.MAC == entry.MAC }) {
			continue
		}
		// A machine's long and short name come before those of any record for its address.
		if names := strings.Fields(entry.Names); entry.MAC == "" && len(names) >= 2 && strings.TrimSuffix(names[1], ".") == record.Name {
			entry.Names = strings.Join(names[2:], " ")
		}
		if entry.MAC != "" || entry.Names != "" {
			kept = append(kept, entry)
		}
	}
	return kept
}

// machineEntries gives the machine's name to its first NIC on the network.
func (n *projectNetwork) machineEntries(seat *seat) []Entry {
	var entries []Entry
	for _, nic := range seat.nics {
		if nic.Network != n.name || !n.reserves() {
			continue
		}
		first := len(entries) == 0
		add := func(address netip.Addr) {
			reservation := Entry{Network: n.name, MAC: nic.MAC, IP: address.String()}
			if first {
				reservation.Names = seat.host.Name
				entries = append(entries, n.dnsHost(address, slices.Compact([]string{n.qualify(seat.host.Name), seat.host.Name})...))
			}
			entries = append(entries, reservation)
		}
		if nic.Subnet.IsValid() {
			add(nic.IP)
		}
		if n.subnet6.Contains(nic.IP6) {
			add(nic.IP6)
		}
	}
	return entries
}

// dnsHost ends the names of an IPv6 address with a dot. They mean the same to dnsmasq,
// and libvirt's updates would refuse a name that an IPv4 address has too.
func (n *projectNetwork) dnsHost(address netip.Addr, names ...string) Entry {
	end := map[bool]string{true: "."}[address.Is6() && n.IPv6]
	return Entry{Network: n.name, IP: address.String(), Names: strings.Join(names, end+" ") + end}
}

// recordEntries are those of network.dns.records, without the wildcards.
func (n *projectNetwork) recordEntries() []Entry {
	var entries []Entry
	for _, record := range n.DNS.Records {
		if !strings.HasPrefix(record.Name, "*.") {
			entries = append(entries, n.dnsHost(record.IP, n.qualify(record.Name)))
		}
	}
	return entries
}

// mergeDNS joins the DNS hosts of one address, as libvirt's updates require.
// The first name stays first, since it answers reverse look-ups.
func mergeDNS(entries []Entry) []Entry {
	var merged []Entry
	hostAt := map[string]int{}
	for _, entry := range entries {
		at, seen := hostAt[entry.IP]
		switch {
		case entry.MAC != "":
			merged = append(merged, entry)
		case !seen:
			hostAt[entry.IP] = len(merged)
			merged = append(merged, entry)
		case !merged[at].hasName(entry.Names):
			merged[at].Names += " " + entry.Names
		}
	}
	return merged
}

// entriesToRegister returns what a machine needs added to the network in
// `use:`. What the network's owner has put there already stays theirs.
func (n *projectNetwork) entriesToRegister(seat *seat, registered []Entry) ([]Entry, error) {
	if !n.Register {
		return nil, nil
	}
	records := mergeDNS(n.recordEntries())
	theirs := Without(EntriesOf(n.existing), registered)
	var entries []Entry
	for _, entry := range slices.Concat(n.machineEntries(seat), records, n.placeholders) {
		// dnsmasq also answers for the name in a reservation, so this one can give way.
		optional := entry.MAC == "" && !slices.Contains(records, entry)
		at := slices.IndexFunc(theirs, entry.clashes)
		switch {
		case optional && (at >= 0 || slices.ContainsFunc(records, entry.clashes)):
		case at < 0:
			entries = append(entries, entry)
		case !theirs[at].covers(entry):
			return nil, fmt.Errorf("network %s has the entry (%s), which clashes with (%s): change the manifest, or remove that entry with `virsh net-update`",
				n.name, theirs[at], entry)
		}
	}
	return entries, nil
}

func (e Entry) covers(other Entry) bool {
	lacks := func(name string) bool { return !e.hasName(name) }
	return e.IP == other.IP && e.MAC == other.MAC && (e.MAC != "" || !slices.ContainsFunc(strings.Fields(other.Names), lacks))
}

// takenBy maps the addresses that others have on the network in `use:` to their MAC, if any.
func (n *projectNetwork) takenBy(facts Facts) map[netip.Addr]string {
	taken := map[netip.Addr]string{}
	if n.own() {
		return taken
	}
	for address, mac := range facts.Leases {
		taken[address] = mac
	}
	for _, entry := range Without(EntriesOf(n.existing), facts.Registered) {
		if address, err := netip.ParseAddr(entry.IP); err == nil {
			taken[address] = cmp.Or(entry.MAC, taken[address])
		}
	}
	return taken
}

// maxPlaceholders is low since each machine's record lists them all.
const maxPlaceholders = 64

// placeholders reserves each set-aside address in the DHCP range of the network
// in `use:` for a MAC that nothing has. The range itself is its owner's.
func (b *addressBook) placeholders(facts Facts) ([]Entry, error) {
	n := b.network
	if !n.Register || len(n.Reserved)+len(n.DNS.Records) == 0 {
		return nil, nil
	}
	var entries []Entry
	for address := range dynamicAddresses(n.existing, n.subnet) {
		if !b.setAside(address) || b.holders[address] != "" || b.others[address] != "" {
			continue
		}
		entries = append(entries, Entry{Network: n.name, MAC: derivedMAC("placeholder", facts.Project, address.String()), IP: address.String()})
		if len(entries) > maxPlaceholders {
			return nil, fmt.Errorf("over %d reserved addresses lie in the DHCP range of network %s: reserve fewer, or narrow that range with `virsh net-edit %[2]s`", maxPlaceholders, n.name)
		}
	}
	return entries, nil
}

func dynamicAddresses(network *libvirtxml.Network, subnet netip.Prefix) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		for _, ip := range network.IPs {
			if ip.DHCP == nil {
				continue
			}
			for _, dynamic := range ip.DHCP.Ranges {
				address, _ := netip.ParseAddr(dynamic.Start) // libvirt has checked both
				last, _ := netip.ParseAddr(dynamic.End)
				for ; subnet.Contains(address) && address.Compare(last) <= 0; address = address.Next() {
					if !yield(address) {
						return
					}
				}
			}
		}
	}
}

// Distinct drops the repeated entries, in place.
func Distinct(entries []Entry) []Entry {
	seen := map[Entry]bool{}
	return slices.DeleteFunc(entries, func(entry Entry) bool {
		repeated := seen[entry]
		seen[entry] = true
		return repeated
	})
}
