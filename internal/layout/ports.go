package layout

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// Endpoint is where the host listens.
type Endpoint struct {
	Protocol string         `xml:"protocol,attr" json:"protocol"`
	Listen   netip.AddrPort `xml:"listen,attr" json:"listen"`
}

// Port is an endpoint that leads to a machine. Those of a project's machines that have the same one share its connections.
type Port struct {
	Endpoint
	Guest uint16 `xml:"guest,attr" json:"guest_port"`
}

func (e Endpoint) suffix() string { return strings.TrimPrefix("/"+e.Protocol, "/tcp") }

func (e Endpoint) String() string { return e.Listen.String() + e.suffix() }

// String is as a manifest would have it.
func (p Port) String() string { return fmt.Sprintf("%s:%d%s", p.Listen, p.Guest, p.suffix()) }

// Collides reports that the host could not listen on both.
func (e Endpoint) Collides(other Endpoint) bool {
	asked := func(e Endpoint) spec.Port {
		return spec.Port{Protocol: e.Protocol, Address: e.Listen.Addr(), Host: e.Listen.Port()}
	}
	return asked(e).Collides(asked(other))
}

// PortsText lists ports for a plan.
func PortsText(ports []Port) string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = port.String()
	}
	return strings.Join(texts, ", ")
}

// portsOf puts them in an order that does not depend on the manifest's.
func (n *projectNetwork) portsOf(group *spec.Workspace) (ports []Port, err error) {
	for _, port := range group.Ports {
		address := cmp.Or(port.Address, n.gateway)
		if !address.IsValid() {
			return nil, fmt.Errorf("ports: network %s has no address on the host, so it has no gateway to listen on: write one of the host's addresses", n.name)
		}
		ports = append(ports, Port{Endpoint{port.Protocol, netip.AddrPortFrom(address, port.Host)}, port.Guest})
	}
	slices.SortFunc(ports, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Listen.Port(), b.Listen.Port()), a.Listen.Compare(b.Listen), strings.Compare(a.Protocol, b.Protocol))
	})
	return ports, nil
}

// gatewayPorts are those that a manifest opens for its own guests.
func gatewayPorts(manifest *spec.Manifest) (numbers []uint16) {
	for _, group := range manifest.Workspaces {
		for _, port := range group.Ports {
			if !port.Address.IsValid() {
				numbers = append(numbers, port.Host)
			}
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// proxyPorts are those on the host that a filtered guest with ports may answer. Like loginPorts, they lie above those that Linux gives out.
var proxyPorts = PortRange{61440, 65535}

// ProxyPortsOf says which of the host's ports a connection that is passed on to the guest must come from. It is zero if any will do.
func ProxyPortsOf(d *libvirtxml.Domain) PortRange {
	if egressParameters(d) == nil {
		return PortRange{}
	}
	return proxyPorts
}

// fenceFor adds the exceptions that ports take: for the guest's answers, and for the project's ports on the gateway.
func (n *projectNetwork) fenceFor(record Record, fence Fence) Fence {
	fence.Allowed = slices.Clone(fence.Allowed)
	allow := func(ports PortRange) {
		fence.Allowed = append(fence.Allowed, spec.Allowance{Subnet: netip.PrefixFrom(n.gateway, 32), FirstPort: ports.First, LastPort: ports.Last})
	}
	if len(record.Ports) > 0 {
		allow(proxyPorts)
	}
	for _, number := range n.gatewayPorts {
		allow(PortRange{number, number})
	}
	return fence
}

// `virtspace serve` tells of itself and its open ports by the names of abstract sockets, which end with its process.
const (
	ServeSocket        = "@virtspace-serve"
	SessionServeSocket = "@virtspace-session-serve-"
	AutostartSocket    = "@virtspace-autostart"
	PortSocketPrefix   = "@virtspace-port/"
)

// PortSocket is the name for one open port. Without a project, it is how that of any project starts.
func PortSocket(endpoint Endpoint, project string) string {
	name := PortSocketPrefix + endpoint.Protocol + "/" + endpoint.Listen.String() + "/"
	if project == "" {
		return name
	}
	return name + Digest(project)[:12]
}
