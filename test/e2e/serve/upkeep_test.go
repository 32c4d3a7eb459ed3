//go:build e2e

package serve

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/test/harness"
)

func TestLeasesEndAndStandbyIsRefilled(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	ci := harness.NewProject(t, "ci", "workspaces: {builder: {@small@, standby: 1}}")
	ci.OK("standby", "fill")
	standby := func() string {
		return regexp.MustCompile(`yes .* (standby-\S+)`).FindString(ci.OK("standby", "ls").Stdout)
	}
	cutPower := func() (was string) {
		was = standby()
		harness.Virsh(t, "destroy", was[strings.LastIndex(was, " ")+1:])
		return was
	}
	awaitAnother := func(was string) {
		t.Helper()
		harness.Eventually(t, "another stands by, and the stopped one is gone", func() bool {
			now := standby()
			return now != "" && now != was && strings.Count(harness.Virsh(t, "list", "--all", "--name"), ".builder") == 1
		})
	}
	was := cutPower() // as at the host's reboot
	serve := start(t, harness.NewProject(t, "service", ""), "serve")
	awaitAnother(was)
	awaitAnother(cutPower())
	awaitMetric(t, `standby_vms{project="ci",workspace="builder"} 1`)
	serve.stop(t)
	ci.OK("run", "--", "true").OK(t, "taken from standby")
	harness.Eventually(t, "the job has refilled", func() bool { return standby() != "" })

	restored := harness.NewProject(t, "restored", "workspaces: {vm: {@small@, ttl: 1h}, saved: {@small@, ttl: 1h}}")
	restored.OK("up", "--no-start")
	harness.Sh(t, `virsh metadata restored.vm https://virtspace.dev/xmlns/lease --key lease --set '<lease version="1" expires="2020-01-01T00:00:00Z"/>'
		virsh snapshot-create-as restored.vm old`)
	restored.OK("snapshot", "create", "vm", "later") // which renews the lease
	restored.Write("workspaces: {vm: {@small@, ttl: 1h}, saved: {@small@, ttl: 20s}}")
	restored.OK("up", "--no-start", "saved")
	restored.OK("snapshot", "create", "saved", "ours")
	harness.Virsh(t, "snapshot-revert", "restored.vm", "old")

	start(t, ci, "serve")
	ci.OK("standby", "drain")
	leased := harness.NewProject(t, "leased", "workspaces: {brief: {@small@, ttl: 20s}, lasting: {@small@}}")
	leased.OK("up", "--no-start")
	harness.Eventually(t, "the lease has ended", func() bool { return len(leased.List()) == 1 })
	harness.Equal(t, "what stays", leased.List()["lasting"].State, "stopped")
	harness.Eventually(t, "the lease of one with a snapshot has ended", func() bool { return len(restored.List()) == 1 })
	restored.OK("gc", "--expired", "--dry-run").OK(t, "restored.vm stays")
	harness.Equal(t, "what stands by after a drain", standby(), "")
}

func TestAnIdleWorkspaceSleepsUntilAConnection(t *testing.T) {
	harness.Long(t, "it waits for guests to be idle")
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "blog", `
defaults: {idle_stop: 10s}
workspaces:
  db: {@small@}
  web: {@small@, depends_on: db, ports: ["8080:8000"], `+webServer+`}`)
	p.Env = []string{"VIRTSPACE_OWN_LOGIN=1"}
	p.OK("up")
	usedAtTheLastMoment(t, "blog", "web")
	login := p.Command("exec", "web", "--", "sh", "-c", "echo in; sleep 25; echo out")
	said := harness.Background(t, login)
	_, _ = said.ReadString('\n')
	serve := start(t, p, "serve")
	last, _ := said.ReadString('\n')
	harness.Equal(t, "the end of a login that outlasts idle_stop", last, "out\n")
	harness.Equal(t, "what it depends on", p.List()["db"].State, "running")

	awaitState(t, "blog.web", "shut off")
	awaitState(t, "blog.db", "shut off")
	p.OK("ls").OK(t, "asleep")
	serve.kill(t)
	start(t, p, "serve")
	harness.Eventually(t, "the port is open again", func() bool { return p.List()["web"].Ports[0].Open })
	curl(t, "http://127.0.0.1:8080").OK(t, "web")
	harness.Equal(t, "what it depends on, once it is awake", harness.Virsh(t, "domstate", "blog.db"), "running")

	awaitState(t, "blog.web", "shut off")
	p.OK("stop", "db") // which waking web would undo
	p.OK("ls").Lacks(t, "asleep")
	awaitMetric(t, `workspace_state{project="blog",state="stopped",workspace="web"} 1`)
	curl(t, "http://127.0.0.1:8080").Fails(t)
	harness.Equal(t, "the state of one that was stopped by hand", p.List()["web"].State, "stopped")
}

// usedAtTheLastMoment stands for a login that comes after serve has found the machine idle.
func usedAtTheLastMoment(t *testing.T, project, name string) {
	t.Helper()
	c, err := connection.Open(t.Context(), connection.Config{URI: "qemu:///system"})
	harness.Must(t, err)
	defer c.Close()
	m, err := state.FindMachine(t.Context(), c.Host, state.Project{Name: project, AnyOrigin: true}, name)
	harness.Must(t, err)
	harness.Must(t, boot.PutToSleep(t.Context(), c.Host, m, func(context.Context) bool { return true }))
	harness.Equal(t, "its state", harness.Virsh(t, "domstate", m.UUID()), "running")
	harness.Exec(t, "virsh", "dumpxml", m.UUID()).OK(t).Lacks(t, "asleep", "leaving")
}

func TestWorkspacesStartAndStopWithTheHostInOrder(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "home", `
workspaces:
  db: {@small@, autostart: true, agent: {ready: [{tcp: 8000}], startup_script: "sleep 5; httpd -p 8000 -h /etc"}}
  app: {@small@, autostart: true, depends_on: db, agent: {startup_script: "wget -qO- http://db:8000/hosts"}}`)
	system := p.WriteFile("bin/state", "running")
	harness.Must(t, os.Chmod(p.WriteFile("bin/systemctl", "#!/bin/sh\ncat "+system+"\n"), 0o755))
	p.Env = []string{"PATH=" + filepath.Dir(system) + ":" + os.Getenv("PATH")}
	byLibvirt := func() string {
		return strings.Join(slices.Sorted(strings.FieldsSeq(harness.Virsh(t, "list", "--all", "--autostart", "--name"))), " ")
	}
	serveWithHost := func() server {
		serve := start(t, p, "serve", "--with-host")
		harness.Eventually(t, "libvirt would start only db", func() bool { return byLibvirt() == "home.db" })
		return serve
	}
	p.OK("up")
	serve := serveWithHost()
	p.Converged()
	harness.Equal(t, "autostart in ls", p.List()["app"].Autostart, true)
	serve.stop(t)
	harness.Equal(t, "what libvirt starts without the service", byLibvirt(), "home.app home.db")
	harness.Equal(t, "what runs on", len(strings.Fields(harness.Virsh(t, "list", "--name"))), 2)

	serve = serveWithHost()
	heard := p.WriteFile("events", "")
	harness.Background(t, p.Program("sh", "-c", "exec stdbuf -oL virsh event --loop --event lifecycle >events"))
	harness.Eventually(t, "virsh follows the events", func() bool {
		harness.Virsh(t, "suspend", "home.db")
		harness.Virsh(t, "resume", "home.db")
		return harness.Read(t, heard) != ""
	})
	awaitMetric(t, `workspace_ready{project="home",workspace="db"} 1`)
	harness.Write(t, system, "stopping")
	serve.stop(t)
	harness.Eventually(t, "virsh has seen app stop before db began to", func() bool {
		return regexp.MustCompile(`(?s)'home.app': Stopped.*'home.db': Shutdown.*'home.db': Stopped`).MatchString(harness.Read(t, heard))
	})

	harness.Write(t, system, "running")
	harness.Daemon(t, "stop")
	harness.Sh(t, "rm -r /run/virtspace /run/libvirt/qemu/autostarted") // as a reboot does
	harness.Daemon(t, "start")
	awaitState(t, "home.db", "running")
	harness.Equal(t, "what libvirt has left", harness.Virsh(t, "domstate", "home.app"), "shut off")
	serve = serveWithHost()
	awaitState(t, "home.app", "running")
	p.OK("wait") // its script fails unless db was ready
	harness.Eventually(t, "this boot's work is noted", func() bool { _, err := os.Stat("/run/virtspace/autostarted"); return err == nil })

	p.OK("stop", "app")
	serve.kill(t)
	serve = serveWithHost()
	awaitMetric(t, `workspace_ready{project="home",workspace="db"} 1`)
	harness.Equal(t, "what was stopped by hand, after a restart of the service", p.List()["app"].State, "stopped")
	serve.kill(t)
	start(t, p, "serve")
	p.OK("up", "--no-start").OK(t, "autostart: false -> true")
	harness.Equal(t, "what libvirt starts after an up without the service", byLibvirt(), "home.app home.db")
}
