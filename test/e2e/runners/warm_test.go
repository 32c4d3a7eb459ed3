//go:build e2e

package runners

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

const cold = "booted cold"

// identityScript prints what no two clones may share, one thing to a line.
const identityScript = `cat /run/first-random; hostname; cat /sys/class/net/e*/address; ip -4 -o address show scope global | awk '{print $4}'
sudo cat /sys/class/dmi/id/product_uuid; sudo cat /etc/dropbear/* /etc/ssh/ssh_host_*_key 2>/dev/null | md5sum`

func requireDistinct(t *testing.T, identities ...string) {
	t.Helper()
	seen := map[string]bool{}
	for _, identity := range identities {
		for line := range strings.Lines(identity) {
			if line = strings.TrimSpace(line); seen[line] {
				t.Errorf("two clones share %q:\n%s", line, strings.Join(identities, "\n--\n"))
			}
			seen[line] = true
		}
	}
}

func requireRightTime(t *testing.T, p *harness.Project, name string) {
	t.Helper()
	before := time.Now().Unix()
	guest, _ := strconv.ParseInt(p.Shell(name, "date +%s"), 10, 64)
	if after := time.Now().Unix(); guest < before-3 || guest > after+3 {
		t.Errorf("the clock of %s says %d, and the host's went from %d to %d", name, guest, before, after)
	}
}

func templateFiles(t *testing.T, extension string) []string {
	t.Helper()
	files, err := filepath.Glob(harness.PoolDir + "/vs1._.warm.*." + extension)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func warmManifest(count int) string {
	return fmt.Sprintf(`workspaces:
  web:
    {@small@, count: %d, warm: true, user_data: "#!/bin/sh\necho ran >>/first-boot\n",
     agent: {env: {TOKEN: s3cr3t-of-the-clones}, startup_script: "head -c 16 /dev/urandom | md5sum >/run/first-random"}}
`, count)
}

func TestWarmClones(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "clones", warmManifest(2))
	p.OK("up").OK(t, "making a template").Lacks(t, cold)
	first := p.Shell("web-0", identityScript)

	t.Run("a later clone needs no boot", func(t *testing.T) {
		p.Write(warmManifest(3))
		p.OK("up").OK(t, "web-2: restoring").Lacks(t, "making a template", cold)
		requireDistinct(t, first, p.Shell("web-1", identityScript), p.Shell("web-2", identityScript))
		requireRightTime(t, p, "web-2")
		if got := p.Shell("web-2", `cat /first-boot; echo "$TOKEN"; ping -c 1 -W 10 web-0 >/dev/null`); got != "ran\ns3cr3t-of-the-clones" {
			t.Errorf("got %q", got)
		}
		p.Converged()
	})

	t.Run("the template holds no secret", func(t *testing.T) {
		publicKey := strings.Fields(p.Shell("web-0", "cat ~/.ssh/authorized_keys"))
		for _, file := range append(templateFiles(t, "memory"), templateFiles(t, "qcow2")...) {
			data, err := os.ReadFile(file)
			if err != nil || bytes.Contains(data, []byte("s3cr3t")) || bytes.Contains(data, []byte(publicKey[len(publicKey)-1])) {
				t.Errorf("%s holds the env or the login key, or cannot be read: %v", file, err)
			}
		}
	})

	t.Run("a clone is an ordinary workspace", func(t *testing.T) {
		p.OK("snapshot", "create", "web-0", "fresh")
		p.Shell("web-0", "touch /tmp/later")
		p.OK("snapshot", "restore", "web-0", "fresh", "--yes")
		p.Shell("web-0", "test ! -e /tmp/later")
		p.OK("restart", "web-0")
		_, before, _ := strings.Cut(first, "\n")
		if _, after, _ := strings.Cut(p.Shell("web-0", identityScript), "\n"); after != before {
			t.Errorf("a restart changed the identity from\n%s\nto\n%s", before, after)
		}
		if got := p.Shell("web-0", "cat /first-boot"); got != "ran" {
			t.Errorf("the first boot ran again: %q", got)
		}
		p.OK("down", "web-1", "web-2", "--yes")
	})

	t.Run("a clone's own failure leaves the template", func(t *testing.T) {
		memory := templateFiles(t, "memory")
		p.Write(warmManifest(2))
		p.Run("up", "web-1", "--timeout", "1ms").Fails(t, "timed out").Lacks(t, "discarded")
		harness.Equal(t, "the templates", fmt.Sprint(templateFiles(t, "memory")), fmt.Sprint(memory))
		p.OK("down", "web-1", "--yes")
	})

	t.Run("a damaged template means a cold boot", func(t *testing.T) {
		if err := os.Truncate(templateFiles(t, "memory")[0], 1<<20); err != nil {
			t.Fatal(err)
		}
		p.Write(warmManifest(2))
		p.OK("up").OK(t, cold, "discarded")
		if got := p.Shell("web-1", "cat /first-boot; hostname"); got != "ran\nweb-1" {
			t.Errorf("got %q", got)
		}
		p.Shell("web-0", "true") // its base has stayed
		p.Converged()
	})

	t.Run("prune covers templates", func(t *testing.T) {
		p.OK("image", "prune", "--yes")
		if len(templateFiles(t, "qcow2")) != 1 {
			t.Fatal("prune removed a template that a clone uses")
		}
		p.OK("down", "--yes")
		p.Gone()
		p.OK("image", "prune", "--yes")
		if left, _ := filepath.Glob(harness.PoolDir + "/*"); len(left) > 0 {
			t.Errorf("left in the pool: %v", left)
		}
	})
}

func TestParallelProcessesShareOneTemplate(t *testing.T) {
	harness.Long(t, "several more boots")
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	const manifest = `workspaces: {vm: {@small@, agent: {startup_script: "head -c 16 /dev/urandom | md5sum >/run/first-random"}}}`
	var projects []*harness.Project
	results := make([]harness.Result, 3)
	var processes sync.WaitGroup
	for i := range results {
		p := harness.NewProject(t, fmt.Sprint("parallel-", i), strings.Replace(manifest, "vm:", fmt.Sprintf("vm%d:", i), 1))
		projects = append(projects, p)
		processes.Go(func() { results[i] = p.Run("up", "--warm") })
	}
	processes.Wait()
	var identities []string
	for i, p := range projects {
		results[i].OK(t, "restoring").Lacks(t, cold)
		identities = append(identities, p.Shell(fmt.Sprint("vm", i), identityScript))
	}
	requireDistinct(t, identities...)

	var images []workspace.Image
	if err := json.Unmarshal([]byte(projects[0].OK("image", "ls", "-o", "json").Stdout), &images); err != nil {
		t.Fatal(err)
	}
	var users []int
	for _, image := range images {
		if image.Kind == "warm" {
			users = append(users, len(image.UsedBy))
		}
	}
	if len(users) != 1 || users[0] != len(projects) {
		t.Errorf("want one template with %d users, got templates with %v", len(projects), users)
	}
}

func TestATemplateMadeAheadServesUp(t *testing.T) {
	harness.Long(t, "it makes another template")
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "ahead", "workspaces: {vm: {@small@, warm: true}}")
	p.OK("image", "warm", "vm").OK(t, "making a template")
	p.OK("up").OK(t, "restoring").Lacks(t, "making a template", cold)
}

func TestWhatCannotBeClonedBootsCold(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "unclonable", "workspaces: {vm: {@small@, warm: true, disks: [{name: data, size: 64MiB, keep: true}], tpm: true}}")
	p.Run("image", "warm", "vm").Fails(t, "TPM's secrets")
	p.Write("workspaces: {vm: {@small@, warm: true, disks: [{name: data, size: 64MiB, keep: true}]}}")
	p.OK("up", "--no-wait").OK(t, cold, "kept disk", "started")
}

func TestClonesWithUEFIDataDisksAndSeveralNICs(t *testing.T) {
	harness.Long(t, "UEFI boots twice")
	t.Parallel()
	p := harness.NewProject(t, "rich", `workspaces:
  vm: {image: @tiny@, cpus: 1, memory: 384MiB, disk: 256MiB, count: 2, warm: true, firmware: uefi, nics: [{}, {}], disks: [{name: a, size: 64MiB}, {name: b, size: 32MiB}],
       user_data: "#!/bin/sh\nprintf template | dd of=/dev/vdc conv=fsync\nuntil [ -e /run/lease.eth1 ]; do sleep 1; done\n",
       agent: {ready: [{command: test -e /run/lease.eth0 -a -e /run/lease.eth1}]}}
`)
	p.OK("up").Lacks(t, cold)
	const look = `sudo dd if=/dev/vdc bs=512 count=1 iflag=direct 2>/dev/null | head -c 8; echo; cat /sys/block/vd[bc]/size; ls -d /sys/firmware/efi`
	const wiring = `cat /sys/class/net/e*/address; ip -4 -o address show scope global | awk '{print $4}'`
	p.Shell("vm-0", "printf only-its | sudo dd of=/dev/vdc conv=fsync")
	harness.Equal(t, "the other's disks", p.Shell("vm-1", look), "template\n131072\n65536\n/sys/firmware/efi")
	first := p.Shell("vm-0", wiring)
	requireDistinct(t, first, p.Shell("vm-1", wiring))
	harness.Sh(t, `virsh domiflist rich.vm-0 | awk '/virtio/ { print $5 }' | while read -r mac; do echo "$1" | grep -q "$mac"; done`, first)
	// The firmware has written its boot entries in the template, and QEMU has passed them on.
	for _, name := range []string{"rich.vm-0", "rich.vm-1"} {
		harness.Sh(t, `tr -d '\0' <"$(virsh dumpxml "$1" | sed -n 's|.*>\(.*\)</nvram>|\1|p' | grep -F "$1")" | grep -q BootOrder`, name)
	}
	p.Converged()

	p.OK("restart", "vm-0")
	harness.Equal(t, "its disks after a boot", p.Shell("vm-0", look), "only-its\n131072\n65536\n/sys/firmware/efi")
	harness.Equal(t, "its NICs after a boot", p.Shell("vm-0", wiring), first)
	p.OK("down", "--yes")
	p.Gone()
}

// This needs real cloud-init, OpenSSH and systemd.
func TestWarmDebianKeepsItsIdentityOverAReboot(t *testing.T) {
	t.Parallel()
	harness.Long(t, "two boots of Debian")
	p := harness.NewProject(t, "warm-debian", `workspaces:
  web:
    {image: @debian@, cpus: 1, memory: 1GiB, count: 2, warm: true, user_data: "#cloud-config\nruncmd: [echo ran >>/first-boot]\n",
     agent: {startup_script: "head -c 16 /dev/urandom | md5sum >/run/first-random"}}
`)
	const script = identityScript + "; cat /etc/machine-id; hostname -f"
	p.OK("up").Lacks(t, cold)
	first := p.Shell("web-0", script)
	requireDistinct(t, first, p.Shell("web-1", script))
	requireRightTime(t, p, "web-1")
	p.Shell("web-1", "getent hosts web-0; sudo journalctl -n 1 -q | grep .")
	harness.Eventually(t, "the DHCP client is back", func() bool { return p.Run("exec", "web-1", "--", "pgrep", "dhclient").Status == 0 })
	p.OK("stop", "web-1", "--force")

	p.OK("restart", "web-0")
	_, before, _ := strings.Cut(first, "\n")
	if _, after, _ := strings.Cut(p.Shell("web-0", script), "\n"); after != before {
		t.Errorf("a restart changed the identity from\n%s\nto\n%s", before, after)
	}
	if got := p.Shell("web-0", "cat /first-boot"); got != "ran" {
		t.Errorf("the first boot ran again: %q", got)
	}
}

// Most publishers' images use systemd-networkd, bound to the first boot's permanent MAC as netplan writes it.
func TestWarmDebianUnderNetworkd(t *testing.T) {
	t.Parallel()
	harness.Long(t, "a boot of Debian")
	p := harness.NewProject(t, "warm-networkd", "workspaces: {web: {image: @debian@, cpus: 1, memory: 1GiB, count: 2, warm: true, user_data: ./networkd.sh}}")
	p.WriteFile("networkd.sh", `#!/bin/sh -e
printf '[Match]\nPermanentMACAddress=%s\n[Network]\nDHCP=ipv4\n' "$(cat /sys/class/net/e*/address)" >/etc/systemd/network/10-cloud-init-card.network
ifdown --all --exclude lo
systemctl enable --now systemd-networkd
/lib/systemd/systemd-networkd-wait-online --ipv4
`)
	p.OK("up").Lacks(t, cold)
	for name, status := range p.List() {
		got := p.Shell(name, "cat /sys/class/net/e*/address; grep -h ^ADDRESS= /run/systemd/netif/leases/*; pgrep dhclient || true")
		if got != status.MAC+"\nADDRESS="+status.IP {
			t.Errorf("%s should have %s and a lease of networkd's for %s, and has\n%s", name, status.MAC, status.IP, got)
		}
	}
}
