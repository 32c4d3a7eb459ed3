//go:build e2e

package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestDownCopesWithEveryState(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	states := map[string]string{
		"paused":    "start VM; suspend VM",
		"saved":     "start VM; managedsave VM",
		"snapshots": "snapshot-create-as VM off; start VM; snapshot-create-as VM on",
		"external":  "snapshot-create-as VM outside --disk-only",
		"marked":    "start VM; checkpoint-create-as VM mark",
		"transient": "start VM; undefine VM",
		"undefined": "undefine VM",
		"renamed":   "domrename VM another-name",
		"diskless":  "vol-delete ROOT",
		"lender":    "attach-disk VM " + harness.PoolDir + "/theirs.img vdx --config; start VM",
	}
	var entries []string
	for name := range states {
		entries = append(entries, name+": {"+blank+"}")
	}
	p := newProject(t, "states", "workspaces: {"+strings.Join(entries, ", ")+"}")
	p.OK("up", "--no-start")
	harness.Virsh(t, "vol-create-as", "virtspace", "theirs.img", "1M")
	for name, commands := range states {
		for command := range strings.SplitSeq(strings.NewReplacer("VM", "states."+name, "ROOT", volume(t, p, name, "root.qcow2")).Replace(commands), "; ") {
			harness.Virsh(t, command)
		}
	}
	harness.Virsh(t, "net-undefine virtspace-states; pool-destroy virtspace")
	harness.Must(t, os.Remove(filepath.Join(p.Dir, "virtspace.yaml")))
	p.OK("down", "--project", "states", "--yes", "--force")
	nothingLeft(t, p)
	harness.Equal(t, "the domains", harness.Virsh(t, "list", "--all", "--name"), "")
	harness.Virsh(t, "vol-info", harness.PoolDir+"/theirs.img")

	p.Write("workspaces: {vm: {" + blank + "}}")
	for _, commands := range []string{
		"net-destroy virtspace-states; pool-destroy virtspace; pool-undefine virtspace",
		"net-destroy virtspace-states; net-undefine virtspace-states; pool-destroy virtspace; undefine states.vm",
	} {
		p.OK("up", "--no-start")
		harness.Virsh(t, commands)
		p.OK("down", "--yes")
		p.Gone()
	}
}

func TestWhatIsNotOursStays(t *testing.T) {
	t.Parallel()
	p := newProject(t, "alien", "workspaces: {vm: {"+blank+", disks: [{name: data, size: 8MiB}]}}")
	define(t, "net-define", "<network><name>virtspace-alien</name></network>")
	defineForeignDomain(t, "alien.vm", "")
	p.Run("up", "--no-start").Exits(t, 1, "network virtspace-alien exists and is not virtspace's")
	p.OK("down", "--yes")
	same(t, "the namesakes", p.Objects(), "alien.vm", "virtspace-alien")
	harness.Virsh(t, "net-undefine", "virtspace-alien")
	p.Run("up", "--no-start").Exits(t, 1, "domain alien.vm exists and is not virtspace's")
	harness.Virsh(t, "undefine", "alien.vm")

	p.OK("up", "--no-start")
	root, data := volume(t, p, "vm", "root.qcow2"), volume(t, p, "vm", "data-data.qcow2")
	_, metadata, _ := strings.Cut(harness.Virsh(t, "dumpxml", "alien.vm"), "<metadata>")
	metadata, _, _ = strings.Cut(metadata, "</metadata>")
	define(t, "define", "<domain type='qemu'><name>alien.copy</name><metadata>"+metadata+"</metadata><memory>16384</memory><os><type>hvm</type></os><devices>"+
		"<disk type='file'><source file='"+data+"'/><target dev='vda'/></disk><interface type='network'><source network='virtspace-alien'/></interface></devices></domain>")
	harness.Virsh(t, "vol-create-as", "virtspace", "their-overlay", "16M", "--format", "qcow2", "--backing-vol", root, "--backing-vol-format", "qcow2")
	p.OK("down", "--yes").OK(t, "since alien.copy uses it", "since their-overlay uses it", "network virtspace-alien stays")
	same(t, "what others need", withoutMarks(p.Objects()), "alien.copy", "virtspace-alien", filepath.Base(root), filepath.Base(data))

	harness.Virsh(t, "undefine alien.copy; vol-delete their-overlay virtspace")
	p.OK("down", "--yes")
	p.Gone()
}

func TestNewerFormatsAreRefused(t *testing.T) {
	t.Parallel()
	p := newProject(t, "newer", "workspaces: {vm: {"+blank+"}}")
	p.OK("up", "--no-start")
	objects, current := p.Objects(), harness.Virsh(t, "dumpxml", "newer.vm")
	refused := func(message string) {
		t.Helper()
		for _, args := range [][]string{{"up", "--no-start"}, {"down", "--yes"}} {
			p.Run(args...).Exits(t, 1, message, "upgrade virtspace")
		}
	}
	define(t, "define", strings.Replace(current, `version="1"`, `version="3"`, 1))
	refused("domain newer.vm has metadata of format 3")
	p.OK("gc", "--dry-run").Lacks(t, "newer")
	define(t, "define", current)

	harness.Virsh(t, "vol-create-as", "virtspace", "vs2.newer.vm.id.root", "0")
	refused("name format 2")
	harness.Virsh(t, "vol-delete", "vs2.newer.vm.id.root", "virtspace")
	same(t, "the objects", p.Objects(), objects...)
}

func TestGC(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	const manifest = "workspaces: {vm: {" + blank + "}}"
	healthy := newProject(t, "healthy", manifest)
	healthy.OK("up", "--no-start")
	healthy.OK("gc").OK(t, "There is nothing to remove.")
	orphaned := newProject(t, "orphaned", "workspaces: {vm: {"+blank+", disks: [{name: pg, size: 8MiB, keep: true}]}}")
	orphaned.OK("up", "--no-start")
	harness.Virsh(t, "undefine orphaned.vm; vol-create-as virtspace theirs.img 0")
	half, cut := newProject(t, "half", manifest), newProject(t, "uploading", manifest)
	cutOnce(t, half, func() bool { return len(volumes(half, "vm", "root.qcow2")) > 0 }, up...)
	cut.WriteFile("blank.img", diskImage("uploading", 1<<20))
	cutOnce(t, cut, uploading(harness.PoolDir), up...)

	before := orphaned.Objects()
	healthy.OK("gc", "--dry-run").OK(t, "workspace half.vm", "network virtspace-orphaned", "root.qcow2", "an upload that did not finish").Lacks(t, "healthy", "kept-pg")
	healthy.Run("gc").Exits(t, 1, "pass --yes")
	same(t, "the objects", orphaned.Objects(), before...)

	// gc runs while another process is held in its upload, and again while it has half a workspace.
	busy := newProject(t, "busy", manifest)
	busy.WriteFile("blank.img", diskImage("busy", 1<<20))
	var sweeps []harness.Result
	defined := false
	proxy := newProxy(t, func(_ int, procedure string) bool {
		if bases, _ := filepath.Glob(harness.PoolDir + "/vs1._.base.*.raw"); len(sweeps) == 0 && len(bases) == 3 || defined {
			sweeps = append(sweeps, healthy.Run("gc", "--yes"))
		}
		defined = procedure == "DomainDefineXML"
		return true
	})
	busy.OK("-c", proxy.URI, "up", "--no-start")
	harness.Equal(t, "the number of sweeps", len(sweeps), 2)
	for _, sweep := range sweeps {
		sweep.OK(t, "project busy is left alone")
	}
	busy.Converged()
	healthy.Converged()
	half.Gone()
	noHalfVolume(t, harness.PoolDir)
	same(t, "what is left of the orphan", withoutMarks(orphaned.Objects()), filepath.Base(volume(t, orphaned, "vm", "kept-pg.qcow2")))
	harness.Virsh(t, "vol-info", "theirs.img", "virtspace")
}
