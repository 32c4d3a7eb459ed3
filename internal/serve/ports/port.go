package ports

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
)

// port is one endpoint of one project.
type port struct {
	Key
	proxy    *Proxy
	balancer *balancer
	// lifetime ends its connections.
	lifetime context.Context
	end      context.CancelFunc
	// listening is nil while it is closed, for the reason in problem.
	listening []io.Closer
	problem   string

	active, accepted, failed, refused atomic.Int64
	bytesIn, bytesOut                 atomic.Int64
	// lastUsed is in Unix nanoseconds.
	lastUsed atomic.Int64
}

func newPort(ctx context.Context, proxy *Proxy, key Key) *port {
	p := &port{Key: key, proxy: proxy, balancer: newBalancer(proxy.wake)}
	p.lifetime, p.end = context.WithCancel(ctx)
	return p
}

func (p *port) listen() error {
	network := p.Protocol + map[bool]string{true: "4", false: "6"}[p.Listen.Addr().Is4()]
	var listener io.Closer
	var serve func()
	if p.Protocol == "udp" {
		conn, err := listenUDP(network, p.Listen)
		if err != nil {
			return err
		}
		listener, serve = conn, func() { p.serveUDP(conn) }
	} else {
		tcp, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(p.Listen))
		if err != nil {
			return err
		}
		listener, serve = tcp, func() { p.serveTCP(tcp) }
	}
	sign, err := net.ListenPacket("unixgram", layout.PortSocket(p.Endpoint, p.Project))
	if err != nil {
		listener.Close()
		return err
	}
	p.listening, p.problem = []io.Closer{listener, sign}, ""
	context.AfterFunc(p.lifetime, func() { listener.Close(); sign.Close() })
	go serve()
	return nil
}

// close frees the endpoint before it returns, since another port may be waiting for it.
func (p *port) close() {
	p.end()
	for _, socket := range p.listening {
		socket.Close()
	}
}

func (p *port) use() { p.lastUsed.Store(time.Now().UnixNano()) }

// admit counts a connection or a flow in, unless the port has that many or the proxy is full.
func (p *port) admit(most int) bool {
	if p.active.Load() < int64(most) { // only one goroutine admits
		select {
		case p.proxy.slots <- struct{}{}:
			p.active.Add(1)
			p.accepted.Add(1)
			return true
		default:
		}
	}
	p.refused.Add(1)
	return false
}

func (p *port) release() {
	p.active.Add(-1)
	<-p.proxy.slots
}

func (p *port) stats() Stats {
	s := Stats{
		Key: p.Key, Open: p.listening != nil, ReadyBackends: len(p.balancer.table.Load().ready), Active: p.active.Load(),
		Accepted: p.accepted.Load(), Failed: p.failed.Load(), Refused: p.refused.Load(), BytesIn: p.bytesIn.Load(), BytesOut: p.bytesOut.Load(),
	}
	if s.Active > 0 && p.Protocol != "udp" {
		s.LastUsed = time.Now()
	} else if last := p.lastUsed.Load(); last != 0 {
		s.LastUsed = time.Unix(0, last)
	}
	return s
}
