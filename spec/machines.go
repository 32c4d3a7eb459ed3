package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// machine has the places of one of Workspace.Hosts.
type machine struct{ name, ip, ip6, mac, cpus, memory, disk, role field }

// card has the places of one of Workspace.NICs.
type card struct{ ip, ip6, mac, gateway field }

func (e *entry) readMachines(f field) {
	count, hosts := f.get("count"), f.get("hosts")
	if hosts.node != nil && hosts.null && !count.isSet() {
		hosts.errorf("there are no rows: add one for each machine, write `hosts: []` to have none, or remove the key to have one")
	}
	switch {
	case hosts.isSet():
		if count.isSet() {
			count.errorf("give count or hosts, not both")
		}
		for _, row := range hostRows(hosts) {
			e.addHost(row)
		}
	case count.isSet():
		for i := range count.integer(0) {
			e.Hosts = append(e.Hosts, Host{Name: clip(e.Name) + "-" + strconv.Itoa(i)})
			e.machines = append(e.machines, machine{name: count})
		}
		if n := len(e.Hosts); n > 0 && CheckName(e.Name) == nil {
			count.check(CheckName(e.Hosts[n-1].Name))
		}
	default:
		e.Hosts, e.machines = []Host{{Name: e.Name}}, []machine{{name: field{e.key, f.p, aName}}}
	}
}

func hostRows(hosts field) []machine {
	if hosts.kind == scalarNode {
		return readHostsFile(hosts)
	}
	var rows []machine
	for _, f := range hosts.list() {
		switch {
		case f.kind == mapNode && f.object():
			rows = append(rows, machine{f.get("name"), f.get("ip"), f.get("ip6"), f.get("mac"), f.get("cpus"), f.get("memory"), f.get("disk"), f.get("role")})
		case f.kind == listNode && len(f.items) == hostRow.most && f.items[2].isSet():
			cell := func(i int) field { return field{f.items[i], f.p, aText} }
			rows = append(rows, machine{ip: cell(0), mac: cell(1), name: cell(2)})
		default:
			f.errorf("write a host as {name: NAME, ip: IP, mac: MAC}, or as [IP, MAC, NAME]")
		}
	}
	return rows
}

func (e *entry) addHost(row machine) {
	for _, optional := range []*field{&row.ip, &row.ip6, &row.mac, &row.cpus, &row.memory, &row.disk, &row.role} {
		if optional.is(scalarNode) && strings.TrimSpace(optional.text) == "" {
			optional.node = nil
		}
	}
	if row.ip.is(scalarNode) && !row.ip6.isSet() { // a table of an IPv6-only farm has one column of addresses
		if _, err := parseMachineAddress6(strings.TrimSpace(row.ip.text)); err == nil {
			row.ip6, row.ip.node = row.ip, nil
		}
	}
	e.machines = append(e.machines, row)
	e.Hosts = append(e.Hosts, Host{
		Name: parsed(row.name, parseHostName), IP: parsed(row.ip, parseMachineAddress), IP6: parsed(row.ip6, parseMachineAddress6), MAC: parsed(row.mac, parseMAC),
		CPUs: uint(row.cpus.integer(0)), Memory: parsed(row.memory, memorySizes.parse), Disk: parsed(row.disk, diskSizes.parse), Role: parsed(row.role, parseRole),
	})
}

func parseHostName(text string) (string, error) {
	name := strings.ToLower(text)
	if short, domain, _ := strings.Cut(name, "."); domain != "" && isDNSName(name) && !looksLikeIP(name) {
		return "", fmt.Errorf("%q has a domain: write %q, and set network.domain to %s", clip(text), short, clip(domain))
	}
	return name, CheckName(name)
}

func looksLikeIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func (e *entry) readNICs(list field) {
	for _, f := range list.list() {
		if f.object() {
			e.addNIC(f)
		}
	}
	if list.is(listNode) && len(list.items) == 0 {
		list.errorf("a machine needs a NIC: remove this key for one on the project's network")
	}
	if len(e.NICs) == 0 {
		e.NICs, e.cards = []NIC{{}}, []card{{}}
	}
	if len(e.Hosts) == 1 {
		e.Hosts[0].IP, e.Hosts[0].MAC = cmp.Or(e.Hosts[0].IP, e.NICs[0].IP), cmp.Or(e.Hosts[0].MAC, e.NICs[0].MAC)
		e.Hosts[0].IP6 = cmp.Or(e.Hosts[0].IP6, e.NICs[0].IP6)
	}
}

func (e *entry) addNIC(f field) {
	places := card{ip: f.get("ip"), ip6: f.get("ip6"), mac: f.get("mac"), gateway: f.get("gateway")}
	address := parsed(places.ip, parseNICAddress)
	nic := NIC{
		Network: f.get("network").checked(checkLibvirtName),
		Bridge:  f.get("bridge").checked(checkBridgeName),
		MAC:     parsed(places.mac, parseMAC),
		IP:      address.Addr(),
		Prefix:  max(address.Bits(), 0),
		IP6:     parsed(places.ip6, parseMachineAddress6),
		Gateway: parsed(places.gateway, parseMachineAddress),
		DNS:     readAddresses(f.get("dns")),
		VLAN:    f.get("vlan").integer(0),
		MTU:     f.get("mtu").integer(0),
	}
	if f.get("network").isSet() && f.get("bridge").isSet() {
		f.get("bridge").errorf("give network or bridge, not both")
	}
	first := len(e.NICs) == 0
	var row machine
	if first && len(e.machines) > 0 {
		row = e.machines[0]
	}
	if !e.mayFix(places.ip, row.ip, nic.IP.IsValid() && row.ip.isSet() && nic.IP == e.Hosts[0].IP) {
		nic.IP = netip.Addr{}
	}
	if !e.mayFix(places.ip6, row.ip6, row.ip6.isSet() && nic.IP6 == e.Hosts[0].IP6) {
		nic.IP6 = netip.Addr{}
	}
	if !e.mayFix(places.mac, row.mac, row.mac.isSet() && nic.MAC == e.Hosts[0].MAC) {
		nic.MAC = ""
	}
	if places.gateway.isSet() && !places.ip.isSet() && !row.ip.isSet() && len(e.Hosts) > 0 {
		places.gateway.conflictf("a gateway needs a fixed address: add ip, or leave both to DHCP")
	}
	e.NICs, e.cards = append(e.NICs, nic), append(e.cards, places)
}

// mayFix reports whether a NIC may have its fixed IP or MAC, given that of the
// first row of `hosts:`.
func (e *entry) mayFix(onNIC, inRow field, same bool) bool {
	switch {
	case !onNIC.isSet():
	case len(e.Hosts) > 1:
		onNIC.conflictf("a fixed address fits one machine, and there are %d: give each its own under `hosts:`", len(e.Hosts))
		return false
	case inRow.isSet() && !same:
		onNIC.conflictf("`hosts:` gives the first NIC another address: remove one of them")
		return false
	}
	return true
}

// parseNICAddress returns a prefix of length 0 for an address without one.
func parseNICAddress(text string) (netip.Prefix, error) {
	host, length, hasLength := strings.Cut(text, "/")
	address, err := parseMachineAddress(host)
	if err != nil || !hasLength {
		return netip.PrefixFrom(address, 0), err
	}
	bits, err := strconv.Atoi(length)
	if err != nil || bits < 1 || bits > 32 {
		return netip.Prefix{}, fmt.Errorf("%q is not a prefix length: write one from 1 to 32, as in %s/24", clip(length), address)
	}
	return netip.PrefixFrom(address, bits), nil
}

func readHostsFile(f field) []machine {
	path := f.absolutePath()
	if path == "" {
		return nil
	}
	data, err := f.p.readNamedFile(path, maxFileSize)
	if !f.check(err) {
		return nil
	}
	records, errs := parseHostsCSV(data)
	f.report(path, errs)
	var rows []machine
	for _, r := range records {
		row := &node{parent: f.node, label: fmt.Sprintf("[row %d]", r.line), file: path, line: r.line}
		cell := func(column int) field {
			return field{&node{text: r.cells[column], parent: row, label: columnNames[column], file: path, line: r.line}, f.p, hostKeys.member(columnNames[column])}
		}
		rows = append(rows, machine{cell(nameColumn), cell(ipColumn), cell(ip6Column), cell(macColumn), cell(cpusColumn), cell(memoryColumn), cell(diskColumn), cell(roleColumn)})
	}
	return rows
}
