package sockets

import (
	"fmt"
	"testing"
	"time"
)

const table = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000    33        0 4711 1 0000000000000000 100 0 0 10 0
   1: 0200000A:0016 0100000A:D431 06 00000000:00000000 03:000011F8 00000000     0        0 0 3 0000000000000000
   2: 0000000000000000FFFF00000200000A:0050 0000000000000000FFFF00000300000A:D432 01 00000000:00000000 02:00000010 00000000  1000        0 4712 1
   3: 00000000000000000000000001000000:0035 00000000000000000000000000000000:0000 07 00000000:00000000 00:00000000 00000000     0        0 4713 2
`

func TestParse(t *testing.T) {
	var got string
	for _, s := range Parse(table) {
		got += fmt.Sprintln(s.Local, s.Remote, s.State, s.UID, s.Inode)
	}
	const want = "127.0.0.1:8080 0.0.0.0:0 10 33 4711\n10.0.0.2:22 10.0.0.1:54321 6 0 0\n10.0.0.2:80 10.0.0.3:54322 1 1000 4712\n[::1]:53 [::]:0 7 0 4713\n"
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestQuietFor(t *testing.T) {
	for port, want := range map[uint16]time.Duration{22: 14 * time.Second, 80: 0, 8080: Memory} {
		if got := QuietFor(Parse(table), func(s Socket) bool { return s.Local.Port() == port }); got != want {
			t.Errorf("port %d: got %s, want %s", port, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(table)
	f.Fuzz(func(t *testing.T, text string) {
		if quiet := QuietFor(Parse(text), func(s Socket) bool { return s.Local.IsValid() }); quiet < 0 || quiet > Memory {
			t.Errorf("it is quiet for %s", quiet)
		}
	})
}
