//go:build e2e

package care

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

func TestRescue(t *testing.T) {
	harness.Long(t, "a boot for each kind of damage")
	t.Parallel()
	p := harness.NewProject(t, "rescued", "workspaces: {dev: {@small@}}")
	p.OK("up")

	t.Run("without the network", func(t *testing.T) {
		root(p, "dev", "killall dropbear; ip link set eth0 down")
		result := p.Run("rescue", "--", "sh", "-c", "id -u; echo aside >&2; exit 7").Exits(t, 7)
		harness.Equal(t, "its streams", result.Stdout+"|"+result.Stderr, "0\n|aside\n")
		p.Run("rescue", "--", "no-such-program").Exits(t, 255, "no-such-program")
		sent := make([]byte, 200<<10)
		_, _ = rand.Read(sent)
		echo := p.Command("rescue", "dev", "--", "cat")
		echo.Stdin = strings.NewReader(string(sent))
		harness.Equal(t, "200 KiB come back whole", harness.Finish(t, echo).OK(t).Stdout == string(sent), true)
		shell := p.Command("rescue", "--tty")
		shell.Stdin = strings.NewReader("tty; exit 3\n")
		harness.Finish(t, shell).Exits(t, 3, "/dev/pts/")
	})
	t.Run("a full root", func(t *testing.T) {
		p.Run("rescue", "--", "sh", "-c", "cat /dev/zero >/fill; sync; cat /dev/zero >>/fill; sync")
		p.Run("restart").Fails(t, "stage disk", "is full", "virtspace rescue dev")
		harness.Equal(t, "the last failure", info(t, p, "dev").LastFailure.Stage, "disk")
		edit(t, p, "disk: 256MiB", "disk: 400MiB")
		p.OK("up")
		p.Shell("dev", "head -c 50000000 /dev/zero >~/more; sudo rm /fill ~/more")
	})
	t.Run("a guest that does not boot", func(t *testing.T) {
		root(p, "dev", "mv /etc/init.d/boot /etc/init.d/boot.away; sync")
		p.OK("stop", "--force")
		p.OK("start", "--no-wait")
		definition := harness.Virsh(t, "dumpxml", "--inactive", "rescued.dev")
		p.Run("rescue", "--from", "./missing.qcow2", "--force").Exits(t, 255, "missing.qcow2")
		harness.Equal(t, "its state after a bad image", p.List()["dev"].State, "running")
		p.OK("rescue", "--from", harness.Guest(t, "tiny"), "--force", "--", "sh", "-ec",
			`hostname; mount "$(readlink -f /dev/disk/by-id/virtio-broken-vda)"2 /mnt; mv /mnt/etc/init.d/boot.away /mnt/etc/init.d/boot`).OK(t, "rescue\n")
		p.OK("wait")
		harness.Equal(t, "its definition", harness.Virsh(t, "dumpxml", "--inactive", "rescued.dev"), definition)
		noScratch(t, p)
	})
}

func TestAFullOrReadOnlyRootUnderCloudInit(t *testing.T) {
	harness.Long(t, "Debian boots four times")
	t.Parallel()
	p := harness.NewProject(t, "full", "workspaces: {dev: {image: @debian-cloud@, cpus: 1, memory: 768MiB, disk: 3GiB}}")
	p.OK("up")
	p.Run("rescue", "--", "sh", "-c", `i=0; for size in 1G 64M 1M 4K; do while fallocate -l $size /fill$i; do i=$((i+1)); done; done 2>/dev/null; sync`)
	p.Run("restart").Fails(t, "stage disk", "is full")
	harness.Equal(t, "who the shell is", root(p, "dev", "id -un"), "root")
	edit(t, p, "3GiB", "4GiB")
	p.OK("up")
	p.Shell("dev", "sudo rm /fill*; sudo systemctl mask systemd-remount-fs.service")
	p.Run("restart").Fails(t, "stage disk", "read-only")
	root(p, "dev", "mount -o remount,rw /")
}

func TestSeeingAndKeepingStopped(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "seen", "workspaces:\n  on: {@small@, disks: [{name: data, size: 1GiB}]}\n  spare: {@small@, running: false}\n")
	p.OK("up")
	p.OK("start")
	harness.Equal(t, "the spare", p.List()["spare"].State, "stopped")
	p.OK("plan").OK(t, "No changes")
	p.OK("start", "spare")
	p.Run("plan", "--detailed-exitcode").Exits(t, 2, "stop workspace spare")
	p.OK("up")
	harness.Equal(t, "the spare after up", p.List()["spare"].State, "stopped")

	root(p, "on", `dd if=/dev/urandom of=`+dataDisk+` bs=1M count=8 conv=fsync`)
	p.OK("snapshot", "create", "on", "early")
	edit(t, p, "cpus: 1", "cpus: 2")
	p.OK("up")
	seen := info(t, p, "on")
	if data := seen.Disks[1]; data.Name != "data" || data.SizeBytes != 1<<30 || data.UsedBytes < 8<<20 || data.UsedBytes > 10<<20 {
		t.Errorf("the data disk is %+v", data)
	}
	harness.Equal(t, "the rest", fmt.Sprint(seen.Ready, seen.Snapshots[0].Name, " ", seen.PendingChanges[0].To, " ", seen.NICs[0].Addresses), "trueearly 2 ["+seen.IP+"/24]")
	p.OK("info", "on").OK(t, "cpus: 1 -> 2", "of 1GiB")

	harness.Background(t, p.Command("rescue", "on", "--", "sh", "-c", "while :; do dd if=/dev/urandom of="+dataDisk+" bs=64k count=1 conv=fsync; done 2>/dev/null"))
	harness.Eventually(t, "top shows the writes", func() bool {
		var usages []workspace.Usage
		harness.Must(t, json.Unmarshal([]byte(p.OK("top", "-o", "json", "--interval", "1s").Stdout), &usages))
		return usages[0].DiskWritten > 0 && usages[0].CPUPercent > 0 && usages[0].ResidentBytes > 0 && usages[1].State == "stopped"
	})
	p.OK("__complete", "snapshot", "restore", "on", "").OK(t, "early")
	p.OK("__complete", "run", "--image", "").OK(t, "debian-13")
}
