//go:build linux

package guest

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func guestWithThreeDisks(t *testing.T) *testGuest {
	g := newGuest(t)
	g.write("/proc/self/mountinfo", rootLine+"2 1 254:2 / /boot/efi rw - vfat /dev/vda2 rw\n3 1 254:16 / /data rw - xfs /dev/vdb rw\n")
	g.holdErrors = map[string]error{g.path("/boot/efi"): unix.EOPNOTSUPP}
	return g
}

var frozenAndThawed = []string{"hold ./data", "hold ./boot/efi", "hold .", "thaw .", "thaw ./data"}

func TestFreezeAndThawMayBeRepeated(t *testing.T) {
	g := guestWithThreeDisks(t)
	f := newFreezer(g.storage, time.Hour)
	for _, call := range []func(string) error{f.freeze, f.freeze, f.thaw, f.thaw, f.freeze} {
		g.check(call("a"))
	}
	equal(t, "calls", g.kernelCalls(), frozenAndThawed)
}

func TestFileSystemsThawWhenTheHostSaysNoMore(t *testing.T) {
	g := guestWithThreeDisks(t)
	f := newFreezer(g.storage, time.Millisecond)
	g.check(f.freeze("a"))
	g.eventually("the thaw", func() bool { return len(g.kernelCalls()) == len(frozenAndThawed) })
	equal(t, "calls", g.kernelCalls(), frozenAndThawed)
	contains(t, f.thaw("a").Error(), "thawed early")
}

func TestANewAgentThawsWhatAKilledOneFroze(t *testing.T) {
	g := guestWithThreeDisks(t)
	g.check(newFreezer(g.storage, time.Hour).freeze("a"))
	newFreezer(g.storage, time.Hour)
	equal(t, "calls", g.kernelCalls()[3:], []string{"thaw .", "thaw ./boot/efi", "thaw ./data"})
}

func TestAFreezeThatFailsLeavesNothingFrozen(t *testing.T) {
	g := guestWithThreeDisks(t)
	g.holdErrors[g.path("/")] = unix.EIO
	contains(t, newFreezer(g.storage, time.Hour).freeze("a").Error(), "cannot freeze /")
	equal(t, "calls", g.kernelCalls()[3:], []string{"thaw ./data"})
}
