//go:build e2e

package realhost

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestAHostWithAppArmor(t *testing.T) {
	t.Parallel()
	h := bootHost(t, "host", func(payload string) {
		// Without either, the step with Terraform skips.
		tofu, _ := exec.LookPath("tofu")
		mirror, _ := filepath.Glob(filepath.Join(harness.MirrorFolder(), "registry.opentofu.org/dmacvicar"))
		if tofu != "" && len(mirror) > 0 {
			harness.Sh(t, `cp "$2" "$1"; mkdir -p "$1/providers/registry.opentofu.org"; cp -rL "$3" "$1/providers/registry.opentofu.org"`, payload, tofu, mirror[0])
		}
	})
	h.step("refusals", refusals)
	h.step("read-only mount", readOnlyMount)
	h.step("service", service)
	h.step("first run", firstRun)
	h.step("confinement", func(h host) {
		h.ok("virsh dominfo lab.dev", "apparmor", "(enforcing)")
		harness.Equal(h.t, "the profiles, after several locks", h.ok("ls /etc/apparmor.d/libvirt | grep '^libvirt-' | grep -v files"), "libvirt-"+h.ok("virsh domuuid lab.dev"))
	})
	h.step("snapshot", snapshot)
	h.step("commit", commit)
	h.step("warm start", warmStart)
	h.step("egress", egress)
	h.step("nftables", nftables)
	h.step("terraform", terraform)
	h.step("socket activation", func(h host) {
		h.ok("sudo systemctl stop libvirtd.service; virtspace ls --all")
		h.run("sudo systemctl stop libvirtd.service 'libvirtd*.socket'; virtspace ls --all").Fails(h.t, "enable --now libvirtd")
	})
	h.run("sudo journalctl --dmesg").OK(t, "apparmor=").Lacks(t, `apparmor="DENIED"`)
}

// service starts no guest, since a boot takes minutes here.
func service(h host) {
	h.ok("sudo systemd-sysusers && sudo systemctl enable --now virtspace")
	harness.Eventually(h.t, "the service has its link", func() bool { return h.run("sudo test -s /run/virtspace/link").Status == 0 })
	h.writeManifest("workspaces: {dev: {image: ./tiny.qcow2, @small@, ports: ['80:80'], ttl: 30s}}")
	h.ok("virtspace up --no-start", "port 127.0.0.1:80 is open")
	h.ok(`python3 -c 'import sys, urllib.request as u; print(u.build_opener(u.HTTPCookieProcessor()).open(sys.stdin.read().strip()).read())' <<LINK
$(sudo cat /run/virtspace/link)
LINK`, "Workspaces")
	// A login for each look would take the processor from the removal, which takes minutes here as it is.
	h.ok(`for _ in $(seq 35); do
			[ -n "$(virsh list --all --name; virsh net-list --all --name | grep lab)" ] || exit 0
			sleep 10
		done
		virsh list --all; virsh net-list --all; sudo journalctl -u virtspace; exit 1`)
	h.run("sudo systemctl disable --now virtspace; rm virtspace.yaml; sudo journalctl -u virtspace").OK(h.t, "removing workspace lab.dev").Lacks(h.t, "token", "warning", "Failed")
	h.nothingLeft()
}

// refusals only plans, so nothing is started.
func refusals(h host) {
	h.ok("grep -qw svm /proc/cpuinfo")
	h.writeManifest("workspaces: {dev: {image: ./tiny.qcow2, nested: true}}")
	h.ok("virtspace plan", "create workspace dev")

	h.ok("virsh pool-define-as odd dir --target /library/images")
	h.writeManifest("pool: odd\nworkspaces: {dev: {image: ./tiny.qcow2, @small@}}")
	h.run("virtspace up").Fails(h.t, "AppArmor", "/library/images", "set `pool:`")
	h.ok("test ! -e /library; virsh pool-undefine odd; rm virtspace.yaml")
	h.nothingLeft()
}

// readOnlyMount looks at the server's side, since a boot takes minutes here.
func readOnlyMount(h host) {
	h.writeManifest("workspaces: {dev: {image: ./tiny.qcow2, @small@, mounts: [{source: /srv, target: /mnt/docs, read_only: true}]}}")
	h.ok("virtspace up --no-wait; virtspace plan --detailed-exitcode; pgrep --list-full virtiofsd", "--readonly")
	// The next step counts the profiles.
	h.ok("id=$(virsh domuuid lab.dev); virtspace down --yes; rm virtspace.yaml; sudo rm -f /etc/apparmor.d/libvirt/libvirt-$id*")
	h.nothingLeft()
}

// egress fences a new clone, beside one that is not.
func egress(h host) {
	const probe = `virtspace exec %s -- sh -c 'nc -w 20 "$(ip route | sed -n "s/^default via \([^ ]*\).*/\1/p")" 22 </dev/null || true'`
	h.ok(fmt.Sprintf(probe, "dev-0"), "SSH-2.0")
	h.writeManifest("network: {egress: internet-only}\nworkspaces: {dev: {image: golden, count: 2, warm: true, @small@}}")
	h.run("virtspace up dev-1").OK(h.t, "dev-1: ready").Lacks(h.t, "booted cold")
	harness.Equal(h.t, "what the host's sshd tells the fenced guest", h.ok(fmt.Sprintf(probe, "dev-1")), "")
	h.ok("virtspace exec dev-1 -- ping -c 1 -W 20 dev-0")
	h.ok("virtspace down --yes")
	h.nothingLeft()
}

func nftables(h host) {
	h.ok("virtspace doctor", "libvirt uses iptables")
	h.ok(`echo 'firewall_backend = "nftables"' | sudo tee -a /etc/libvirt/network.conf; sudo systemctl restart libvirtd; virtspace doctor`, "libvirt uses nftables")
	rules := func() string { return h.ok(`sudo nft list ruleset | grep -c 'virbr\|10\.[0-9]' || true`) }
	before := rules()
	h.writeManifest("workspaces: {dev: {image: ./tiny.qcow2, count: 1, @small@}}")
	h.ok("virtspace up --no-start")
	withNetwork := rules()
	if withNetwork == before {
		h.t.Fatal("the network has no rules in nftables")
	}
	h.writeManifest("workspaces: {dev: {image: ./tiny.qcow2, count: 3, @small@}}")
	h.ok("virtspace up --no-start; virtspace plan --detailed-exitcode; virtspace down dev-2 --yes")
	harness.Equal(h.t, "the rules, after machines came and went", rules(), withNetwork)
	h.ok("virtspace down --yes")
	harness.Equal(h.t, "the rules, after down", rules(), before)
}

func terraform(h host) {
	if h.run("test -e /payload/tofu").Status != 0 {
		h.t.Skip("NOT TESTED WITH THE REAL PROVIDER: it or OpenTofu could not be had")
	}
	h.writeManifest("workspaces: {dev: {image: ./tiny.qcow2, @small@}}")
	h.ok(`sudo install /payload/tofu /usr/local/bin
		echo 'provider_installation {
		  filesystem_mirror { path = "/payload/providers" }
		  filesystem_mirror { path = "/usr/share/terraform/plugins" }
		}' >~/.tofurc
		virtspace export terraform infra
		tofu -chdir=infra init
		tofu -chdir=infra apply -auto-approve`)
	h.ok("virtspace wait dev; virtspace logs dev --console; virtspace ssh dev -- true", "SeaBIOS")
	h.ok("virsh dominfo lab.dev; virsh destroy lab.dev", "apparmor", "(enforcing)")
}
