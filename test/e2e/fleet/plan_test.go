//go:build e2e

package fleet

import (
	"os"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestPlanShowsDriftAndUpMendsIt(t *testing.T) {
	t.Parallel()
	p := newProject(t, "drift", "x-size: &size {memory: 32MiB, disk: 16MiB}\ndefaults: {image: ./blank.img, cpus: 1}\n"+
		"workspaces: {a: {<<: *size, disks: [{name: data, size: 8MiB}]}, b: *size, c: *size}")
	p.Run("plan", "--detailed-exitcode").Exits(t, 2, "+ create network virtspace-drift", "+ create workspace a (blank.img, 1 vCPU, 32MiB, 16MiB disk, ").Lacks(t, "\x1b")
	p.Gone()
	p.OK("up", "--no-start")
	p.Run("plan", "--no-start", "--detailed-exitcode").OK(t, "No changes")
	before := p.List()
	root := volume(t, p, "b", "root.qcow2")
	stamp(t, root)

	harness.Virsh(t, "setvcpus drift.a 2 --config --maximum; setvcpus drift.a 2 --config; autostart drift.a; detach-disk drift.a vdb --config;"+
		"desc drift.a --config written-by-hand; undefine drift.b; vol-delete "+volume(t, p, "c", "seed.iso")+"; net-autostart virtspace-drift --disable")
	harness.Virsh(t, "net-update", "virtspace-drift", "delete", "ip-dhcp-host", "<host mac='"+before["a"].MAC+"'/>", "--live", "--config")
	same(t, "the drift", changesOf(planOf(t, p)), "a cpus restart", "a autostart live", "a disks.data restart", "c seed volume live",
		"virtspace-drift dhcp live", "virtspace-drift autostart live")
	shown := p.Run("plan", "--no-start", "--detailed-exitcode").Exits(t, 2, "cpus: 2 -> 1  [needs restart]", "autostart: true -> false  [live]", "comes back with its disk")
	p.Env = []string{"CLICOLOR_FORCE=1"}
	p.OK("plan").OK(t, "\x1b[33m~ update workspace a")
	p.Env = nil

	p.OK("up", "--no-start").OK(t, shown.Stdout)
	p.Run("plan", "--no-start").OK(t, "No changes")
	harness.Equal(t, "the description", harness.Virsh(t, "desc", "drift.a"), "written-by-hand")
	harness.Equal(t, "b's address", p.List()["b"].IP, before["b"].IP)
	harness.Equal(t, "b's disk", volume(t, p, "b", "root.qcow2"), root)
	stamped(t, root)
}

func TestCountImageAndConfirmation(t *testing.T) {
	t.Parallel()
	p := newProject(t, "count", "workspaces: {web: {"+blank+", count: 2}}")
	p.OK("up", "--no-start")
	first, root := p.List()["web-0"], volume(t, p, "web-0", "root.qcow2")

	p.Write("workspaces: {web: {image: ./blank.img, cpus: 1, memory: 32MiB, disk: 8MiB, count: 3}}")
	p.Run("up", "--no-start").Exits(t, 1, "disk is 16MiB, and a disk cannot shrink to 8MiB", "--replace web-0")
	harness.Equal(t, "the number of workspaces", len(p.List()), 2)

	p.WriteFile("other.img", diskImage("other", 1<<20))
	changed := "workspaces: {web: {image: ./other.img, user_data: ./user-data, cpus: 1, memory: 32MiB, disk: 16MiB, count: "
	p.WriteFile("user-data", "#!/bin/sh\ntrue\n")
	p.Write(changed + "3}}")
	p.OK("up", "--no-start").OK(t, "user_data: changed  [replaces the disk] left as it is until `up --replace web-0`", "+ create workspace web-2")
	harness.Equal(t, "web-0's disk", volume(t, p, "web-0", "root.qcow2"), root)

	p.Write(changed + "1}}")
	same(t, "the changes", changesOf(planOf(t, p, "web-0")), "web-0 image replace --replace web-0", "web-0 user_data replace --replace web-0")
	objects := p.Objects()
	for _, args := range [][]string{{"up", "--no-start"}, {"up", "--no-start", "--replace", "web-0", "web-0"}, {"down"}} {
		p.Run(args...).Exits(t, 1, "destroys vs1.count.", "pass --yes")
	}
	onTerminal := func(answer string) harness.Result {
		command := p.Program("script", "-qec", harness.Binary()+" up --no-start", os.DevNull)
		command.Stdin = strings.NewReader(answer + "\n")
		return harness.Finish(t, command)
	}
	onTerminal("").Exits(t, 1, "[y/N]", "nothing was changed")
	same(t, "the objects", p.Objects(), objects...)
	onTerminal("y").OK(t, "delete workspace web-1", "delete workspace web-2")
	same(t, "the root disks", volumes(p, "*", "root.qcow2"), root)

	p.OK("up", "--no-start", "--replace", "web", "--yes").OK(t, "! replace workspace web-0")
	p.Converged()
	now := p.List()["web-0"]
	harness.Equal(t, "the addresses", now.IP+now.MAC, first.IP+first.MAC)
	harness.Exec(t, "qemu-img", "compare", "-F", "raw", volume(t, p, "web-0", "root.qcow2"), p.Dir+"/other.img").OK(t)
}

func TestKeptDisks(t *testing.T) {
	t.Parallel()
	manifest := func(late string) string {
		return "workspaces: {db: {" + blank + ", disks: [{name: pg, size: 8MiB, keep: true}, {name: tmp, size: 8MiB}, {name: late, size: 8MiB" + late + "}]}}"
	}
	p := newProject(t, "kept", manifest(""))
	p.OK("up", "--no-start")
	pg, late := volume(t, p, "db", "kept-pg.qcow2"), volume(t, p, "db", "data-late.qcow2")
	stamp(t, pg)
	stamp(t, late)
	p.Run("disk", "rm", "pg", "--yes").Exits(t, 1, "in use by kept.db")
	p.OK("snapshot", "create", "db", "gone-with-it")

	p.Write(manifest(", keep: true"))
	p.OK("up", "--no-start", "--replace", "db", "--yes")
	p.OK("down", "--yes").OK(t, "disk db/pg is kept", "disk db/late is kept")
	same(t, "the disks", volumes(p, "db", "*.qcow2"), pg, late)
	harness.Exec(t, "qemu-img", "snapshot", "-l", pg).OK(t).Lacks(t, "gone-with-it")
	p.OK("disk", "ls").OK(t, "db/pg", "db/late").Lacks(t, "db/tmp")

	p.OK("up", "--no-start").OK(t, "disks.pg: kept -> attached")
	harness.Exec(t, "virsh", "domblklist", "kept.db").OK(t, pg, late)
	stamped(t, pg)
	stamped(t, late)

	p.OK("down", "--yes")
	p.Run("disk", "rm", "db/pg").Exits(t, 1, "pass --yes")
	p.OK("disk", "rm", "db/pg", "late", "--yes")
	p.Gone()
}

func TestSavedGuestKeepsItsDisksUntilItRestarts(t *testing.T) {
	t.Parallel()
	p := newProject(t, "saved", "workspaces: {vm: {"+blank+", disks: [{name: data, size: 8MiB}]}}")
	p.OK("up", "--no-wait")
	harness.Virsh(t, "managedsave", "saved.vm")
	p.Write("workspaces: {vm: {" + blank + "}}")
	p.OK("up", "--no-wait", "--yes").OK(t, "pending until `up --restart`")
	volume(t, p, "vm", "data-data.qcow2")
	p.OK(append(up, "--restart")...)
	same(t, "the data disks", volumes(p, "vm", "data-*"))
	p.Converged()
}

func TestNetworkRemovedUnderARunningGuest(t *testing.T) {
	t.Parallel()
	p := newProject(t, "unplugged", "workspaces: {vm: {"+blank+"}}")
	p.OK("up", "--no-wait")
	address := p.List()["vm"].IP
	harness.Virsh(t, "net-destroy virtspace-unplugged; net-undefine virtspace-unplugged")
	p.Run("plan", "--detailed-exitcode").Exits(t, 2, "+ create network", "network link: lost -> connected  [needs restart]")
	p.Run("up", "--no-wait").Exits(t, 1, "up --restart")
	p.OK(append(up, "--restart")...)
	harness.Exec(t, "virsh", "net-dumpxml", "virtspace-unplugged").OK(t, "connections='1'", address)
	p.Converged()
}

func TestOneThatCannotBeMadeHoldsUpOnlyItsDependents(t *testing.T) {
	t.Parallel()
	p := newProject(t, "unmade", "workspaces: {good: {"+blank+"}, after: {"+blank+", depends_on: [bad]},"+
		" bad: {"+blank+", domain_xml: '<domain><on_crash>nonsense</on_crash></domain>'}}")
	p.Run("up", "--no-wait").Exits(t, 1, "nonsense", "1 failed, 1 skipped, 1 succeeded")
	statuses := p.List()
	harness.Equal(t, "the states", statuses["good"].State+" "+statuses["after"].State, "running stopped")
	same(t, "bad's volumes", volumes(p, "bad", "*"))
}
