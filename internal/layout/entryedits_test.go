package layout_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

func TestWhichDNSHostsARunningNetworkMustUpdate(t *testing.T) {
	const (
		a, b = "a: {image: debian-12, nics: [{ip: 10.1.0.11}]}", "b: {image: debian-12, nics: [{ip: 10.1.0.12}]}"
		api  = "{name: api, ip: 10.1.0.50}"
	)
	manifest := func(records, machines string) string {
		return "network: {cidr: 10.1.0.0/24, domain: lan, dns: {records: [" + records + "]}}\nworkspaces: {" + machines + "}"
	}
	for name, c := range map[string]struct{ before, after, want string }{
		"a machine comes":        {manifest("", a), manifest("", a+","+b), "[]"},
		"a machine goes":         {manifest("", a+","+b), manifest("", a), "[]"},
		"one that never asks":    {manifest("", a), manifest("", a+", b: {image: debian-12, nics: [{ip: 10.1.0.12, gateway: 10.1.0.1}]}"), "[+b.lan b 10.1.0.12]"},
		"its address is taken":   {manifest("", a+","+b), manifest("", a+", c: {image: debian-12, nics: [{ip: 10.1.0.12}]}"), "[-b.lan b 10.1.0.12]"},
		"its name moves":         {manifest("", a+","+b), manifest("", a+", b: {image: debian-12, nics: [{ip: 10.1.0.13}]}"), "[-b.lan b 10.1.0.12]"},
		"a record comes":         {manifest("", a), manifest(api, a), "[+api.lan 10.1.0.50]"},
		"a record goes":          {manifest(api, a), manifest("", a), "[-api.lan 10.1.0.50]"},
		"a record for a new one": {manifest("", a), manifest("{name: api, ip: 10.1.0.12}", a+","+b), "[+b.lan b api.lan 10.1.0.12]"},
	} {
		live, want := build(t, c.before, emptyHost()).Networks[0], layout.EntriesOf(build(t, c.after, emptyHost()).Networks[0])
		after, err := spec.Parse([]byte(c.after), "virtspace.yaml")
		if err != nil {
			t.Fatal(err)
		}
		spared := func() []layout.EntryEdit {
			return layout.EntryEdits(layout.EntriesOf(live), append(layout.WithoutLeasedNames(live, want, layout.StaticAddresses(after)), layout.LingeringNames(live, want)...))
		}
		var got []string
		entries := layout.EntriesOf(live)
		for _, edit := range spared() {
			sign := "+"
			if entries = append(entries, edit.Entry); edit.Remove {
				sign, entries = "-", layout.Without(entries, []layout.Entry{edit.Entry})
			}
			if edit.MAC == "" {
				got = append(got, sign+edit.String())
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
		if live = layout.WithEntries(live, entries); len(spared()) > 0 {
			t.Errorf("%s: the edits leave %v to do", name, spared())
		}
	}
}

func TestEditsAreMadeOnceAndDNSHostsLast(t *testing.T) {
	host, reservation := layout.Entry{IP: "10.1.0.2", Names: "a"}, layout.Entry{IP: "10.1.0.2", MAC: "52:54:00:00:00:02"}
	want := []layout.EntryEdit{{Entry: reservation, Remove: true}, {Entry: reservation}, {Entry: host, Remove: true}, {Entry: host}}
	backward := slices.Clone(want)
	slices.Reverse(backward)
	if diff := cmp.Diff(want, layout.MergeEdits(backward[:3], backward[1:])); diff != "" {
		t.Error(diff)
	}
}

func TestOtherEntriesLeaveTheRestOfANetworkAlone(t *testing.T) {
	const network = `<network><name>n</name><dns><forwarder addr="192.0.2.53"/>%s</dns><ip family="ipv6" address="fd00::1" prefix="64"/>
		<ip address="10.0.0.1" prefix="24"><dhcp><range start="10.0.0.100" end="10.0.0.200"/><host name="by-name" ip="10.0.0.8"/>%s</dhcp></ip></network>`
	full := hostWithNetwork(t, fmt.Sprintf(network, `<host ip="10.0.0.9"><hostname>a</hostname></host>`, `<host mac="52:54:00:bb:00:09" ip="10.0.0.9"/>`)).Networks[0]
	want, _ := hostWithNetwork(t, fmt.Sprintf(network, "", "")).Networks[0].Marshal()
	got, err := layout.WithEntries(full, nil).Marshal()
	if diff := cmp.Diff(want, got); diff != "" || err != nil || len(layout.EntriesOf(full)) != 2 {
		t.Errorf("%v, and the original has %v:\n%s", err, layout.EntriesOf(full), diff)
	}
}

func TestReplacingEntriesLeavesOthersAlone(t *testing.T) {
	network := build(t, "network: {cidr: 10.1.0.0/24}\nworkspaces: {a: {image: debian-12}}", emptyHost()).Networks[0]
	entry := func(n int, name string) layout.Entry {
		return layout.Entry{Network: network.Name, MAC: fmt.Sprint("52:54:00:00:00:", n), IP: fmt.Sprint("10.1.0.", n), Names: name}
	}
	gone, stays, edited, theirs := entry(10, "gone"), entry(11, "stays"), entry(12, "edited"), entry(13, "theirs")
	network = layout.WithEntries(network, []layout.Entry{gone, stays, edited, theirs})
	got := layout.Replacing(network, []layout.Entry{gone, stays}, []layout.Entry{stays, entry(12, "ours")})
	if diff := cmp.Diff([]layout.Entry{stays, entry(12, "ours"), theirs}, got); diff != "" {
		t.Error(diff)
	}
}
