package terraform_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// site is a project's folder on a computer that reaches no libvirt.
type site struct {
	t        *testing.T
	dir      string
	config   workspace.Config
	warnings *[]string
}

func newSite(t *testing.T) site {
	s := site{t: t, dir: t.TempDir(), warnings: new([]string)}
	s.config = workspace.Config{URI: "qemu+unix:///system?socket=no-such-socket", AgentDir: s.dir, StateDir: t.TempDir(), CacheDir: t.TempDir()}
	disk, iso := make([]byte, 1<<20), make([]byte, 1<<20)
	copy(disk[510:], "\x55\xaa")
	copy(iso[16*2048:], "\x01CD001\x01")
	s.write("disk.img", string(disk))
	s.write("other.img", string(disk[:1<<19]))
	s.write("live.iso", string(iso))
	s.write("virtspace-agent-linux-amd64", "agent")
	s.write("virtspace-agent-linux-arm64", "agent")
	s.write("secret.txt", "from-a-file")
	return s
}

func (s site) write(name, content string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		s.t.Fatal(err)
	}
}

func (s site) try(manifest string, options workspace.ExportOptions) error {
	s.write("virtspace.yaml", manifest)
	parsed, err := spec.Load(filepath.Join(s.dir, "virtspace.yaml"))
	if err != nil {
		s.t.Fatalf("the test's manifest is wrong: %v", err)
	}
	project := workspace.Project{Name: "lab", Folder: s.dir}
	if parsed.Name != "" {
		project.Name = parsed.Name
	}
	ctx := progress.With(s.t.Context(), func(event progress.Event) {
		if event.Kind == progress.EventWarning {
			*s.warnings = append(*s.warnings, event.Text)
		}
	})
	return workspace.ExportTerraform(ctx, s.config, project, parsed, filepath.Join(s.dir, "out"), options)
}

func (s site) export(manifest string) map[string]string {
	s.t.Helper()
	if err := s.try(manifest, workspace.ExportOptions{}); err != nil {
		s.t.Fatal(err)
	}
	return s.files()
}

func (s site) refuses(manifest string, texts ...string) {
	s.t.Helper()
	before := s.files()
	err := s.try(manifest, workspace.ExportOptions{})
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			s.t.Fatalf("want an error with %q, got %v", text, err)
		}
	}
	if !maps.Equal(before, s.files()) {
		s.t.Error("a refused export changed the folder")
	}
}

// waits expects an export that says what waits for --replace, and rebuilds nothing.
func (s site) waits(manifest, field string) {
	s.t.Helper()
	prefixes := regexp.MustCompile(`volume_prefix.*`)
	before := prefixes.FindAllString(s.files()["main.tf"], -1)
	*s.warnings = nil
	if after := prefixes.FindAllString(s.export(manifest)["main.tf"], -1); !slices.Equal(before, after) {
		s.t.Errorf("%q became %q", before, after)
	}
	if said := strings.Join(*s.warnings, "\n"); !strings.Contains(said, field+" changed, which waits for --replace dev") {
		s.t.Errorf("the warnings for %s are %q", field, said)
	}
}

func (s site) files() map[string]string {
	files, out := map[string]string{}, os.DirFS(filepath.Join(s.dir, "out"))
	_ = fs.WalkDir(out, ".", func(name string, _ fs.DirEntry, _ error) error { // there may be no export
		if content, err := fs.ReadFile(out, name); err == nil {
			files[name] = string(content)
		}
		return nil
	})
	return files
}

func digests(files map[string]string) map[string]string {
	sums := map[string]string{}
	for name, content := range files {
		sums[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	}
	return sums
}

func dev(keys string) string { return "workspaces: {dev: {image: ./disk.img, " + keys + "}}" }

func TestAnExportIsTheSameWhereverAndHoweverOftenItIsMade(t *testing.T) {
	const manifest = "workspaces: {db: {image: ./disk.img, agent: {env: {A: b, C: d}}}, web: {image: ./other.img, count: 3}}"
	s := newSite(t)
	first := digests(s.export(manifest))
	elsewhere := newSite(t)
	elsewhere.config.StateDir = s.config.StateDir
	for name, again := range map[string]site{"again": s, "elsewhere": elsewhere} {
		if diff := cmp.Diff(first, digests(again.export(manifest))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestNoHashOfASecretCanBeMadeWithoutTheKey(t *testing.T) {
	manifest := func(secret string) string {
		return dev(`agent: {env: {PIN: "` + secret + `"}, startup_script: "` + secret + `"}, user_data: "#!/bin/sh\n# ` + secret + `"`)
	}
	s := newSite(t)
	own, guessed, other := s.export(manifest("1234")), newSite(t).export(manifest("1234")), newSite(t).export(manifest("4321"))
	hash, hashes := regexp.MustCompile(`(?:field="(?:[^n"]|n[^i])[^"]*" hash|source-key)="([^"]+)"`), 0
	for name, content := range own {
		switch {
		case !strings.HasPrefix(name, "files/") && other[name] != content:
			t.Errorf("%s is committed, and depends on a secret or on the key", name)
		case strings.HasSuffix(name, ".metadata.xml"):
			for _, match := range hash.FindAllStringSubmatch(content, -1) {
				if hashes++; strings.Contains(guessed[name], match[1]) {
					t.Errorf("another user's export confirms %s", match[0])
				}
			}
		}
	}
	if hashes < 10 {
		t.Errorf("the metadata has %d hashes", hashes)
	}
	// The folder's key outranks that of whoever exports next.
	s.config.StateDir = t.TempDir()
	if diff := cmp.Diff(digests(own), digests(s.export(manifest("1234")))); diff != "" {
		t.Error(diff)
	}
	s.waits(manifest("4321"), "user_data")
}

func TestReorderingDisksSwapsNone(t *testing.T) {
	const a, b, c = "{name: a, size: 1MiB}", "{name: b, size: 2MiB}", "{name: c, size: 3MiB}"
	s := newSite(t)
	s.export(dev("disks: [" + b + ", " + a + "]"))
	main := s.export(dev("disks: [" + c + ", " + a + ", " + b + "]"))["main.tf"]
	if !regexp.MustCompile(`(?s)"b", bytes = 2097152.*"a", bytes = 1048576.*"c", bytes = 3145728`).MatchString(main) {
		t.Errorf("main.tf:\n%s", main)
	}
}

func TestExportingAgainKeepsAddresses(t *testing.T) {
	reservation := regexp.MustCompile(`\{ mac = "[^"]+", ip = "[^"]+", name = "dev" \}`)
	s := newSite(t)
	// The address that was asked for once is not the one that would be derived.
	before := reservation.FindString(s.export("network: {cidr: 10.5.0.0/28}\nworkspaces: {dev: {image: ./disk.img, nics: [{ip: 10.5.0.13}]}}")["main.tf"])
	after := reservation.FindString(s.export("workspaces: {a: {image: ./disk.img, count: 11}, dev: {image: ./disk.img}}")["main.tf"])
	if !strings.Contains(before, "10.5.0.13") || after != before {
		t.Errorf("dev had %s, and has %s", before, after)
	}
}

func TestWhatOnlyANewMachineCanTakeNeedsReplace(t *testing.T) {
	s := newSite(t)
	const disks = "disks: [{name: data, size: 1GiB}]"
	first := s.export(dev(disks))
	s.refuses(dev(disks+", disk: 10GiB"), "disk is 20GiB, and a disk cannot shrink to 10GiB", "--replace dev")
	s.refuses(dev("disks: [{name: data, size: 1MiB}]"), "disks.data is 1GiB", "cannot shrink")
	s.refuses(dev(disks+", accel: tcg"), "accel changes")
	s.refuses(dev("agent: {enabled: false}"), "agent.enabled changes from true to false", "--replace dev")
	s.refuses(top("pool: fast"), "pool changes from virtspace-lab to fast-lab", "--replace dev")
	s.waits(dev(`user_data: "#!/bin/sh\n"`), "user_data")
	s.waits(dev("firmware: uefi"), "firmware")
	const other = "workspaces: {dev: {image: ./other.img}}"
	s.waits(other, "image")

	if err := s.try(other, workspace.ExportOptions{Replace: []string{"dev"}}); err != nil {
		t.Fatal(err)
	}
	for name := range s.files() {
		if _, old := first[name]; old && (strings.Contains(name, ".dev.") || strings.Contains(name, ".base.")) {
			t.Errorf("%s belongs to the machine that was replaced", name)
		}
	}
}

func TestAKeptDiskKeepsItsVolume(t *testing.T) {
	const plain, kept = "disks: [{name: a, size: 1MiB}]", "disks: [{name: a, size: 2MiB, keep: true}]"
	s := newSite(t)
	volume := regexp.MustCompile(`volume_prefix += "(.*)"`).FindStringSubmatch(s.export(dev("count: 2, " + plain))["main.tf"])[1] + ".data-a.qcow2"
	shows := func(when, file, text string) {
		t.Helper()
		if content := s.files()[file]; !regexp.MustCompile(text).MatchString(content) {
			t.Errorf("%s, %s lacks %s:\n%s", when, file, text, content)
		}
	}
	s.export(dev("count: 1, " + kept))
	shows("in the edit that removes its machine", "versions.tf", `(?s)keep += \[.*dev-0.*dev-1`)
	if err := s.try(dev("count: 1, "+kept), workspace.ExportOptions{Replace: []string{"dev"}}); err != nil {
		t.Fatal(err)
	}
	shows("after a rebuild", "main.tf", `bytes = 2097152, serial = "a", keep = true, volume = "`+volume)
	s.export(dev("count: 1"))
	s.export(dev("count: 1, " + plain))
	shows("once it is back without the key", "main.tf", `keep = true, volume = "`+volume)
}

func TestARenamingNeedsTheHost(t *testing.T) {
	s := newSite(t)
	s.export(dev("disks: [{name: a, size: 1MiB}]"))
	s.refuses(dev("count: 2, disks: [{name: a, size: 1MiB}]"), "the renaming of dev", "can be reached")
	s.refuses("workspaces: {app: {image: ./disk.img, renamed_from: dev}}", "the renaming of dev")
	s.refuses(dev("disks: [{name: b, size: 1MiB, renamed_from: a}]"), "the renaming of disk dev/a")
}

func TestAWorkersBaseDoesNotGrowWithItsDisk(t *testing.T) {
	s := newSite(t)
	s.export(worker("disk: 1GiB"))
	if main := s.export(worker("disk: 2GiB"))["main.tf"]; !regexp.MustCompile(`(?s)blank.1073741824.qcow2" = 1073741824.*disk_bytes += 2147483648`).MatchString(main) {
		t.Errorf("main.tf:\n%s", main)
	}
}

func TestEachMachineKeepsItsOwnDiskSize(t *testing.T) {
	s := newSite(t)
	s.export(dev("count: 1, disk: 1GiB"))
	sizes := regexp.MustCompile(`disk_bytes += (\d+)`).FindAllStringSubmatch(s.export(dev("count: 2"))["main.tf"], -1)
	if len(sizes) != 2 || sizes[0][1] != "1073741824" || sizes[1][1] != "21474836480" {
		t.Errorf("the sizes are %q", sizes)
	}
}

func TestMachinesOutliveTheFileOfTheirImageAndTheirAgent(t *testing.T) {
	s := newSite(t)
	first := s.export(dev(""))
	if err := os.Remove(filepath.Join(s.dir, "disk.img")); err != nil {
		t.Fatal(err)
	}
	s.write("virtspace-agent-linux-amd64", "a newer agent")
	if diff := cmp.Diff(digests(first), digests(s.export(dev("")))); diff != "" {
		t.Error(diff)
	}
}

func TestAnImageIsDownloadedOnceAndItsTokenNotKept(t *testing.T) {
	s := newSite(t)
	server := httptest.NewServer(http.FileServer(http.Dir(s.dir)))
	disk, err := os.ReadFile(filepath.Join(s.dir, "disk.img"))
	if err != nil {
		t.Fatal(err)
	}
	manifest := fmt.Sprintf("workspaces: {a: &a {image: 'URL', sha256: %x}, b: *a}", sha256.Sum256(disk))
	manifest = strings.ReplaceAll(manifest, "URL", server.URL+"/disk.img?token=hunter2")
	first := s.export(manifest)
	server.Close()
	if diff := cmp.Diff(digests(first), digests(s.export(manifest))); diff != "" {
		t.Error(diff)
	}
	bases := 0
	for name, content := range first {
		if strings.Contains(name, ".base.") && len(content) == 1<<20 {
			bases++
		}
		if strings.Contains(content, "hunter2") {
			t.Errorf("%s holds the token", name)
		}
	}
	if bases != 1 {
		t.Errorf("the export has %d copies of the image", bases)
	}
}

func TestSecretsAreOnlyInPrivateIgnoredFiles(t *testing.T) {
	t.Setenv("TOKEN", "hunter2")
	s := newSite(t)
	files := s.export(dev(`agent: {env: {TOKEN: {from_env: TOKEN}}}, graphics: {type: vnc, password: hunter2}, user_data: "#!/bin/sh\n# hunter2\n"`))
	holders := 0
	for name, content := range files {
		info, err := os.Stat(filepath.Join(s.dir, "out", name))
		first, _, _ := strings.Cut(name, "/")
		ignored := slices.ContainsFunc(strings.Fields(files[".gitignore"]), func(line string) bool { return strings.Trim(line, "/") == first })
		if err != nil || ignored != (info.Mode().Perm() == 0o600) {
			t.Errorf("%s: ignored is %v, and its mode %v", name, ignored, info.Mode())
		}
		if strings.Contains(content, "hunter2") {
			holders++
		}
		if !ignored && (strings.Contains(content, "hunter2") || strings.Contains(content, "<setting ")) {
			t.Errorf("%s holds a secret or its hash", name)
		}
	}
	if !regexp.MustCompile(`sensitive += true`).MatchString(files["variables.tf"]) || holders != 3 {
		t.Errorf("%d files hold the secret; variables.tf:\n%s", holders, files["variables.tf"])
	}
}

func TestNoEditIsOverwritten(t *testing.T) {
	s := newSite(t)
	s.write("out/main.tf", "# mine\n")
	s.refuses(dev(""), "main.tf")
	if err := os.Remove(filepath.Join(s.dir, "out/main.tf")); err != nil {
		t.Fatal(err)
	}
	s.write("out/mine.tf", "# mine\n")
	first := s.export(dev(""))

	edited := first["main.tf"] + "# mine\n"
	s.write("out/main.tf", edited)
	if s.export(dev(""))["main.tf"] != edited {
		t.Error("an export with nothing new overwrote main.tf")
	}
	s.refuses(dev("cpus: 7"), "nothing was written", "main.tf")

	// What an editor or git does to a file is no edit.
	s.write("out/main.tf", "\ufeff"+strings.ReplaceAll(first["main.tf"], "\n", "\r\n"))
	if after := s.export(dev("cpus: 7")); !regexp.MustCompile(`cpus += 7`).MatchString(after["main.tf"]) || after["mine.tf"] != "# mine\n" {
		t.Errorf("main.tf:\n%s", after["main.tf"])
	}
}

func TestAFolderOfAnotherProjectOrReleaseIsRefused(t *testing.T) {
	s := newSite(t)
	memory := s.export(dev(""))["files/export.json"]
	s.write("out/terraform.tfstate", `{"resources": [{}]}`)
	s.refuses("name: other\n"+dev(""), "holds project lab")
	moved := s
	moved.config.URI += "-either"
	moved.refuses(dev(""), "another libvirt URI")
	s.write("out/files/export.json", strings.Replace(memory, `"version": 2`, `"version": 3`, 1))
	s.refuses(dev(""), "upgrade virtspace")
	s.write("out/files/export.json", memory[:40])
	s.refuses(dev(""), "export.json is damaged")
}

// fate is what becomes of a manifest key.
type fate struct {
	manifest string
	// shows matches the export, or else refusal is in the error.
	shows, refusal string
}

func reaches(manifest, shows string) fate   { return fate{manifest: manifest, shows: shows} }
func refused(manifest, refusal string) fate { return fate{manifest: manifest, refusal: refusal} }

func top(keys string) string { return keys + "\n" + dev("") }

func worker(keys string) string {
	return "workspaces: {dev: {discovery_iso: ./live.iso, agent: {enabled: false}, " + keys + "}}"
}

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB"

// fates is by the key's name in the JSON Schema. A new key needs a line here,
// and one in keys.go if it is refused. What needs a host is in test/e2e/terraform.
var fates = map[string]fate{
	"name":       reaches(top("name: other"), `project += "other"`),
	"pool":       reaches(top("pool: fast"), `name += "fast-lab"`),
	"defaults":   reaches(top("defaults: {cpus: 7}"), `cpus += 7`),
	"workspaces": reaches(dev(""), `module "workspace_dev"`),
	"network":    reaches(top("network: {}"), `module "network"`),

	"networks":       reaches(top("networks: {back: {}}\ndefaults: {nics: [{}, {network: back}]}"), `join\(" ", \[module.network.network.id, module.network_back.network.id\]\)`),
	"network.cidr6":  reaches(top("network: {cidr6: 'fd00:5::/64'}"), `reservations6 += \[\{ mac = ".*", ip = "fd00:5::`),
	"network.dhcp":   reaches(top("network: {dhcp: false}"), `dhcp += false`),
	"network.mtu":    reaches(top("network: {mtu: 9000}"), `mtu += 9000`),
	"network.boot":   reaches(top("network: {boot: 'http://a/${mac}'}"), `"dhcp-boot=tag:ipxe,http://a/\$\$\{mac\}"`),
	"boot.script":    reaches(top("network: {boot: {script: 'http://a/b'}}"), `"dhcp-boot=tag:ipxe,http://a/b"`),
	"boot.file":      reaches(top("network: {boot: {file: a.0, server: 10.1.1.1}}"), `"dhcp-boot=tag:!uefi,a.0,`),
	"boot.uefi_file": reaches(top("network: {boot: {uefi_file: a.efi, server: 10.1.1.1}}"), `"dhcp-boot=tag:uefi,a.efi,`),
	"boot.server":    reaches(top("network: {boot: {file: a.0, server: 10.1.1.1}}"), `,,10.1.1.1"`),
	"boot.tftp_root": reaches(top("network: {boot: {file: a.0, tftp_root: /srv/tftp}}"), `tftp_root += "/srv/tftp"`),

	"workspace.blank":     refused("workspaces: {dev: {blank: true}}", "blank"),
	"workspace.boot":      refused(dev("boot: [network, disk]"), "boot"),
	"workspace.bmc":       refused(dev("bmc: true"), "bmc"),
	"workspace.root_disk": refused(worker("root_disk: {bus: sata}"), "root_disk"),
	"workspace.role":      reaches(dev("role: master"), `<role>master</role>`),
	"root_disk.bus":       refused(worker("root_disk: {bus: scsi}"), "root_disk"),
	"root_disk.serial":    refused(worker("root_disk: {serial: a}"), "root_disk"),
	"root_disk.wwn":       refused(worker("root_disk: {wwn: '5000c50015ea71ad'}"), "root_disk"),
	"disk.bus":            refused(dev("disks: [{name: a, size: 1GiB, bus: sata}]"), "disks.bus"),
	"disk.wwn":            refused(dev("disks: [{name: a, size: 1GiB, wwn: '5000c50015ea71ad'}]"), "disks.wwn"),
	"host.cpus":           reaches(dev("hosts: [{name: a, cpus: 7}]"), `cpus += 7`),
	"host.memory":         reaches(dev("hosts: [{name: a, memory: 3GiB}]"), `memory_mib += 3072`),
	"host.disk":           reaches(dev("hosts: [{name: a, disk: 3GiB}]"), `disk_bytes += 3221225472`),
	"host.role":           reaches(dev("hosts: [{name: a, role: master}]"), `<role>master</role>`),
	"host.ip6":            reaches("network: {cidr6: 'fd00:5::/64'}\n"+dev("hosts: [{name: a, ip6: 'fd00:5::9'}]"), `ip6 += "fd00:5::9"`),
	"nic.ip6":             reaches("network: {cidr6: 'fd00:5::/64'}\n"+dev("nics: [{ip6: 'fd00:5::9'}]"), `ip6 += "fd00:5::9"`),

	"network.mode":     reaches(top("network: {mode: route}"), `mode += "route"`),
	"network.cidr":     reaches(top("network: {cidr: 10.5.0.0/24}"), `cidr += "10.5.0.0/24"`),
	"network.domain":   reaches(top("network: {domain: a.test}"), `domain += "a.test"`),
	"network.use":      reaches(top("network: {use: theirs}"), `network = "theirs"`),
	"network.bridge":   reaches(top("network: {bridge: br7}"), `bridge = "br7"`),
	"network.register": refused(top("network: {use: theirs, register: true}"), "network.register"),
	"network.egress":   refused(top("network: {egress: internet-only}"), "is needed for network.egress"),
	"network.allow":    refused(top("network: {egress: internet-only, allow: [10.1.1.1]}"), "is needed for network.egress"),
	"network.reserved": reaches(top("network: {cidr: 10.5.0.0/28, reserved: [10.5.0.2-10.5.0.13]}"), `ip = "10.5.0.14"`),
	"network.dns":      reaches(top("network: {dns: {records: [{name: '*.apps', ip: 10.5.0.9}]}}"), `"address=/apps.lab.internal/10.5.0.9"`),
	"dns.forwarders":   reaches(top("network: {dns: {forwarders: [10.5.0.53]}}"), `dns_forwarders += \["10.5.0.53"\]`),
	"dns.records":      reaches(top("network: {dns: {records: [{name: api, ip: 10.5.0.9}]}}"), `"api.lab.internal"`),
	"record.name":      reaches(top("network: {dns: {records: [{name: api.test., ip: 10.5.0.9}]}}"), `"api.test"`),
	"record.ip":        reaches(top("network: {dns: {records: [{name: api, ip: 10.5.0.9}]}}"), `"10.5.0.9" += `),

	"workspace.image":               reaches(dev(""), `image += \{ path = ".*\.base\..*", format = "raw"`),
	"workspace.discovery_iso":       reaches(worker(""), `iso_path += ".*\.iso\.`),
	"workspace.sha256":              refused(dev("sha256: "+strings.Repeat("ab", 32)), "abababab"),
	"volume.pool":                   refused("workspaces: {dev: {discovery_iso: {pool: isos, volume: a.iso}}}", "isos/a.iso is on the libvirt host"),
	"volume.volume":                 refused("workspaces: {dev: {discovery_iso: {pool: isos, volume: a.iso}}}", "isos/a.iso is on the libvirt host"),
	"renamed_from":                  refused(top("renamed_from: other"), "renamed_from"),
	"workspace.renamed_from":        reaches(dev("renamed_from: other"), `module "workspace_dev"`),
	"disk.renamed_from":             reaches(dev("disks: [{name: a, size: 1GiB, renamed_from: b}]"), `name = "a"`),
	"ports":                         refused(top("ports: [{port: '8080:80', to: dev}]"), "ports"),
	"port.port":                     refused(top("ports: [{port: '8080:80', to: dev}]"), "ports"),
	"port.to":                       refused(top("ports: [{port: '8080:80', to: dev}]"), "ports"),
	"workspace.ports":               refused(dev("ports: ['8080:80']"), "ports"),
	"workspace.idle_stop":           refused(dev("idle_stop: 2h"), "idle_stop"),
	"workspace.running":             reaches(dev("running: false"), `running += false`),
	"workspace.adopted":             refused("workspaces: {dev: {adopted: true}}", "adopted"),
	"workspace.accel":               reaches(dev("accel: tcg"), `type += "qemu"`),
	"workspace.nested":              reaches(dev("nested: true, arch: arm64"), `type += "kvm"`),
	"workspace.arch":                reaches(dev("arch: arm64"), `arch += "aarch64"`),
	"workspace.autostart":           reaches(dev("autostart: true"), `autostart += true`),
	"workspace.count":               reaches(dev("count: 2"), `"dev-1" = `),
	"workspace.cpus":                reaches(dev("cpus: 7"), `cpus += 7`),
	"workspace.memory":              reaches(dev("memory: 3GiB"), `memory_mib += 3072`),
	"workspace.disk":                reaches(dev("disk: 1GiB"), `disk_bytes += 1073741824`),
	"workspace.firmware":            reaches(dev("firmware: uefi"), `firmware += "uefi"`),
	"workspace.secure_boot":         reaches(dev("firmware: uefi, secure_boot: true"), `secure_boot += true`),
	"workspace.tpm":                 reaches(dev("tpm: true"), `tpm += true`),
	"workspace.pci":                 reaches(dev("pci: ['0000:03:1f.2']"), `bus = 3, slot = 31, function = 2`),
	"workspace.usb":                 reaches(dev("usb: ['1234:abcd']"), `vendor = "0x1234", product = "0xabcd"`),
	"workspace.domain_xml":          refused(dev("domain_xml: '<domain><title>x</title></domain>'"), "domain_xml"),
	"workspace.warm":                refused(dev("warm: true"), "warm cannot"),
	"workspace.standby":             refused(dev("standby: 1"), "standby cannot"),
	"workspace.ttl":                 refused(dev("ttl: 1h"), "ttl cannot"),
	"workspace.user":                reaches(dev("user: alice"), `"user":"alice"`),
	"workspace.ssh_authorized_keys": reaches(dev("ssh_authorized_keys: ['"+publicKey+"']"), publicKey),
	"workspace.user_data":           reaches(dev(`user_data: "#!/bin/sh\necho ${a} %{b}\n"`), `echo \$\{a\} %\{b\}`),
	"workspace.ignition":            reaches(dev(`ignition: '{"ignition": {"version": "3.2.0"}}'`), `ignition_file += `),
	"workspace.depends_on":          reaches("workspaces: {a: {image: ./disk.img}, b: {image: ./disk.img, depends_on: [a]}}", `depends_on += .*virtspace_ready.workspace_a`),

	"workspace.hosts": reaches(dev("hosts: [{name: a}, {name: b}]"), `"b" = `),
	"host.name":       reaches(dev("hosts: [{name: a}]"), `name = "a"`),
	"host.ip":         reaches("network: {cidr: 10.5.0.0/24}\n"+dev("hosts: [{name: a, ip: 10.5.0.7}]"), `ip = "10.5.0.7"`),
	"host.mac":        reaches(dev("hosts: [{name: a, mac: '52:54:00:00:00:07'}]"), `nics += \[\{ mac = "52:54:00:00:00:07"`),

	"workspace.disks": reaches(dev("disks: [{name: a, size: 1MiB}, {name: b, size: 1MiB}]"), `name = "b"`),
	"disk.name":       reaches(dev("disks: [{name: a, size: 1MiB}]"), `name = "a"`),
	"disk.size":       reaches(dev("disks: [{name: a, size: 1MiB}]"), `bytes = 1048576`),
	"disk.serial":     reaches(dev("disks: [{name: a, size: 1MiB, serial: S1}]"), `serial = "S1"`),
	"disk.keep":       reaches(dev("disks: [{name: a, size: 1MiB, keep: true}]"), `keep = true, volume = ".*kept-a.qcow2"`),

	"workspace.nics": reaches(dev("nics: [{}, {}]"), `"nic1"`),
	"nic.network":    reaches(dev("nics: [{network: theirs}]"), `network = "theirs"`),
	"nic.bridge":     reaches(dev("nics: [{bridge: br7}]"), `bridge = "br7"`),
	"nic.mac":        reaches(dev("nics: [{mac: '52:54:00:00:00:07'}]"), `mac = "52:54:00:00:00:07"`),
	"nic.mtu":        reaches(dev("nics: [{mtu: 9000}]"), `mtu = 9000`),
	"nic.ip":         reaches(dev("nics: [{bridge: br7, ip: 10.5.0.7/24}]"), `"10.5.0.7/24"`),
	"nic.gateway":    reaches(dev("nics: [{bridge: br7, ip: 10.5.0.7/24, gateway: 10.5.0.1}]"), `"via": "10.5.0.1"`),
	"nic.dns":        reaches(dev("nics: [{dns: [10.5.0.53]}]"), `"10.5.0.53"`),
	"nic.vlan":       reaches(dev("nics: [{bridge: br7, vlan: 12}]"), `"id": 12`),

	"workspace.mounts": reaches(dev("mounts: [{source: /a, target: /b}]"), `tag = "vs-`),
	"mount.source":     reaches(dev("mounts: [{source: '/${a}', target: /b}]"), `source = "/\$\$\{a\}"`),
	"mount.target":     reaches(dev("mounts: [{source: /a, target: /b}]"), `"target":"/b"`),
	"mount.read_only":  reaches(dev("mounts: [{source: /a, target: /b, read_only: true}]"), `tag = "vs-\w+", read_only = true`),

	"workspace.graphics": reaches(dev("graphics: {type: vnc}"), `display += \{ type = "vnc"`),
	"graphics.type":      reaches(dev("graphics: {type: spice}"), `type = "spice"`),
	"graphics.port":      reaches(dev("graphics: {type: vnc, port: 5977}"), `port = 5977`),
	"graphics.listen":    reaches(dev("graphics: {type: vnc, listen: 127.0.0.7}"), `listen = "127.0.0.7"`),
	"graphics.insecure":  reaches(dev("graphics: {type: vnc, listen: 10.5.0.1, insecure: true}"), `listen = "10.5.0.1"`),
	"graphics.password":  reaches(dev("graphics: {type: vnc, password: '%{a}'}"), `display_password_dev = "%%\{a\}"`),

	"workspace.agent":      reaches(dev("agent: {}"), `settings_file += `),
	"agent.enabled":        reaches(dev("agent: {enabled: false}"), `agent="false"`),
	"agent.env":            reaches(dev("agent: {env: {A: '${b}'}}"), `"A":"\$\{b\}"`),
	"secret.from_env":      reaches(dev("agent: {env: {A: {from_env: TOKEN}}}"), `"A":"from-the-environment"`),
	"secret.from_file":     reaches(dev("agent: {env: {A: {from_file: ./secret.txt}}}"), `"A":"from-a-file"`),
	"agent.startup_script": reaches(dev("agent: {startup_script: make}"), `"startup_script":"make`),
	"agent.timeout":        reaches(dev("agent: {timeout: 77s}"), `<timeout-seconds>77<`),
	"agent.ready":          reaches(dev("agent: {ready: [{tcp: 1}, {tcp: 2}]}"), `"tcp":":2"`),
	"probe.tcp":            reaches(dev("agent: {ready: [{tcp: 5432}]}"), `"tcp":":5432"`),
	"probe.http":           reaches(dev("agent: {ready: [{http: 'http://localhost/up'}]}"), `"http":"http://localhost/up"`),
	"probe.command":        reaches(dev("agent: {ready: [{command: pg_isready}]}"), `"command":"pg_isready"`),

	"workspace.installed_probe": reaches(worker("installed_probe: {tcp: 77}"), `<installed-tcp>:77<`),
	"installed_probe.tcp":       reaches(worker("installed_probe: {tcp: 78}"), `<installed-tcp>:78<`),
	"installed_probe.http":      reaches(worker("installed_probe: {http: 'http://localhost/up'}"), `<installed-http>http://localhost/up<`),
}

func manifestKeys(t *testing.T) []string {
	type object struct{ Properties map[string]json.RawMessage }
	var schema struct {
		object
		Definitions map[string]object
	}
	if err := json.Unmarshal(spec.Schema(), &schema); err != nil {
		t.Fatal(err)
	}
	keys := slices.Collect(maps.Keys(schema.Properties))
	for parent, definition := range schema.Definitions {
		for key := range definition.Properties {
			keys = append(keys, strings.Replace(parent, "defaults", "workspace", 1)+"."+key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func TestEveryKeyReachesTheExportOrIsRefusedByName(t *testing.T) {
	t.Setenv("TOKEN", "from-the-environment")
	if diff := cmp.Diff(manifestKeys(t), slices.Sorted(maps.Keys(fates))); diff != "" {
		t.Errorf("each key needs a line in fates (-schema +fates):\n%s", diff)
	}
	s := newSite(t)
	for key, fate := range fates {
		t.Run(key, func(t *testing.T) {
			s.t = t
			if err := os.RemoveAll(filepath.Join(s.dir, "out")); err != nil {
				t.Fatal(err)
			}
			if fate.refusal != "" {
				s.refuses(fate.manifest, fate.refusal)
				return
			}
			shows, files := regexp.MustCompile(fate.shows), s.export(fate.manifest)
			for name, content := range files {
				// Modules and the export's own notes say the same whatever the manifest does.
				if !strings.HasPrefix(name, "modules/") && !strings.HasSuffix(name, ".json") && shows.MatchString(strings.Trim(content, "\x00")) {
					return
				}
			}
			t.Errorf("no file matches %s; main.tf:\n%s", fate.shows, files["main.tf"])
		})
	}
}
