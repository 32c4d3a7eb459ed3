// Package libvirt is the only package that speaks to libvirtd. It gives the
// RPC client deadlines and cancellation, and decides nothing about workspaces.
package libvirt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
	"golang.org/x/sync/semaphore"

	"github.com/virtspace/virtspace/internal/openssh"
)

const (
	callTimeout = 90 * time.Second
	// copyTimeout is for calls in which the daemon copies a disk or memory.
	copyTimeout = 4 * time.Hour

	maxCalls    = 8
	maxConsoles = 32
	// maxDials stays below the number of unauthenticated clients that sshd and
	// libvirtd allow by default.
	maxDials = 4
)

// Host is a libvirt daemon. Each call borrows a connection of its own, because
// closing the socket is the only way to end an RPC early.
type Host struct {
	// Holder names this client in its locks; by default that is its process. Set it before any call.
	Holder string

	transport              *transport
	calls, consoles, dials *semaphore.Weighted

	mu   sync.Mutex
	idle []*connection
}

type connection struct {
	*rpc.Libvirt
	socket net.Conn
}

// Open connects to the daemon at a libvirt URI. Guests are reached through
// the SSH host jumpHost, if that is not empty.
func Open(ctx context.Context, uri, jumpHost string) (*Host, error) {
	transport, err := newTransport(uri, jumpHost)
	if err != nil {
		return nil, err
	}
	host := &Host{
		transport: transport,
		calls:     semaphore.NewWeighted(maxCalls),
		consoles:  semaphore.NewWeighted(maxConsoles),
		dials:     semaphore.NewWeighted(maxDials),
	}
	first, err := host.borrow(ctx)
	if err != nil {
		transport.close()
		return nil, err
	}
	host.giveBack(first)
	return host, nil
}

// Close ends the idle connections.
func (h *Host) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.idle {
		conn.socket.Close()
	}
	h.idle = nil
	h.transport.close()
}

// Local reports whether the daemon runs on this machine.
func (h *Host) Local() bool { return h.transport.local() }

// Session reports whether the daemon is a user's unprivileged one.
func (h *Host) Session() bool { return h.transport.session }

func (h *Host) takeIdle() *connection {
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.idle) > 0 {
		conn := h.idle[len(h.idle)-1]
		h.idle = h.idle[:len(h.idle)-1]
		if conn.IsConnected() {
			return conn
		}
		conn.socket.Close()
	}
	return nil
}

func (h *Host) giveBack(conn *connection) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.idle = append(h.idle, conn)
}

func (h *Host) borrow(ctx context.Context) (*connection, error) {
	if conn := h.takeIdle(); conn != nil {
		return conn, nil
	}
	if h.dials.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer h.dials.Release(1)
	if conn := h.takeIdle(); conn != nil {
		return conn, nil
	}
	dialCtx, cancel := withDeadline(ctx, h.transport.connectTimeout())
	defer cancel()
	socket, err := h.transport.dial(dialCtx)
	if err == nil {
		conn := &connection{rpc.NewWithDialer(dialers.NewAlreadyConnected(inOrder(socket))), socket}
		err = conn.run(dialCtx, func(l *rpc.Libvirt) error { return l.ConnectToURI(h.transport.driverURI()) })
		if err == nil {
			return conn, nil
		}
		socket.Close()
		if pipe, ok := socket.(*openssh.Pipe); ok {
			defer pipe.Kill()
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, h.transport.explain(socket, err)
}

func withDeadline(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, errNoAnswer(limit))
}

func errNoAnswer(limit time.Duration) error {
	return fmt.Errorf("libvirtd gave no answer in %s: see whether it hangs, with `journalctl -u libvirtd -u virtqemud`", limit)
}

// run calls do, and closes the connection if ctx ends first.
func (c *connection) run(ctx context.Context, do func(*rpc.Libvirt) error) error {
	result := make(chan error, 1)
	go func() { result <- do(c.Libvirt) }()
	select {
	case err := <-result:
		return classify(err)
	case <-ctx.Done():
	}
	c.socket.Close()
	select {
	case <-result:
	case <-time.After(time.Second): // the RPC client can deadlock on an aborted stream
	}
	return context.Cause(ctx)
}

// call makes one or a few RPCs. what completes the sentence "cannot …".
func (h *Host) call(ctx context.Context, what string, do func(*rpc.Libvirt) error) error {
	return h.callWithin(ctx, callTimeout, what, do)
}

func (h *Host) callWithin(ctx context.Context, limit time.Duration, what string, do func(*rpc.Libvirt) error) error {
	return h.withConnection(ctx, what, func(conn *connection) (bool, error) {
		ctx, cancel := withDeadline(ctx, limit)
		defer cancel()
		err := conn.run(ctx, do)
		var refusal rpc.Error
		return err == nil || errors.As(err, &refusal), err
	})
}

func (h *Host) withConnection(ctx context.Context, what string, use func(*connection) (reusable bool, err error)) error {
	if h.calls.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer h.calls.Release(1)
	conn, err := h.borrow(ctx)
	if err != nil {
		return err
	}
	reusable, err := use(conn)
	if reusable {
		h.giveBack(conn)
	} else {
		conn.socket.Close()
	}
	if err != nil {
		return fmt.Errorf("cannot %s: %w", what, err)
	}
	return nil
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
		return nil
	}
}
