package layout

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

const (
	familyIPv6     = "ipv6"
	wildcardOption = "address=/"
	// dynamicAddresses6 is how many clients without a reservation DHCPv6 serves.
	dynamicAddresses6 = 0x1000
)

// ownXML is nil unless a machine that exists, or is about to, is on the network.
func (n *projectNetwork) ownXML(seats []*seat) *libvirtxml.Network {
	var entries []Entry
	used := false
	for _, seat := range seats {
		if seat.selected || seat.record != nil {
			entries = append(entries, n.machineEntries(seat)...)
			used = used || slices.ContainsFunc(seat.nics, func(nic NIC) bool { return nic.Network == n.name })
		}
	}
	if !used || !n.own() {
		return nil
	}
	network := &libvirtxml.Network{
		Name:     n.name,
		UUID:     derivedUUID("network", n.key),
		Metadata: &libvirtxml.NetworkMetadata{XML: marshal(n.record())},
		// With STP, a new port would drop the guest's first seconds of traffic.
		Bridge: &libvirtxml.NetworkBridge{Name: bridgeName(n.key), STP: "off"},
		MAC:    &libvirtxml.NetworkMAC{Address: derivedMAC("bridge", n.key)},
		IPs:    n.hostAddresses(),
	}
	if n.existing != nil {
		network.UUID = n.existing.UUID
	}
	if n.MTU != 0 {
		network.MTU = &libvirtxml.NetworkMTU{Size: uint(n.MTU)}
	}
	network.Forward = ForwardFor(network, n.Mode)
	if n.NoDHCP { // libvirt then starts no dnsmasq, so another can have its ports
		network.DNS = &libvirtxml.NetworkDNS{Enable: "no"}
		return network
	}
	network.Domain, network.DNS = &libvirtxml.NetworkDomain{Name: n.domain, LocalOnly: "yes"}, new(libvirtxml.NetworkDNS)
	var forwarders []string
	for _, forwarder := range n.DNS.Forwarders {
		forwarders = append(forwarders, forwarder.String())
	}
	options := append(n.wildcardOptions(), n.bootOptions()...)
	if n.subnet6.IsValid() {
		options = append(options, serverDUIDOption(n.gateway6()))
	}
	Resolver{forwarders, options}.Into(network)
	setEntries(network, mergeDNS(append(entries, n.recordEntries()...)))
	return network
}

// ForwardFor is nil for an isolated network.
func ForwardFor(network *libvirtxml.Network, mode spec.NetworkMode) *libvirtxml.NetworkForward {
	switch {
	case mode == spec.ModeIsolated:
		return nil
	case mode == spec.ModeNAT && Gateway6Of(network).IsValid(): // libvirt would only route IPv6
		return &libvirtxml.NetworkForward{Mode: string(mode), NAT: &libvirtxml.NetworkForwardNAT{IPv6: "yes"}}
	}
	return &libvirtxml.NetworkForward{Mode: string(mode)}
}

func (n *projectNetwork) hostAddresses() (ips []libvirtxml.NetworkIP) {
	if n.subnet.IsValid() {
		// There is no dynamic range: every address is reserved for its MAC.
		ip := libvirtxml.NetworkIP{Address: n.gateway.String(), Prefix: uint(n.subnet.Bits())}
		if n.subnet.Bits()%8 == 0 && !n.NoDHCP { // libvirt makes reverse zones of whole octets only
			ip.LocalPtr = "yes"
		}
		if n.Boot.TFTPRoot != "" {
			ip.TFTP = &libvirtxml.NetworkTFTP{Root: n.Boot.TFTPRoot}
		}
		ips = append(ips, ip)
	}
	if n.subnet6.IsValid() {
		ip := libvirtxml.NetworkIP{Family: familyIPv6, Address: n.gateway6().String(), Prefix: uint(n.subnet6.Bits())}
		// A reservation is for a DUID made of the MAC. Firmware, and a guest at its first boot, have another.
		if block := spec.DynamicBlock(n.subnet6).Addr(); !n.NoDHCP {
			ip.LocalPtr = "yes"
			ip.DHCP = &libvirtxml.NetworkDHCP{Ranges: []libvirtxml.NetworkDHCPRange{{Start: block.Next().String(), End: offset(block, dynamicAddresses6).String()}}}
		}
		ips = append(ips, ip)
	}
	return ips
}

func (n *projectNetwork) wildcardOptions() (options []string) {
	for _, record := range n.DNS.Records {
		if zone, wild := strings.CutPrefix(n.qualify(record.Name), "*."); wild {
			options = append(options, fmt.Sprintf("%s%s/%s", wildcardOption, zone, record.IP))
		}
	}
	return options
}

// bootOptions give iPXE the script, and any other firmware its file, which may be iPXE.
func (n *projectNetwork) bootOptions() (options []string) {
	boot, unlessIPXE, server := n.Boot, "", ""
	addIf := func(applies bool, lines ...string) {
		if applies {
			options = append(options, lines...)
		}
	}
	if boot.Script != "" {
		options, unlessIPXE = []string{"dhcp-userclass=set:ipxe,iPXE"}, "tag:!ipxe,"
	}
	if boot.Server.Is4() {
		server = ",," + boot.Server.String()
	}
	files4 := n.subnet.IsValid() && !boot.Server.Is6()
	addIf(n.subnet.IsValid() && boot.Script != "", "dhcp-boot=tag:ipxe,"+boot.Script)
	for _, architecture := range []string{"7", "9", "11"} { // x86-64 under both its numbers, and arm64
		addIf(files4 && boot.File+boot.UEFIFile != "", "dhcp-match=set:uefi,option:client-arch,"+architecture)
	}
	addIf(files4 && boot.File != "", "dhcp-boot="+unlessIPXE+"tag:!uefi,"+boot.File+server)
	addIf(files4 && boot.UEFIFile != "", "dhcp-boot="+unlessIPXE+"tag:uefi,"+boot.UEFIFile+server)
	if n.subnet6.IsValid() {
		addIf(boot.Script != "", "dhcp-option=tag:ipxe,option6:bootfile-url,"+boot.Script)
		addIf(boot.UEFIFile != "" && !boot.Server.Is4(),
			fmt.Sprintf("dhcp-option=%soption6:bootfile-url,tftp://[%s]/%s", unlessIPXE, cmp.Or(boot.Server, n.gateway6()), boot.UEFIFile))
		addIf(boot.TFTPRoot != "" && !n.subnet.IsValid(), "enable-tftp", "tftp-root="+boot.TFTPRoot) // libvirt takes <tftp> only under IPv4
	}
	return options
}

// OptionsOf lists the lines that a network gives to dnsmasq.
func OptionsOf(network *libvirtxml.Network) (options []string) {
	for _, option := range cmp.Or(network.DnsmasqOptions, new(libvirtxml.NetworkDnsmasqOptions)).Option {
		options = append(options, option.Value)
	}
	return options
}

// NetworkSpecOf reads one of a project's own networks back, less the entries of its machines.
func NetworkSpecOf(network *libvirtxml.Network, machines []Record) spec.Network {
	record := networkRecordOf(network)
	read := spec.Network{
		Name: record.Name, Mode: spec.ModeIsolated, CIDR: SubnetOf(network), CIDR6: Gateway6Of(network).Masked(), NoDHCP: !ServesNames(network),
		Boot: spec.NetworkBoot{Script: record.BootScript, File: record.BootFile, UEFIFile: record.BootUEFIFile, TFTPRoot: record.TFTPRoot},
	}
	read.NoIPv4, read.IPv6 = !read.CIDR.IsValid(), read.CIDR6.IsValid()
	read.Boot.Server, _ = netip.ParseAddr(record.BootServer) // there may be none
	if network.Forward != nil {
		read.Mode = cmp.Or(spec.NetworkMode(network.Forward.Mode), spec.ModeNAT)
	}
	if network.Domain != nil {
		read.Domain = network.Domain.Name
	}
	if network.MTU != nil {
		read.MTU = int(network.MTU.Size)
	}
	add := func(name, address string) {
		if ip, err := netip.ParseAddr(address); err == nil {
			read.DNS.Records = append(read.DNS.Records, spec.Record{Name: strings.TrimSuffix(name, ".") + ".", IP: ip})
		}
	}
	entries := EntriesOf(network)
	for _, record := range machines {
		entries = WithoutMachine(entries, record)
	}
	for _, entry := range slices.DeleteFunc(entries, func(e Entry) bool { return e.MAC != "" }) {
		for name := range strings.FieldsSeq(entry.Names) {
			add(name, entry.IP)
		}
	}
	for _, option := range OptionsOf(network) {
		if wildcard, is := strings.CutPrefix(option, wildcardOption); is {
			zone, address, _ := strings.Cut(wildcard, "/")
			add("*."+zone, address)
		}
	}
	for _, forwarder := range cmp.Or(network.DNS, new(libvirtxml.NetworkDNS)).Forwarders {
		if ip, err := netip.ParseAddr(forwarder.Addr); err == nil {
			read.DNS.Forwarders = append(read.DNS.Forwarders, ip)
		}
	}
	return read
}

// ServesNames is false of a network with `dhcp: false`.
func ServesNames(network *libvirtxml.Network) bool {
	return network.DNS == nil || network.DNS.Enable != "no"
}

// SubnetsText lists a network's subnets for a plan.
func SubnetsText(network *libvirtxml.Network) string {
	var subnets []string
	for _, gateway := range []netip.Prefix{GatewayOf(network), Gateway6Of(network)} {
		if gateway.IsValid() {
			subnets = append(subnets, gateway.Masked().String())
		}
	}
	return cmp.Or(strings.Join(subnets, ", "), "no subnet")
}
