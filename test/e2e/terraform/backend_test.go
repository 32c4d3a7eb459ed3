//go:build e2e

package terraform

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestTheBackendChangesAProjectWithoutLosingADisk(t *testing.T) {
	const db = "workspaces:\n  db: {@small@, agent: {env: {MODE: one}}}\n"
	p := newProject(t, "backend", db)
	p.backend("plan", "--detailed-exitcode").Exits(t, 2, "+ create workspace db", "+ create network virtspace-backend")
	p.gone()
	p.backend("up").OK(t, "OpenTofu", "db: ready")
	address := p.List()["db"].IP
	p.Shell("db", "echo precious | sudo dd of=/dev/vda bs=1M seek=200 conv=fsync")
	holdsData := func() bool {
		return p.Run("exec", "db", "--", "sh", "-c", "sudo dd if=/dev/vda bs=1M skip=200 count=1 | grep -q precious").Status == 0
	}

	// The other engine takes over the state.
	p.backend("plan", "--detailed-exitcode", "--engine", "terraform").OK(t, "Terraform", "No changes")

	for change, reason := range map[string]string{
		"disk: 1GiB":                             "cannot resize",
		`disk: 256MiB, user_data: "#!/bin/sh\n"`: "user_data changed",
	} {
		p.Write("workspaces: {db: {image: @tiny@, cpus: 1, memory: 192MiB, " + change + "}}")
		p.backend("up", "--yes", "--restart").Fails(t, reason, "--replace db")
	}

	// A new workspace means a new network, and new settings a restart.
	both := strings.Replace(db, "one", "two", 1) + `  web: {@small@, depends_on: [db], agent: {startup_script: "ping -c 1 -W 10 db"}}`
	p.Write(both)
	p.backend("up", "--engine", "terraform").Fails(t, "--restart")
	p.backend("up", "--engine", "terraform", "--restart").OK(t, "agent.env", "web: ready")
	if mode := p.Shell("db", "echo $MODE"); mode != "two" || !holdsData() || p.List()["db"].IP != address {
		t.Fatalf("MODE is %q, and db should have kept its data and the address %s", mode, address)
	}

	harness.Virsh(t, "destroy", "backend.web")
	p.backend("up").OK(t, "OpenTofu", "> start workspace web", "web: ready")

	p.backend("up", "--replace", "db").Fails(t, "destroys vstf1.backend.db.", "--yes")
	if !holdsData() {
		t.Fatal("the disk was replaced unasked")
	}
	p.backend("up", "--replace", "db", "--yes").OK(t, "db: ready")
	if holdsData() {
		t.Fatal("the disk was not replaced")
	}

	p.backend("down", "--yes", "--dir", "elsewhere").Fails(t, "not in the state", "--dir")
	p.backend("down").Fails(t, "- delete workspace web", "--yes")
	p.backend("down", "--yes").OK(t, "db: removed")
	p.gone()
}

func TestAnInterruptedApplyKeepsItsState(t *testing.T) {
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			p := newProject(t, "interrupt-"+engine, "workspaces: {web: {@small@, count: 3}}")
			up := p.Command("up", "--backend", "terraform", "--engine", engine, "--no-start")
			progress, err := up.StderrPipe()
			if err != nil || up.Start() != nil {
				t.Fatal("cannot start: ", err)
			}
			var output string
			for lines, sent := bufio.NewScanner(progress), false; lines.Scan(); {
				if output += lines.Text() + "\n"; !sent && strings.HasPrefix(lines.Text(), "image") && strings.HasSuffix(lines.Text(), ": creating") {
					sent = up.Process.Signal(syscall.SIGINT) == nil
				}
			}
			if _ = up.Wait(); up.ProcessState.ExitCode() != 130 {
				t.Fatalf("%s after:\n%s", up.ProcessState, output)
			}
			state, err := os.Stat(filepath.Join(p.Dir, ".virtspace/terraform", p.Name, "terraform.tfstate"))
			if err != nil || state.Size() == 0 || state.Mode().Perm() != 0o600 {
				t.Fatalf("the state: %v, %v", state, err)
			}
			// The provider fails on whatever exists and is not in the state.
			p.backend("up", "--engine", engine, "--no-start").OK(t, "web-2: created")
			p.backend("down", "--engine", engine, "--yes").OK(t)
			p.gone()
		})
	}
}
