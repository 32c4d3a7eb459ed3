package layout

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

const (
	egressFilterPrefix = "virtspace-internet-only-"
	// EgressFilterName is the nwfilter behind `egress: internet-only`. All projects share it.
	EgressFilterName = egressFilterPrefix + "2"
)

// Fence is what the filter depends on, apart from the project's subnet.
type Fence struct {
	// Host has the host's own addresses, and the subnets of its links.
	Host []netip.Prefix
	// Allowed are the exceptions of each network, by its Name, with their own names resolved.
	Allowed map[string][]spec.Allowance
	// Tracked says that the host passes bridged packets through iptables, which tells a reply from a new connection.
	Tracked bool
}

// fence is a Fence as it is for one NIC.
type fence struct {
	Fence
	exceptions []spec.Allowance
}

// PortRange is the ports from First to Last.
type PortRange struct{ First, Last uint16 }

// loginPorts are the only ones on the host that a guest's SSH server may answer where connections
// are not tracked. They lie above those that Linux gives out, so no service is there by chance.
var loginPorts = PortRange{65280, 65535}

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
  <rule action='accept' direction='out' priority='110'><ip dstipaddr='$GATEWAY' protocol='tcp' srcportstart='22' dstportstart='$LOGIN_FIRST' dstportend='$LOGIN_LAST'/></rule>
  <rule action='accept' direction='out' priority='115'><ip dstipaddr='$ALLOWED[@2]' dstipmask='$ALLOWED_BITS[@2]'/></rule>
  <rule action='accept' direction='out' priority='115'><ip dstipaddr='$SERVICE[@3]' dstipmask='$SERVICE_BITS[@3]' protocol='tcp' dstportstart='$SERVICE_FIRST[@3]' dstportend='$SERVICE_LAST[@3]'/></rule>
  <rule action='accept' direction='out' priority='115'><ip dstipaddr='$SERVICE[@3]' dstipmask='$SERVICE_BITS[@3]' protocol='udp' dstportstart='$SERVICE_FIRST[@3]' dstportend='$SERVICE_LAST[@3]'/></rule>
  <rule action='drop' direction='out' priority='120'><ip dstipaddr='$GATEWAY'/></rule>
  <rule action='drop' direction='out' priority='120'><ip dstipaddr='$BROADCAST'/></rule>
  <rule action='accept' direction='out' priority='130'><ip dstipaddr='$SUBNET' dstipmask='$SUBNET_BITS'/></rule>
  <rule action='drop' direction='out' priority='140'><ip dstipaddr='$BLOCKED[@1]' dstipmask='$BLOCKED_BITS[@1]'/></rule>
  <rule action='accept' direction='out' priority='150'><mac protocolid='ipv4'/></rule>
  <rule action='drop' direction='out' priority='160'><mac/></rule>
  <rule action='drop' direction='out' priority='170'><tcp dstipaddr='$GATEWAY' srcportstart='22' state='NEW'/></rule>
`

// EgressFilter returns the filter's XML. It is constant text: what differs between guests is a parameter.
func EgressFilter() string { return filterXML(EgressFilterName, egressRules) }

func filterXML(name, rules string) string {
	return "<filter name='" + name + "' chain='root'><uuid>" + derivedUUID(name) + "</uuid>" + rules + "</filter>"
}

// nowhere stands in each list of exceptions, since libvirt takes no empty one. No host routes or answers it.
var nowhere = netip.MustParsePrefix("240.0.0.1/32")

type filterParameters []libvirtxml.DomainInterfaceFilterParam

func (p *filterParameters) add(name, value string) {
	*p = append(*p, libvirtxml.DomainInterfaceFilterParam{Name: name, Value: value})
}

func (p *filterParameters) addSubnet(name string, prefix netip.Prefix) {
	p.add(name, prefix.Addr().String())
	p.add(name+"_BITS", strconv.Itoa(prefix.Bits()))
}

func (p *filterParameters) addPorts(name string, ports PortRange) {
	p.add(name+"_FIRST", strconv.Itoa(int(ports.First)))
	p.add(name+"_LAST", strconv.Itoa(int(ports.Last)))
}

// addExceptions adds those of one family. none is of that family, and stands for an empty list.
func (p *filterParameters) addExceptions(suffix string, none netip.Prefix, exceptions []spec.Allowance) {
	for _, allowed := range append([]spec.Allowance{{Subnet: none}, {Subnet: none, FirstPort: 1, LastPort: 1}}, exceptions...) {
		switch {
		case allowed.Subnet.Addr().Is6() != none.Addr().Is6():
		case allowed.FirstPort == 0:
			p.addSubnet("ALLOWED"+suffix, allowed.Subnet)
		default:
			p.addSubnet("SERVICE"+suffix, allowed.Subnet)
			p.addPorts("SERVICE"+suffix, PortRange{allowed.FirstPort, allowed.LastPort})
		}
	}
}

func egressReference(nic NIC, fence fence) *libvirtxml.DomainInterfaceFilterRef {
	var p filterParameters
	subnet := cmp.Or(nic.Subnet, noSubnet)
	p.add("GATEWAY", subnet.Addr().Next().String())
	p.add("BROADCAST", offset(subnet.Addr(), 1<<(32-subnet.Bits())-1).String())
	p.addSubnet("SUBNET", subnet)
	p.addPorts("LOGIN", map[bool]PortRange{false: loginPorts, true: {1, 65535}}[fence.Tracked])
	var blocked []netip.Prefix
	for _, text := range notInternet {
		blocked = append(blocked, netip.MustParsePrefix(text))
	}
	for _, own := range fence.Host {
		if own.Addr().Is4() && !slices.ContainsFunc(blocked, func(p netip.Prefix) bool { return p.Bits() <= own.Bits() && p.Contains(own.Addr()) }) {
			blocked = append(blocked, own)
		}
	}
	for _, prefix := range blocked {
		p.addSubnet("BLOCKED", prefix)
	}
	p.addExceptions("", nowhere, fence.exceptions)
	if !nic.Subnet6.IsValid() {
		return &libvirtxml.DomainInterfaceFilterRef{Filter: EgressFilterName, Parameters: p}
	}
	p.addIPv6(nic.Subnet6, fence)
	return &libvirtxml.DomainInterfaceFilterRef{Filter: EgressFilter6Name, Parameters: p}
}

// restrictEgress filters every NIC or none: the manifest allows no mixture.
func (m *Machine) restrictEgress(networks projectNetworks, general Fence) {
	// The rule that tells a reply from a new connection is only for IPv4.
	general.Tracked = general.Tracked && !slices.ContainsFunc(m.Record.NICs, func(nic NIC) bool { return nic.Subnet6.IsValid() })
	for i, nic := range m.Record.NICs {
		if n := networks.holding(nic); n != nil && n.InternetOnly && (nic.Subnet.IsValid() || nic.Subnet6.IsValid()) {
			m.Domain.Devices.Interfaces[i].FilterRef = egressReference(nic, n.fenceFor(m.Record, general))
		}
	}
}

// filtersOf has the parameters of each filtered NIC.
func filtersOf(d *libvirtxml.Domain) (filters []map[string][]string) {
	for _, nic := range d.Devices.Interfaces {
		if nic.FilterRef != nil && strings.HasPrefix(nic.FilterRef.Filter, egressFilterPrefix) {
			values := map[string][]string{}
			for _, parameter := range nic.FilterRef.Parameters {
				values[parameter.Name] = append(values[parameter.Name], parameter.Value)
			}
			filters = append(filters, values)
		}
	}
	return filters
}

// egressParameters are those of the first filtered NIC. They are nil for a domain without the filter.
func egressParameters(d *libvirtxml.Domain) map[string][]string { return append(filtersOf(d), nil)[0] }

// LoginPortsOf says which of the host's ports a login to the guest must come from. It is zero if any will do.
func LoginPortsOf(d *libvirtxml.Domain) PortRange {
	if slices.Contains(egressParameters(d)["LOGIN_FIRST"], strconv.Itoa(int(loginPorts.First))) {
		return loginPorts
	}
	return PortRange{}
}

// FieldEgress is the field of a Change to the filter.
const FieldEgress = "network.egress"

// SameFence reports that two domains' filters differ in nothing but their exceptions.
func SameFence(a, b *libvirtxml.Domain) bool {
	return slices.EqualFunc(filtersOf(a), filtersOf(b), func(some, others map[string][]string) bool {
		for _, values := range []map[string][]string{some, others} {
			maps.DeleteFunc(values, func(name string, _ []string) bool {
				return strings.HasPrefix(name, "ALLOWED") || strings.HasPrefix(name, "SERVICE")
			})
		}
		return maps.EqualFunc(some, others, slices.Equal)
	})
}

// Refiltered returns the running domain's filtered NICs with want's exceptions, or nil if more than those differ.
func Refiltered(live, want *libvirtxml.Domain) (nics []libvirtxml.DomainInterface) {
	if !SameFence(live, want) {
		return nil
	}
	for _, nic := range live.Devices.Interfaces {
		for _, wanted := range want.Devices.Interfaces {
			if nic.FilterRef != nil && nic.MAC != nil && nic.MAC.Address == wanted.MAC.Address {
				nic.FilterRef = wanted.FilterRef
				nics = append(nics, nic)
			}
		}
	}
	return nics
}

func describeEgress(d ownedDomain) string {
	var filters []string
	for _, values := range filtersOf(d.Domain) {
		filters = append(filters, describeFilter(values))
	}
	return cmp.Or(strings.Join(slices.Compact(filters), "; "), "all")
}

// describeFilter names the gateway too, since a filter for an old subnet would cut the guest off.
func describeFilter(values map[string][]string) string {
	at := func(name string, i int) string { return append(values[name], make([]string, i+1)...)[i] }
	gateways := slices.DeleteFunc(slices.Concat(values["GATEWAY"], values["GATEWAY6"]), func(address string) bool { return address == nowhere.Addr().String() })
	parts := []string{"internet-only", "through " + strings.Join(gateways, " and "), "logins from any port"}
	if first := at("LOGIN_FIRST", 0); first != "" {
		parts[2] = "logins from port " + first + " up"
	}
	for _, list := range []string{"ALLOWED", "SERVICE", "ALLOWED6", "SERVICE6"} {
		for i, address := range values[list] {
			if address != nowhere.Addr().String() && address != nowhere6.Addr().String() {
				ports := strings.TrimSuffix(":"+at(list+"_FIRST", i)+"-"+at(list+"_LAST", i), ":-")
				parts = append(parts, "and "+address+"/"+at(list+"_BITS", i)+ports)
			}
		}
	}
	return strings.Join(parts, ", ")
}
