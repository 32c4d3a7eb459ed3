package spec

import (
	"fmt"
	"strings"
	"testing"
)

func TestAllErrorsInFileOrder(t *testing.T) {
	_, err := Parse([]byte(`workspaces:
  web:
    depends_on: [bd]
    imgae: debian-12
    memory: 2048
    memory: 4GiB
  db:
    image: debian-12
    user_data: |
      #cloud-config
      runcmd:
        - ls
       - pwd
defaults:
  accel: kvn
name: Lab
`), "dir/virtspace.yaml")
	equal(t, fmt.Sprint(err), `dir/virtspace.yaml:3:18: workspaces.web.depends_on[0]: there is no workspace "bd": did you mean "db"?
dir/virtspace.yaml:4:5: workspaces.web.imgae: unknown key: did you mean "image"?
dir/virtspace.yaml:5:13: workspaces.web.memory: 2048 has no unit: write 2048GiB or 2048MiB
dir/virtspace.yaml:6:5: workspaces.web.memory: duplicate key, first set on line 5: keep one of them
dir/virtspace.yaml:13: workspaces.db.user_data: invalid YAML (did not find expected key): check the indentation, and quote text that holds `+"`: `"+` or starts with a symbol
dir/virtspace.yaml:15:10: defaults.accel: unknown value "kvn": did you mean "kvm"?
dir/virtspace.yaml:16:7: name: "Lab" is not a valid name: use lower-case letters, digits and inner hyphens, as in "lab"`)
}

// refusal is a manifest with one mistake, and a part of its error.
type refusal struct{ text, want string }

func checkRefusals(t *testing.T, refusals []refusal) {
	t.Helper()
	for _, r := range refusals {
		t.Run(r.want, func(t *testing.T) {
			manifest, err := Parse([]byte(r.text), inline)
			wantErrors(t, err, r.want)
			if manifest != nil {
				t.Error("got a manifest as well")
			}
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error shows a secret: %v", err)
			}
		})
	}
}

func TestYAMLRefusals(t *testing.T) {
	checkRefusals(t, []refusal{
		{"# nothing\n", "the manifest is empty"},
		{"- a", "expected a map, not a list"},
		{"name: a", "workspaces is missing"},
		{"name: a\nworkspaces:\n\tw: {}\n", ":3: invalid YAML (found character that cannot start any token): indent with spaces"},
		{"name: a\nworkspaces:\n  w:\n    image: a\n    cpus: 1\n   user: b\n    tpm: on\n", ":6: invalid YAML"},
		{"name: a\npool: *hunter2\n", ":2: invalid YAML (unknown anchor)"},
		{"name: a\npool: \x01\n", ":2: invalid YAML (control characters"},
		{"\ufeff\ufeff\ufeffname: a\n", ":1: the text starts with several byte order marks"},
		{"name: a\n# caf\xe9\n", ":2: this line is not UTF-8"},
		{one("") + "---\nname: b\n", ":2:1: a second YAML document"},
		{"```yaml\nname: a\n```\n", "remove the ``` lines"},
		{"name:\u00a0a\npool: b\n", "replace the no-break spaces"},
		{one("") + "\u00a0\u00a0cpus: 1\n", "it holds a no-break space"},
		{"x-a: &a [*a]", "this alias is inside"},
		{one("<<: text"), "`<<` merges maps"},
		{one("agent: {ready: [{command: ! grep -q x y}]}"), "leading `!`"},
		{one("agent: {env: {A: !hunter2 b}}"), "leading `!`"},
		{one("[a]: b"), "a key must be text"},
	})
}

func TestWorkspaceRefusals(t *testing.T) {
	const iso = "workspaces: {w: {discovery_iso: a.iso, "
	checkRefusals(t, []refusal{
		{"name: " + strings.Repeat("a", 41) + "\n" + one(""), "use at most 40"},
		{"pool: /var/lib\n" + one(""), "not a path"},
		{"image: a\n" + one(""), "image: unknown key: it belongs directly under a workspace"},
		{"workspaces: [a]", "expected a map, not a list"},
		{"workspaces: {w: debian-12}", "expected a map, not a single value"},
		{"workspaces: {a.b: {image: a}}", `as in "a-b"`},
		{"workspaces: {w: {}}", "workspaces.w: image is missing"},
		{"defaults: {count: 2}\n" + one(""), "count cannot be a default"},
		{"defaults: {cpus: 0}\n" + one("cpus: 1"), "defaults.cpus"},
		{"defaults: {nested: true}\n" + one("accel: tcg"), "defaults.nested: nested needs KVM: remove it, or `accel: tcg` (in workspace w)"},
		{"defaults: {image: a, cpus: x}\nworkspaces: {a: {}, b: {}}", "defaults.cpus"},
		{one("ram: 1G"), `did you mean "memory"?`},
		{one("User-Data: x"), `did you mean "user_data"?`},
		{one("startup_script: x"), "it belongs under `agent:`"},
		{one("arch: x86_64"), `did you mean "amd64"?`},
		{one("firmware: coreboot"), "use bios or uefi"},
		{one("tpm: ture"), `did you mean "true"?`},
		{one("cpus: 1.5"), "not a whole number from 1 to 1024"},
		{one("user: 'a b'"), "not a user name"},
		{one("user: ''"), "the value is empty"},
		{one("discovery_iso: a.iso"), "image or discovery_iso, not both"},
		{one("sha256: abc"), "not a SHA-256"},
		{"workspaces: {w: {image: 'ftp://u:hunter2@h/a'}}", "this ftp: URL"},
		{"workspaces: {w: {discovery_iso: {pool: p}}}", "volume is missing"},
		{"workspaces: {w: {discovery_iso: {pool: p, volume: v}, sha256: " + strings.Repeat("a", 64) + "}}", "not checked against sha256"},
		{iso + "user_data: '#!/bin/sh'}}", "runs no cloud-init"},
		{iso + "ignition: ./config.ign}}", "brings its own Ignition"},
		{iso + "installed_probe: {command: x}}}", "no agent to run a command"},
		{one("installed_probe: {tcp: 1}"), "only for discovery_iso"},
		{one("user_data: '#!/bin/sh', ignition: ./config.ign"), "user_data or ignition, not both"},
		{one("user_data: {packages: [a]}"), "write `|` after the key"},
		{one("user_data: ./absent.yaml"), "absent.yaml: no such file"},
		{one("user_data: ."), "not a regular file"},
		{one("firmware: bios, secure_boot: true"), "secure_boot needs UEFI"},
		{one("firmware: bios, arch: arm64"), "arm64 has no BIOS"},
		{one("count: 1, hosts: []"), "count or hosts, not both"},
		{"workspaces: {" + strings.Repeat("a", 62) + ": {image: a, count: 1}}", "has 64 characters"},
		{"workspaces: {w: {image: a, count: 1}, w-0: {image: a}}", "a machine called w-0 already"},
		{"workspaces: {v: {image: a, hosts: [{name: w}]}, w: {image: a, count: 1}}", "w is also the workspace"},
		{one("depends_on: w"), "dependency cycle w -> w"},
		{"defaults: {image: a}\nworkspaces: {z: {depends_on: a}, a: {depends_on: b}, b: {depends_on: c}, c: {depends_on: a}}", "cycle a -> b -> c -> a"},
		{"defaults: {image: a}\nworkspaces: {a: {count: 1}, b: {depends_on: a-0}}", `a machine, not a workspace: did you mean "a"?`},
	})
}

func TestDeviceRefusals(t *testing.T) {
	checkRefusals(t, []refusal{
		{one("disks: {name: d}"), "expected a list"},
		{one("disks: [~]"), "the item is empty"},
		{one("disks: [{name: d}]"), "disks[0]: size is missing"},
		{one("disks: [{name: d, szie: 1G}]"), `did you mean "size"?`},
		{one("disks: [{name: d, size: 1G}, {name: d, size: 1G}]"), "another disk is called d"},
		{one("disks: [{name: d, size: 1G}, {name: e, size: 1G, serial: d}]"), "another disk has the serial d"},
		{one("disks: [{name: d, size: 1G, serial: VS-1}]"), "starts with vs-"},
		{one("disks: [{name: d, size: 1G, serial: 'a b'}]"), "not a serial"},
		{one("disks: [{name: a-very-long-name-for-a-disk, size: 1G}]"), "add `serial:`"},
		{one("mounts: [{source: a, target: mnt}]"), "give an absolute path"},
		{one("mounts: [{source: a, target: /m}, {source: b, target: /m/}]"), "another mount has the target /m"},
		{one("mounts: [{source: ~bob/a, target: /m}]"), "cannot expand"},
		{one("pci: ['01:20.0']"), "not a PCI address"},
		{one("pci: ['01:00.0', '0000:01:00.0']"), "listed twice"},
		{one("usb: [1d6b]"), "not a USB id"},
		{one("count: 2, usb: ['1d6b:0002']"), "a host device fits one machine"},
		{one("graphics: vcn"), `did you mean "vnc"?`},
		{one("graphics: {listen: '::'}"), "add a password, or `insecure: true`"},
		{one("graphics: {listen: 0.0.0.0, password: ''}"), "the password is empty"},
		{one("graphics: {password: hunter2hunter2}"), "first 8 characters"},
		{one("count: 2, graphics: {port: 5900}"), "a port fits one machine"},
		{"defaults: {image: a, graphics: {port: 5900}}\nworkspaces: {a: {}, b: {}}", "a and b both want port 5900"},
	})
}

func TestAgentRefusals(t *testing.T) {
	checkRefusals(t, []refusal{
		{one("agent: {env: [A=hunter2]}"), "expected a map"},
		{one("agent: {env: {1A: hunter2}}"), "not a variable's name"},
		{one(`agent: {env: {A: "hunter2\0"}}`), "NUL"},
		{one("agent: {env: {A: [hunter2]}}"), "put it in quotes"},
		{one("agent: {env: {A: {from_env: $B}}}"), "with no `$`"},
		{one("agent: {env: {A: {from_env: B, from_file: c}}}"), "exactly one of from_env or from_file"},
		{one("agent: {ready: [{}]}"), "exactly one of tcp, http or command"},
		{one("agent: {ready: [{tcp: 65536}]}"), "not PORT or HOST:PORT"},
		{one("agent: {ready: [{tcp: 'a b:1'}]}"), "not PORT or HOST:PORT"},
		{one("agent: {ready: [{http: 'u:hunter2@localhost'}]}"), "not an HTTP URL"},
		{one("agent: {timeout: 600}"), "write 600s or 600m"},
		{one("agent: {timeout: -1s}"), "not a time to wait"},
		{one("agent: {enabled: false, startup_script: x}"), "startup_script needs the agent"},
	})
}

func TestNetworkRefusals(t *testing.T) {
	network := func(keys string) string { return "network: {" + keys + "}\n" + one("") }
	rows := func(hosts string) string {
		return "network: {cidr: 10.0.0.0/24, reserved: 10.0.0.8/30}\n" + one("hosts: ["+hosts+"]")
	}
	checkRefusals(t, []refusal{
		{network("mode: routed"), `did you mean "route"?`},
		{network("mode: nat, use: a"), "keeps its own mode"},
		{network("use: a, bridge: b"), "use or bridge, not both"},
		{network("bridge: 'br 0'"), "not a bridge's name"},
		{network("register: true"), "add `use: NAME`"},
		{network("cidr: 10.0.0.1/24"), "did you mean 10.0.0.0/24?"},
		{network("cidr: 'fd00::/64'"), "not an IPv4 subnet"},
		{network("cidr: 10.0.0.0/8"), "from /16 to /30"},
		{network("cidr: 127.0.0.0/24"), "loopback"},
		{network("domain: a_b"), "not a DNS domain"},
		{network("use: a, reserved: 10.0.0.5"), "allow it with `register: true`"},
		{network("bridge: a, dns: {records: [{name: a, ip: 10.0.0.5}]}"), "no DHCP or DNS on a bridge"},
		{network("use: a, register: true, dns: {records: [{name: '*.a', ip: 10.0.0.5}]}"), "cannot add a wildcard"},
		{network("use: a, register: true, dns: {forwarders: 10.0.0.5}"), "keeps its own forwarders"},
		{network("dns: {records: [{name: 'a.*', ip: 10.0.0.5}]}"), "not a DNS name"},
		{network("dns: {records: [&r {name: a, ip: 10.0.0.5}, *r]}"), "listed twice"},
		{network("reserved: 10.0.0.9-10.0.0.5"), "did you mean 10.0.0.5-10.0.0.9?"},
		{network("reserved: 10.0.0.5-9"), "not an IPv4 address, range or subnet"},
		{network("cidr: 10.0.0.0/24, reserved: 10.0.1.5"), "reserved: 10.0.1.5 is outside the subnet 10.0.0.0/24"},
		{"network: {cidr: 10.0.0.0/29}\n" + one("count: 6"), "room for 5 machines, and 6"},
		{rows("{name: a, ip: 10.0.1.5}"), "hosts[0].ip: 10.0.1.5 is outside the subnet"},
		{rows("{name: a, ip: 10.0.0.0}"), "network address"},
		{rows("{name: a, ip: 10.0.0.1}"), "is the gateway"},
		{rows("{name: a, ip: 10.0.0.255}"), "broadcast address"},
		{rows("{name: a, ip: 10.0.0.11}"), "is in network.reserved"},
		{rows("{name: a, ip: 10.0.0.05}"), "without leading zeros"},
		{rows("{name: a, ip: 'fd00::1'}"), "add `cidr6: fd00::/64`"},
		{rows("{name: a, mac: '01:00:5e:00:00:01'}"), "multicast MAC"},
		{rows("{name: a, mac: '52:54:00'}"), "not a MAC"},
		{rows("{name: a.lab.example}"), `write "a", and set network.domain to lab.example`},
		{rows("{name: a}, {name: A}"), "hosts[1].name: there is a machine called a"},
		{rows("{name: a, ip: 10.0.0.5}, [10.0.0.5, ~, b]"), "hosts[1][0]: b and a (line 2 of inline.yaml) both have the address"},
		{rows("{name: a, mac: 52-54-00-AA-00-01}, {name: b, mac: '52:54:00:aa:00:01'}"), "both have the MAC"},
		{rows("[10.0.0.5, a]"), "or as [IP, MAC, NAME]"},
		{one("hosts: [{name: a, ip: 10.0.0.5}, {name: b, ip: 10.0.1.5}]"), "outside the subnet 10.0.0.0/24, which follows from line 1"},
		{one("nics: []"), "needs a NIC"},
		{one("nics: [{network: a, bridge: b}]"), "network or bridge, not both"},
		{one("count: 2, nics: [{ip: 10.0.0.5}]"), "nics[0].ip: a fixed address fits one machine"},
		{one("count: 2, nics: [{}, {mac: '52:54:00:00:00:01'}]"), "nics[1].mac: a fixed address fits one machine"},
		{one("hosts: [{name: a, ip: 10.0.0.5}], nics: [{ip: 10.0.0.6}]"), "gives the first NIC another address"},
		{one("nics: [{bridge: b, ip: 10.0.0.5}]"), "add the prefix length"},
		{one("nics: [{bridge: b, ip: 10.0.0.5/33}]"), "not a prefix length"},
		{one("nics: [{bridge: b, ip: 10.0.0.5/24, gateway: 10.0.1.1}]"), "the gateway 10.0.1.1 is outside"},
		{one("nics: [{gateway: 10.0.0.1}]"), "a gateway needs a fixed address"},
		{"network: {cidr: 10.0.0.0/24}\n" + one("nics: [{ip: 10.0.0.5/16}]"), "/16 differs from the subnet"},
	})
}

func TestLimits(t *testing.T) {
	bomb := "x-0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%[2]d, *a%[2]d]\n", i, i-1)
	}
	nested := func(depth int, inner string) string {
		return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
	}
	checkRefusals(t, []refusal{
		{one("") + "#" + strings.Repeat("x", 1<<20), "larger than the limit of 1MiB"},
		{"x-a: " + nested(65, ""), "limit of 64 levels"},
		{"x-a: " + nested(400_000, ""), "limit of 64 levels"},
		{"x-a: &a " + nested(40, "") + "\nx-b: " + nested(40, "*a"), "limit of 64 levels"},
		{bomb, "limit of 500000 values"},
		{"x-a: &a " + strings.Repeat("x", 1<<19) + "\nx-b: [" + strings.Repeat("*a,", 200) + "]", "64MiB of text"},
		{"defaults: {image: a, agent: {startup_script: " + strings.Repeat("x", 1<<19) + "}}\nworkspaces:\n" + numbered("  w%d:\n", 200), "64MiB of text"},
		{one("count: 1001"), "from 0 to 1000"},
		{"workspaces: {a: {image: a, count: 600}, b: {image: a, count: 401}}", "this makes 1001 machines"},
		{"workspaces:\n" + numbered("  w%d:\n", 1001), "there are 1001 workspaces"},
		{one("nics: [" + strings.Repeat("{},", 17) + "]"), "17 items, and the limit is 16"},
	})
	equal(t, len(mustParse(t, "defaults: {image: a}\nworkspaces:\n"+numbered("  w%d:\n", 1000)).Workspaces), 1000)

	_, err := Parse([]byte(numbered("k%d: 1\n", 5000)), inline)
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != 1001 || !strings.HasSuffix(lines[1000], "stopped after 1000 mistakes") {
		t.Errorf("got %d lines, the last %q", len(lines), lines[len(lines)-1])
	}
}
