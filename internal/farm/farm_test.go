package farm

import (
	"fmt"
	"testing"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// readNode lays the manifest's first machine out, and reads it back from its XML.
func readNode(t *testing.T, text string) Node {
	t.Helper()
	manifest, err := spec.Parse([]byte(text), "/virtspace.yaml")
	if err != nil {
		t.Fatal(err)
	}
	pool := layout.Pool{Name: "p", Path: "/p"}
	built, err := layout.Build(manifest, layout.Facts{
		Project: "lab", Arch: spec.AMD64, Pool: pool, Logs: layout.LogPool, HashKeys: map[string]layout.HashKey{pool.Path: make(layout.HashKey, layout.HashKeySize)},
		NewID: func(string) string { return "0123456789ab" },
	})
	if err != nil {
		t.Fatal(err)
	}
	m, err := state.MachineOf(&libvirt.Domain{Config: built.Machines[0].Domain})
	if err != nil {
		t.Fatal(err)
	}
	s := new(state.Survey)
	for _, network := range built.Networks {
		s.Networks = append(s.Networks, &libvirt.Network{Config: network})
	}
	return nodeOf(m, s)
}

func TestTheClustersNetworkWithItsRouterAndNameServers(t *testing.T) {
	const own, provisioning = "network: {cidr: 10.1.0.0/24}\n", "prov: {mode: isolated, cidr: 10.2.0.0/24, boot: {script: 'http://10.2.0.1/a'}}"
	for _, c := range []struct{ name, networks, nics, want string }{
		{"provisioning comes first", own + "networks: {" + provisioning + "}", "{network: prov}, {ip: 10.1.0.9}", "10.1.0.9/24 via 10.1.0.1, [10.1.0.1]"},
		{
			"both are named and isolated", "networks: {" + provisioning + ", main: {mode: isolated, cidr: 10.3.0.0/24}}",
			"{network: prov}, {network: main, ip: 10.3.0.9}", "10.3.0.9/24 via invalid IP, [10.3.0.1]",
		},
		{
			"one has the api record", own + "networks: {main: {cidr: 10.3.0.0/24, dns: {records: [{name: api, ip: 10.3.0.5}]}}}",
			"{}, {network: main, ip: 10.3.0.9}", "10.3.0.9/24 via 10.3.0.1, [10.3.0.1]",
		},
		{
			"without DHCP", "network: {cidr: 10.1.0.0/24, dhcp: false}",
			"{ip: 10.1.0.9, gateway: 10.1.0.254, dns: [10.1.0.53, 10.1.0.54]}", "10.1.0.9/24 via 10.1.0.254, [10.1.0.53 10.1.0.54]",
		},
		{"other name servers", own, "{ip: 10.1.0.9, dns: [10.1.0.53]}", "10.1.0.9/24 via 10.1.0.1, [10.1.0.53]"},
		{"a bridge", own, "{}, {bridge: br0, ip: 192.168.1.20/23, gateway: 192.168.1.1, dns: [192.168.1.2]}", "192.168.1.20/23 via 192.168.1.1, [192.168.1.2]"},
	} {
		main := readNode(t, c.networks+"\nworkspaces: {node: {blank: true, nics: ["+c.nics+"]}}").main()
		if len(main.Addresses) != 1 {
			t.Errorf("%s: got %+v", c.name, main)
		} else if got := fmt.Sprintf("%s via %s, %s", main.Addresses[0].Prefix, main.Addresses[0].Router, main.DNS); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
