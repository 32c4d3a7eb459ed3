//go:build e2e

package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

func TestDownHonoursTheManifestsKeep(t *testing.T) {
	t.Parallel()
	p := newProject(t, "latekeep", strings.Replace(withKeptDisk, "pg, size: 8MiB, keep: true", "late, size: 8MiB", 1))
	p.OK("up", "--no-start")
	disk := volume(t, p, "db", "data-late.qcow2")
	stamp(t, disk)
	keeping := strings.Replace(withKeptDisk, "name: pg", "name: late", 1)
	p.Write(keeping + "\nnonsense: true")
	p.Run("down", "--yes").Exits(t, 1, "may keep disk db/late", "nonsense")
	p.Write(keeping)
	p.OK("down", "--yes").OK(t, "disk db/late is kept")
	p.OK("gc", "--dry-run").Lacks(t, filepath.Base(disk))
	p.OK("up", "--no-start").OK(t, "disks.late: kept -> attached")
	stamped(t, disk)
}

func TestADiskThatAnInterruptedDownLeftComesBack(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := newProject(t, "undone", crashManifest)
	cameBack := 0
	for call, cut := 2, true; cut; call++ {
		p.OK("up", "--no-start")
		disks := volumes(p, "vm", "*.qcow2")
		for _, disk := range disks {
			stamp(t, disk)
		}
		cut = cutAt(t, p, call, down...)
		left := volumes(p, "vm", "*.qcow2")
		p.OK("up", "--no-start")
		p.Converged()
		for _, disk := range left {
			harness.Exec(t, "virsh", "domblklist", "undone.vm").OK(t, disk)
			stamped(t, disk)
			cameBack++
		}
	}
	if cameBack < 3 {
		t.Fatalf("only %d disks were left by a cut", cameBack)
	}
}

func TestAKeptDiskThatWasCopiedBackIsSeen(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := newProject(t, "copied", withKeptDisk)
	p.OK("up", "--no-start")
	pg, backup := volume(t, p, "db", "kept-pg.qcow2"), filepath.Join(p.Dir, "backup")
	stamp(t, pg)
	p.OK("down", "--yes")
	harness.Exec(t, "cp", pg, backup).OK(t)
	p.OK("disk", "rm", "pg", "--yes")
	harness.Exec(t, "cp", backup, pg).OK(t)
	p.OK("up", "--no-start").OK(t, "disks.pg: kept -> attached")
	same(t, "the kept disks", volumes(p, "db", "kept-*"), pg)
	stamped(t, pg)
}

func TestARenameAsksBeforeItPassesAKeptDiskOver(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := inFolder(t, "renamed", withKeptDisk)
	p.OK("up", "--no-start")
	asks := func(manifest, why string) {
		t.Helper()
		p.WriteFile("virtspace.yaml", manifest)
		p.OK("plan").OK(t, "starts blank, while "+why)
		p.Run("up", "--no-start").Exits(t, 1, "starts blank, while "+why, "pass --yes")
		blanks, _ := filepath.Glob(harness.PoolDir + "/*.kept-*") // the pattern is well formed
		harness.Equal(t, "the number of kept disks", len(blanks), 1)
	}
	for range 2 { // while the workspace exists, and once it is down
		asks(strings.Replace(withKeptDisk, "db:", "database:", 1), "kept disk db/pg lies unused")
		asks(strings.Replace(withKeptDisk, "name: pg", "name: postgres", 1), "kept disk db/pg lies unused")
		p.WriteFile("virtspace.yaml", strings.Replace(withKeptDisk, "cpus:", "count: 2, cpus:", 1))
		p.OK("plan").OK(t, "rename workspace db-0").Lacks(t, "lies unused", "destroys")
		asks("name: another\n"+withKeptDisk, "project renamed has a kept disk db/pg")
		p.OK("down", "--project", "renamed", "--yes")
	}
	// A stranger's project of the same shape is asked nothing, and a folder with a new name is.
	newProject(t, "stranger", withKeptDisk).OK("plan").Lacks(t, "starts blank")
	harness.Must(t, os.Rename(p.Dir, p.Dir+"-2"))
	p.Dir += "-2"
	asks(withKeptDisk, "project renamed has a kept disk db/pg")
	p.OK("up", "--no-start", "--yes")
	p.OK("down", "--yes")
}

func TestARestoreSavesThePresentFirst(t *testing.T) {
	t.Parallel()
	p := newProject(t, "present", strings.Replace(withKeptDisk, "name: pg", "name: now", 1))
	p.OK("up", "--no-start")
	disk := volume(t, p, "db", "kept-now.qcow2")
	p.OK("snapshot", "create", "db", "blank")
	stamp(t, disk)
	present := regexp.MustCompile(`saved as (before-restore-\S+)`).FindStringSubmatch(p.OK("snapshot", "restore", "db", "blank", "--yes").Stderr)
	harness.Exec(t, "qemu-io", "-r", "-c", "read -P 0 4096 4096", disk).OK(t).Lacks(t, "failed")
	p.OK("snapshot", "restore", "db", present[1], "--yes")
	stamped(t, disk)
	p.Run("down").Exits(t, 1, "destroys snapshot db@blank", "destroys snapshot db@"+present[1])
	p.OK("plan", "--replace", "db").OK(t, "destroys snapshot db@blank")
}

func TestARebuildKeepsTheDisksAsTheGuestKnowsThem(t *testing.T) {
	t.Parallel()
	manifest := func(first, second string) string {
		return "workspaces: {vm: {" + blank + ", disks: [{name: " + first + ", size: 8MiB, keep: true}, {name: " + second + ", size: 8MiB, keep: true}]}}"
	}
	p := newProject(t, "order", manifest("zulu", "alfa"))
	p.OK("up", "--no-start")
	theirs := filepath.Join(harness.PoolDir, "order-theirs.img")
	harness.Virsh(t, "vol-create-as virtspace order-theirs.img 1M; attach-disk order.vm "+theirs+" vdx --config")
	inOrder := func() {
		t.Helper()
		if list := harness.Virsh(t, "domblklist", "order.vm"); !regexp.MustCompile(`vdb +\S+kept-zulu\S+\s+vdc +\S+kept-alfa`).MatchString(list) {
			t.Errorf("the disks have changed places:\n%s", list)
		}
	}
	p.Write(manifest("alfa", "zulu"))
	p.OK("up", "--no-start", "--replace", "vm", "--yes").OK(t, "the rebuilt workspace gets it too")
	inOrder()
	harness.Exec(t, "virsh", "domblklist", "order.vm").OK(t, theirs)
	p.OK("down", "--yes")
	p.OK("up", "--no-start")
	inOrder()
	p.Converged()
}

// The guests have nothing to boot, and so never answer the power button.
func TestOnlyForceCutsThePowerOfAGuestWhoseDiskSurvives(t *testing.T) {
	t.Parallel()
	manifest := strings.Replace(withKeptDisk, "name: pg", "name: live", 1)
	p := newProject(t, "stubborn", manifest)
	p.OK("up", "--no-wait")
	p.Write(strings.Replace(manifest, "32MiB", "48MiB", 1))
	id, objects := harness.Virsh(t, "domid", "stubborn.db"), p.Objects()
	for _, args := range [][]string{
		{"stop", "--timeout", "0"},
		{"restart", "--stop-timeout", "200ms"},
		{"up", "--restart", "--stop-timeout", "200ms"},
		{"up", "--replace", "db", "--yes", "--stop-timeout", "200ms"},
		{"image", "commit", "db", "stubborn", "--stop-timeout", "200ms"},
		{"down", "--yes", "--stop-timeout", "200ms"},
	} {
		p.Run(args...).Exits(t, 1, "is left running", "--force")
		harness.Equal(t, fmt.Sprint("the running domain after ", args), harness.Virsh(t, "domid", "stubborn.db"), id)
		same(t, "the objects", p.Objects(), objects...)
		harness.Equal(t, "the stage", p.List()["db"].Stage, workspace.StageBooting)
	}
	p.OK("stop", "--force", "--timeout", "200ms").OK(t, "forced off")
}

func TestSixNewDisksAreAllLive(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "six", "workspaces: {vm: {@small@}}")
	p.OK("up")
	var disks []string
	script := ""
	for i := range 6 {
		disks, script = append(disks, fmt.Sprintf("{name: d%d, size: 8MiB, serial: NEW%[1]d}", i)), script+diskWith(fmt.Sprint("NEW", i))+`test -n "$disk"; `
	}
	p.Write("workspaces: {vm: {@small@, disks: [" + strings.Join(disks, ", ") + "]}}")
	p.OK("up").Lacks(t, "restart")
	p.Converged()
	p.Shell("vm", script)
}
