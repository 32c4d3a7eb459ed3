//go:build linux

package guest

import (
	"os"
	"testing"
	"time"

	"github.com/virtspace/virtspace/internal/sockets"
)

func TestOnlyOthersConnectionsAndTypingCountAsUse(t *testing.T) {
	g := newGuest(t)
	s := g.system
	line := func(local, remote, state string) string {
		return "0: " + local + " " + remote + " " + state + " 0:0 03:000011F8 0 0 0 1\n"
	}
	unused := line("00000000:0016", "00000000:0000", "0A") +
		line("0100007F:0016", "0100007F:D431", "01") + // a probe
		line("0200000A:0016", "0200000A:D431", "01") + // one to its own address
		line("0200000A:D431", "0100000A:01BB", "01") // a download
	for more, want := range map[string]time.Duration{
		"": sockets.Memory,
		line("0200000A:0016", "0300000A:D431", "01"): 0,
		line("0200000A:0016", "0300000A:D431", "06"): 14 * time.Second,
	} {
		g.write("/proc/net/tcp", unused+more)
		equal(t, "the quiet with "+more, s.quietFor(), want)
	}
	g.write("/proc/net/tcp", unused)
	g.write("/dev/ttyS0", "")
	g.check(os.Chtimes(s.path("/dev/ttyS0"), time.Now().Add(-time.Hour), time.Now()))
	equal(t, "the quiet beside a terminal that only prints", s.quietFor(), sockets.Memory)
	g.check(os.Chtimes(s.path("/dev/ttyS0"), time.Now(), time.Now()))
	equal(t, "a terminal with input counts", s.quietFor() < sockets.Memory, true)
}
