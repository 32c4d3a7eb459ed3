package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/sockets"
	"github.com/virtspace/virtspace/internal/state"
)

// checkPorts refuses a new port that another project or program has, or that is on no address of the host.
func (t Target) checkPorts(ctx context.Context) error {
	wanted := t.newEndpoints()
	if len(wanted) == 0 {
		return nil
	}
	s := new(state.Survey)
	if err := s.ReadDomains(ctx, t.Host); err != nil {
		return err
	}
	others := state.Filter(s.Machines, func(m *state.Machine) bool {
		return m.Project != t.Name && !slices.ContainsFunc(t.Existing, func(own *state.Machine) bool { return own.UUID() == m.UUID() })
	})
	listeners, err := ReadListeners(ctx, t.Host)
	if errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
		return err
	} else if err != nil {
		progress.Warn(ctx, "", "the host does not show which of its ports are taken: "+err.Error())
	}
	var problems []error
	for _, endpoint := range wanted {
		holder := listeners.Holder(endpoint)
		if at := slices.IndexFunc(others, func(m *state.Machine) bool {
			sharesBMC := m.BMC != nil && m.BMC.Endpoint() == endpoint &&
				slices.ContainsFunc(t.Layout.Machines, func(own *layout.Machine) bool { return own.Record.BMC.String() == m.BMC.String() })
			return !sharesBMC && slices.ContainsFunc(m.Endpoints(), endpoint.Collides)
		}); at >= 0 {
			holder = fmt.Sprintf("workspace %s of project %s", others[at].Name, others[at].Project)
		}
		if address := endpoint.Listen.Addr(); holder != "" {
			problems = append(problems, fmt.Errorf("port %s is taken by %s: choose another in `ports` or `bmc`, or free it", endpoint, holder))
		} else if listeners.lacks(address) && !t.isGateway(address) {
			problems = append(problems, fmt.Errorf("port %s is on no address of the host: write one of those that `ip address` shows there, or 0.0.0.0 for all", endpoint))
		}
	}
	if len(problems) > 0 {
		return fault.Refused(errors.Join(problems...))
	}
	return nil
}

func (t Target) newEndpoints() (endpoints []layout.Endpoint) {
	known := map[layout.Endpoint]bool{}
	for _, m := range t.Existing {
		for _, endpoint := range m.Endpoints() {
			known[endpoint] = true
		}
	}
	for _, m := range t.Layout.Machines {
		for _, endpoint := range m.Record.Endpoints() {
			if !known[endpoint] {
				known[endpoint], endpoints = true, append(endpoints, endpoint)
			}
		}
	}
	return endpoints
}

// isGateway allows for a network that is yet to be started.
func (t Target) isGateway(address netip.Addr) bool {
	return slices.ContainsFunc(append(t.Survey.NetworkDefinitions(), t.Layout.Networks...), func(n *libvirtxml.Network) bool {
		return layout.GatewayOf(n).Addr() == address
	})
}

// Listeners are the sockets on which a host's programs, apart from `virtspace serve`, wait for others.
type Listeners struct {
	local      bool
	byProtocol map[string][]sockets.Socket
	addresses  []netip.Prefix
}

// ReadListeners works on a remote host too.
func ReadListeners(ctx context.Context, host *libvirt.Host) (Listeners, error) {
	tables, err := host.Pools.ReadFiles(ctx, "/proc/net", "tcp", "udp", "fib_trie")
	if err != nil {
		return Listeners{}, err
	}
	if more, err := host.Pools.ReadFiles(ctx, "/proc/net", "tcp6", "udp6"); err == nil { // IPv6 may be turned off
		tables[0], tables[1] = tables[0]+more[0], tables[1]+more[1]
	}
	serving, err := state.ReadServing(ctx, host)
	l := Listeners{host.Local(), map[string][]sockets.Socket{}, state.ParseLocalAddresses(tables[2])}
	for i, protocol := range []string{"tcp", "udp"} {
		waits := []sockets.State{sockets.Listening, sockets.Unconnected}[i]
		l.byProtocol[protocol] = slices.DeleteFunc(sockets.Parse(tables[i]), func(socket sockets.Socket) bool {
			return socket.State != waits || serving.Listens(layout.Endpoint{Protocol: protocol, Listen: socket.Local}, "")
		})
	}
	return l, err
}

func (l Listeners) lacks(address netip.Addr) bool {
	return len(l.addresses) > 0 && address.Is4() && !address.IsUnspecified() && !slices.ContainsFunc(l.addresses, func(own netip.Prefix) bool { return own.Contains(address) })
}

// Holder describes the program that is in an endpoint's way. It is empty if there is none.
func (l Listeners) Holder(endpoint layout.Endpoint) string {
	for _, socket := range l.byProtocol[endpoint.Protocol] {
		bothFamilies := socket.Local == netip.AddrPortFrom(netip.IPv6Unspecified(), endpoint.Listen.Port())
		if !bothFamilies && !endpoint.Collides(layout.Endpoint{Protocol: endpoint.Protocol, Listen: socket.Local}) {
			continue
		}
		if process := l.processOf(socket); process != "" {
			return process
		}
		return fmt.Sprintf("a program of the user with id %s, which `sudo ss -lntup sport :%d` on the host names", socket.UID, socket.Local.Port())
	}
	return ""
}

// processOf finds only one that this user may look into.
func (l Listeners) processOf(socket sockets.Socket) string {
	if !l.local {
		return ""
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is well formed
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); target == "socket:["+socket.Inode+"]" {
			process := filepath.Dir(filepath.Dir(descriptor))
			name, _ := os.ReadFile(process + "/comm")
			return fmt.Sprintf("%q, process %s", strings.TrimSpace(string(name)), filepath.Base(process))
		}
	}
	return ""
}
