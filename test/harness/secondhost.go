package harness

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// Host is a second lab, with a wire to this one and to nothing else.
type Host struct {
	t testing.TB
	// URI reaches its daemon from this lab, and PoolDir is where this lab sees its default pool.
	URI, PoolDir string
}

var wires atomic.Int32

// SecondHost starts one that lasts until the test ends.
func SecondHost(t testing.TB) *Host {
	t.Helper()
	RequireLab(t)
	if os.Getenv("VIRTSPACE_TEST_HOST") != "" {
		t.Skip("it needs two daemons, and this run uses the host's")
	}
	wire := wires.Add(1)
	command := exec.Command(filepath.Join(Root(), "test", "lab", "run"), "sh", "-c", `echo "$LAB_STATE $(readlink /proc/self/ns/net)"; exec sleep infinity`)
	command.Env = append(os.Environ(), fmt.Sprint("LAB_HOST_NAME=second-", wire))
	line, err := Background(t, command).ReadString('\n')
	if len(strings.Fields(line)) != 2 {
		t.Fatalf("the second lab did not start: %v %q", err, line)
	}
	state, namespace := strings.Fields(line)[0], strings.Fields(line)[1]
	Sh(t, `for process in /proc/[0-9]*; do [ "$(readlink "$process/ns/net")" != "$1" ] || pid=${process##*/}; done
		ip link add "wire$2" type veth peer name wire netns "$pid"
		ip address add "198.18.$2.1/24" dev "wire$2" && ip link set "wire$2" up
		nsenter --target "$pid" --net sh -ec "ip address add 198.18.$2.2/24 dev wire && ip link set wire up"`, namespace, fmt.Sprint(wire))
	return &Host{t, fmt.Sprintf("qemu+tcp://198.18.%d.2/system", wire), state + PoolDir}
}

// Virsh is the function of that name, for this host.
func (h *Host) Virsh(args ...string) string {
	h.t.Helper()
	return Virsh(h.t, append([]string{"--connect", h.URI}, args...)...)
}

// RemoteURI passes TCP on to the lab's daemon, so that the client cannot know that it is on the host.
func RemoteURI(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if daemon, err := net.Dial("unix", "/run/libvirt/libvirt-sock"); err == nil {
				go pass(client, daemon)
				go pass(daemon, client)
			}
		}
	}()
	return "qemu+tcp://" + listener.Addr().String() + "/system"
}
