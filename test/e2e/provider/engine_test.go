//go:build e2e

// Package provider tests terraform-provider-virtspace under the real engines.
package provider

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// Terraform comes first: OpenTofu takes over its state, and it cannot do the reverse.
var engineNames = []string{"terraform", "tofu", "tofu-renamed"}

// findEngine skips the test unless that engine, and not the other under its name, is installed.
func findEngine(t *testing.T, name string) string {
	t.Helper()
	program, renamed := strings.CutSuffix(name, "-renamed")
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("%s is not on PATH: run `test/deps/install test`", program)
	}
	if renamed {
		link := filepath.Join(t.TempDir(), "terraform")
		harness.Must(t, os.Symlink(path, link))
		return link
	}
	version := exec.Command(path, "version")
	version.Env = []string{"CHECKPOINT_DISABLE=1"}
	if program == "terraform" && strings.Contains(harness.Finish(t, version).Stdout, "OpenTofu") {
		t.Skipf("%s is OpenTofu, so Terraform itself is not tested", path)
	}
	return path
}

// folder is a root module, and the engine that runs there.
type folder struct {
	t           *testing.T
	dir, engine string
	env         []string
}

// newFolder sees the built provider, and those in the given mirrors.
func newFolder(t *testing.T, mirrors ...string) folder {
	harness.RequireLab(t)
	home := t.TempDir()
	return folder{t: t, dir: t.TempDir(), env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "TF_CLI_CONFIG_FILE=" + harness.EngineConfig(t, mirrors...), "CHECKPOINT_DISABLE=1", "TF_INPUT=0",
	}}
}

// under is the same folder, initialised for an engine.
func (f folder) under(t *testing.T, engine string) folder {
	t.Helper()
	f.t, f.engine = t, findEngine(t, engine)
	f.run("init").OK(t)
	return f
}

// write replaces main.tf.
func (f folder) write(body string) folder {
	const header = "terraform {\n required_providers {\n virtspace = { source = \"virtspace/virtspace\" }\n }\n}\n"
	harness.Must(f.t, os.WriteFile(filepath.Join(f.dir, "main.tf"), []byte(header+body), 0o644))
	return f
}

// run joins the lines of stderr, which the engines wrap.
func (f folder) run(verb string, args ...string) harness.Result {
	f.t.Helper()
	command := exec.Command(f.engine, append([]string{verb, "-no-color"}, args...)...)
	command.Dir, command.Env = f.dir, f.env
	result := harness.Finish(f.t, command)
	result.Stderr = strings.Join(strings.Fields(result.Stderr), " ")
	return result
}

func (f folder) apply(args ...string) harness.Result {
	f.t.Helper()
	return f.run("apply", append([]string{"-auto-approve"}, args...)...)
}

func (f folder) converged() {
	f.t.Helper()
	f.run("plan", "-detailed-exitcode").OK(f.t)
}

func (f folder) read(name string) string {
	f.t.Helper()
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	harness.Must(f.t, err)
	return string(data)
}

// output reads the state's file, which is quicker than asking the engine.
func output[T any](f folder, name string) T {
	f.t.Helper()
	var state struct {
		Outputs map[string]struct{ Value json.RawMessage }
	}
	var value T
	harness.Must(f.t, json.Unmarshal([]byte(f.read("terraform.tfstate")), &state))
	harness.Must(f.t, json.Unmarshal(state.Outputs[name].Value, &value))
	return value
}

// newPool makes a pool that lasts as long as the test, and returns its folder.
func newPool(t *testing.T, name string) string {
	dir := "/var/lib/libvirt/images/" + name
	harness.Virsh(t, "pool-create-as", name, "dir", "--target", dir, "--build")
	t.Cleanup(func() {
		harness.Virsh(t, "pool-destroy", name)
		harness.Must(t, os.RemoveAll(dir))
	})
	return dir
}

// define passes XML to a verb of virsh.
func define(t *testing.T, verb, xml string) {
	file := filepath.Join(t.TempDir(), "object.xml")
	harness.Must(t, os.WriteFile(file, []byte(xml), 0o644))
	harness.Virsh(t, verb, file)
}

// newNetwork makes an isolated network, on which the lab is PREFIX.1.
func newNetwork(t *testing.T, name, prefix string) {
	define(t, "net-create", fmt.Sprintf(`<network><name>%s</name><bridge stp='off'/>
		<ip address='%s.1' prefix='24'><dhcp><range start='%[2]s.10' end='%[2]s.99'/></dhcp></ip></network>`, name, prefix))
	t.Cleanup(func() { harness.Virsh(t, "net-destroy", name) })
}

func volumes(t *testing.T, pattern string) []string {
	files, err := filepath.Glob(pattern)
	harness.Must(t, err)
	return files
}
