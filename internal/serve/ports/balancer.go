package ports

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virtspace/virtspace/internal/sockets"
)

const (
	// A backend gets hastyDial while others are left to try, and the last one patientDial.
	hastyDial, patientDial = time.Second, 10 * time.Second
	// suspicion is how long one that has failed is tried last.
	suspicion = 3 * time.Second
	// listenGrace is how long a connection that has waited for a boot goes on waiting for the guest's server.
	listenGrace = 30 * time.Second
)

var errNoBackend = errors.New("no machine takes the connection")

// table is a route, sorted by what can be done with its backends.
type table struct {
	Route
	ready    []Backend
	asleep   []string
	coming   bool
	outdated chan struct{}
}

// balancer chooses among one port's backends.
type balancer struct {
	wake  func(project string, machines []string)
	table atomic.Pointer[table]
	turn  atomic.Uint32

	mu       sync.Mutex
	suspects map[netip.AddrPort]time.Time
}

func newBalancer(wake func(string, []string)) *balancer {
	return &balancer{wake: wake, suspects: map[netip.AddrPort]time.Time{}}
}

func (b *balancer) set(route Route) {
	if old := b.table.Load(); old != nil && old.Patience == route.Patience && slices.Equal(old.Backends, route.Backends) {
		return
	}
	t := &table{Route: route, outdated: make(chan struct{})}
	for _, backend := range route.Backends {
		switch backend.State {
		case Ready:
			t.ready = append(t.ready, backend)
		case Asleep:
			t.asleep, t.coming = append(t.asleep, backend.Machine), true
		case Coming:
			t.coming = true
		}
	}
	if old := b.table.Swap(t); old != nil {
		close(old.outdated)
	}
}

func (b *balancer) suspect(backend Backend, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.suspects[backend.Address] = now.Add(suspicion)
}

// inTurn lists the ready backends in the order to try them in.
func (b *balancer) inTurn(t *table, now time.Time) []Backend {
	b.mu.Lock()
	defer b.mu.Unlock()
	var trusted, doubted []Backend
	for _, backend := range t.ready {
		if now.Before(b.suspects[backend.Address]) {
			doubted = append(doubted, backend)
		} else {
			delete(b.suspects, backend.Address)
			trusted = append(trusted, backend)
		}
	}
	first := int(b.turn.Add(1) % uint32(max(len(trusted), 1)))
	return slices.Concat(trusted[first:], trusted[:first], doubted)
}

// connect tries each ready backend. If none accepts, it waits for those that are on their way.
func (b *balancer) connect(ctx context.Context) (net.Conn, Backend, error) {
	var giveUp time.Time
	for {
		t := b.table.Load()
		if len(t.asleep) > 0 {
			b.wake(t.Project, t.asleep)
		}
		candidates := b.inTurn(t, time.Now())
		for i, backend := range candidates {
			conn, err := dial(ctx, t.Protocol, backend, map[bool]time.Duration{true: hastyDial, false: patientDial}[i < len(candidates)-1])
			if err == nil {
				return conn, backend, nil
			}
			b.suspect(backend, time.Now())
		}
		now := time.Now()
		if giveUp.IsZero() && t.coming {
			giveUp = now.Add(t.Patience)
		}
		if soon := now.Add(listenGrace); !t.coming && soon.Before(giveUp) {
			giveUp = soon
		}
		if now.After(giveUp) {
			return nil, Backend{}, errNoBackend
		}
		select {
		case <-t.outdated:
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return nil, Backend{}, ctx.Err()
		}
	}
}

func dial(ctx context.Context, protocol string, backend Backend, limit time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if backend.From.First != 0 {
		return sockets.DialFrom(ctx, protocol, backend.Address, backend.From.First, backend.From.Last)
	}
	return new(net.Dialer).DialContext(ctx, protocol, backend.Address.String())
}
