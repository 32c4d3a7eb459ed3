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

// Endpoints are where the host listens for the machine: its ports, and its BMC.
func (r Record) Endpoints() (endpoints []Endpoint) {
	for _, port := range r.Ports {
		endpoints = append(endpoints, port.Endpoint)
	}
	if r.BMC != nil {
		endpoints = append(endpoints, r.BMC.Endpoint())
	}
	return endpoints
}

// PortsText lists ports for a plan.
func PortsText(ports []Port) string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = port.String()
	}
	return strings.Join(texts, ", ")
}

// listenAddress takes a zero address for the gateway.
func (n *projectNetwork) listenAddress(asked netip.Addr) (netip.Addr, error) {
	address := cmp.Or(asked, n.gateway, n.gateway6())
	if !address.IsValid() {
		return address, fmt.Errorf("network %s has no address on the host, so it has no gateway to listen on: write one of the host's addresses", n.name)
	}
	return address, nil
}

// portsOf puts them in an order that does not depend on the manifest's.
func (n *projectNetwork) portsOf(group *spec.Workspace) (ports []Port, err error) {
	for _, port := range group.Ports {
		address, err := n.listenAddress(port.Address)
		if err != nil {
			return nil, fmt.Errorf("ports: %w", err)
		}
		ports = append(ports, Port{Endpoint{port.Protocol, netip.AddrPortFrom(address, port.Host)}, port.Guest})
	}
	slices.SortFunc(ports, func(a, b Port) int {
		return cmp.Or(cmp.Compare(a.Listen.Port(), b.Listen.Port()), a.Listen.Compare(b.Listen), strings.Compare(a.Protocol, b.Protocol))
	})
	return ports, nil
}

// gatewayPorts are those that a manifest opens for the guests on one of its networks.
func gatewayPorts(manifest *spec.Manifest, network string) (numbers []uint16) {
	for _, group := range manifest.Workspaces {
		if spec.HomeOf(&group) != network {
			continue
		}
		if group.BMC != nil && !group.BMC.Address.IsValid() {
			numbers = append(numbers, group.BMC.Port)
		}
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
func (n *projectNetwork) fenceFor(record Record, general Fence) fence {
	own := fence{general, slices.Clone(general.Allowed[n.Name])}
	gateway := cmp.Or(n.gateway, n.gateway6())
	allow := func(ports PortRange) {
		own.exceptions = append(own.exceptions, spec.Allowance{Subnet: netip.PrefixFrom(gateway, gateway.BitLen()), FirstPort: ports.First, LastPort: ports.Last})
	}
	if len(record.Ports) > 0 {
		allow(proxyPorts)
	}
	for _, number := range n.gatewayPorts {
		allow(PortRange{number, number})
	}
	return own
}

// `virtspace serve` tells of itself and its open ports by the names of abstract sockets, which end with its process.
const (
	ServeSocket        = "@virtspace-serve"
	SessionServeSocket = "@virtspace-session-serve-"
	AutostartSocket    = "@virtspace-autostart"
	PortSocketPrefix   = "@virtspace-port/"
	// BMCs stands in a port's name for the project, since one port serves the BMCs of all.
	BMCs = "_bmc"
)

// PortSocket is the name for one open port. Without a project, it is how that of any project starts.
func PortSocket(endpoint Endpoint, project string) string {
	name := PortSocketPrefix + endpoint.Protocol + "/" + endpoint.Listen.String() + "/"
	if project == "" {
		return name
	}
	return name + Digest(project)[:12]
}
