package layout_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGuestsNetworkConfig(t *testing.T) {
	const house = `<network><name>house</name><ip address="10.9.0.1" prefix="16"/></network>`
	eth := func(number, rest string) string { return `{"type":"physical","name":"eth` + number + `"` + rest + "}" }
	static := func(rest string) string { return `,"subnets":[{"type":"static","address":` + rest + "}]" }
	for nics, want := range map[string]string{
		"{}":                        "",
		"{bridge: br0}":             "",
		"{ip: 10.5.0.9}":            "", // DHCP gives it
		"{dns: 9.9.9.9, mtu: 1400}": eth("0", `,"mtu":1400,"subnets":[{"type":"dhcp","dns_nameservers":["9.9.9.9"]}]`),
		"{bridge: br0, ip: 192.168.1.20/24, gateway: 192.168.1.1, dns: [192.168.1.2]}": eth("0", static(`"192.168.1.20/24","gateway":"192.168.1.1","dns_nameservers":["192.168.1.2"]`)),
		"{bridge: br0, vlan: 7, mtu: 9000}": eth("0", `,"mtu":9000`) +
			`,{"type":"vlan","name":"eth0.7","mtu":9000,"vlan_link":"eth0","vlan_id":7,"subnets":[{"type":"dhcp"}]}`,
		"{network: house, ip: 10.9.3.4}": eth("0", static(`"10.9.3.4/16","gateway":"10.9.0.1","dns_nameservers":["10.9.0.1"]`)),
		// One NIC has the default route.
		"{}, {network: house, ip: 10.9.3.4}": eth("0", `,"subnets":[{"type":"dhcp"}]`) + "," + eth("1", static(`"10.9.3.4/16","dns_nameservers":["10.9.0.1"]`)),
		"{}, {bridge: br0, ip: 192.168.1.20/24, gateway: 192.168.1.1}": eth("0", `,"subnets":[{"type":"dhcp","metric":2000}]`) + "," +
			eth("1", static(`"192.168.1.20/24","gateway":"192.168.1.1"`)),
	} {
		m := build(t, "workspaces: {dev: {nics: ["+nics+"]}}", hostWithNetwork(t, house)).Machines[0]
		var got bytes.Buffer
		if want != "" {
			want = `{"version":1,"config":[` + want + "]}"
		}
		if err := json.Compact(&got, m.NetworkConfig); err != nil && m.NetworkConfig != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, regexp.MustCompile(`,"mac_address":"[^"]*"`).ReplaceAllString(got.String(), "")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", nics, diff)
		}
		for i, nic := range m.Record.NICs {
			if match := `"eth` + string(rune('0'+i)) + `","mac_address":"` + nic.MAC; want != "" && !bytes.Contains(got.Bytes(), []byte(match)) {
				t.Errorf("%s: want %s in %s", nics, match, &got)
			}
		}
	}
}
