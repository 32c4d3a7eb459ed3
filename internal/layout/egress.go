package layout

import (
	"net/netip"
	"slices"
	"strconv"

	"libvirt.org/go/libvirtxml"
)

// EgressFilterName is the nwfilter behind `egress: internet-only`. All projects share it.
const EgressFilterName = "virtspace-internet-only-1"

// notInternet are the private, shared, local and multicast ranges.
var notInternet = []string{"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3"}

// egressRules come in two layers. Those for ebtables hold whatever the host's
// settings. The last needs connection tracking on bridges, and keeps root in the
// guest from passing for an SSH server's replies.
const egressRules = `
  <rule action='accept' direction='out' priority='100'><mac protocolid='arp'/></rule>
  <rule action='accept' direction='out' priority='110'><ip dstipaddr='255.255.255.255' protocol='udp' dstportstart='67'/></rule>
  <rule action='accept' direction='out' priority='110'><ip dstipaddr='$GATEWAY' protocol='udp' dstportstart='67'/></rule>
  <rule action='accept' direction='out' priority='110'><ip dstipaddr='$GATEWAY' protocol='udp' dstportstart='53'/></rule>
  <rule action='accept' direction='out' priority='110'><ip dstipaddr='$GATEWAY' protocol='tcp' dstportstart='53'/></rule>
  <rule action='accept' direction='out' priority='110'><ip dstipaddr='$GATEWAY' protocol='tcp' srcportstart='22'/></rule>
  <rule action='drop' direction='out' priority='120'><ip dstipaddr='$GATEWAY'/></rule>
  <rule action='drop' direction='out' priority='120'><ip dstipaddr='$BROADCAST'/></rule>
  <rule action='accept' direction='out' priority='130'><ip dstipaddr='$SUBNET' dstipmask='$SUBNET_BITS'/></rule>
  <rule action='drop' direction='out' priority='140'><ip dstipaddr='$BLOCKED[@1]' dstipmask='$BLOCKED_BITS[@1]'/></rule>
  <rule action='accept' direction='out' priority='150'><mac protocolid='ipv4'/></rule>
  <rule action='drop' direction='out' priority='160'><mac/></rule>
  <rule action='drop' direction='out' priority='170'><tcp dstipaddr='$GATEWAY' srcportstart='22' state='NEW'/></rule>
`

// EgressFilter returns the filter's XML. It is constant text: what differs between guests is a parameter.
func EgressFilter() string {
	return "<filter name='" + EgressFilterName + "' chain='root'><uuid>" + derivedUUID(EgressFilterName) + "</uuid>" + egressRules + "</filter>"
}

// egressReference also blocks those of the host's links that have public addresses.
func egressReference(subnet netip.Prefix, links []netip.Prefix) *libvirtxml.DomainInterfaceFilterRef {
	reference := &libvirtxml.DomainInterfaceFilterRef{Filter: EgressFilterName}
	add := func(name, value string) {
		reference.Parameters = append(reference.Parameters, libvirtxml.DomainInterfaceFilterParam{Name: name, Value: value})
	}
	add("GATEWAY", subnet.Addr().Next().String())
	add("BROADCAST", offset(subnet.Addr(), 1<<(32-subnet.Bits())-1).String())
	add("SUBNET", subnet.Addr().String())
	add("SUBNET_BITS", strconv.Itoa(subnet.Bits()))
	var blocked []netip.Prefix
	for _, text := range notInternet {
		blocked = append(blocked, netip.MustParsePrefix(text))
	}
	for _, link := range links {
		if !slices.ContainsFunc(blocked, func(p netip.Prefix) bool { return p.Bits() <= link.Bits() && p.Contains(link.Addr()) }) {
			blocked = append(blocked, link)
		}
	}
	for _, prefix := range blocked {
		add("BLOCKED", prefix.Addr().String())
		add("BLOCKED_BITS", strconv.Itoa(prefix.Bits()))
	}
	return reference
}

// restrictEgress filters every NIC: the manifest allows none off the project's network then.
func (m *Machine) restrictEgress(links []netip.Prefix) {
	for i, nic := range m.Record.NICs {
		if nic.Subnet.IsValid() {
			m.Domain.Devices.Interfaces[i].FilterRef = egressReference(nic.Subnet, links)
		}
	}
}

// describeEgress names the gateway too, since a filter for an old subnet would cut the guest off.
func describeEgress(d *libvirtxml.Domain) string {
	for _, nic := range d.Devices.Interfaces {
		if nic.FilterRef == nil || nic.FilterRef.Filter != EgressFilterName {
			continue
		}
		for _, parameter := range nic.FilterRef.Parameters {
			if parameter.Name == "GATEWAY" {
				return "internet-only, through " + parameter.Value
			}
		}
	}
	return "all"
}
