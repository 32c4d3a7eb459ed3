package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

func TestFirewallConflicts(t *testing.T) {
	const ufw, dropping = "# ENABLED=no\nENABLED=yes\n", "-P FORWARD DROP\n-A FORWARD -j DOCKER-USER\n"
	for name, c := range map[string]struct {
		facts firewallFacts
		fix   string
	}{
		"nothing":                       {},
		"ufw":                           {firewallFacts{ufwConfig: ufw}, "ufw allow"},
		"ufw, off":                      {firewallFacts{ufwConfig: "#ENABLED=yes\nENABLED=no"}, ""},
		"ufw, before nftables":          {firewallFacts{ufwConfig: ufw, libvirtVersion: "10.3.0"}, ""},
		"ufw, told to use iptables":     {firewallFacts{ufwConfig: ufw, networkConfig: `firewall_backend = "iptables"`}, ""},
		"Docker, as root":               {firewallFacts{docker: true, forwardChain: dropping, networkConfig: `#firewall_backend = "iptables"`}, "firewall_backend"},
		"Docker, as a user":             {firewallFacts{docker: true}, "firewall_backend"},
		"Docker, accepting":             {firewallFacts{docker: true, forwardChain: "-P FORWARD ACCEPT\n"}, ""},
		"Docker, behind libvirt's rule": {firewallFacts{forwardChain: dropping + "-A FORWARD -j LIBVIRT_FWO\n"}, ""},
	} {
		if c.facts.canFilter, c.facts.hasDnsmasq = true, true; c.facts.libvirtVersion == "" {
			c.facts.libvirtVersion = "10.10.0"
		}
		if check := c.facts.judge(); (check.Verdict == VerdictOK) != (c.fix == "") || !strings.Contains(check.Fix, c.fix) {
			t.Errorf("%s: got %+v", name, check)
		}
	}
	for facts, missing := range map[firewallFacts]string{{canFilter: true}: "dnsmasq", {hasDnsmasq: true}: "iptables"} {
		if check := facts.judge(); check.Verdict != VerdictFail || !strings.Contains(check.Fix, missing) {
			t.Errorf("without %s: got %+v", missing, check)
		}
	}
}

const routeTable = `Iface	Destination	Gateway 	Flags	RefCnt	Use	Metric	Mask		MTU	Window	IRTT
eth0	00000000	0101A8C0	0003	0	0	100	00000000	0	0	0
eth0	0001A8C0	00000000	0001	0	0	100	00FFFFFF	0	0	0
tun0	00000080	0100080A	0003	0	0	0	00000080	0	0	0
tun0	0000000A	0100080A	0003	0	0	0	000000FF	0	0	0
virbr0	007AA8C0	00000000	0001	0	0	0	00FFFFFF	0	0	0
`

func TestRouteTable(t *testing.T) {
	if got := fmt.Sprint(parseRoutes(routeTable, "virbr0")); got != "[192.168.1.0/24] [10.0.0.0/8]" {
		t.Error(got)
	}
}

func FuzzRouteTable(f *testing.F) {
	f.Add(routeTable)
	f.Fuzz(func(t *testing.T, table string) {
		links, routed := parseRoutes(table, "")
		for _, prefix := range append(links, routed...) {
			if prefix.Bits() < 8 {
				t.Errorf("got %s", prefix)
			}
		}
	})
}

func TestWhatTheHostLacksIsNamed(t *testing.T) {
	for fix, m := range map[string]*layout.Machine{
		"ovmf":        {Spec: new(spec.Workspace), Record: layout.Record{Build: layout.Built{Firmware: spec.UEFI}}},
		"secure_boot": {Spec: new(spec.Workspace), Record: layout.Record{Build: layout.Built{SecureBoot: true}}},
		"swtpm":       {Spec: &spec.Workspace{TPM: true}},
		"nested=1":    {Spec: &spec.Workspace{Nested: true}},
		"255 at most": {Spec: &spec.Workspace{CPUs: 256}},
	} {
		if err := checkSupport(m, libvirt.MachineSupport{MaxCPUs: 255}); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("want %q, got %v", fix, err)
		}
		if err := checkSupport(m, libvirt.MachineSupport{UEFI: true, SecureBoot: true, TPM: true, Nested: true, MaxCPUs: 256}); err != nil {
			t.Errorf("a host with everything: %v", err)
		}
	}
}

func TestToolsAreNamedByTheirContent(t *testing.T) {
	find := func(content string) *tools {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, agentFilePrefix+"amd64"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		found, err := findTools(dir)
		if err != nil {
			t.Fatal(err)
		}
		return found
	}
	first, again, other := find("one"), find("one"), find("two")
	if first.name != again.name || first.name == other.name {
		t.Errorf("got %v, %v and %v", first.name, again.name, other.name)
	}
	if err := first.require(spec.ARM64); err == nil || first.require(spec.AMD64) != nil {
		t.Errorf("want only the arm64 agent missing, got %v", err)
	}
}
