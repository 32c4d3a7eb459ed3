// Package farm describes a project's nodes to the tools that install servers.
package farm

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Farm is some of a project's machines, as an installer needs to know them.
type Farm struct {
	Project string
	Nodes   []Node
}

// Node is one machine.
type Node struct {
	Name string
	// Role is the manifest's, or else the name of its entry.
	Role string
	// Installable says that its disk was made empty.
	Installable bool
	// BMC is nil unless it has one.
	BMC      *bmc.Access
	Arch     string
	CPUs     uint
	Memory   spec.Size
	BootMode layout.BootMode
	BootMAC  string
	// RootSerial is never empty, but RootWWN may be.
	RootSerial, RootWWN string
	NICs                []NIC
}

// NIC is a card, with the addresses that it is meant to have.
type NIC struct {
	MAC       string
	MTU       int
	Addresses []Address
	// Network is zero unless libvirt serves its DNS.
	Network spec.Network
}

// Address is one of a NIC's. Router and DNS are zero where the host is neither.
type Address struct {
	netip.Prefix
	Router, DNS netip.Addr
}

// Read describes the named workspaces, or all. It asks no guest. Only with credentials does it hold the BMCs' passwords.
func Read(ctx context.Context, host *libvirt.Host, project state.Project, names []string, credentials bool) (*Farm, error) {
	machines, err := state.FindMachines(ctx, host, project, names)
	if err != nil {
		return nil, err
	}
	networks, err := host.Networks.List(ctx)
	if err != nil {
		return nil, err
	}
	f, s, keys := &Farm{Project: project.Name}, &state.Survey{Networks: networks}, map[layout.Pool]layout.HashKey{}
	for _, m := range machines {
		node := nodeOf(m, s)
		if node.BMC, err = bmc.AccessTo(ctx, host, m); err != nil {
			return nil, err
		}
		if pool := m.Build.Pool; node.BMC != nil && credentials {
			if keys[pool] == nil {
				if keys[pool], err = bmc.ReadKey(ctx, host, pool); err != nil {
					return nil, err
				}
			}
			node.BMC.Password = keys[pool].BMCPassword(m.Record)
		}
		f.Nodes = append(f.Nodes, node)
	}
	return f, nil
}

func nodeOf(m *state.Machine, s *state.Survey) Node {
	definition := m.Domain.Config
	arch, _ := layout.Platform(m.Build.Arch)
	node := Node{
		Name: m.Name, Role: cmp.Or(m.Role, m.Group), Installable: m.Build.Kind.StartsEmpty(),
		Arch: arch, CPUs: definition.VCPU.Value, Memory: layout.MemoryOf(definition), BootMode: bmc.NextMode(m), BootMAC: m.BootMAC,
	}
	if root := layout.DiskOf(definition, m.Root()); root != nil {
		node.RootSerial, node.RootWWN = root.Serial, map[bool]string{true: "0x" + strings.TrimPrefix(root.WWN, "0x")}[root.WWN != ""]
	}
	for _, nic := range m.NICs {
		network := new(libvirtxml.Network)
		if found := s.Network(nic.Network); found != nil {
			network = found.Config
		}
		node.NICs = append(node.NICs, nicOf(nic, network))
	}
	return node
}

// nicOf leaves out an address on a bridge, whose subnet the host does not know.
func nicOf(nic layout.NIC, network *libvirtxml.Network) NIC {
	described, served := NIC{MAC: nic.MAC, MTU: cmp.Or(nic.MTU, nic.LinkMTU)}, layout.ServesNames(network)
	if served {
		described.Network = layout.NetworkSpecOf(network, nil)
	}
	for address, gateway := range map[netip.Addr]netip.Prefix{nic.IP: layout.GatewayOf(network), nic.IP6: layout.Gateway6Of(network)} {
		if !gateway.Contains(address) {
			continue
		}
		own := Address{Prefix: netip.PrefixFrom(address, gateway.Bits())}
		if served {
			own.DNS = gateway.Addr()
		}
		if served && network.Forward != nil {
			own.Router = gateway.Addr()
		}
		described.Addresses = append(described.Addresses, own)
	}
	slices.SortFunc(described.Addresses, func(a, b Address) int { return a.Addr().Compare(b.Addr()) })
	return described
}

// main is the NIC that the node's cluster is to use: the first with a name server.
func (n Node) main() NIC {
	return n.NICs[max(0, slices.IndexFunc(n.NICs, func(nic NIC) bool { return len(nic.Addresses) > 0 && nic.Addresses[0].DNS.IsValid() }))]
}

// clusterRole is one of the few that OpenShift knows.
func (n Node) clusterRole() string {
	switch strings.TrimSuffix(strings.ReplaceAll(n.Role, "-", ""), "s") {
	case "master", "control", "controlplane", "cp":
		return "master"
	case "arbiter":
		return "arbiter"
	}
	return "worker"
}
