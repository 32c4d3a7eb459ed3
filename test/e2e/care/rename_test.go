//go:build e2e

package care

import (
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestRenamingKeepsDisksAddressAndSnapshots(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "before", database)
	t.Cleanup(func() {
		p.Run("down", "--project", "after", "--yes", "--force")
		p.Run("disk", "rm", "--project", "after", "--yes", "store")
	})
	p.OK("up")
	root(p, "db", `echo mine | dd of=`+dataDisk+` conv=fsync`)
	p.OK("snapshot", "create", "db", "early")
	p.OK("stop")
	p.OK("snapshot", "create", "db", "cold")
	p.OK("start")
	address := p.List()["db"].IP
	same := func(name string) {
		t.Helper()
		harness.Equal(t, "name, data and first boots", p.Shell(name, `hostname; sudo head -n 1 `+dataDisk+`; cat /first-boots`), name+"\nmine\nonce")
		harness.Equal(t, "the address", p.List()[name].IP, address)
		p.OK("snapshot", "ls", name).OK(t, "early")
	}

	boot := root(p, "db", "cat /proc/sys/kernel/random/boot_id")
	edit(t, p, "  db:\n    {", "  pg:\n    {renamed_from: db, ")
	edit(t, p, "name: data,", "name: store, renamed_from: data,")
	p.OK("plan").OK(t, "rename workspace pg", "data -> store").Lacks(t, "destroys")
	p.OK("up")
	same("pg")
	harness.Equal(t, "the guest's boot", root(p, "pg", "cat /proc/sys/kernel/random/boot_id"), boot)
	p.OK("restart")
	edit(t, p, "renamed_from: db, ", "")
	edit(t, p, " renamed_from: data,", "")
	p.Converged()
	harness.Equal(t, "the domain", p.List()["pg"].Domain, "before.pg")
	p.OK("gc", "--dry-run").Lacks(t, "before.")

	edit(t, p, "  pg:\n    {", "  pg:\n    {count: 1, ")
	p.OK("up")
	same("pg-0")

	edit(t, p, "name: before", "name: after\nrenamed_from: before")
	p.Run("up").Fails(t, "up --restart")
	p.OK("up", "--restart")
	same("pg-0")
	p.Converged()
	edit(t, p, "\nrenamed_from: before", "")
	for _, snapshot := range []string{"early", "cold"} {
		p.OK("snapshot", "restore", "pg-0", snapshot, "--yes")
		p.OK("up")
		same("pg-0")
		p.Converged()
	}
	if names := harness.Virsh(t, "list", "--all", "--name") + harness.Virsh(t, "net-list", "--all", "--name"); strings.Contains(names, "before") {
		t.Errorf("the host still has the old name:\n%s", names)
	}

	p.OK("stop")
	harness.Virsh(t, "undefine", "after.pg-0", "--snapshots-metadata")
	p.OK("up").OK(t, "comes back with its disk")
	harness.Equal(t, "its address after an undefine", p.List()["pg-0"].IP, address)
	harness.Equal(t, "its data after an undefine", root(p, "pg-0", "head -n 1 "+dataDisk+"; cat /first-boots"), "mine\nonce")

	p.OK("down", "--yes")
	p.OK("gc", "--yes")
	p.OK("disk", "ls").OK(t, "pg-0/store")
	p.OK("up")
	harness.Equal(t, "the kept disk in a new machine", root(p, "pg-0", "head -n 1 "+bySerial("store")), "mine")
	p.OK("down", "--yes")
	p.OK("disk", "rm", "store", "--yes")
	p.Gone()
}

func TestACloneIsIndependent(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "clones", database)
	p.OK("up")
	root(p, "db", `echo mine | dd of=`+dataDisk+` conv=fsync; echo note >/note`)
	p.Run("clone", "db", "db", "--yes").Fails(t, "choose another name")
	appendTo(t, p, p.OK("clone", "db", "twin").Stdout)
	p.Converged()
	original := strings.Split(root(p, "db", identityOf), "\n")
	for i, line := range strings.Split(root(p, "twin", identityOf), "\n") {
		if line == original[i] {
			t.Errorf("both have %q", line)
		}
	}
	p.OK("down", "db", "--yes")
	p.OK("disk", "rm", "db/data", "--yes")
	harness.Equal(t, "the clone", p.Shell("twin", `hostname; cat /note /first-boots; sudo head -n 1 `+dataDisk+`; echo "$TOKEN"`), "twin\nnote\nonce\nmine\ns3cret")
	noScratch(t, p)
}
