// Package redfish gives each machine with `bmc` a Redfish service. A password shows its holder one machine, as a real BMC's does.
package redfish

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/state"
)

// Service serves the BMCs of one host.
type Service struct {
	conn       *connection.Conn
	watcher    *watch.Watcher
	controller *bmc.Controller
	passwords  *passwords
	sessions   *sessions

	mu sync.Mutex
	// nodes are those of the view indexed, by BMCName.
	indexed *watch.View
	nodes   map[string]*node
}

// node is one reading of a machine that has a BMC.
type node struct {
	*state.Machine
	// system is its main resource, which clients poll.
	system func() []byte
}

// New returns a service that listens nowhere until it runs.
func New(c *connection.Conn, watcher *watch.Watcher, media image.MediaRules) *Service {
	return &Service{conn: c, watcher: watcher, controller: bmc.New(c, media), passwords: newPasswords(c.Host), sessions: new(sessions)}
}

func (s *Service) index(view *watch.View) map[string]*node {
	s.mu.Lock()
	defer s.mu.Unlock()
	if view == s.indexed {
		return s.nodes
	}
	nodes := map[string]*node{}
	for _, m := range view.Machines {
		if m.BMC == nil {
			continue
		}
		if nodes[m.BMCName()] = s.nodes[m.BMCName()]; nodes[m.BMCName()] == nil || nodes[m.BMCName()].Machine != m.Machine {
			nodes[m.BMCName()] = &node{m.Machine, sync.OnceValue(func() []byte { return encode(systemOf(m.Machine)) })}
		}
	}
	s.indexed, s.nodes = view, nodes
	return nodes
}

// Run listens wherever a machine's BMC is to, and follows their boots, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	doors, boots := map[netip.AddrPort]*door{}, &boots{service: s, seen: map[string]boot{}}
	for view := s.watcher.Loaded(ctx); ctx.Err() == nil; view = s.watcher.View() {
		wanted := map[netip.AddrPort]bool{}
		for _, n := range s.index(view) {
			wanted[n.BMC.Listen] = true
		}
		for address, old := range doors {
			if !wanted[address] {
				old.close()
				delete(doors, address)
			}
		}
		for address := range wanted {
			if doors[address] == nil {
				doors[address] = &door{service: s, address: address}
			}
			doors[address].keepOpen(ctx)
		}
		var again <-chan time.Time
		if boots.follow(ctx, view); len(wanted) > 0 {
			again = time.After(250 * time.Millisecond)
		}
		select {
		case <-view.Outdated:
		case <-again:
		case <-ctx.Done():
		}
	}
	for _, open := range doors {
		open.close()
	}
}
