//go:build e2e

package upgrade

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func newExportedProject(t *testing.T, name, manifest string) *harness.Project {
	config := harness.EngineConfig(t, harness.ProviderMirror(t, "dmacvicar/libvirt"))
	p := harness.NewProject(t, name, manifest)
	p.Env = append(p.Env, "CHECKPOINT_DISABLE=1", "TF_CLI_CONFIG_FILE="+config)
	return p
}

func upgradeExport(t *testing.T, release string) {
	t.Run("backend", func(t *testing.T) { upgradeBackend(t, release) })
	t.Run("clone", func(t *testing.T) { upgradeClone(t, release) })
}

func upgradeBackend(t *testing.T, release string) {
	p := newExportedProject(t, "exported", `workspaces: {db: {@small@, count: 1, user_data: "#!/bin/sh\n", disks: [{name: a, size: 8MiB}]}}`)
	harness.Finish(t, p.Program(release, "up", "--backend", "terraform")).OK(t)
	p.Shell("db-0", mark+"; echo precious | sudo dd of=/dev/vdb conv=fsync")

	p.Run("up", "--backend", "terraform").Fails(t, "nothing was changed", "--restart")
	p.OK("up", "--backend", "terraform", "--restart").Lacks(t, "destroys")
	p.OK("plan", "--backend", "terraform", "--detailed-exitcode")
	harness.Equal(t, "whether db has a card", hasVideo(t, "exported.db-0"), true)
	harness.Equal(t, "the mark", p.Shell("db-0", readMark), "precious")
	harness.Equal(t, "the data disk's", p.Shell("db-0", "sudo head -n 1 /dev/vdb"), "precious")
	p.OK("logs", "db-0", "--console").OK(t, "SeaBIOS")
	p.OK("down", "--backend", "terraform", "--yes")
	p.Gone()
}

// upgradeClone has neither files/ nor the state at hand, and renames the entry in the same step.
func upgradeClone(t *testing.T, release string) {
	p := newExportedProject(t, "cloned", "pool: own\nworkspaces: {web: {@small@, count: 1, disks: [{name: a, size: 8MiB}]}}")
	engine := func(args ...string) harness.Result {
		return harness.Finish(t, p.Program("terraform", append([]string{"-chdir=infra"}, append(args, "-no-color")...)...)).OK(t)
	}
	p.WriteFile("infra/backend.tf", "terraform {\n backend \"local\" {\n path = \"../shared.state\"\n }\n}\n")
	harness.Finish(t, p.Program(release, "export", "terraform", "infra", "--no-start")).OK(t)
	engine("init")
	engine("apply", "-auto-approve")
	harness.Sh(t, `cd "$1" && rm -r files .terraform`, filepath.Join(p.Dir, "infra"))
	root := harness.Sh(t, `virsh domblklist cloned.web-0 | awk '/root.qcow2/ {print $2}'`)
	harness.Exec(t, "qemu-io", "-c", "write -P 7 200M 4k", root).OK(t)

	p.Write("pool: own\nworkspaces: {app: {@small@, hosts: [{name: web-0}], disks: [{name: a, size: 16MiB}]}}")
	p.Run("plan", "--backend", "terraform", "--dir", "infra", "--engine", "terraform").OK(t, "update workspace web-0").Lacks(t, "destroys")
	for range 2 {
		p.OK("export", "terraform", "infra", "--no-start")
	}
	engine("init")
	engine("apply", "-auto-approve").OK(t, "moved from", "libvirt_pool.this", "virtspace_disk.data[\"a\"] will be updated in-place")
	harness.Exec(t, "qemu-io", "-r", "-c", "read -P 7 200M 4k", root).OK(t)
	if shown := harness.Virsh(t, "--readonly", "dumpxml", "cloned.web-0"); regexp.MustCompile(`"(user_data|agent.env)" hash="[0-9a-f]+"`).MatchString(shown) {
		t.Errorf("a hash has no key:\n%s", shown)
	}
	engine("destroy", "-auto-approve")
	p.Gone()
}
