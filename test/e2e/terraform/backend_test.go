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

func TestTheBackendChangesAnExportWithoutLosingADisk(t *testing.T) {
	const db = "workspaces:\n  db: {@small@, agent: {env: {MODE: one}}}\n"
	p := newProject(t, "backend", db)
	const dir = ".virtspace/terraform/backend"
	p.OK("export", "terraform", dir)
	p.engine("tofu", dir, "init").OK(t)
	p.engine("tofu", dir, "apply", "-auto-approve").OK(t)
	p.OK("wait")
	address := p.List()["db"].IP
	p.Shell("db", "echo precious | sudo dd of=/dev/vda bs=1M seek=200 conv=fsync")

	p.Write(strings.Replace(db, "agent:", `user_data: "#!/bin/sh\n", agent:`, 1))
	p.backend("up").OK(t, "user_data", "--replace db", "db: ready")

	// New settings mean a restart. The other engine takes the state over.
	p.Write(strings.Replace(db, "one", "two", 1) + `  web: {@small@, depends_on: [db], agent: {startup_script: "ping -c 1 -W 10 db"}}`)
	p.backend("up", "--engine", "terraform").Fails(t, "nothing was changed", "--restart")
	p.backend("up", "--engine", "terraform", "--restart").OK(t, "Terraform", "agent.env", "web: ready")
	if mode := p.Shell("db", "sudo dd if=/dev/vda bs=1M skip=200 count=1 | grep -q precious; echo $MODE"); mode != "two" || p.List()["db"].IP != address {
		t.Fatalf("MODE is %q, and db should have kept the address %s", mode, address)
	}
	harness.Virsh(t, "destroy", "backend.web")
	p.backend("plan", "--detailed-exitcode").OK(t, "OpenTofu", "> start workspace web")
	p.backend("down", "--yes").OK(t)
	p.gone()
}

func TestTheBackendDestroysNoDiskUnasked(t *testing.T) {
	const manifest = "pool: own\nworkspaces: {db: {@small@, disks: [{name: a, size: 1MiB}]}}"
	p := newProject(t, "asking", manifest)
	p.backend("up").OK(t, "OpenTofu", "+ create workspace db", "db: ready")
	disks := harness.Virsh(t, "domblklist", "asking.db")
	p.backend("up", "--replace", "db").Fails(t, "destroys vstf1.asking.db.", "--yes")
	if harness.Virsh(t, "domblklist", "asking.db") != disks || !p.List()["db"].Ready {
		t.Fatal("db was touched unasked")
	}
	p.backend("up", "--replace", "db", "--yes", "--no-start").OK(t, "! replace workspace db")
	if harness.Virsh(t, "domblklist", "asking.db") == disks {
		t.Fatal("db was not replaced")
	}
	p.backend("down", "--yes", "--dir", "elsewhere").Fails(t, "not in the state", "--dir")
	p.backend("down").Fails(t, "- delete workspace db", "--yes")
	p.Write(strings.Replace(manifest, "1MiB", "1MiB, keep: true", 1))
	p.backend("down", "--yes").OK(t, "db: removed").Lacks(t, "data-a")
	harness.Equal(t, "the disks that stay", p.disks(), "db/a 1MiB keep=true []")
	p.OK("disk", "rm", "a", "--yes")
	p.backend("down").OK(t)
	harness.Exec(t, "virsh", "pool-list", "--all").OK(t).Lacks(t, "own-asking")
	p.gone()
}

func TestAnInterruptedApplyKeepsItsState(t *testing.T) {
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			p := newProject(t, "interrupt-"+engine, "workspaces: {web: {@small@, count: 1}}")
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
			p.backend("up", "--engine", engine, "--no-start").OK(t, "web-0: created")
			p.backend("down", "--engine", engine, "--yes").OK(t)
			p.gone()
		})
	}
}

func TestRestartsRollAndANewMachineRestartsNoOther(t *testing.T) {
	harness.Long(t, "the engine plans and applies a dozen times")
	manifest := "network: {egress: internet-only, allow: ['10.200.0.1:443']}\nworkspaces: {web: {image: @tiny@, cpus: 1, memory: 192MiB, count: 1}}"
	p := newProject(t, "rolling", manifest)
	edit := func(from, to string) {
		manifest = strings.Replace(manifest, from, to, 1)
		p.Write(manifest)
	}
	p.backend("up").OK(t)
	edit("count: 1", "count: 2")
	p.backend("up").OK(t).Lacks(t, "shutting down")
	p.Shell("web-0", "sudo ping -c 1 -W 20 web-1 && ! sudo ping -c 1 -W 2 $(ip route | awk '/^default/ {print $3}')")

	const bootID = "cat /proc/sys/kernel/random/boot_id"
	boot := p.Shell("web-0", bootID)
	edit("egress:", "dns: {records: [{name: '*.apps', ip: 192.0.2.6}]}, egress:")
	p.backend("up").Fails(t, "nothing was changed", "--restart")
	p.backend("up", "--restart").OK(t, "*.apps").Lacks(t, "shutting down")
	harness.Equal(t, "the boot after a new wildcard", p.Shell("web-0", "nslookup -type=a any.apps.rolling.internal | grep -q 192.0.2.6 && "+bootID), boot)

	edit("192MiB", "256MiB")
	said := p.backend("up", "--restart").OK(t).Stderr
	if ready, next := strings.Index(said, "web-0: ready"), strings.Index(said, "web-1: shutting down"); ready < 0 || next < ready {
		t.Errorf("web-1 did not wait for web-0:\n%s", said)
	}
	edit("count: 2", "count: 2, running: false")
	p.backend("up").OK(t, "stop workspace web-1")
	harness.Equal(t, "the state of web-1", p.List()["web-1"].State, "stopped")
	p.backend("plan", "--detailed-exitcode").OK(t).Lacks(t, "start workspace")
	p.backend("down", "--yes").OK(t)
	p.gone()
}
