//go:build linux

package guest

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/sockets"
)

// quietFor says how long ago another machine was connected to this one, or somebody typed on a terminal. It is at most sockets.Memory.
func (s *system) quietFor() time.Duration {
	all := sockets.Parse(s.text("/proc/net/tcp") + "\n" + s.text("/proc/net/tcp6"))
	listening := map[uint16]bool{}
	for _, socket := range all {
		listening[socket.Local.Port()] = listening[socket.Local.Port()] || socket.State == sockets.Listening
	}
	quiet := sockets.QuietFor(all, func(socket sockets.Socket) bool {
		peer := socket.Remote.Addr()
		return listening[socket.Local.Port()] && !peer.IsLoopback() && peer != socket.Local.Addr()
	})
	for _, pattern := range []string{"/dev/ttyS0", "/dev/ttyAMA0", "/dev/tty[1-6]", "/dev/pts/[0-9]*"} {
		for _, terminal := range s.glob(pattern) {
			var info unix.Stat_t
			if unix.Stat(s.path(terminal), &info) == nil { // reading input sets the time of access
				quiet = min(quiet, time.Since(time.Unix(info.Atim.Unix())).Abs())
			}
		}
	}
	return quiet
}

// quietMillis counts a root shell over the channel too.
func (a *agent) quietMillis() int64 {
	return min(a.machine.quietFor().Milliseconds(), max(time.Now().UnixMilli()-a.shellUsed.Load(), 0))
}
