// Package libvirt is the only package that speaks to libvirtd. It gives the
// RPC client deadlines and cancellation, and decides nothing about workspaces.
package libvirt

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
	"golang.org/x/sync/semaphore"

	"github.com/virtspace/virtspace/internal/openssh"
)

// ShowLogs is the command for the logs of the monolithic daemon and of the modular ones.
const ShowLogs = "`journalctl -u libvirtd -u 'virt*d'`"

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
	Domains   Domains
	Power     Power
	Snapshots Snapshots
	Backups   Backups
	Networks  Networks
	Pools     Pools
	Volumes   Volumes
	Locks     Locks
	Notices   Notices
	Node      Node
	Guests    Guests

	transport              *transport
	calls, consoles, dials *semaphore.Weighted

	mu   sync.Mutex
	idle []*connection
}

type connection struct {
	*rpc.Libvirt
	socket *orderedConn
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
	host.Domains.host, host.Power.host, host.Snapshots.host, host.Backups.host = host, host, host, host
	host.Networks.host, host.Guests.host, host.Node.host = host, host, host
	host.Pools.host, host.Volumes.host, host.Locks.host, host.Notices.host = host, host, host, host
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
	h.closeIdle()
	h.transport.close()
}

func (h *Host) closeIdle() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.idle {
		conn.socket.Close()
	}
	h.idle = nil
}

// Local reports whether the daemon runs on this machine.
func (h *Host) Local() bool { return h.transport.local() }

// Socket is the path of a local daemon's socket, if the URI leaves it out and it is
// not that of the system's monolithic daemon, which is all that some clients try.
func (h *Host) Socket() string {
	if !h.Local() || h.transport.uri.Query().Has("socket") {
		return ""
	}
	if path := h.transport.answered.Load(); *path != monolithicSocket {
		return *path
	}
	return ""
}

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

// borrow is for what cannot be tried twice, so it first checks that an idle connection still reaches QEMU's daemon.
func (h *Host) borrow(ctx context.Context) (*connection, error) {
	conn, reused, err := h.idleOrNew(ctx)
	if !reused {
		return conn, err
	}
	checkCtx, cancel := withDeadline(ctx, callTimeout)
	defer cancel()
	if err = conn.run(checkCtx, func(l *rpc.Libvirt) error { _, err := l.ConnectGetLibVersion(); return err }); err == nil {
		return conn, nil
	}
	conn.socket.Close()
	if checkCtx.Err() != nil {
		return nil, err
	}
	return h.reconnect(ctx)
}

func (h *Host) idleOrNew(ctx context.Context) (conn *connection, reused bool, err error) {
	if conn := h.takeIdle(); conn != nil {
		return conn, true, nil
	}
	if h.dials.Acquire(ctx, 1) != nil {
		return nil, false, context.Cause(ctx)
	}
	defer h.dials.Release(1)
	if conn := h.takeIdle(); conn != nil {
		return conn, true, nil
	}
	conn, err = h.connect(ctx)
	return conn, false, err
}

// reconnect follows a dead connection. Those that were idle beside it are as likely to be dead.
func (h *Host) reconnect(ctx context.Context) (*connection, error) {
	h.closeIdle()
	if h.dials.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer h.dials.Release(1)
	return h.connect(ctx)
}

func (h *Host) connect(ctx context.Context) (*connection, error) {
	dialCtx, cancel := withDeadline(ctx, h.transport.connectTimeout())
	defer cancel()
	socket, err := h.transport.dial(dialCtx)
	if err == nil {
		ordered := inOrder(socket)
		conn := &connection{rpc.NewWithDialer(dialers.NewAlreadyConnected(ordered)), ordered}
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
	return fmt.Errorf("libvirt gave no answer in %s: see whether it hangs, with %s", limit, ShowLogs)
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
		// The two codes are those of a lost connection between daemons, whose text may be translated.
		var refusal rpc.Error
		return err == nil || errors.As(err, &refusal) && !hasCode(err, rpc.ErrInternalError, rpc.ErrSystemError), err
	})
}

func (h *Host) withConnection(ctx context.Context, what string, use func(*connection) (reusable bool, err error)) error {
	if h.calls.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer h.calls.Release(1)
	conn, reused, err := h.idleOrNew(ctx)
	if err != nil {
		return err
	}
	attempt := func() (replies int64, err error) {
		before := conn.socket.replies.Load()
		reusable, err := use(conn)
		if replies = conn.socket.replies.Load() - before; reusable {
			h.giveBack(conn)
		} else {
			conn.socket.Close()
		}
		return replies, err
	}
	// If the very first RPC was not passed on, nothing has happened, and all of it can be done again.
	replies, err := attempt()
	if reused && replies == 1 && relayLost(err) {
		if conn, err = h.reconnect(ctx); err != nil {
			return err
		}
		_, err = attempt()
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
