// Package ports listens on a host's ports, and spreads their connections over guests. It knows nothing of libvirt.
package ports

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/progress"
)

// Limits bound what clients can make the proxy hold.
type Limits struct {
	// Total is for connections and UDP flows together, on all ports.
	Total int
	// Connections and Flows are for each port. A further connection is closed at once; a further flow ends the quietest.
	Connections, Flows int
}

// DefaultLimits take some 33,000 file descriptors.
var DefaultLimits = Limits{Total: 16384, Connections: 8192, Flows: 1024}

// State says whether a backend can be given a connection.
type State int

// The states.
const (
	Down State = iota
	// Coming is worth waiting for.
	Coming
	// Asleep is Coming once it has been woken.
	Asleep
	Ready
)

// Backend is a guest's port.
type Backend struct {
	Machine string
	Address netip.AddrPort
	State   State
	// From has the host's ports to connect from. It is zero if any will do.
	From layout.PortRange
}

// Key names one of a project's ports.
type Key struct {
	Project string
	layout.Endpoint
}

// Route says where a port leads.
type Route struct {
	Key
	Backends []Backend
	// Patience is how long a connection waits for a backend that is coming.
	Patience time.Duration
}

// Stats are those of one port.
type Stats struct {
	Key
	Open          bool
	ReadyBackends int
	// Active counts connections or flows, and Accepted those so far. Failed ones reached no guest, and Refused ones met a limit.
	Active, Accepted, Failed, Refused int64
	BytesIn, BytesOut                 int64
	// LastUsed is now while a connection is open, and zero if there has been none.
	LastUsed time.Time
}

// Proxy serves the ports that it was last given.
type Proxy struct {
	limits Limits
	wake   func(project string, machines []string)
	slots  chan struct{}

	mu    sync.Mutex
	ports map[Key]*port
}

// New takes a function that starts sleeping machines. That must not block, and may be told of a machine many times.
func New(limits Limits, wake func(project string, machines []string)) *Proxy {
	return &Proxy{limits: limits, wake: wake, slots: make(chan struct{}, limits.Total), ports: map[Key]*port{}}
}

// Set ends the ports that are not among the routes, with their connections, and tries to open those that are closed. They last until ctx ends.
func (p *Proxy) Set(ctx context.Context, routes []Route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, old := range p.ports {
		if !slices.ContainsFunc(routes, func(route Route) bool { return route.Key == key }) {
			old.close()
			delete(p.ports, key)
			progress.Note(ctx, "port "+key.String()+" of project "+key.Project+" is gone")
		}
	}
	for _, route := range routes {
		if p.ports[route.Key] == nil {
			p.ports[route.Key] = newPort(ctx, p, route.Key)
		}
		port := p.ports[route.Key]
		if port.balancer.set(route); port.listening != nil {
			continue
		}
		if err := port.listen(); err == nil {
			progress.Note(ctx, "port "+route.String()+" of project "+route.Project+" is open")
		} else if err.Error() != port.problem {
			port.problem = err.Error()
			progress.Warn(ctx, route.Project, "a port stays closed until this is mended: "+port.problem)
		}
	}
}

// Stats are in the order of the projects and ports.
func (p *Proxy) Stats() []Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []Stats
	for _, key := range slices.SortedFunc(maps.Keys(p.ports), func(a, b Key) int {
		return cmp.Or(strings.Compare(a.Project, b.Project), a.Listen.Compare(b.Listen), strings.Compare(a.Protocol, b.Protocol))
	}) {
		all = append(all, p.ports[key].stats())
	}
	return all
}
