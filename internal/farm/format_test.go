package farm

import (
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func sampleFarm() *Farm {
	address := func(prefix, gateway string) Address {
		return Address{netip.MustParsePrefix(prefix), netip.MustParseAddr(gateway)}
	}
	network := spec.Network{Domain: "ocp.lab.internal"}
	network.DNS.Records = []spec.Record{
		{Name: "api.ocp.lab.internal.", IP: netip.MustParseAddr("10.78.0.5")}, {Name: "*.apps.ocp.lab.internal.", IP: netip.MustParseAddr("10.78.0.6")},
	}
	node := func(name, role, last string) Node {
		return Node{
			Name: name, Role: role, Installable: true, Arch: "x86_64", CPUs: 2, Memory: 8 << 30, BootMode: layout.BootUEFI, RootSerial: "system",
			BMC: &bmc.Access{URL: "https://10.78.0.1:7718" + bmc.SystemsPath + "lab." + name, Username: "lab." + name, Password: "secret"},
			// YAML 1.1 reads these as numbers unless they are quoted.
			BootMAC: "52:54:00:00:01:" + last,
			NICs: []NIC{
				{MAC: "52:54:00:00:00:" + last, Network: network, DNS: []netip.Addr{netip.MustParseAddr("10.78.0.1"), netip.MustParseAddr("fd00:78::1")},
					Addresses: []Address{address("10.78.0."+last+"/24", "10.78.0.1"), address("fd00:78::"+last+"/64", "fd00:78::1")}},
				{MAC: "52:54:00:00:01:" + last},
			},
		}
	}
	f := &Farm{"lab", []Node{node("no", "workers", "21"), node("c0", "control-plane", "11"), {Name: "bastion"}}}
	f.Nodes[1].BootMode, f.Nodes[1].RootWWN = layout.BootSecure, "0x5000c50015ea71ad"
	return f
}

func TestFormats(t *testing.T) {
	for _, format := range Formats {
		got, err := sampleFarm().Write(format, WriteOptions{})
		path := filepath.Join("testdata", format+".yaml")
		if err == nil && *update {
			err = os.WriteFile(path, got, 0o644)
		}
		want, readErr := os.ReadFile(path)
		if diff := cmp.Diff(string(want), string(got)); diff != "" || err != nil || readErr != nil {
			t.Errorf("%s: %v, %v; -update rewrites it:\n%s", path, err, readErr, diff)
		}
	}
}

func TestAFarmWithNothingToHandOn(t *testing.T) {
	f := &Farm{"lab", []Node{{Name: "bastion"}}}
	for format, want := range map[string]string{"ironic": "add `bmc: true`", "agent-config": "`blank: true`", "maas": "no format"} {
		if _, err := f.Write(format, WriteOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", format, err, want)
		}
	}
}
