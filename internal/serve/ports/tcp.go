package ports

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/virtspace/virtspace/internal/deadline"
)

func (p *port) serveTCP(listener *net.TCPListener) {
	for {
		client, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as a lack of file descriptors, which passes
			_ = deadline.Sleep(p.lifetime, 100*time.Millisecond)
		case p.admit(p.proxy.limits.Connections):
			go p.relay(client)
		default:
			reset(client)
		}
	}
}

// reset keeps the peer from taking what it has got for all that there was.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // it fails only on one that is closed
	conn.Close()
}

func (p *port) relay(client *net.TCPConn) {
	conn, _, err := p.balancer.connect(p.lifetime)
	if err != nil {
		p.failed.Add(1)
		p.release()
		reset(client)
		return
	}
	guest := conn.(*net.TCPConn)
	abort := func() { reset(client); reset(guest) }
	forget := context.AfterFunc(p.lifetime, abort)
	var ended atomic.Int32
	// Each direction has a new goroutine, whose stack the dial has not grown.
	carry := func(to, from *net.TCPConn, count *atomic.Int64) {
		if err := pump(to, from, count); err != nil {
			abort()
		}
		if ended.Add(1) == 2 {
			forget()
			client.Close()
			guest.Close()
			p.use()
			p.release()
		}
	}
	go carry(guest, client, &p.bytesIn)
	go carry(client, guest, &p.bytesOut)
}

// pump copies one direction, and passes its end on.
func pump(to, from *net.TCPConn, count *atomic.Int64) error {
	socket, err := from.SyscallConn()
	pass := func(data []byte) error {
		if len(data) == 0 {
			return io.EOF
		}
		n, err := to.Write(data)
		count.Add(int64(n))
		return err
	}
	for err == nil {
		err = receive(socket, pass)
	}
	if errors.Is(err, io.EOF) {
		_ = to.CloseWrite() // the other direction finds out if that peer has gone
		return nil
	}
	return err
}
