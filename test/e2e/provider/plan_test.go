//go:build e2e

package provider

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestWithoutAGuest(t *testing.T) {
	t.Parallel()
	for _, engine := range engineNames {
		t.Run(engine, func(t *testing.T) {
			f := newFolder(t).write(`
				resource "virtspace_agent" "good" {}
				resource "virtspace_agent" "bad" {
				  env   = { "1ST" = virtspace_agent.good.token, FINE = "a-secret" }
				  ready = [{ tcp = 70000 }, { tcp = 1, command = "true" }, { http = "localhost" }]
				}
				data "virtspace_agent_script" "bad" {
				  os    = "windows"
				  arch  = "riscv64"
				  token = virtspace_agent.good.token
				}
				resource "virtspace_ready" "bad" {
				  domain  = "x"
				  token   = "alone"
				  timeout = 600
				}`).under(t, engine)
			f.run("plan").Fails(t, `one of: ["linux"], got: "windows"`, `got: "riscv64"`, `env["1ST"]`, `ready[0]: "70000" is not PORT`,
				"ready[1]: a probe takes exactly one", "ready[2]: this is not an HTTP URL", `"settings" must be specified`, `"600" is not a time to wait`).Lacks(t, "a-secret")

			pool := newPool(t, engine)
			f.write(`
				resource "virtspace_agent" "a" { env = { KEY = "a-secret" } }
				resource "virtspace_tools" "a" { pool = "` + engine + `" }
				output "path" { value = virtspace_tools.a.path }`)
			f.apply().OK(t).Lacks(t, "a-secret", "vst1_")
			harness.Virsh(t, "vol-delete", output[string](f, "path"))
			f.apply().OK(t, "1 added, 0 changed")
			if got := volumes(t, pool+"/*"); !slices.Equal(got, []string{output[string](f, "path")}) {
				t.Errorf("the pool holds %s", got)
			}
			f.run("destroy", "-auto-approve").OK(t)
			if left := volumes(t, pool+"/*"); len(left) > 0 {
				t.Errorf("destroy left %s", left)
			}
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	findEngine(t, "tofu")
	const bare = `<domain type='qemu'><name>%NAME%</name><memory unit='MiB'>16</memory><os><type arch='x86_64'>hvm</type></os><devices>%DEVICES%</devices></domain>`
	pool := newPool(t, "mistakes")
	harness.Must(t, os.WriteFile(pool+"/blank", make([]byte, 1<<20), 0o644))
	equipped := `<disk type='file'><source file='` + pool + `/blank'/><target dev='vda' bus='virtio'/><serial>vs-tools</serial><readonly/></disk>
		<serial type='pty'><log file='` + pool + `/console.log'/></serial><console type='pty'><target type='serial'/></console>
		<console type='pty'><target type='virtio'/></console><console type='pty'><target type='virtio'/><alias name='ua-virtspace-agent'/></console>`
	for name, devices := range map[string]string{"bare": "", "unbootable": equipped} {
		xml := strings.NewReplacer("%NAME%", name, "%DEVICES%", devices, "</os>", "<bios useserial='yes'/></os>").Replace(bare)
		if devices == "" {
			xml = strings.ReplaceAll(xml, "<bios useserial='yes'/>", "")
		}
		define(t, "create", xml)
		defer harness.Virsh(t, "destroy", name)
	}
	newFolder(t).write(`
		resource "virtspace_agent" "a" {}
		resource "virtspace_tools" "a" { pool = "nowhere" }
		resource "virtspace_ready" "with_token" {
		  for_each = toset(["bare", "absent", "unbootable"])
		  domain   = each.key
		  token    = virtspace_agent.a.token
		  settings = virtspace_agent.a.settings
		}
		resource "virtspace_ready" "without_token" { domain = "bare" }
		data "virtspace_agent_script" "a" {
		  os    = "linux"
		  arch  = "arm64"
		  token = virtspace_agent.a.id
		}`).under(t, "tofu").apply().Fails(t, `no pool named "nowhere"`, `no domain has the name or UUID "absent"`,
		"bare has no channel for the agent", "bare has no tools volume", "bare is not a virtspace workspace",
		"pass an agent's token on unchanged", "likely cause: no bootable disk")
}

// TestInstall leaves the engines to find the provider by themselves.
func TestInstall(t *testing.T) {
	t.Parallel()
	prefix := t.TempDir()
	harness.Exec(t, "make", "-C", harness.Root(), "--old-file=build", "install", "PREFIX="+prefix).OK(t)
	newPool(t, "installed")
	for _, engine := range []string{"terraform", "tofu"} {
		t.Run(engine, func(t *testing.T) {
			f := newFolder(t).write(`resource "virtspace_tools" "a" { pool = "installed" }`)
			f.env = slices.DeleteFunc(f.env, func(entry string) bool { return strings.HasPrefix(entry, "TF_CLI_CONFIG_FILE=") })
			f.env = append(f.env, "XDG_DATA_DIRS="+prefix+"/share")
			f.under(t, engine).apply().OK(t)
		})
	}
}

func TestTheCLILinksNeitherTheFrameworkNorKubernetes(t *testing.T) {
	t.Parallel()
	modules := harness.Finish(t, exec.Command("go", "version", "-m", harness.Binary())).OK(t, "go-libvirt")
	modules.Lacks(t, "terraform-plugin-", "google.golang.org/grpc", "k8s.io/")
}

func TestTheReferenceExampleIsValid(t *testing.T) {
	t.Parallel()
	f := newFolder(t, harness.ProviderMirror(t, "dmacvicar/libvirt"))
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs/reference/provider.md"))
	harness.Must(t, err)
	example := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindSubmatch(page)[1]
	harness.Must(t, os.WriteFile(filepath.Join(f.dir, "main.tf"), example, 0o644))
	f.under(t, "tofu").run("plan").OK(t, "virtspace_ready.db will be created")
}
