package layout_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/layout"
)

const cluster = `
network:
  domain: ocp.example
  dns:
    forwarders: [192.0.2.53]
    records:
      - {name: api, ip: 10.77.0.5}
      - {name: api-int.ocp.example, ip: 10.77.0.5}
      - {name: "*.apps", ip: 10.77.0.6}
      - {name: registry.elsewhere., ip: 10.77.0.21}
workspaces:
  worker: {discovery_iso: ./cluster.iso, hosts: [[10.77.0.21, "52:54:00:aa:00:21", worker0]]}
  web: {count: 2}
`

// The derived names and addresses in these files are on users' hosts: they must not change.
func TestNetworksAsLibvirtGetsThem(t *testing.T) {
	for name, manifest := range map[string]string{
		"network-cluster.xml":  cluster,
		"network-default.xml":  "workspaces: {dev: {}}",
		"network-isolated.xml": "network: {mode: isolated, cidr: 10.1.0.0/28}\nworkspaces: {dev: {nics: [{}, {}]}}",
	} {
		text, err := build(t, manifest, emptyHost()).Networks[0].Marshal()
		if err != nil {
			t.Fatal(err)
		}
		golden(t, name, text+"\n")
	}
}

func TestAMachineTakesOnlyItsOwnEntriesAway(t *testing.T) {
	built := build(t, cluster, emptyHost())
	before := layout.EntriesOf(built.Networks[0])
	after := layout.WithoutMachine(before, built.Machines[0].Record)
	got := fmt.Sprint(layout.Without(before, after), layout.Without(after, before))
	if want := "[worker0 10.77.0.21 52:54:00:aa:00:21 worker0.ocp.example worker0 registry.elsewhere 10.77.0.21] [registry.elsewhere 10.77.0.21]"; got != want {
		t.Errorf("removed and added:\n got %s\nwant %s", got, want)
	}
}

func TestRegisteringOnAnothersNetwork(t *testing.T) {
	facts := hostWithNetwork(t, `<network><name>theirs</name><domain name="lan"/>
		<dns><host ip="10.0.0.9"><hostname>nas.lan</hostname></host></dns>
		<ip address="10.0.0.1" prefix="24"><dhcp>
			<range start="10.0.0.100" end="10.0.0.200"/><host mac="52:54:00:BB:00:09" ip="10.0.0.9"/>
		</dhcp></ip></network>`)
	facts.Leases = map[netip.Addr]string{netip.MustParseAddr("10.0.0.150"): "52:54:00:bb:01:50"}
	const ours, own = `[10.0.0.21, "52:54:00:aa:00:21", w]`, "w.lan w 10.0.0.21, w 10.0.0.21 MAC"
	for _, test := range []struct{ keys, row, want string }{
		{"register: false", "{name: w}", ""},
		{"register: true", ours, own},
		{"register: true", `[10.0.0.9, "52:54:00:bb:00:09", w]`, ""},
		{"register: true", `[10.0.0.9, "52:54:00:aa:00:21", w]`, "error: clashes with"},
		{"register: true", `[10.0.0.21, "52:54:00:bb:00:09", w]`, "error: clashes with"},
		{"register: true", "{name: w, ip: 10.0.1.21}", "error: not an address that a machine can have"},
		{"register: true, dns: {records: [{name: api, ip: 10.0.0.5}]}", ours, own + ", api.lan 10.0.0.5"},
		{"register: true, dns: {records: [{name: nas, ip: 10.0.0.9}]}", ours, own},
		{"register: true, dns: {records: [{name: nas, ip: 10.0.0.5}]}", ours, "error: clashes with"},
		{"register: true, dns: {records: [{name: api, ip: 10.0.0.120}]}", ours, own + ", api.lan 10.0.0.120, 10.0.0.120 MAC"},
		{"register: true, dns: {records: [{name: leased, ip: 10.0.0.150}]}", ours, own + ", leased.lan 10.0.0.150"},
		{"register: true, reserved: 10.0.0.90-10.0.0.101", ours, own + ", 10.0.0.100 MAC, 10.0.0.101 MAC"},
		{"register: true, reserved: 10.0.0.100-10.0.0.200", ours, "error: narrow that range"},
	} {
		manifest := fmt.Sprintf("network: {use: theirs, %s}\nworkspaces: {worker: {hosts: [%s]}}", test.keys, test.row)
		built, err := tryBuild(t, manifest, facts)
		if problem, refused := strings.CutPrefix(test.want, "error: "); refused || err != nil {
			if !refused || err == nil || !strings.Contains(err.Error(), problem) {
				t.Errorf("%s\n got %v\nwant %s", manifest, err, test.want)
			}
			continue
		}
		var got []string
		for _, entry := range built.Machines[0].Record.Entries {
			if entry.MAC != "" {
				entry.MAC = "MAC"
			}
			got = append(got, entry.String())
		}
		if strings.Join(got, ", ") != test.want || built.Networks != nil {
			t.Errorf("%s\n got %q\nwant %s", manifest, got, test.want)
		}
	}
}

func TestAChosenAddressAvoidsOthersLeasesAndEntries(t *testing.T) {
	facts := hostWithNetwork(t, `<network><name>theirs</name><dns><host ip="10.0.0.2"><hostname>nas</hostname></host></dns>
		<ip address="10.0.0.6" prefix="29"><dhcp><host mac="52:54:00:bb:00:03" ip="10.0.0.3"/></dhcp></ip></network>`)
	facts.Leases = map[netip.Addr]string{netip.MustParseAddr("10.0.0.4"): "52:54:00:bb:00:04"}
	var got []string
	for _, nic := range firstNICs(build(t, "network: {use: theirs, register: true}\nworkspaces: {web: {count: 2}}", facts)) {
		got = append(got, nic.IP.String())
	}
	if slices.Sort(got); !slices.Equal(got, []string{"10.0.0.1", "10.0.0.5"}) {
		t.Errorf("got %v", got)
	}
}
