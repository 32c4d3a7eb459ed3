//go:build e2e

package terraform

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/test/harness"
)

// The tests of this file need no provider.

func TestModulesAndExportsAreFormattedAndPassTheLinter(t *testing.T) {
	requirePrograms(t, "tofu", "terraform", "tflint")
	p := harness.NewProject(t, "lint", `
network: {dns: {records: [{name: "*.apps", ip: 10.9.9.9}]}}
workspaces:
  db: {@small@, disks: [{name: data, size: 1GiB}], graphics: {type: vnc, password: "${x}"}}
  web: {@small@, count: 2, depends_on: [db]}
  worker: {discovery_iso: @live@, agent: {enabled: false}}
`)
	p.Env = append(p.Env, "CHECKPOINT_DISABLE=1")
	p.OK("export", "terraform", "infra", "--wait")
	p.Gone()
	example := filepath.Join(harness.Root(), "examples", "terraform")
	for _, engine := range engines {
		harness.Finish(t, p.Program(engine, "fmt", "-check", "-diff", "-recursive", "infra", example)).OK(t)
	}
	// This covers the modules, which the export has copies of.
	harness.Finish(t, p.Program("tflint", "--chdir", "infra", "--recursive", "--no-color")).OK(t)
	harness.Finish(t, p.Program("tflint", "--chdir", example, "--no-color")).OK(t)
}

func TestAnEngineIsKnownByWhatItSays(t *testing.T) {
	harness.RequireLab(t)
	requirePrograms(t, engines...)
	tofu, _ := exec.LookPath("tofu")
	original, _ := exec.LookPath("terraform")
	for _, test := range []struct {
		installed    map[string]string
		chosen, want string
	}{
		{map[string]string{"tofu": tofu, "terraform": original}, "", terraform.OpenTofu},
		{map[string]string{"tofu": tofu, "terraform": original}, "terraform", terraform.Terraform},
		{map[string]string{"terraform": original}, "", terraform.Terraform},
		{map[string]string{"terraform": tofu}, "", terraform.OpenTofu},
		{nil, tofu, terraform.OpenTofu},
	} {
		dir := t.TempDir()
		for name, program := range test.installed {
			if err := os.Symlink(program, filepath.Join(dir, name)); err != nil {
				t.Fatal(err)
			}
		}
		t.Setenv("PATH", dir)
		if engine, err := terraform.FindEngine(t.Context(), test.chosen); err != nil || engine.Product != test.want {
			t.Errorf("%+v: got %v, %v", test, engine, err)
		}
	}
}

func TestTheBackendRefusesBeforeItRunsAnything(t *testing.T) {
	requirePrograms(t, "tofu")
	p := harness.NewProject(t, "refusals", "workspaces: {dev: {@small@}}")
	p.Run("up", "--backend", "pulumi").Fails(t, `no backend "pulumi"`)
	p.Run("up", "--engine", "tofu").Fails(t, "need --backend terraform")
	p.Run("up", "--backend", "terraform", "--engine", "no-such-engine").Fails(t, "no program no-such-engine")
	p.Run("up", "--backend", "terraform", "--engine", "true").Fails(t, "does not say that it is OpenTofu or Terraform")
	p.Run("up", "dev", "--backend", "terraform").Fails(t, "whole projects")
	p.OK("down", "--backend", "terraform").OK(t, "nothing to remove")

	p.OK("up", "--no-start")
	for _, verb := range []string{"up", "plan", "down"} {
		p.Run(verb, "--backend", "terraform").Fails(t, "is up on the libvirt backend")
	}
	if _, err := os.Stat(filepath.Join(p.Dir, ".virtspace")); err == nil {
		t.Error("a refused command left its folder")
	}
	p.OK("export", "terraform", "infra").OK(t, "an apply fails until")
}

func TestAnISOOnTheHostIsExportedLikeItsFile(t *testing.T) {
	p := harness.NewProject(t, "host-iso", "workspaces: {a: {discovery_iso: {pool: isos, volume: live.iso}}, b: {discovery_iso: @live@}}")
	const dir = "/var/lib/libvirt/images/isos"
	harness.Exec(t, "install", "-D", harness.Guest(t, "live"), dir+"/live.iso").OK(t)
	harness.Virsh(t, "pool-create-as", "isos", "dir", "--target", dir)
	p.OK("export", "terraform", "infra")
	isos, _ := filepath.Glob(filepath.Join(p.Dir, "infra", "files", "*._.iso.*"))
	if len(isos) != 2 {
		t.Fatalf("the export has the ISOs %v", isos)
	}
	harness.Exec(t, "cmp", isos...).OK(t)
	harness.Exec(t, "cmp", isos[0], dir+"/live.iso").Fails(t, "differ")
}
