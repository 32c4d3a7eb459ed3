//go:build e2e

package terraform

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// contents has the name, mode, time and digest of all that is in the project's folder.
func (p project) contents() string {
	return harness.Sh(p.t, `cd "$1"; find . ! -type d -printf '%p %m %T@\n' -o -print | sort; find . -type f -exec sha256sum {} + | sort`, p.Dir)
}

func TestRenamingAnEntryAndReorderingItsDisksKeepsTheDisks(t *testing.T) {
	const a, b = "{name: a, size: 8MiB}", "{name: b, size: 8MiB}"
	p := newProject(t, "renamed", "workspaces: {web: {@small@, count: 1, disks: ["+a+", "+b+"]}}")
	p.OK("export", "terraform", "infra", "--no-start")
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "apply", "-auto-approve").OK(t)
	disks := harness.Virsh(t, "domblklist", "renamed.web-0")

	p.Write("workspaces: {app: {@small@, hosts: [{name: web-0}], disks: [" + b + ", " + a + "]}}")
	p.OK("export", "terraform", "infra", "--no-start")
	p.engine("tofu", "infra", "apply", "-auto-approve").OK(t, "libvirt_domain.this will be updated in-place", "1 added, 1 changed, 1 destroyed")
	harness.Equal(t, "the disks", harness.Virsh(t, "domblklist", "renamed.web-0"), disks)

	harness.Virsh(t, "snapshot-create-as", "renamed.web-0", "by-hand")
	p.Write("workspaces: {app: {@small@, hosts: [{name: web-0}]}}")
	p.backend("up", "--dir", "infra", "--yes").Fails(t, "nothing was changed", "has snapshots")
	p.backend("down", "--dir", "infra", "--yes").OK(t, "destroys snapshot web-0@by-hand")
	p.gone()
}

func TestAnExportThatIsNamedByItsFolderKnowsItsOrigin(t *testing.T) {
	p := newProject(t, "bound", "workspaces: {db: {@small@}}")
	named := harness.Read(t, filepath.Join(p.Dir, "virtspace.yaml"))
	first, moved := filepath.Join(p.Dir, "bound"), filepath.Join(p.Dir, "moved", "bound")
	p.Dir = first
	unnamed := func() { p.WriteFile("virtspace.yaml", strings.TrimPrefix(named, "name: bound\n")) }
	unnamed()
	p.backend("up", "--no-start", "--dir", "infra").OK(t)
	harness.Sh(t, `mkdir "${2%/*}" && mv "$1" "$2"`, first, moved)
	p.Dir = moved

	p.Run("export", "terraform", "infra", "--no-start").Fails(t, first, "--take-over")
	p.WriteFile("virtspace.yaml", named)
	p.OK("export", "terraform", "infra", "--no-start")
	p.Run("export", "terraform", "infra", "--no-start", "--replace", "db").Fails(t, "was made from "+first)
	p.backend("down", "--dir", "infra", "--yes").Fails(t, "was made from "+first)
	unnamed()
	p.backend("up", "--no-start", "--dir", "infra", "--take-over").OK(t).Lacks(t, "destroys")
	p.backend("down", "--dir", "infra", "--yes").OK(t)
	p.gone()
}

func TestAPlanThatIsNotCarriedOutLeavesTheFolderAlone(t *testing.T) {
	p := newProject(t, "unwritten", "workspaces: {db: {@small@}}")
	run := func(args ...string) harness.Result { return p.backend(append(args, "--dir", "infra", "--no-start")...) }
	empty := p.contents()
	p.backend("plan", "--dir", "infra").OK(t, "create workspace db")
	harness.Equal(t, "the folder after the first plan", p.contents(), empty)

	run("up").OK(t)
	before := p.contents()
	// The other engine would rewrite the state and the lock file.
	p.backend("plan", "--dir", "infra", "--replace", "db", "--engine", "terraform").OK(t, "destroys vstf1.unwritten.db.")
	run("up", "--replace", "db").Fails(t, "destroys vstf1.unwritten.db.", "--yes")
	harness.Equal(t, "the folder", p.contents(), before)
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "plan", "-detailed-exitcode").OK(t)

	run("up", "--replace", "db", "--engine", "terraform", "--yes").OK(t, "replace workspace db")
	p.backend("down", "--dir", "infra", "--engine", "terraform", "--yes").OK(t)
	p.gone()
}

func TestACloneOfAnExportGoesByTheHostOrIsRefused(t *testing.T) {
	if !harness.OwnLab(t) {
		return
	}
	p := newProject(t, "clone", "workspaces: {db: {@small@, agent: {env: {PIN: '1234'}}}}")
	p.backend("up", "--no-start", "--dir", "infra").OK(t)
	committed := harness.Read(t, filepath.Join(p.Dir, "infra/main.tf"))
	harness.Must(t, os.RemoveAll(filepath.Join(p.Dir, "infra/files")))
	p.Env = append(p.Env, "XDG_STATE_HOME="+t.TempDir()) // another user's

	const socket = "/run/libvirt/libvirt-sock"
	harness.Must(t, os.Rename(socket, socket+".away"))
	p.Run("export", "terraform", "infra", "--no-start").Fails(t, "nothing was written", "cannot be reached")
	harness.Must(t, os.Rename(socket+".away", socket))
	p.Run("export", "terraform", "infra", "--no-start", "--project", "other").Fails(t, "holds project clone")

	p.OK("export", "terraform", "infra", "--no-start")
	harness.Equal(t, "main.tf", harness.Read(t, filepath.Join(p.Dir, "infra/main.tf")), committed)
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "plan", "-detailed-exitcode").OK(t)
	p.backend("down", "--dir", "infra", "--yes").OK(t)
	p.gone()
}

func TestAGuestWhoseDiskStaysKeepsItsPower(t *testing.T) {
	const manifest = "workspaces: {db: {@small@, agent: {startup_script: touch /etc/ignore-power-button}}}"
	p := newProject(t, "deaf", manifest)
	p.WriteFile("infra/main_override.tf", "module \"workspace_db\" {\n stop_timeout = 2\n}\n")
	run := func(args ...string) harness.Result { return p.backend(append(args, "--dir", "infra")...) }
	run("up").OK(t)
	boot := harness.Virsh(t, "domid", "deaf.db")
	stillRuns := func(after string) {
		t.Helper()
		harness.Equal(t, "the domain's id after "+after, harness.Virsh(t, "domid", "deaf.db"), boot)
	}

	const domain = `module.workspace_db.module.machine["db"].libvirt_domain.this`
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "apply", "-auto-approve", "-replace", domain).Fails(t, "did not shut down in 2s")
	stillRuns("a replacement by hand")
	p.engine("tofu", "infra", "taint", domain).OK(t)
	run("up", "--yes").Fails(t, "--restart")
	run("up", "--restart", "--stop-timeout", "1s").Fails(t, "--force")
	stillRuns("a replacement by the backend")
	p.engine("tofu", "infra", "untaint", domain).OK(t)

	p.WriteFile("infra/main_override.tf", "module \"workspace_db\" {\n stop_timeout = 2\n hardware = {type = \"qemu\", disk_bytes = 268435456}\n}\n")
	p.engine("tofu", "infra", "apply", "-auto-approve").Fails(t, "did not shut down in 2s")
	stillRuns("an update by hand")
	harness.Must(t, os.Remove(filepath.Join(p.Dir, "infra/main_override.tf")))

	p.Write(strings.Replace(manifest, "agent:", "autostart: true, agent:", 1))
	before := p.contents()
	run("up", "--restart", "--stop-timeout", "1s").Fails(t, "--force")
	stillRuns("an update by the backend")
	harness.Equal(t, "the folder", p.contents(), before)
	run("up", "--restart", "--force").OK(t, "db: ready")

	// All of its disks go, so nothing is waited for.
	run("down", "--yes").OK(t)
	p.gone()
}

func TestAGuestThatWritesToAFolderIsShutDown(t *testing.T) {
	p := newProject(t, "sharing", "workspaces: {dev: {@small@, mounts: [{source: ./src, target: /src}], agent: {startup_script: touch /etc/ignore-power-button}}}")
	p.WriteFile("src/file", "")
	p.backend("up").OK(t)
	p.backend("down", "--yes", "--stop-timeout", "1s").Fails(t, "--force")
	harness.Equal(t, "its state", p.List()["dev"].State, "running")
	p.backend("down", "--yes", "--stop-timeout", "1s", "--force").OK(t)
	p.gone()
}

func TestKeptDisksComeBackWithTheirMachinesNameAndInTheirOrder(t *testing.T) {
	harness.Long(t, "the engine applies seven times")
	const a, b, z = "{name: a, size: 1MiB, keep: true}", "{name: b, size: 1MiB, keep: true}", "{name: z, size: 1MiB}"
	p := newProject(t, "back", "")
	export := func(entry, disks string) {
		p.Write("workspaces: {other: {@small@}, " + entry + "@small@, disks: [" + disks + "]}}")
		p.OK("export", "terraform", "infra", "--no-start")
	}
	apply := func() {
		p.engine("tofu", "infra", "init").OK(t)
		p.engine("tofu", "infra", "apply", "-auto-approve").OK(t)
	}
	const renamed = "pg: {renamed_from: db, "
	export("db: {", "{name: old, size: 1MiB}")
	apply()
	export(renamed, "{name: old, size: 1MiB}")
	apply()
	export(renamed, "") // the marker of its name has no disk to go with
	apply()
	export(renamed, z+", "+b+", "+a)
	apply()

	export(renamed, a+", "+b+", "+strings.Replace(z, "}", ", keep: true}", 1)) // this is never applied
	p.Write("workspaces: {other: {@small@}}")
	p.OK("export", "terraform", "infra", "--no-start")
	apply()
	harness.Equal(t, "the disks that stay", p.disks(), "pg/a 1MiB keep=true []\npg/b 1MiB keep=true []\npg/z 1MiB keep=true []")

	export("pg: {", a+", "+b+", "+z)
	apply()
	harness.Equal(t, "their order", harness.Sh(t, `virsh dumpxml back.pg | sed -n 's|.*<serial>\(.\)</serial>|\1|p' | xargs`), "z b a")
	harness.Equal(t, "the disks", p.disks(), "pg/a 1MiB keep=true [back.pg]\npg/b 1MiB keep=true [back.pg]\npg/z 1MiB keep=true [back.pg]")
	p.engine("tofu", "infra", "destroy", "-auto-approve").OK(t)
	p.OK("disk", "rm", "a", "b", "z", "--yes")
	p.backend("down", "--dir", "infra", "--yes").OK(t)
	p.gone()
}
