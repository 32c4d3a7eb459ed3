package serve

import (
	"context"
	"net/netip"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/serve/ports"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

// bootPatience is how long a connection waits for a machine that somebody has started. One that sleeps gets its agent.timeout.
const bootPatience = 30 * time.Second

// publish keeps the proxy's routes those of the host's machines.
func publish(ctx context.Context, watcher *watch.Watcher, proxy *ports.Proxy) {
	var routes []ports.Route
	var routed *watch.View
	for view := watcher.Loaded(ctx); ctx.Err() == nil; view = watcher.View() {
		if view != routed {
			routes, routed = routesOf(view.Machines), view
		}
		proxy.Set(ctx, routes)
		select {
		case <-view.Outdated:
		case <-time.After(time.Second): // a port that was taken may be free
		case <-ctx.Done():
		}
	}
}

func routesOf(machines []watch.Machine) (routes []ports.Route) {
	places := map[ports.Key]int{}
	for _, m := range machines {
		address, _ := netip.ParseAddr(m.Status.IP) // it may have none yet
		for _, port := range m.Ports {
			key := ports.Key{Project: m.Project, Endpoint: port.Endpoint}
			if _, known := places[key]; !known {
				places[key], routes = len(routes), append(routes, ports.Route{Key: key, Patience: bootPatience})
			}
			route := &routes[places[key]]
			route.Backends = append(route.Backends, ports.Backend{
				Machine: m.Name, Address: netip.AddrPortFrom(address, port.Guest), State: stateOf(m, address), From: layout.ProxyPortsOf(m.Current()),
			})
			if m.IdleSeconds > 0 {
				route.Patience = max(route.Patience, time.Duration(m.TimeoutSeconds)*time.Second)
			}
		}
	}
	return routes
}

func stateOf(m watch.Machine, address netip.Addr) ports.State {
	switch stage := protocol.Stage(m.Status.Stage); {
	case m.Asleep():
		return ports.Asleep
	case m.Leaving || m.Domain.State.Passing():
		return ports.Coming
	case m.Domain.State != libvirt.Running || stage == protocol.StageFailed || stage == protocol.StageUnhealthy:
		return ports.Down
	// A guest that reports its own address could otherwise lead clients to the host's loopback.
	case m.Serves && address.IsGlobalUnicast():
		return ports.Ready
	}
	return ports.Coming
}
