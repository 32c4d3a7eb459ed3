package layout_test

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
)

func TestTemplateKey(t *testing.T) {
	key := func(project, name, keys, host string) string {
		facts := emptyHost()
		facts.Project = project
		m := build(t, "workspaces: {"+name+": {"+keys+"}}", facts).Machines[0]
		key, err := m.TemplateKey(m.Domain, host, project)
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	const userData = `user_data: "#!/bin/sh\ntrue\n"`
	const rich = "nics: [{}, {}], disks: [{name: d, size: 1GiB}], firmware: uefi"
	plain := key("lab", "a", "", "host")
	for what, same := range map[string][2]string{
		"another project and name": {plain, key("other", "b", "", "host")},
		"agent settings":           {plain, key("lab", "a", "ttl: 1h, agent: {env: {A: b}, startup_script: x, ready: [{tcp: 1}]}", "host")},
		"other MACs and disks":     {key("lab", "a", rich, "host"), key("other", "b", rich, "host")},
		"shared user-data":         {key("lab", "a", "warm: shared, "+userData, "host"), key("other", "a", "warm: shared, "+userData, "host")},
	} {
		if same[0] != same[1] {
			t.Errorf("%s must not change the key", what)
		}
	}
	seen := map[string]string{plain: "nothing"}
	for what, other := range map[string]string{
		"cpus": key("lab", "a", "cpus: 3", "host"), "memory": key("lab", "a", "memory: 3GiB", "host"), "disk": key("lab", "a", "disk: 30GiB", "host"),
		"user": key("lab", "a", "user: me", "host"), "accel": key("lab", "a", "accel: tcg", "host"), "graphics": key("lab", "a", "graphics: vnc", "host"),
		"nested": key("lab", "a", "nested: true", "host"), "firmware": key("lab", "a", "firmware: uefi", "host"),
		"a second NIC elsewhere": key("lab", "a", "nics: [{}, {bridge: br0}]", "host"), "two NICs": key("lab", "a", "nics: [{}, {}]", "host"), "a NIC's dns": key("lab", "a", "nics: [{}, {dns: [192.0.2.1]}]", "host"),
		"a disk": key("lab", "a", "disks: [{name: d, size: 1GiB}]", "host"), "its size": key("lab", "a", "disks: [{name: d, size: 2GiB}]", "host"),
		"the host": key("lab", "a", "", "newer"), "user-data": key("lab", "a", userData, "host"), "user-data elsewhere": key("other", "a", userData, "host"),
	} {
		if twin, taken := seen[other]; taken {
			t.Errorf("changing %s gives the key of changing %s", what, twin)
		}
		seen[other] = what
	}
}

func TestColdReason(t *testing.T) {
	for keys, want := range map[string]string{
		"cpus: 8, graphics: true": "", "nested: true": "", "tpm: true": "TPM", "firmware: uefi": "",
		"disks: [{name: d, size: 1GiB}]": "", "disks: [{name: d, size: 1GiB, keep: true}]": "kept disk",
		"nics: [{}, {bridge: br0, ip: 192.0.2.5/24}]": "static address", "nics: [{}, {bridge: br0, vlan: 5}]": "VLAN",
		"mounts: [{source: /a, target: /b}]": "mounts", "nics: [{}, {mtu: 1400}]": "", "agent: {enabled: false}": "agent",
	} {
		got := build(t, "workspaces: {a: {"+keys+"}}", emptyHost()).Machines[0].ColdReason()
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func saveHead(version uint32, domainXML, cookie string, padding int) []byte {
	data := domainXML + "\x00" + cookie + "\x00" + strings.Repeat("\x00", padding)
	head := []byte("LibvirtQemudSave")
	for _, number := range []uint32{version, uint32(len(data)), 1, 0, uint32(len(domainXML) + 1)} {
		head = binary.LittleEndian.AppendUint32(head, number)
	}
	return append(append(head, make([]byte, layout.SaveHeaderSize-len(head))...), data...)
}

const savedDomain = `<domain><name>template</name><cpu mode="custom"><model>exact</model></cpu></domain>`

func TestCloneHead(t *testing.T) {
	definition := &libvirtxml.Domain{Name: "clone", CPU: &libvirtxml.DomainCPU{Mode: "maximum"}}
	head := saveHead(2, savedDomain, "<cookie/>", 500)
	cloned, domainXML, err := layout.CloneHead(head, definition)
	if err != nil || !strings.Contains(domainXML, "<name>clone</name>") || !strings.Contains(domainXML, "exact") {
		t.Fatalf("got %q, %v", domainXML, err)
	}
	if want := saveHead(2, domainXML, "<cookie/>", 500+len(savedDomain)-len(domainXML)); !bytes.Equal(cloned, want) {
		t.Errorf("got\n%q\nwant\n%q", cloned, want)
	}
	for want, bad := range map[string][]byte{
		"format 3": saveHead(3, savedDomain, "", 500), "no room": saveHead(2, savedDomain, "", 0), "damaged": head[:200],
		"not a save image": bytes.Replace(head, []byte("Save"), []byte("Part"), 1),
	} {
		if _, _, err := layout.CloneHead(bad, definition); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestACloneNeverGetsTheTemplatesUEFIVariablesFile(t *testing.T) {
	head := saveHead(2, `<domain><name>a.t</name><os><loader>/code.fd</loader><nvram template="/vars.fd">/nvram/a.t_VARS.fd</nvram></os></domain>`, "", 900)
	for want, os := range map[string]*libvirtxml.DomainOS{
		"/nvram/b.c_VARS.fd": {Firmware: "efi"},
		"/own.qcow2":         {Loader: &libvirtxml.DomainLoader{Path: "/code.fd"}, NVRam: &libvirtxml.DomainNVRam{NVRam: "/own.qcow2"}},
	} {
		if _, text, err := layout.CloneHead(head, &libvirtxml.Domain{Name: "b.c", OS: os}); err != nil || !strings.Contains(text, want) || !strings.Contains(text, "/code.fd") || strings.Contains(text, "a.t") {
			t.Errorf("want %s, got %s, %v", want, text, err)
		}
	}
}

func TestAStandbyLeaseLastsForOneRun(t *testing.T) {
	config := &libvirtxml.Domain{Metadata: &libvirtxml.DomainMetadata{XML: layout.StandbyLeaseElement(&libvirtxml.Domain{ID: new(7)})}}
	for live, want := range map[*libvirtxml.Domain]bool{{ID: new(7)}: true, {ID: new(8)}: false, nil: false} {
		if has, lasts := layout.StandbyOf(config, live); !has || lasts != want {
			t.Errorf("%v: got %t, %t", live, has, lasts)
		}
	}
	config.Metadata.XML = layout.LeaseElement(time.Now())
	if has, _ := layout.StandbyOf(config, &libvirtxml.Domain{ID: new(7)}); has {
		t.Error("a renewed lease is still that of a standby VM")
	}
}

func TestOnlyUncheckedCPUsSkipTheFeatureQueries(t *testing.T) {
	for _, test := range []struct {
		arch, cpu string
		skips     bool
	}{
		{"x86_64", `<cpu mode="maximum" check="none"/>`, true},
		{"x86_64", `<cpu mode="host-passthrough" check="none"/>`, true},
		{"x86_64", `<cpu mode="host-passthrough"><feature policy="require" name="vmx"/></cpu>`, false},
		{"x86_64", `<cpu mode="custom" check="full"><model>exact</model></cpu>`, false},
		{"x86_64", "", false},
		{"aarch64", `<cpu mode="host-passthrough"/>`, false},
	} {
		definition := &libvirtxml.Domain{OS: &libvirtxml.DomainOS{Type: &libvirtxml.DomainOSType{Arch: test.arch}}}
		_, domainXML, err := layout.CloneHead(saveHead(2, "<domain>"+test.cpu+"</domain>", "", 1000), definition)
		if err != nil || strings.Contains(domainXML, "cpu-unavailable-features") != test.skips || definition.QEMUCapabilities != nil {
			t.Errorf("%s %s: got %v\n%s", test.arch, test.cpu, err, domainXML)
		}
	}
}

func FuzzCloneHead(f *testing.F) {
	f.Add(saveHead(2, savedDomain, "<cookie/>", 500))
	f.Fuzz(func(t *testing.T, head []byte) {
		if cloned, _, err := layout.CloneHead(head, &libvirtxml.Domain{Name: "clone"}); err == nil && len(cloned) != len(head) {
			t.Fatalf("a head of %d bytes became one of %d, which would overwrite the memory", len(head), len(cloned))
		}
	})
}

func TestLeases(t *testing.T) {
	facts := emptyHost()
	facts.Now = time.Date(2030, 1, 2, 3, 4, 5, 600, time.UTC)
	built := build(t, "workspaces: {leased: {ttl: 1h}, plain: {}}", facts)
	leased, plain, want := built.Machines[0].Domain, built.Machines[1].Domain, time.Date(2030, 1, 2, 4, 4, 6, 0, time.UTC)
	if !layout.LeaseOf(leased).Equal(want) || !layout.NetworkLeaseOf(built.Networks[0]).Equal(want) {
		t.Errorf("got %s and %s, want %s", layout.LeaseOf(leased), layout.NetworkLeaseOf(built.Networks[0]), want)
	}
	const stored = `<lease xmlns="https://virtspace.dev/xmlns/lease" version="1" expires="2030-01-02T04:04:06Z"></lease>`
	if !strings.Contains(leased.Metadata.XML, stored) {
		t.Errorf("the stored format has changed: %s", leased.Metadata.XML)
	}
	plain.Metadata.XML += stored
	leased.Metadata.XML = strings.Replace(leased.Metadata.XML, `version="1" expires`, `version="2" expires`, 1)
	if !layout.LeaseOf(plain).IsZero() || !layout.LeaseOf(leased).IsZero() {
		t.Error("a lease that was taken away, or is of a newer format, must never expire")
	}
}

func TestEgressBlocksTheHostsPublicLinks(t *testing.T) {
	facts := emptyHost()
	facts.Fence.Host = []netip.Prefix{netip.MustParsePrefix("192.168.1.0/24"), netip.MustParsePrefix("198.51.100.0/24")}
	domain := build(t, "network: {cidr: 10.9.0.0/23, egress: internet-only}\nworkspaces: {a: {}}", facts).Machines[0].Domain
	values := map[string]string{}
	for _, parameter := range domain.Devices.Interfaces[0].FilterRef.Parameters {
		values[parameter.Name] += " " + parameter.Value
	}
	if values["GATEWAY"] != " 10.9.0.1" || values["BROADCAST"] != " 10.9.1.255" || !strings.HasSuffix(values["BLOCKED"], "224.0.0.0 198.51.100.0") {
		t.Errorf("got %v", values)
	}
}

func TestEgressFilterPassesTheSchema(t *testing.T) {
	if _, err := exec.LookPath("virt-xml-validate"); err != nil {
		t.Skip("virt-xml-validate is not installed")
	}
	path := t.TempDir() + "/filter.xml"
	if err := os.WriteFile(path, []byte(layout.EgressFilter()), 0o644); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("virt-xml-validate", path, "nwfilter").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
