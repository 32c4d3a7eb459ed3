//go:build linux

package guest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

func TestProbesGoOn(t *testing.T) {
	g := newGuest(t)
	g.settings.Env = map[string]string{"FILE": "up"}
	g.settings.Probes = []protocol.Probe{{Command: "true"}, {Command: `test -e "$FILE" || { echo not yet; exit 2; }`}}
	g.start()
	g.await(protocol.StageProbes, "exit status 2: not yet")
	for range 2 {
		g.write("/up", "")
		g.ready()
		g.check(os.Remove(g.path("/up")))
		g.await(protocol.StageUnhealthy, "not yet")
	}
}

func TestSyncIsNotReadyForOldProbes(t *testing.T) {
	g := newGuest(t)
	g.settings.Probes = []protocol.Probe{{Command: "true"}}
	g.start()
	g.ready()
	g.settings.Probes = []protocol.Probe{{Command: "false"}}
	if status := g.sync(); status.Stage == protocol.StageReady || status.SettingsHash != g.settings.Hash {
		t.Errorf("got %+v", status)
	}
	g.await(protocol.StageProbes, "command false")
}

func TestCommandProbeThatHangs(t *testing.T) {
	g := newGuest(t)
	g.write("/impatient", "")
	g.settings.Probes = []protocol.Probe{{Command: "sleep 60"}}
	g.start()
	g.await(protocol.StageProbes, "still running after")
}

func TestTCPProbe(t *testing.T) {
	g := newGuest(t)
	// Bound but not listening, the port is this test's own and refuses connections.
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	g.check(err)
	defer unix.Close(socket)
	g.check(unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := unix.Getsockname(socket)
	g.check(err)
	port := fmt.Sprint(":", address.(*unix.SockaddrInet4).Port)

	g.settings.Probes = []protocol.Probe{{TCP: "127.0.0.1" + port}, {TCP: port}}
	g.start()
	g.await(protocol.StageProbes, "tcp 127.0.0.1"+port+": connect: connection refused")
	g.check(unix.Listen(socket, 1024))
	g.ready()
	g.stop()
}

func TestHTTPProbe(t *testing.T) {
	for name, newServer := range map[string]func(http.Handler) *httptest.Server{"http": httptest.NewServer, "self-signed": httptest.NewTLSServer} {
		t.Run(name, func(t *testing.T) {
			var up atomic.Bool
			server := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, password, _ := r.BasicAuth(); up.Load() && password == "hunter2" && r.URL.Path == "/health" {
					http.Redirect(w, r, "/not-followed", http.StatusFound)
				} else {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			}))
			t.Cleanup(server.Close)
			g := newGuest(t)
			g.settings.Probes = []protocol.Probe{{HTTP: strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/health?token=hunter2"}}
			g.start()
			equal(t, "detail", g.await(protocol.StageProbes, "503").Detail, "http "+server.URL+"/health: status 503 Service Unavailable")
			up.Store(true)
			g.ready()
		})
	}
}
