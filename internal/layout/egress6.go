package layout

import "net/netip"

// EgressFilter6Name is the nwfilter for a network with IPv6. The other one drops all of that.
const EgressFilter6Name = EgressFilterName + "-ipv6"

// egressRules6 come before the last drop of egressRules. The internet is 2000::/3, less the host's own subnets.
const egressRules6 = `
  <rule action='accept' direction='out' priority='151'><ipv6 protocol='icmpv6' type='133'/></rule>
  <rule action='accept' direction='out' priority='151'><ipv6 protocol='icmpv6' type='135' typeend='136'/></rule>
  <rule action='accept' direction='out' priority='151'><ipv6 dstipaddr='ff02::1:2' protocol='udp' dstportstart='547'/></rule>
  <rule action='accept' direction='out' priority='151'><ipv6 dstipaddr='fe80::' dstipmask='10' protocol='udp' dstportstart='53'/></rule>
  <rule action='accept' direction='out' priority='151'><ipv6 dstipaddr='fe80::' dstipmask='10' protocol='tcp' dstportstart='53'/></rule>
  <rule action='accept' direction='out' priority='151'><ipv6 dstipaddr='$GATEWAY6' protocol='udp' dstportstart='53'/></rule>
  <rule action='accept' direction='out' priority='151'><ipv6 dstipaddr='$GATEWAY6' protocol='tcp' dstportstart='53'/></rule>
  <rule action='accept' direction='out' priority='151'><ipv6 dstipaddr='$GATEWAY6' protocol='tcp' srcportstart='22' dstportstart='$LOGIN_FIRST' dstportend='$LOGIN_LAST'/></rule>
  <rule action='accept' direction='out' priority='152'><ipv6 dstipaddr='$ALLOWED6[@5]' dstipmask='$ALLOWED6_BITS[@5]'/></rule>
  <rule action='accept' direction='out' priority='152'><ipv6 dstipaddr='$SERVICE6[@6]' dstipmask='$SERVICE6_BITS[@6]' protocol='tcp' dstportstart='$SERVICE6_FIRST[@6]' dstportend='$SERVICE6_LAST[@6]'/></rule>
  <rule action='accept' direction='out' priority='152'><ipv6 dstipaddr='$SERVICE6[@6]' dstipmask='$SERVICE6_BITS[@6]' protocol='udp' dstportstart='$SERVICE6_FIRST[@6]' dstportend='$SERVICE6_LAST[@6]'/></rule>
  <rule action='drop' direction='out' priority='153'><ipv6 dstipaddr='$GATEWAY6'/></rule>
  <rule action='drop' direction='out' priority='153'><ipv6 dstipaddr='$SUBNET6'/></rule>
  <rule action='accept' direction='out' priority='154'><ipv6 dstipaddr='$SUBNET6' dstipmask='$SUBNET6_BITS'/></rule>
  <rule action='drop' direction='out' priority='155'><ipv6 dstipaddr='$BLOCKED6[@4]' dstipmask='$BLOCKED6_BITS[@4]'/></rule>
  <rule action='accept' direction='out' priority='156'><ipv6 dstipaddr='2000::' dstipmask='3'/></rule>
`

// EgressFilter6 returns that filter's XML.
func EgressFilter6() string { return filterXML(EgressFilter6Name, egressRules+egressRules6) }

var (
	internet6 = netip.MustParsePrefix("2000::/3")
	// nowhere6 is in the prefix for discarding.
	nowhere6 = netip.MustParsePrefix("100::1/128")
	// noSubnet stands in for the IPv4 subnet of a network that has none.
	noSubnet = netip.MustParsePrefix("240.0.0.0/30")
)

func (p *filterParameters) addIPv6(subnet netip.Prefix, fence fence) {
	p.add("GATEWAY6", subnet.Addr().Next().String())
	p.addSubnet("SUBNET6", subnet)
	p.addSubnet("BLOCKED6", nowhere6)
	for _, own := range fence.Host {
		if internet6.Overlaps(own) {
			p.addSubnet("BLOCKED6", own)
		}
	}
	p.addExceptions("6", nowhere6, fence.exceptions)
}
