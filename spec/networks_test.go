package spec

import (
	"fmt"
	"strings"
	"testing"
)

func TestNICsJoinNamedNetworksBeforeTheHosts(t *testing.T) {
	manifest := mustParse(t, `
network: {cidr6: auto}
networks:
  back: {cidr: none, cidr6: "fd00:1::/64", mtu: 9000}
  wire: {cidr: none, dhcp: false}
`+one(`nics: [{}, {network: back, ip6: "FD00:1::0021"}, {network: default}]`))
	var joined []string
	for _, nic := range manifest.Workspaces[0].NICs {
		if network := manifest.NetworkOf(nic); network != nil {
			joined = append(joined, network.Key())
		} else {
			joined = append(joined, "the host's "+nic.Network)
		}
	}
	equal(t, joined, []string{"network", "networks.back", "the host's default"})
	equal(t, manifest.Workspaces[0].NICs[1].IP6, ip("fd00:1::21"))
	equal(t, manifest.Networks[1].Mode, ModeIsolated)
}

func TestNetworkMistakes(t *testing.T) {
	var many strings.Builder
	for i := range maxNetworks + 1 {
		fmt.Fprintf(&many, "n%d: {}, ", i)
	}
	const six = `network: {cidr6: "fd00:1::/64"}`
	for _, c := range [][3]string{
		{"networks: {" + many.String() + "}", "", "the limit is 16"},
		{"networks: {a: {use: x}, b: {use: x}}", "", "networks.a joins the same network"},
		{"network: {cidr: 10.1.0.0/16}\nnetworks: {a: {cidr: 10.1.2.0/24}}", "", "overlaps the subnet of network"},
		{six + "\nnetworks: {a: {cidr6: 'fd00:1::/64'}}", "", "overlaps the subnet of network"},
		{"network: {cidr: none}", "", "no address at all"},
		{"network: {cidr6: 10.0.0.0/24}", "", "not an IPv6 subnet"},
		{"network: {cidr6: 'fd00::/48'}", "", "did you mean fd00::/64"},
		{"network: {cidr6: 'fd00::1/64'}", "", "did you mean fd00::/64"},
		{"network: {cidr6: 'fe80::/64'}", "", "link-local"},
		{"", `nics: [{ip6: "fd00:1::5"}]`, "add `cidr6: fd00:1::/64`"},
		{six, `nics: [{ip6: "fd00:2::5"}]`, "outside the subnet"},
		{six, `nics: [{ip6: "fd00:1::1"}]`, "the gateway"},
		{six, `nics: [{ip6: "fd00:1::ffff:5"}]`, "without a reservation"},
		{six, `nics: [{bridge: br0, ip6: "fd00:1::5"}]`, "only on a network of the project's own"},
		{"network: {boot: pxelinux.0}", "", "needs a server"},
		{"network: {boot: 'ftp://a/b'}", "", "not a URL that iPXE can fetch"},
		{`network: {boot: "http://a/b,c"}`, "", "DHCP cannot pass"},
		{`network: {boot: {file: "a\ndhcp-script=/x", server: 10.0.0.1}}`, "", "DHCP cannot pass"},
		{`network: {boot: {file: "tag:x", server: 10.0.0.1}}`, "", "DHCP cannot pass"},
		{`network: {boot: {file: a, tftp_root: "/a,b"}}`, "", "dnsmasq cannot serve"},
		{"network: {boot: 'http://a/b'}", "firmware: uefi, boot: [disk, network]", "add `uefi_file: ipxe.efi`"},
		{"network: {cidr: none, cidr6: auto, boot: 'http://a/b'}", "boot: [disk, network]", "boots only over IPv4"},
	} {
		t.Run(c[2], func(t *testing.T) {
			_, err := Parse([]byte(c[0]+"\n"+one(c[1])), inline)
			wantErrors(t, err, c[2])
		})
	}
}
