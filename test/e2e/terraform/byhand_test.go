//go:build e2e

package terraform

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestPowerIsPartOfTheState(t *testing.T) {
	p := newProject(t, "power", "workspaces: {dev: {@small@}}")
	apply := func() { p.engine("terraform", "infra", "apply", "-auto-approve").OK(t) }
	plan := func() harness.Result { return p.engine("terraform", "infra", "plan", "-detailed-exitcode") }
	p.OK("export", "terraform", "infra", "--wait")
	p.engine("terraform", "infra", "init").OK(t)
	apply()

	p.Write("workspaces: {dev: {@small@, agent: {env: {MODE: two}}}}")
	p.OK("export", "terraform", "infra", "--wait")
	apply()
	harness.Equal(t, "MODE", p.Shell("dev", "echo $MODE"), "two")
	plan().OK(t)

	p.OK("stop")
	plan().Exits(t, 2, "false -> true")
	p.OK("start")
	harness.Virsh(t, "destroy", "power.dev")
	apply()
	harness.Equal(t, "whether it is ready after the apply", p.List()["dev"].Ready, true)
	p.engine("terraform", "infra", "destroy", "-auto-approve").OK(t)
	p.gone()
}

func TestDisksAndFirmwareOutlastEditsByHand(t *testing.T) {
	harness.Long(t, "the engine runs six times")
	manifest := "workspaces: {db: {@small@, firmware: uefi, disks: [{name: a, size: 8MiB}, {name: b, size: 8MiB}]}}"
	p := newProject(t, "lasting", manifest)
	p.Dir = filepath.Join(p.Dir, "lasting") // named by its folder, its kept disks have an origin
	export := func(from, to string) harness.Result {
		manifest = strings.Replace(manifest, from, to, 1)
		p.Write(manifest)
		p.WriteFile("virtspace.yaml", strings.TrimPrefix(harness.Read(t, filepath.Join(p.Dir, "virtspace.yaml")), "name: lasting\n"))
		return p.Run("export", "terraform", "infra", "--no-start")
	}
	export("", "").OK(t)
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "apply", "-auto-approve").OK(t)
	id := harness.Virsh(t, "domuuid", "lasting.db")
	harness.Virsh(t, "start", "lasting.db", "--paused")
	harness.Virsh(t, "blockresize", "lasting.db", "vdb", "16M")
	harness.Virsh(t, "destroy", "lasting.db")
	file := harness.Sh(t, `virsh domblklist lasting.db | awk '$1 == "vdb" {print $2}'`)
	harness.Exec(t, "qemu-io", "-c", "write -P 7 0 4k", file).OK(t)
	const variables = "/var/lib/libvirt/qemu/nvram/lasting."
	sum := harness.Sh(t, `printf mark | dd of="$1" bs=1 seek=100000 conv=notrunc status=none; sha256sum <"$1"`, variables+"db_VARS.fd")

	export("", "").Fails(t, "disks.a is 16MiB, and a disk cannot shrink to 8MiB")
	export("8MiB", "16MiB").OK(t)
	p.OK("export", "terraform", "infra", "--no-start", "--replace", "db") // and is never applied
	export("db: {@small@, firmware: uefi, disks: [{name: a, size: 16MiB}, {name: b, size: 8MiB}", "pg: {@small@, renamed_from: db, firmware: uefi, disks: [{name: c, renamed_from: a, size: 16MiB}").OK(t)
	p.engine("tofu", "infra", "apply", "-auto-approve").OK(t)
	harness.Equal(t, "its UUID", harness.Virsh(t, "domuuid", "lasting.pg"), id)
	harness.Equal(t, "its UEFI variables", harness.Sh(t, `cat "$1"* | sha256sum`, variables), sum)
	harness.Equal(t, "the disks", p.disks(), "pg/c 16MiB keep=false [lasting.pg]")

	p.OK("gc", "--yes").Lacks(t, "console.log")
	export("renamed_from: a, size: 16MiB}", "size: 16MiB}, {name: a, size: 1MiB}").Fails(t, "choose another name")
	export(", {name: a, size: 1MiB}", "").OK(t)

	// Its first name is free for another.
	export("renamed_from: db, ", "").OK(t)
	export("workspaces: {", "workspaces: {db: {@small@}, ").OK(t)
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "apply", "-auto-approve").OK(t, "0 destroyed")

	// `keep` counts though it was never applied.
	export("size: 16MiB", "size: 16MiB, keep: true").OK(t)
	p.engine("tofu", "infra", "destroy", "-auto-approve").OK(t)
	harness.Equal(t, "the disks that stay", p.disks(), "pg/c 16MiB keep=true []")
	harness.Exec(t, "qemu-io", "-r", "-c", "read -P 7 0 4k", file).OK(t)
	p.OK("gc", "--yes")
	own := p.Dir
	p.Dir = filepath.Join(t.TempDir(), "lasting")
	export("", "").Fails(t, "disk pg/c was made from another folder")
	p.Dir = own
	p.OK("up", "pg", "--no-start").OK(t, "disks.c: kept -> attached")
	p.OK("down", "--yes")
	p.OK("disk", "rm", "c", "--yes")
	p.Gone()
}
