//go:build e2e

package terraform

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestAnExportGivesTheSameWorkspacesAsUp(t *testing.T) {
	const agent = `agent: {env: {GREETING: "${not} %{ hcl }"}}`
	for _, test := range []struct{ kind, manifest string }{
		{"cloud-init", `workspaces: {dev: {@small@, ` + agent + `}}`},
		{"discovery", `workspaces: {dev: {discovery_iso: @live@, cpus: 1, memory: 512MiB, disk: 1GiB, ` + agent + `}}`},
	} {
		kind, manifest := test.kind, test.manifest
		for _, engine := range engines {
			t.Run(kind+"/"+engine, func(t *testing.T) {
				p := newProject(t, kind+"-"+engine, manifest)
				temporary := t.TempDir()
				p.Env = append(p.Env, "TMPDIR="+temporary)
				p.OK("export", "terraform", "made")
				// Nothing may depend on where it was written.
				if err := os.Rename(filepath.Join(p.Dir, "made"), filepath.Join(p.Dir, "infra")); err != nil {
					t.Fatal(err)
				}
				p.engine(engine, "infra", "init").OK(t)
				p.engine(engine, "infra", "validate").OK(t)
				p.engine(engine, "infra", "apply", "-auto-approve").OK(t)

				p.OK("wait")
				if status := p.List()["dev"]; !status.Ready {
					t.Errorf("ls says %+v", status)
				}
				p.OK("ping", "dev").OK(t, "3/3")
				p.OK("ssh", "dev", "--", "env").OK(t, "GREETING=${not} %{ hcl }")
				p.Shell("dev", "true")
				for _, verb := range [][]string{{"up"}, {"snapshot", "create", "dev", "a"}, {"down", "--yes"}} {
					p.Run(verb...).Fails(t, "belongs to terraform")
				}

				if err := errors.Join(os.RemoveAll(temporary), os.Mkdir(temporary, 0o700)); err != nil {
					t.Fatal(err)
				}
				p.OK("export", "terraform", "infra")
				p.engine(engine, "infra", "plan", "-detailed-exitcode").OK(t)

				exported := p.definitions()
				p.engine(engine, "infra", "destroy", "-auto-approve").OK(t)
				p.gone()
				p.equalsNative(exported)
			})
		}
	}
}

func TestEveryDeviceIsDefinedAsUpDefinesIt(t *testing.T) {
	p := newProject(t, "devices", `
network:
  mode: isolated
  cidr: 10.91.0.0/26
  dns: {forwarders: [10.91.0.61], records: [{name: "*.apps", ip: 10.91.0.60}, {name: api, ip: 10.91.0.60}]}
workspaces:
  full:
    image: @tiny@
    memory: 192MiB
    firmware: uefi
    secure_boot: true
    tpm: true
    autostart: true
    disks: [{name: logs, size: 1GB}, {name: data, size: 10MiB, serial: DATA1}]
    nics: [{}, {mtu: 9000}, {bridge: br-devices}]
    mounts: [{source: "./${x} <&>", target: /src}]
    usb: ["1234:abcd"]
    graphics: {type: vnc, password: {from_env: SCREEN}}
  9lit: {@small@, ignition: '{"ignition": {"version": "3.2.0"}}', graphics: {type: vnc, port: 5977}}
  network: {@small@, count: 2, agent: {enabled: false}}
  arm: {arch: arm64, discovery_iso: @live@, memory: 512MiB, disk: 1GiB, graphics: {type: vnc}}
`)
	p.WriteFile("${x} <&>/file", "")
	harness.Exec(t, "ip", "link", "add", "br-devices", "type", "bridge").OK(t)
	p.Env = append(p.Env, "SCREEN=p${a}ss")
	p.OK("export", "terraform", "infra", "--no-start")
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "apply", "-auto-approve").OK(t).Lacks(t, "a}ss")
	p.engine("tofu", "infra", "plan", "-detailed-exitcode").OK(t)
	if info := harness.Virsh(t, "list", "--all", "--autostart", "--name"); !strings.Contains(info, "devices.full") {
		t.Errorf("these start with the host: %s", info)
	}
	exported := p.definitions()
	p.backend("down", "--dir", "infra", "--yes").OK(t)
	p.gone()
	p.equalsNative(exported)
}

func TestSeveralNetworksAndIPv6(t *testing.T) {
	p := newProject(t, "stacks", `
network: {cidr6: "fd00:97::/64", dns: {records: [{name: api, ip: "fd00:97::5"}]}, boot: {script: "http://a.test/b?c=${mac}&d", file: a.0, tftp_root: /tmp}}
networks:
  six: {mode: isolated, cidr: none, cidr6: auto, mtu: 9000}
  quiet: {cidr: 10.97.0.0/24, dhcp: false}
  switch: {cidr: none, dhcp: false}
workspaces:
  a: {@small@, nics: [{ip6: "fd00:97::21"}, {network: six}, {network: quiet}, {network: switch}]}
  b: {@small@, nics: [{network: six}]}
`)
	p.backend("up").OK(t)
	p.Shell("b", "sudo ping -c 1 -W 20 "+strings.Fields(p.Shell("a", "ip -o -6 address show dev eth1 scope global | tr / ' '"))[3])
	harness.Sh(t, `grep -F 'id:00:03:00:01:'"$1"',a,[fd00:97::21]' /var/lib/libvirt/dnsmasq/virtspace-stacks.hostsfile`, p.List()["a"].MAC)
	p.backend("plan", "--detailed-exitcode").OK(t)
	p.engine("tofu", ".virtspace/terraform/stacks", "init").OK(t)
	p.engine("tofu", ".virtspace/terraform/stacks", "plan", "-detailed-exitcode").OK(t)
	p.backend("down", "--yes").OK(t)
	p.gone()
}

func TestANewISOReachesWorkersThatAreNotInstalled(t *testing.T) {
	manifest := func(iso, count string) string {
		return "workspaces: {worker: {discovery_iso: ./" + iso + ", memory: 512MiB, disk: 1GiB, count: " + count + "}}"
	}
	p := newProject(t, "again", manifest("first.iso", "2"))
	harness.Sh(t, `cp "$1" "$2/first.iso"; { cat "$1"; head -c 2048 /dev/zero; } >"$2/second.iso"`, harness.Guest(t, "live"), p.Dir)
	p.backend("up", "--no-start").OK(t)
	isoOf := func(name string) string {
		return harness.Virsh(t, "dumpxml", "again."+name, "--xpath", "//disk[@device='cdrom']/source")
	}
	first := isoOf("worker-0")
	harness.Sh(t, `qemu-io -c 'write 0 8M' "$(virsh domblklist again.worker-0 | awk '$1 == "vda" { print $2 }')"`)
	p.Write(manifest("second.iso", "3"))
	p.backend("up", "--no-start").OK(t)
	harness.Equal(t, "the installed one's ISO", isoOf("worker-0"), first)
	harness.Equal(t, "whether the others have the new one", isoOf("worker-1") != first && isoOf("worker-1") == isoOf("worker-2"), true)
	p.backend("plan", "--no-start", "--detailed-exitcode").OK(t)
	p.backend("down", "--yes").OK(t)
}

func TestAWaitingExportStartsDependentsOnceAServiceIsReady(t *testing.T) {
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			p := newProject(t, "wait-"+engine, `
workspaces:
  db: {@small@, agent: {startup_script: "sleep 20; httpd -p 8080", ready: [{tcp: 8080}]}}
  web: {@small@, depends_on: [db], agent: {startup_script: "nc -w 3 db 8080 </dev/null"}}
`)
			p.OK("export", "terraform", "infra", "--wait")
			p.engine(engine, "infra", "init").OK(t)
			applied := p.engine(engine, "infra", "apply", "-auto-approve").OK(t)
			for name, status := range p.List() {
				if applied.OK(t, `"`+status.IP+`"`); !status.Ready {
					t.Errorf("%s is not ready after the apply: %+v", name, status)
				}
			}
			p.engine(engine, "infra", "plan", "-detailed-exitcode").OK(t)
			p.engine(engine, "infra", "destroy", "-auto-approve").OK(t)
			p.gone()
		})
	}
}

func TestTheModulesWorkByHand(t *testing.T) {
	p := newProject(t, "example", "workspaces: {}")
	for _, dir := range []string{"examples/terraform", "templates/libvirt"} {
		if err := os.CopyFS(filepath.Join(p.Dir, dir), os.DirFS(filepath.Join(harness.Root(), dir))); err != nil {
			t.Fatal(err)
		}
	}
	harness.Virsh(t, "pool-create-as", "by-hand", "dir", "--target", "/var/lib/libvirt/images/by-hand", "--build")
	const dir = "examples/terraform"
	p.WriteFile(dir+"/terraform.tfvars", fmt.Sprintf("pool = %q\nimage = %q\ndomain_type = %q\n", "by-hand", harness.Guest(t, "tiny"), "qemu"))
	p.WriteFile(dir+"/range_override.tf", "module \"network\" {\n dynamic_range = {start = \"10.77.0.200\", end = \"10.77.0.209\"}\n}\n")
	p.WriteFile(dir+"/leased.tf", `
module "leased" {
  source   = "../../templates/libvirt/workspace"
  project  = "example"
  pool     = var.pool
  network  = module.network.network
  image    = { path = module.images.paths["example.base.qcow2"] }
  hardware = { type = "qemu", cpus = 1, memory_mib = 192 }
  machines = { leased = { user_data = "#cloud-config\n" } }
}
output "leased" { value = module.leased.machines["leased"].ip }
`)
	p.engine("terraform", dir, "init").OK(t)
	p.engine("terraform", dir, "plan", "-var", "domain_type=xen").Fails(t, "hardware.type is kvm, or qemu")
	p.engine("terraform", dir, "apply", "-auto-approve").OK(t, `"web-1" = "10.77.0.11"`, `leased = "10.77.0.20`)
	harness.Eventually(t, "both guests have their addresses", func() bool {
		leases := harness.Virsh(t, "net-dhcp-leases", "example")
		return strings.Contains(leases, "10.77.0.10/") && strings.Contains(leases, "10.77.0.11/")
	})
	p.engine("terraform", dir, "plan", "-detailed-exitcode").OK(t)
	// A lost base comes back under its overlays.
	harness.Virsh(t, "vol-delete", "example.base.qcow2", "--pool", "by-hand")
	p.engine("terraform", dir, "plan").OK(t, "1 to add, 0 to change, 0 to destroy")
	p.engine("terraform", dir, "destroy", "-auto-approve").OK(t)
	if left := p.Objects(); len(left) > 0 || harness.Virsh(t, "vol-list", "by-hand") != "" {
		t.Errorf("left on the host: %v %s", left, harness.Virsh(t, "vol-list", "by-hand"))
	}
}
