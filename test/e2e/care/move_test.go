//go:build e2e

package care

import (
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestMoving(t *testing.T) {
	t.Parallel()
	there, p := harness.SecondHost(t), harness.NewProject(t, "moving", database)
	p.OK("up")
	root(p, "db", `echo mine | dd of=`+dataDisk+` conv=fsync; echo note >/note`)
	state := `cat /note /first-boots; head -n 1 ` + dataDisk + `; ` + identityOf
	before, address := root(p, "db", state), p.List()["db"].IP
	p.Run("move", "db", "--to", "qemu:///system").Fails(t, "this very host")

	// A copy that does not get ready is taken away again.
	p.OK("snapshot", "create", "db", "early")
	p.Run("move", "db", "--to", there.URI).Fails(t, "destroys snapshot db@early", "needs confirmation")
	p.Run("move", "db", "--to", there.URI, "--live", "--yes").Fails(t, "snapshots")
	edit(t, p, "agent: {", "agent: {startup_script: exit 3, ")
	p.Run("move", "db", "--to", there.URI, "--yes").Fails(t, "startup script failed", "stays on this host")
	edit(t, p, "startup_script: exit 3, ", "")
	harness.Equal(t, "domains there", there.Virsh("list", "--all", "--name"), "")
	p.OK("wait")
	p.OK("snapshot", "rm", "db", "early", "--yes")

	p.OK("backup", "-o", "with-a-checkpoint")
	boot := root(p, "db", "cat /proc/sys/kernel/random/boot_id")
	p.OK("move", "db", "--to", there.URI, "--live", "--yes")
	p.Gone()
	harness.Equal(t, "the guest's boot", root(p, "db", "cat /proc/sys/kernel/random/boot_id", "-c", there.URI), boot)
	harness.Equal(t, "its address", p.List("-c", there.URI)["db"].IP, address)
	p.OK("-c", there.URI, "plan", "--detailed-exitcode")
	root(p, "db", "ping -c 1 -w 20 $(ip route | awk '/default/ {print $3}')", "-c", there.URI)

	p.OK("-c", there.URI, "move", "db", "--to", "qemu:///system")
	harness.Equal(t, "the guest, back again", root(p, "db", state), before)
	harness.Equal(t, "its login", p.Shell("db", `echo "$TOKEN"`), "s3cret")
	p.Converged()
	harness.Equal(t, "what is left there", harness.Sh(t, `ls "$1" | grep -F .moving. || true`, there.PoolDir)+there.Virsh("net-list", "--all", "--name"), "")
}
