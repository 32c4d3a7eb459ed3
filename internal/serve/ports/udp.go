package ports

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	// flowLife is how long a flow lasts without a datagram in either direction.
	flowLife = time.Minute
	// mostQueued bounds the bytes that wait on one port, and mostQueuedEach the datagrams of one flow.
	mostQueued, mostQueuedEach = 4 << 20, 256
)

// listenUDP has each datagram tell the address that it was sent to, since its answer must come from there.
func listenUDP(network string, address netip.AddrPort) (*net.UDPConn, error) {
	conn, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	if address.Addr().Is4() {
		err = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	} else {
		err = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// answerFrom turns that into what an answer is sent with.
func answerFrom(control []byte, client netip.Addr) []byte {
	if client.Is4() {
		var came ipv4.ControlMessage
		_ = came.Parse(control) // without it the kernel chooses
		return (&ipv4.ControlMessage{Src: came.Dst}).Marshal()
	}
	var came ipv6.ControlMessage
	_ = came.Parse(control)
	return (&ipv6.ControlMessage{Src: came.Dst}).Marshal()
}

// flow is the datagrams between one client and one guest.
type flow struct {
	client  netip.AddrPort
	control []byte
	queue   chan []byte
	// used is in Unix nanoseconds.
	used     atomic.Int64
	lifetime context.Context
	end      context.CancelFunc
}

// flows are those of one port. Only the goroutine that reads its socket has the map.
type flows struct {
	*port
	socket *net.UDPConn
	known  map[flowKey]*flow
	queued atomic.Int64
}

type flowKey struct {
	client  netip.AddrPort
	control string
}

func (p *port) serveUDP(socket *net.UDPConn) {
	all := &flows{port: p, socket: socket, known: map[flowKey]*flow{}}
	data, control := new(buffer), make([]byte, 128)
	for {
		n, controlSize, _, client, err := socket.ReadMsgUDPAddrPort(data[:], control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		p.use()
		if f := all.flowOf(client, control[:controlSize]); f != nil && all.queued.Load() < mostQueued && len(f.queue) < mostQueuedEach {
			all.queued.Add(int64(n))
			f.used.Store(time.Now().UnixNano())
			if f.queue <- slices.Clone(data[:n]); f.lifetime.Err() != nil {
				all.dropQueue(f)
			}
		}
	}
}

// flowOf is nil if the proxy is full.
func (all *flows) flowOf(client netip.AddrPort, control []byte) *flow {
	key := flowKey{client, string(control)}
	if f := all.known[key]; f != nil && f.lifetime.Err() == nil {
		return f
	}
	most := all.proxy.limits.Flows
	if len(all.known) >= most {
		all.makeRoom(most)
	}
	if !all.admit(2 * most) { // those that were ended take a moment to go
		return nil
	}
	f := &flow{client: client, control: answerFrom(control, client.Addr()), queue: make(chan []byte, mostQueuedEach)}
	f.lifetime, f.end = context.WithCancel(all.lifetime)
	all.known[key] = f
	go func() {
		all.carry(f)
		f.end()
		all.dropQueue(f)
		all.release()
	}()
	return f
}

func (all *flows) makeRoom(most int) {
	maps.DeleteFunc(all.known, func(_ flowKey, f *flow) bool { return f.lifetime.Err() != nil })
	if len(all.known) < most {
		return
	}
	var quietest flowKey
	for key, f := range all.known {
		if other := all.known[quietest]; other == nil || f.used.Load() < other.used.Load() {
			quietest = key
		}
	}
	all.known[quietest].end()
	delete(all.known, quietest)
}

func (all *flows) dropQueue(f *flow) {
	for {
		select {
		case datagram := <-f.queue:
			all.queued.Add(-int64(len(datagram)))
		default:
			return
		}
	}
}

// carry sends the client's datagrams on, for as long as there are any and the guest stays ready.
func (all *flows) carry(f *flow) {
	guest, backend, err := all.balancer.connect(f.lifetime)
	if err != nil {
		all.failed.Add(1)
		return
	}
	defer guest.Close()
	go func() {
		defer f.end()
		if errors.Is(all.answer(f, guest.(*net.UDPConn)), syscall.ECONNREFUSED) {
			all.balancer.suspect(backend, time.Now())
		}
	}()
	look := time.NewTicker(flowLife / 4)
	defer look.Stop()
	for t := all.balancer.table.Load(); slices.Contains(t.ready, backend); t = all.balancer.table.Load() {
		select {
		case datagram := <-f.queue:
			all.queued.Add(-int64(len(datagram)))
			n, _ := guest.Write(datagram) // UDP promises nothing
			all.bytesIn.Add(int64(n))
		case <-look.C:
			if time.Since(time.Unix(0, f.used.Load())) > flowLife {
				return
			}
		case <-t.outdated:
		case <-f.lifetime.Done():
			return
		}
	}
}

func (all *flows) answer(f *flow, guest *net.UDPConn) error {
	socket, err := guest.SyscallConn()
	for err == nil {
		err = receive(socket, func(datagram []byte) error {
			n, _, _ := all.socket.WriteMsgUDPAddrPort(datagram, f.control, f.client)
			all.bytesOut.Add(int64(n))
			f.used.Store(time.Now().UnixNano())
			return nil
		})
	}
	return err
}
