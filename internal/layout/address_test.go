package layout_test

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/virtspace/virtspace/internal/layout"
)

func firstNICs(built *layout.Layout) map[string]layout.NIC {
	nics := map[string]layout.NIC{}
	for _, m := range built.Machines {
		nics[m.Record.Name] = m.Record.NICs[0]
	}
	return nics
}

// The subnet is so small that machines often want the same address.
const crowded = "network: {cidr: 10.0.0.0/27, reserved: 10.0.0.8-10.0.0.10, dns: {records: [{name: api, ip: 10.0.0.20}]}}\n"

func drawGroups(t *rapid.T) []string {
	counts := rapid.MapOfN(rapid.StringMatching(`[a-h]`), rapid.IntRange(0, 3), 1, 4).Draw(t, "counts")
	var groups []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		groups = append(groups, strings.Replace(fmt.Sprintf("%s-vm: {count: %d}", name, counts[name]), "count: 0", "", 1))
	}
	return groups
}

func crowdedWith(groups []string) string {
	return crowded + "workspaces: {" + strings.Join(groups, ", ") + "}"
}

func TestPropertyAnEditMovesNoOtherMachine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		built := build(t, crowdedWith(drawGroups(t)), emptyHost())
		for range 3 {
			facts, before := hostAfter(built, emptyHost()), firstNICs(built)
			edited := crowdedWith(drawGroups(t))
			// Machines that left the manifest stay on the host during `up NAME`.
			if rapid.Bool().Draw(t, "those that left are removed") {
				staying := firstNICs(build(t, edited, emptyHost()))
				maps.DeleteFunc(facts.Records, func(name string, _ layout.Record) bool { return staying[name].MAC == "" })
			}
			built = build(t, edited, facts)
			holders := map[string]string{}
			for name, record := range facts.Records {
				holders[record.NICs[0].IP.String()], holders[record.NICs[0].MAC] = name, name
			}
			for name, nic := range firstNICs(built) {
				if old, existed := before[name]; existed && old != nic {
					t.Fatalf("%s moved from %v to %v", name, old, nic)
				}
				for _, address := range []string{nic.IP.String(), nic.MAC} {
					if holder := holders[address]; holder != "" && holder != name {
						t.Fatalf("%s and %s share %s", name, holder, address)
					}
					holders[address] = name
				}
				mac, _ := net.ParseMAC(nic.MAC)
				if last := nic.IP.As4()[3]; !nic.Subnet.Contains(nic.IP) || slices.Contains([]byte{0, 1, 8, 9, 10, 20, 31}, last) || mac[0]&3 != 2 {
					t.Fatalf("%s must not have %v", name, nic)
				}
			}
		}
	})
}

func TestPropertyTheOrderOfWorkspacesDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		groups := drawGroups(t)
		want := firstNICs(build(t, crowdedWith(groups), emptyHost()))
		got := firstNICs(build(t, crowdedWith(rapid.Permutation(groups).Draw(t, "order")), emptyHost()))
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestARebuiltMachineKeepsItsAddresses(t *testing.T) {
	built := build(t, crowdedWith([]string{"web: {hosts: [{name: web, ip: 10.0.0.30}]}"}), emptyHost())
	facts := hostAfter(built, emptyHost())
	facts.Rebuilt = map[string]bool{"web": true}
	if got, want := firstNICs(build(t, crowdedWith([]string{"web: {}"}), facts)), firstNICs(built); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAddressesThatCannotBeGiven(t *testing.T) {
	const db = `db: {hosts: [[10.0.0.2, "52:54:00:00:00:01", db]]}`
	facts := hostAfter(build(t, "network: {cidr: 10.0.0.0/29}\nworkspaces: {"+db+"}", emptyHost()), emptyHost())
	for manifest, want := range map[string]string{
		"workspaces: {db: {}, web: {count: 5}}":                                     "subnet 10.0.0.0/29 has no address left",
		"workspaces: {db: {}, web: {nics: [{ip: 10.0.0.2}]}}":                       "web and db would both have 10.0.0.2",
		`workspaces: {db: {}, web: {nics: [{mac: "52:54:00:00:00:01"}]}}`:           "would both have the MAC",
		"network: {cidr: 10.0.0.0/29, reserved: 10.0.0.2}\nworkspaces: {db: {}}":    "10.0.0.2 is in network.reserved, but db has it",
		"network: {cidr: 10.9.0.0/24}\nworkspaces: {web: {}}":                       "db has the address 10.0.0.2, outside the new subnet",
		"workspaces: {db: {}, web: {nics: [{network: absent}]}}":                    `no network "absent"`,
		"network: {use: virtspace-lab, cidr: 10.9.0.0/24}\nworkspaces: {web: {}}\n": "but network virtspace-lab has 10.0.0.0/29",
	} {
		if _, err := tryBuild(t, manifest, facts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", manifest, err, want)
		}
	}
}

func TestSubnetsAreChosenAroundWhatTheHostHas(t *testing.T) {
	const manifest = "workspaces: {web: {}}"
	prefixes := func(texts ...string) (all []netip.Prefix) {
		for _, text := range texts {
			all = append(all, netip.MustParsePrefix(text))
		}
		return all
	}
	usual := build(t, manifest, emptyHost())
	for _, test := range []struct {
		links  []netip.Prefix
		within string
	}{
		{nil, "10.208.0.0/12"},
		{[]netip.Prefix{layout.SubnetOf(usual.Networks[0])}, "10.208.0.0/12"},
		{prefixes("10.0.0.0/8"), "172.24.0.0/14"},
		{prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.128.0/18"), "192.168.192.0/18"},
	} {
		facts := emptyHost()
		facts.Links = test.links
		if got := layout.SubnetOf(build(t, manifest, facts).Networks[0]); !got.Overlaps(prefixes(test.within)[0]) || slices.ContainsFunc(test.links, got.Overlaps) {
			t.Errorf("beside %v: got %s, want a free one in %s", test.links, got, test.within)
		}
	}

	full := emptyHost()
	full.Links = prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
	if _, err := tryBuild(t, manifest, full); err == nil || !strings.Contains(err.Error(), "set network.cidr") {
		t.Errorf("on a full host: %v", err)
	}
	lost := hostAfter(usual, full)
	lost.Networks = nil
	if got, want := layout.SubnetOf(build(t, manifest, lost).Networks[0]), layout.SubnetOf(usual.Networks[0]); got != want {
		t.Errorf("a network that was removed by hand comes back as %s, not %s", got, want)
	}
	if got := layout.SubnetOf(build(t, "workspaces: {web: {count: 300}}", emptyHost()).Networks[0]); got.Bits() != 21 {
		t.Errorf("300 machines got %s", got)
	}
}

func TestSubnetOfReadsEveryFormOfLibvirts(t *testing.T) {
	for ips, want := range map[string]string{
		`<ip address="192.168.122.1" netmask="255.255.255.0"/>`:                                 "192.168.122.0/24",
		`<ip family="ipv6" address="fd00::1" prefix="64"/><ip address="10.1.2.3" prefix="16"/>`: "10.1.0.0/16",
		`<ip address="172.16.0.1"/>`:                                                            "172.16.0.0/16",
		``:                                                                                      "invalid Prefix",
	} {
		if got := layout.SubnetOf(hostWithNetwork(t, "<network>"+ips+"</network>").Networks[0]).String(); got != want {
			t.Errorf("%s: got %s, want %s", ips, got, want)
		}
	}
}
