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
	// DNS are its name servers.
	DNS []netip.Addr
	// stated says that the manifest gives its gateway or name servers.
	stated bool
}

// Address is one of a NIC's. Router may be zero.
type Address struct {
	netip.Prefix
	Router netip.Addr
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
		node.NICs = append(node.NICs, nicOf(nic, network).with(m.Statics))
	}
	return node
}

// nicOf has what the NIC's network tells.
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
			described.DNS = append(described.DNS, gateway.Addr())
		}
		if served && network.Forward != nil {
			own.Router = gateway.Addr()
		}
		described.Addresses = append(described.Addresses, own)
	}
	slices.SortFunc(described.Addresses, func(a, b Address) int { return a.Addr().Compare(b.Addr()) })
	slices.SortFunc(described.DNS, netip.Addr.Compare)
	return described
}

// with lets the manifest's own word outrank the network's.
func (nic NIC) with(statics []layout.Static) NIC {
	at := slices.IndexFunc(statics, func(static layout.Static) bool { return static.MAC == nic.MAC })
	if at < 0 {
		return nic
	}
	static := statics[at]
	if static.Address.IsValid() {
		nic.Addresses = append([]Address{{static.Address, static.Gateway}}, slices.DeleteFunc(nic.Addresses, func(a Address) bool { return a.Addr().Is4() })...)
	}
	if len(static.DNS) > 0 {
		nic.DNS = static.DNS
	}
	nic.stated = static.Gateway.IsValid() || len(static.DNS) > 0
	return nic
}

// main is the NIC that the node's cluster is to use. Each sign outweighs those after it, and among equals the first NIC wins.
func (n Node) main() NIC {
	weight := func(nic NIC) (weight int) {
		for _, sign := range []bool{
			len(nic.Addresses) > 0,
			len(nic.addressesOf("api")) > 0,
			nic.stated,
			nic.Network.Domain != "" && nic.Network.Name == "", // it is the manifest's `network`
			slices.ContainsFunc(nic.Addresses, func(a Address) bool { return a.Router.IsValid() }),
			len(nic.DNS) > 0,
			nic.Network.Boot == spec.NetworkBoot{},
		} {
			if weight *= 2; sign {
				weight++
			}
		}
		return weight
	}
	return slices.MaxFunc(n.NICs, func(a, b NIC) int { return weight(a) - weight(b) })
}

// addressesOf are those of a record in the domain of its network, IPv4 first.
func (nic NIC) addressesOf(name string) (addresses []netip.Addr) {
	for _, record := range nic.Network.DNS.Records {
		if record.Name == name+"."+nic.Network.Domain+"." {
			addresses = append(addresses, record.IP)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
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
