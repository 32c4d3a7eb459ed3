//go:build e2e

package care

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

const database = `workspaces:
  db:
    {@small@, user_data: "#!/bin/sh\necho once >>/first-boots\n", agent: {env: {TOKEN: s3cret}}, disks: [{name: data, size: 64MiB, keep: true}]}
`

var dataDisk = bySerial("data")

func TestBackupsRestoreOnAHostWithoutTheImage(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "backups", database)
	p.OK("up")
	state := `cat /note /first-boots; sha256sum <` + dataDisk + `; ` + identityOf
	// Nothing is synced, so only the freeze can bring it to the disk.
	root(p, "db", `dd if=/dev/urandom of=`+dataDisk+` bs=1M count=16 conv=fsync; echo one >/note`)
	first, boot := root(p, "db", state), root(p, "db", "cat /proc/sys/kernel/random/boot_id")
	p.OK("backup", "db", "-o", "full.tar.zst").Lacks(t, "warning", "s3cret")
	root(p, "db", `blkdiscard -o 1048576 -l 4194304 `+dataDisk+`; dd if=/dev/zero of=`+dataDisk+` bs=1M seek=8 count=1 conv=fsync; echo two >/note`)
	p.OK("backup", "db", "--since", "full.tar.zst", "-o", "second.tar.zst").OK(t, "as changes")
	edit(t, p, "64MiB", "96MiB")
	p.OK("up")
	root(p, "db", `echo grown | dd of=`+dataDisk+` bs=1M seek=80 conv=fsync; echo three >/note`)
	last := root(p, "db", state)
	harness.Write(t, filepath.Join(p.Dir, "third.tar.zst"), p.OK("backup", "--since", "second.tar.zst", "-o", "-").OK(t, "as changes").Stdout)
	harness.Equal(t, "the guest's boot", root(p, "db", "cat /proc/sys/kernel/random/boot_id"), boot)
	noScratch(t, p)
	if full, changes := sizeOf(t, p, "full.tar.zst"), sizeOf(t, p, "second.tar.zst"); changes*20 > full {
		t.Errorf("the changes take %d bytes, beside %d for all", changes, full)
	}

	t.Run("other tools open it", func(t *testing.T) {
		harness.Equal(t, "what they find", harness.Sh(t, `cd "$1" && stat -c %a "$2" && tar -xf "$2" && sha256sum --quiet -c SHA256SUMS && qemu-img check -q db/root.qcow2
			qemu-img convert db/data-data.qcow2 data.raw && sha256sum <data.raw`, t.TempDir(), filepath.Join(p.Dir, "full.tar.zst")), "600\n"+strings.Split(first, "\n")[2])
	})
	t.Run("what cannot be used is refused", func(t *testing.T) {
		p.Run("restore", "third.tar.zst", "full.tar.zst", "--yes").Fails(t, "only the changes", "name that one too")
		damaged := []byte(harness.Read(t, filepath.Join(p.Dir, "full.tar.zst")))
		p.WriteFile("short.tar.zst", string(damaged[:len(damaged)/2]))
		damaged[len(damaged)/2] ^= 1
		p.WriteFile("damaged.tar.zst", string(damaged))
		p.Run("restore", "short.tar.zst", "--yes").Fails(t, "cut short")
		p.Run("restore", "damaged.tar.zst", "--yes").Fails(t, "damaged")
		p.Run("backup", "--since", "short.tar.zst", "-o", "x").Fails(t, "cut short")
		p.Run("backup", "-o", "full.tar.zst").Fails(t, "needs confirmation")
		p.Run("restore", "full.tar.zst").Fails(t, "replace workspace db", "kept-data", "needs confirmation")
		harness.Equal(t, "the guest", root(p, "db", state), last)
	})
	t.Run("elsewhere, without a manifest", func(t *testing.T) {
		there, empty := harness.SecondHost(t), harness.NewProject(t, "backups-there", "")
		harness.Must(t, os.Remove(filepath.Join(empty.Dir, "virtspace.yaml")))
		empty.Env = []string{"VIRTSPACE_URI=" + there.URI, "VIRTSPACE_PROJECT=backups"}
		files := []string{filepath.Join(p.Dir, "third.tar.zst"), filepath.Join(p.Dir, "full.tar.zst"), filepath.Join(p.Dir, "second.tar.zst")}
		empty.OK(append([]string{"restore", "--check"}, files...)...).OK(t, "root, data")
		printed := empty.OK(append([]string{"restore"}, files...)...).Lacks(t, "s3cret").Stdout
		harness.Equal(t, "the guest", root(empty, "db", state), last)
		harness.Equal(t, "its address", empty.List()["db"].IP, p.List()["db"].IP)
		harness.Equal(t, "its env", root(empty, "db", "tr -d '\\0' </run/virtspace/agent.env"), "TOKEN=s3cret")
		empty.WriteFile("virtspace.yaml", printed+"    agent: {env: {TOKEN: s3cret}}\n")
		empty.Converged()
		if bases, _ := filepath.Glob(there.PoolDir + "/*.base.*"); len(bases) > 0 {
			t.Errorf("the other host was given %v", bases)
		}
	})
	t.Run("as a copy", func(t *testing.T) {
		entry := p.OK("restore", "full.tar.zst", "--as", "old").Stdout
		copied, original := strings.Split(root(p, "old", state), "\n"), strings.Split(first, "\n")
		for i := range original {
			if isData := i < 3; isData != (copied[i] == original[i]) {
				t.Errorf("line %d is %q in the copy, and %q in the original", i, copied[i], original[i])
			}
		}
		appendTo(t, p, entry)
		p.OK("down", "old", "--yes")
		p.OK("disk", "rm", "old/data", "--yes")
		edit(t, p, entry, "")
	})
	t.Run("over the workspace", func(t *testing.T) {
		p.OK("restore", "full.tar.zst", "--yes")
		harness.Equal(t, "the guest", root(p, "db", state), first)
		harness.Equal(t, "its login", p.Shell("db", `echo "$TOKEN"`), "s3cret")
		harness.Equal(t, "kept disks", strings.Count(p.OK("disk", "ls").Stdout, "db/data"), 1)
		p.OK("up")
		p.Converged()
		grown := root(p, "db", state)
		p.OK("stop")
		harness.Virsh(t, "undefine", "backups.db")
		p.OK("up").OK(t, "comes back with its disk")
		harness.Equal(t, "the guest after an undefine", root(p, "db", state), grown)
		p.Converged()
		p.OK("backup", "--since", "third.tar.zst", "-o", "fourth.tar.zst").OK(t, "all of it is backed up")
		p.OK("restore", "--check", "fourth.tar.zst")
	})
}

func TestSnapshotsGrowthAndDownCopeWithCheckpoints(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "checkpoints", database)
	p.OK("up")
	count := 0
	backUp := func(args ...string) harness.Result {
		count++
		return p.OK(append([]string{"backup", "-o", fmt.Sprint(count)}, args...)...)
	}
	backUp()
	p.OK("snapshot", "create", "db", "running")
	backUp("--since", "1").OK(t, "as changes", "lacks its snapshots")
	p.OK("snapshot", "restore", "db", "running", "--yes").OK(t, "will be a full one")
	backUp("--since", "2").OK(t, "all of it is backed up")

	p.OK("stop")
	backUp("--since", "3").OK(t, "as changes")
	harness.Equal(t, "a stopped workspace", p.List()["db"].State, "stopped")
	p.OK("snapshot", "create", "db", "stopped")
	backUp()

	p.OK("start")
	harness.Sh(t, `kill -9 "$(cat /run/libvirt/qemu/checkpoints.db.pid)"`)
	harness.Eventually(t, "libvirt has seen the crash", func() bool { return p.List()["db"].State == "stopped" })
	backUp("--since", "5").OK(t, "lost track")
	p.OK("start")
	harness.Sh(t, `kill -9 "$(cat /run/libvirt/qemu/checkpoints.db.pid)"`)
	harness.Eventually(t, "libvirt has seen the crash", func() bool { return p.List()["db"].State == "stopped" })
	edit(t, p, "64MiB", "80MiB")
	p.OK("up")

	backUp()
	p.OK("down", "--yes")
	harness.Exec(t, "sh", "-c", "qemu-img info "+harness.PoolDir+"/vs1.checkpoints.*kept-data.qcow2").OK(t, "80 MiB").Lacks(t, "bitmaps")
}

func TestALargeEmptyDiskCostsNothing(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "sparse", "workspaces: {db: {@small@, disks: [{name: data, size: 4TiB}]}}")
	p.OK("up")
	root(p, "db", `echo far | dd of=`+dataDisk+` bs=1M seek=3000000 conv=fsync`)
	p.Within(150e6, "backup", "-o", "full.tar.zst").OK(t)
	harness.Sh(t, `[ "$(tar -xOf "$1" db/data-data.qcow2 | wc -c)" -lt 2000000 ]`, filepath.Join(p.Dir, "full.tar.zst"))
	p.OK("backup", "-o", "changes.tar.zst", "--since", "full.tar.zst").OK(t, "as changes")
	p.OK("restore", "full.tar.zst", "changes.tar.zst", "--yes")
	harness.Equal(t, "the data", root(p, "db", `dd if=`+dataDisk+` bs=1M skip=3000000 count=1 2>/dev/null | head -n 1`), "far")
	noScratch(t, p)
}

func TestUEFIVariablesAndTheTPMSurviveARenameAndARestore(t *testing.T) {
	harness.Long(t, "a UEFI guest boots three times")
	t.Parallel()
	p := harness.NewProject(t, "firmware", "workspaces: {pc: {@small@, firmware: uefi, tpm: true}}")
	edit(t, p, "192MiB", "256MiB")
	p.OK("up")
	p.OK("stop")
	// The page for an event log lies 8 KiB before the middle of the flash, and the firmware leaves it as it is.
	const stamp = "kept-by-virtspace"
	harness.Sh(t, `file=/var/lib/libvirt/qemu/nvram/firmware.pc_VARS.fd; printf %s "$1" | dd of=$file bs=1 seek=$(($(stat -c %s $file) / 2 - 8000)) conv=notrunc`, stamp)
	edit(t, p, "{pc: {", "{tower: {renamed_from: pc, ")
	p.OK("up")
	uuid := harness.Virsh(t, "domuuid", "firmware.tower")
	variables := func() string {
		return harness.Sh(t, `grep -ac "$1" "$(virsh dumpxml firmware.tower --xpath '//nvram/text()')"`, stamp)
	}
	harness.Equal(t, "stamps after the rename", variables(), "1")
	harness.Sh(t, `[ ! -e /var/lib/libvirt/qemu/nvram/firmware.pc_VARS.fd ]`)
	p.OK("stop")
	state := "/var/lib/libvirt/swtpm/" + uuid + "/tpm2/tpm2-00.permall"
	tpm := harness.Read(t, state)
	p.OK("backup", "-o", "pc.tar.zst").Lacks(t, "lacks")
	p.OK("down", "--yes")
	p.OK("restore", "pc.tar.zst", "--no-start")
	harness.Equal(t, "the TPM's state is the same", harness.Read(t, state) == tpm, true)
	p.OK("start")
	harness.Equal(t, "stamps after the restore", variables(), "1")
}
