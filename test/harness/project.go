package harness

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/workspace"
)

// Project is a folder with a manifest, and a user with an empty home. It is taken down when the test ends.
type Project struct {
	t               testing.TB
	Name, Dir, Home string
	// Env is added to each command's environment.
	Env []string
}

// NewProject writes a manifest as Write does. The name must be unique in the lab.
func NewProject(t testing.TB, name, manifest string) *Project {
	t.Helper()
	RequireLab(t)
	p := &Project{t: t, Name: name, Dir: t.TempDir(), Home: t.TempDir()}
	p.Write(manifest)
	t.Cleanup(func() {
		if result := p.Run("down", "--project", name, "--yes", "--force"); result.Status != 0 {
			t.Logf("cleaning up:\n%s", result)
		}
		p.removeKeptDisks()
	})
	return p
}

// removeKeptDisks spares later tests the question whether theirs is this project, moved and renamed.
func (p *Project) removeKeptDisks() {
	var disks []workspace.Disk
	_ = json.Unmarshal([]byte(p.Run("disk", "ls", "--project", p.Name, "-o", "json").Stdout), &disks)
	for _, disk := range disks {
		p.Run("disk", "rm", "--project", p.Name, "--yes", disk.Workspace+"/"+disk.Name)
	}
}

var guestReference = regexp.MustCompile(`@(tiny-arm64|tiny|debian-cloud|debian|enterprise|host-selinux|host|live|panic|no-cloud-init)@`)

// Write replaces the manifest. It adds `name:`, puts a test guest's path for
// @tiny@ and the like, and a small machine's keys for @small@.
func (p *Project) Write(manifest string) {
	p.t.Helper()
	manifest = strings.ReplaceAll(manifest, "@small@", "image: @tiny@, cpus: 1, memory: 192MiB, disk: 256MiB")
	manifest = guestReference.ReplaceAllStringFunc(manifest, func(reference string) string { return Guest(p.t, strings.Trim(reference, "@")) })
	p.WriteFile("virtspace.yaml", "name: "+p.Name+"\n"+manifest)
}

// WriteFile puts a file beside the manifest, and returns its path.
func (p *Project) WriteFile(name, content string) string {
	p.t.Helper()
	path := filepath.Join(p.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		p.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		p.t.Fatal(err)
	}
	return path
}

// Program prepares any program to run as the project's user, in its folder.
func (p *Project) Program(name string, args ...string) *exec.Cmd {
	command := exec.Command(name, args...)
	command.Dir = p.Dir
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.Home, "LANG=C.UTF-8"}, p.Env...)
	return command
}

// Command prepares a virtspace command.
func (p *Project) Command(args ...string) *exec.Cmd { return p.Program(Binary(), args...) }

// Run runs a virtspace command to its end.
func (p *Project) Run(args ...string) Result {
	p.t.Helper()
	return Finish(p.t, p.Command(args...))
}

// OK runs a virtspace command that must succeed.
func (p *Project) OK(args ...string) Result {
	p.t.Helper()
	return p.Run(args...).OK(p.t)
}

// Shell returns what a script that must succeed prints in a workspace, trimmed.
func (p *Project) Shell(name, script string) string {
	p.t.Helper()
	return strings.TrimSpace(p.OK("exec", name, "--", "sh", "-ec", script).Stdout)
}

// List returns `ls -o json`, by name.
func (p *Project) List(args ...string) map[string]workspace.Status {
	p.t.Helper()
	var statuses []workspace.Status
	if err := json.Unmarshal([]byte(p.OK(append([]string{"ls", "-o", "json"}, args...)...).Stdout), &statuses); err != nil {
		p.t.Fatal(err)
	}
	byName := map[string]workspace.Status{}
	for _, status := range statuses {
		byName[status.Name] = status
	}
	return byName
}

// Converged stops the test unless the plan is empty.
func (p *Project) Converged() {
	p.t.Helper()
	p.OK("plan", "--detailed-exitcode")
}

// Objects lists the project's domains and networks as virsh sees them, and its files in the default pools.
func (p *Project) Objects() []string {
	p.t.Helper()
	var objects []string
	for name := range strings.FieldsSeq(Virsh(p.t, "list", "--all", "--name") + " " + Virsh(p.t, "net-list", "--all", "--name")) {
		if strings.HasPrefix(name, p.Name+".") || strings.HasPrefix(name+".", "virtspace-"+p.Name+".") {
			objects = append(objects, name)
		}
	}
	for _, dir := range []string{PoolDir, LogDir} {
		files, _ := filepath.Glob(filepath.Join(dir, "*1."+p.Name+".*")) // the pattern is well formed
		for _, file := range files {
			objects = append(objects, filepath.Base(file))
		}
	}
	return objects
}

// The folders of the default pool, and of console logs.
const (
	PoolDir = "/var/lib/libvirt/images/virtspace"
	LogDir  = "/var/log/libvirt"
)

// Gone stops the test if anything of the project is left.
func (p *Project) Gone() {
	p.t.Helper()
	if left := p.Objects(); len(left) > 0 {
		p.t.Fatalf("left on the host: %s", strings.Join(left, ", "))
	}
}
