package spec

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestFullSample(t *testing.T) {
	got := mustParse(t, sample(t, "virtspace.yaml"))
	dir, err := filepath.Abs("testdata/full")
	if err != nil {
		t.Fatal(err)
	}
	keys := []string{strings.TrimSpace(sample(t, "login.pub"))}
	agent := Agent{Env: map[string]Value{"STAGE": {Text: "test"}}, Timeout: 10 * time.Minute}
	discovery := func(name string, iso Source, probe string, hosts ...Host) Workspace {
		return Workspace{
			Name: name, Hosts: hosts, DiscoveryISO: &iso, Accel: AccelAuto, CPUs: 2, Memory: 8 << 30, Disk: 150e9,
			Autostart: true, NICs: []NIC{{}}, Graphics: &Graphics{Type: "vnc", Listen: ip("127.0.0.1")},
			User: "core", SSHAuthorizedKeys: keys, Agent: agent, InstalledProbe: Probe{TCP: probe},
		}
	}
	equal(t, got, &Manifest{
		Name: "lab", Dir: dir, File: "inline.yaml", Pool: "fast",
		Network: Network{
			Mode: ModeRoute, CIDR: netip.MustParsePrefix("10.77.0.0/24"), Domain: "lab.internal",
			DNS: DNS{Records: []Record{{"api", ip("10.77.0.5")}, {"*.apps", ip("10.77.0.6")}}, Forwarders: []netip.Addr{ip("192.0.2.53")}},
			Reserved: []AddressRange{
				{ip("10.77.0.5"), ip("10.77.0.5")}, {ip("10.77.0.8"), ip("10.77.0.9")}, {ip("10.77.0.200"), ip("10.77.0.210")},
			},
		},
		Workspaces: []Workspace{{
			Name: "db", Hosts: []Host{{Name: "db", IP: ip("10.77.0.20"), MAC: "52:54:00:aa:00:20"}},
			Image: &Source{URL: "https://images.example/db.qcow2?token=abc", SHA256: strings.Repeat("0123456789abcdef", 4)},
			Arch:  AMD64, Accel: AccelKVM, CPUs: 4, Memory: 1536 << 20, Disk: 40e9,
			Disks:    []Disk{{Name: "data", Size: 100 << 30, Serial: "PG_DATA", Keep: true}, {Name: "scratch", Size: 1 << 30, Serial: "scratch"}},
			Firmware: UEFI, SecureBoot: true, TPM: true, Nested: true, Autostart: true,
			NICs: []NIC{
				{IP: ip("10.77.0.20"), MAC: "52:54:00:aa:00:20"},
				{Bridge: "br0", IP: ip("192.168.1.20"), Prefix: 24, Gateway: ip("192.168.1.1"), DNS: []netip.Addr{ip("192.168.1.1")}, VLAN: 30, MTU: 9000},
				{Network: "storage"},
			},
			Mounts: []Mount{{"/srv/dumps", "/mnt/dumps", true}}, PCI: []PCIAddress{{Bus: 1}}, USB: []USBID{{0x1d6b, 2}},
			Graphics:  &Graphics{Type: "spice", Listen: ip("0.0.0.0"), Port: 5901, Password: &Value{FromEnv: "DISPLAY_PASSWORD"}},
			DomainXML: `<domain><devices><watchdog model="i6300esb"/></devices></domain>`,
			User:      "admin", SSHAuthorizedKeys: keys, UserData: []byte(sample(t, "cloud-config.yaml")),
			Agent: Agent{
				Env:           map[string]Value{"STAGE": {Text: "test"}, "PGPORT": {Text: "5432"}, "PGPASSWORD": {FromFile: dir + "/secret.txt"}},
				StartupScript: "set -e\nsystemctl start postgresql\n",
				Ready:         []Probe{{TCP: ":5432"}, {HTTP: "http://localhost:8008/health"}, {Command: "pg_isready"}},
				Timeout:       90 * time.Minute,
			},
		}, {
			Name: "web", Hosts: []Host{{Name: "web-0"}, {Name: "web-1"}}, Image: &Source{Name: "debian-12"},
			Accel: AccelAuto, CPUs: 1, Memory: 512 << 20, NICs: []NIC{{}}, Graphics: &Graphics{Type: "spice", Listen: ip("127.0.0.1")},
			User: "dev", SSHAuthorizedKeys: keys, Agent: agent, DependsOn: []string{"db"},
		}, {
			Name: "edge", Hosts: []Host{{Name: "edge"}}, Image: &Source{Path: dir + "/coreos.qcow2.xz"},
			Accel: AccelAuto, CPUs: 2, Memory: 2 << 30, NICs: []NIC{{}}, User: "core", SSHAuthorizedKeys: keys,
			Ignition: []byte(sample(t, "config.ign")), Agent: Agent{Disabled: true, Timeout: 10 * time.Minute},
		},
			discovery("control", Source{Pool: "isos", Volume: "cluster.iso"}, ":6443",
				Host{Name: "control0", IP: ip("10.77.0.11"), MAC: "52:54:00:aa:00:11"}, Host{Name: "control1", IP: ip("10.77.0.12"), MAC: "52:54:00:aa:00:12"}),
			discovery("worker", Source{Path: dir + "/cluster.iso"}, ":10250", sampleHosts...),
		},
	})
}

func TestExistingNetworkSample(t *testing.T) {
	data, err := os.ReadFile("testdata/existing/virtspace.yaml")
	if err != nil {
		t.Fatal(err)
	}
	got := mustParse(t, string(data))
	api := ip("192.168.122.5")
	equal(t, got.Network, Network{
		Use: "default", Register: true, CIDR: netip.MustParsePrefix("192.168.122.0/24"),
		DNS: DNS{Records: []Record{{"api", api}}}, Reserved: []AddressRange{{api, api}},
	})
	first, second := got.Workspaces[0], got.Workspaces[1]
	equal(t, first.DiscoveryISO, &Source{Pool: "isos", Volume: "a.iso"})
	equal(t, first.CPUs, 4)
	equal(t, first.Graphics, nil)
	equal(t, []Accel{first.Accel, second.Accel}, []Accel{AccelTCG, AccelAuto})
	equal(t, []*Source{second.Image, second.DiscoveryISO}, []*Source{{Name: "ubuntu-24.04"}, nil})
	equal(t, second.DependsOn, []string{"one"})
}

func TestExamples(t *testing.T) {
	paths, _ := filepath.Glob("../examples/*/virtspace.yaml")
	if len(paths) == 0 {
		t.Skip("there is no ../examples/*/virtspace.yaml")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := Load(path); err != nil {
				t.Error(err)
			}
			if err := validateAgainstSchema(t, string(data)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestEncodingsGiveTheSameManifest(t *testing.T) {
	dir := t.TempDir()
	load := func(t *testing.T, form string) *Manifest {
		for _, name := range []string{"virtspace.yaml", "cloud-config.yaml", "config.ign", "hosts.csv", "login.pub"} {
			text := sample(t, name)
			if form != "" {
				text = savedAs(text)[form]
			}
			writeFile(t, filepath.Join(dir, name), text)
		}
		manifest, err := Load(filepath.Join(dir, "virtspace.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		return manifest
	}
	want := load(t, "")
	for form := range savedAs("") {
		t.Run(form, func(t *testing.T) { equal(t, load(t, form), want) })
	}
}

func TestScalarsKeepTheirText(t *testing.T) {
	for _, text := range []string{"5432", "1.10", "yes", "True", "0755", "0x1F", "1e3", "1_000", "null", "~", "", "2024-01-02", "12:30:45", "a! b"} {
		got := mustParse(t, "workspaces:\n  w:\n    image: a\n    agent:\n      env:\n        Mixed_Case: "+text+"\n")
		equal(t, got.Workspaces[0].Agent.Env, map[string]Value{"Mixed_Case": {Text: text}})
	}
}

func TestStrayDocumentMarkers(t *testing.T) {
	equal(t, mustParse(t, "---\n"+one("")+"---\n# end\n"), mustParse(t, one("")))
}

func TestMergeKeys(t *testing.T) {
	got := mustParse(t, `
x-a: &a {cpus: 3, user: a}
x-b: &b {cpus: 4, user: b, tpm: true, image: b}
x-more: &more {first: {image: c}}
workspaces:
  <<: *more
  w: &w
    user: own
    <<: [*a, *b]
  copy: *w
`).Workspaces
	equal(t, []string{got[0].Name, got[1].Name, got[2].Name}, []string{"first", "w", "copy"})
	for _, w := range got[1:] {
		if w.CPUs != 3 || w.User != "own" || !w.TPM {
			t.Errorf("%s: cpus %d, user %s, tpm %t", w.Name, w.CPUs, w.User, w.TPM)
		}
	}
}

func TestDefaults(t *testing.T) {
	got := mustParse(t, `
defaults:
  image: a
  sha256: `+strings.Repeat("AB", 32)+`
  user_data: "#!/bin/sh"
  installed_probe: {tcp: 22}
  graphics: {listen: 0.0.0.0}
  agent: {env: {A: a, S: {from_env: S}}, ready: [{tcp: 1}], timeout: 1m}
workspaces:
  merged:
    graphics: {password: abc}
    agent: {env: {B: b, S: {from_file: /s}}, ready: [{tcp: 2}]}
  own:
    image: b
    ignition: '{"ignition": {"version": "3.0.0"}}'
    graphics: false
    agent: null
  worker:
    discovery_iso: cluster
    installed_probe: {http: "http://:80/"}
    graphics: {insecure: true}
`).Workspaces
	merged, own, worker := got[0], got[1], got[2]
	equal(t, merged.Image, &Source{Name: "a", SHA256: strings.Repeat("ab", 32)})
	equal(t, merged.Agent, Agent{
		Env: map[string]Value{"A": {Text: "a"}, "B": {Text: "b"}, "S": {FromFile: "/s"}}, Ready: []Probe{{TCP: ":2"}}, Timeout: time.Minute,
	})
	equal(t, merged.Graphics, &Graphics{Type: "vnc", Listen: ip("0.0.0.0"), Password: &Value{Text: "abc"}})
	equal(t, merged.InstalledProbe, Probe{})
	equal(t, own.Image, &Source{Name: "b"})
	equal(t, own.Agent, Agent{Timeout: 10 * time.Minute})
	equal(t, [][]byte{merged.UserData, own.UserData, worker.UserData}, [][]byte{[]byte("#!/bin/sh"), nil, nil})
	equal(t, worker.Image, nil)
	equal(t, filepath.Base(worker.DiscoveryISO.Path), "cluster")
	equal(t, worker.InstalledProbe, Probe{HTTP: "http://:80/"})
}

func TestMachines(t *testing.T) {
	for keys, want := range map[string][]Host{
		"count: 0":  nil,
		"hosts: []": nil,
		"count: 1, nics: [{ip: 10.1.2.3, mac: 5254.00AA.0001}]":         {{Name: "w-0", IP: ip("10.1.2.3"), MAC: "52:54:00:aa:00:01"}},
		"hosts: [{name: A, mac: 525400aa0001}], nics: [{ip: 10.1.2.3}]": {{Name: "a", IP: ip("10.1.2.3"), MAC: "52:54:00:aa:00:01"}},
		`hosts: [[~, "", a], [10.1.2.3, ~, w]]`:                         {{Name: "a"}, {Name: "w", IP: ip("10.1.2.3")}},
	} {
		equal(t, mustParse(t, one(keys)).Workspaces[0].Hosts, want)
	}
	equal(t, mustParse(t, "defaults: {image: a}\nworkspaces:\n  bare:\n").Workspaces[0].Hosts, []Host{{Name: "bare"}})
	equal(t, mustParse(t, one("secure_boot: on")).Workspaces[0].Firmware, UEFI)
}

func TestInferredSubnet(t *testing.T) {
	for text, want := range map[string]string{
		one(""):                                               "invalid Prefix",
		one("hosts: [{name: a, ip: 10.1.2.3}]"):               "10.1.2.0/24",
		one("nics: [{ip: 10.1.2.3/20}]"):                      "10.1.0.0/20",
		one("nics: [{network: other, ip: 10.1.2.3}]"):         "invalid Prefix",
		"network: {reserved: 10.4.4.4}\n" + one(""):           "10.4.4.0/24",
		"network: {use: x}\n" + one("nics: [{ip: 10.1.2.1}]"): "invalid Prefix",
	} {
		equal(t, mustParse(t, text).Network.CIDR.String(), want)
	}
}

func TestLoadMissingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "virtspace.yaml")
	_, loadErr := Load(path)
	_, nameErr := ReadName(path)
	if !errors.Is(loadErr, fs.ErrNotExist) || !errors.Is(nameErr, fs.ErrNotExist) {
		t.Errorf("got %v and %v", loadErr, nameErr)
	}
}

func TestReadName(t *testing.T) {
	read := func(text string) (string, error) {
		return ReadName(writeFile(t, filepath.Join(t.TempDir(), "v.yaml"), text))
	}
	for text, want := range map[string]string{
		"":                                          "",
		"- a list":                                  "",
		"name:\n":                                   "",
		"workspaces:\n  name: inner\n\t broken":     "",
		"name: lab\nbogus: 1\nbogus: 2\n":           "lab",
		"{name: 007}":                               "007",
		"x-n: &n lab\nname: *n":                     "lab",
		"a: [\n\"name\": 'lab' # why\n\tb: \xff":    "lab",
		"name: lab\nname: lab\n":                    "lab",
		savedAs("name: lab\n: : [")["UTF-16LE"]:     "lab",
		"name: lab\n#" + strings.Repeat("x", 2<<20): "lab",
	} {
		if got, err := read(text); got != want || err != nil {
			t.Errorf("%.60q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"name: My Lab":         `:1:7: name: "My Lab" is not a valid name`,
		"name: a\nname: b\n":   ":2:7: name: duplicate key",
		"a: b\nname: \"lab\n[": ":2: name: invalid YAML",
	} {
		_, err := read(text)
		wantErrors(t, err, want)
	}
}
