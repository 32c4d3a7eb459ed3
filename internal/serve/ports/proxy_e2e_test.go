//go:build e2e

package ports_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/serve/ports"
	"github.com/virtspace/virtspace/test/harness"
)

// echo answers by TCP only once it has read all, and by UDP at once.
func echo(t *testing.T) ports.Backend {
	t.Helper()
	harness.RequireLab(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	datagrams, err := net.ListenPacket("udp", listener.Addr().String())
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close(); datagrams.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				all, _ := io.ReadAll(conn)
				_, _ = conn.Write(all)
			}()
		}
	}()
	go func() {
		data := make([]byte, 1<<16)
		for n, client, err := datagrams.ReadFrom(data); err == nil; n, client, err = datagrams.ReadFrom(data) {
			_, _ = datagrams.WriteTo(data[:n], client)
		}
	}()
	return ports.Backend{Machine: "echo", Address: netip.MustParseAddrPort(listener.Addr().String()), State: ports.Ready}
}

func route(protocol, listen string, backends ...ports.Backend) []ports.Route {
	endpoint := layout.Endpoint{Protocol: protocol, Listen: netip.MustParseAddrPort(listen)}
	return []ports.Route{{Key: ports.Key{Project: "lab", Endpoint: endpoint}, Backends: backends, Patience: time.Minute}}
}

func dial(t *testing.T, protocol, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial(protocol, address)
	harness.Must(t, err)
	harness.Must(t, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func roundTrip(t *testing.T, conn net.Conn, size int) {
	t.Helper()
	sent := make([]byte, size)
	_, _ = rand.Read(sent)
	_, err := conn.Write(sent)
	harness.Must(t, err)
	got := make([]byte, 1<<16)
	if tcp, ok := conn.(*net.TCPConn); ok {
		harness.Must(t, tcp.CloseWrite())
		got, err = io.ReadAll(conn)
	} else {
		size, err = conn.Read(got)
		got = got[:size]
	}
	if err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("%d of %d bytes came back: %v", len(got), len(sent), err)
	}
}

func requireReset(t *testing.T, conn net.Conn, err error) {
	t.Helper()
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("the connection ended with %v", err)
	}
}

func TestAConnectionFindsTheBackendThatAccepts(t *testing.T) {
	live := echo(t)
	dead := ports.Backend{Address: netip.MustParseAddrPort("127.0.0.1:1"), State: ports.Ready}
	proxy := ports.New(ports.DefaultLimits, nil)
	proxy.Set(t.Context(), route("tcp", "[::1]:7001", dead, live))
	for _, size := range []int{0, 1, 8 << 20} {
		roundTrip(t, dial(t, "tcp", "[::1]:7001"), size)
	}
	proxy.Set(t.Context(), route("tcp", "[::1]:7001", dead))
	conn, err := net.Dial("tcp", "[::1]:7001")
	requireReset(t, conn, err)
	harness.Eventually(t, "all are counted", func() bool {
		s := proxy.Stats()[0]
		return s.Active == 0 && s.Accepted == 4 && s.Failed == 1 && s.BytesIn == 8<<20+1 && s.BytesOut == s.BytesIn
	})
}

func TestConnectionsAreBoundedAndEndWithTheirPort(t *testing.T) {
	backend := echo(t)
	for _, limits := range []ports.Limits{{Total: 2, Connections: 9}, {Total: 9, Connections: 2}} {
		proxy := ports.New(limits, nil)
		proxy.Set(t.Context(), route("tcp", "127.0.0.1:7002", backend))
		first, second := dial(t, "tcp", "127.0.0.1:7002"), dial(t, "tcp", "127.0.0.1:7002")
		third, err := net.Dial("tcp", "127.0.0.1:7002")
		requireReset(t, third, err)
		roundTrip(t, first, 10)
		harness.Eventually(t, "there is room again", func() bool { return proxy.Stats()[0].Active == 1 })
		roundTrip(t, dial(t, "tcp", "127.0.0.1:7002"), 10)
		proxy.Set(t.Context(), nil)
		requireReset(t, second, nil)
	}
}

func TestAConnectionWaitsForTheMachineThatItWakes(t *testing.T) {
	awake := echo(t)
	asleep := awake
	asleep.State = ports.Asleep
	for _, protocol := range []string{"tcp", "udp"} {
		var proxy *ports.Proxy
		proxy = ports.New(ports.DefaultLimits, func(project string, machines []string) {
			if project == "lab" && slices.Equal(machines, []string{"echo"}) {
				go proxy.Set(t.Context(), route(protocol, "127.0.0.1:7003", awake))
			}
		})
		proxy.Set(t.Context(), route(protocol, "127.0.0.1:7003", asleep))
		roundTrip(t, dial(t, protocol, "127.0.0.1:7003"), 100)
	}
}

func TestFlowsAreBoundedAndAnsweredFromTheAddressThatWasAsked(t *testing.T) {
	proxy := ports.New(ports.Limits{Total: 100, Flows: 3}, nil)
	proxy.Set(t.Context(), route("udp", "0.0.0.0:7004", echo(t)))
	busy := dial(t, "udp", "127.0.0.2:7004")
	for i := range 20 {
		roundTrip(t, busy, 65000)
		roundTrip(t, dial(t, "udp", "127.0.0.3:7004"), i)
		harness.Eventually(t, "the quietest flow has gone", func() bool { return proxy.Stats()[0].Active <= 3 })
	}
	harness.Equal(t, "the flows so far", proxy.Stats()[0].Accepted, 21)
}

func TestAPortOpensOnceItIsFree(t *testing.T) {
	backend := echo(t)
	holder, err := net.Listen("tcp", "127.0.0.1:7005")
	harness.Must(t, err)
	proxy := ports.New(ports.DefaultLimits, nil)
	proxy.Set(t.Context(), route("tcp", "127.0.0.1:7005", backend))
	harness.Equal(t, "it is open", proxy.Stats()[0].Open, false)
	holder.Close()
	proxy.Set(t.Context(), route("tcp", "127.0.0.1:7005", backend))
	roundTrip(t, dial(t, "tcp", "127.0.0.1:7005"), 10)
}
