package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

func (p *Project) readNetworks(ctx context.Context, scope *plan.Scope, found *plan.Findings) (err error) {
	host := p.conn.Host
	if host.Local() {
		var ownBridges []string
		for _, own := range scope.Survey.OwnNetworks(scope.Name) {
			if own.Config.Bridge != nil {
				ownBridges = append(ownBridges, own.Config.Bridge.Name)
			}
		}
		links, routed := state.LocalRoutes(ownBridges...)
		found.Links, found.Avoid = links, slices.Concat(routed, found.Avoid)
	}
	if filtered(scope.Manifest) {
		if p.fence == nil {
			if p.fence, err = p.readFence(ctx); err != nil {
				return err
			}
		}
		found.Fence = *p.fence
	}
	found.Leases = map[netip.Addr]string{}
	for _, wanted := range scope.Manifest.AllNetworks() {
		if used := scope.Survey.Network(wanted.Use); used != nil && used.Live != nil && wanted.Register {
			leases, err := host.Networks.Leases(ctx, used.Config.Name)
			if err != nil {
				return err
			}
			for _, lease := range leases {
				found.Leases[lease.IP] = lease.MAC
			}
		}
	}
	found.LeakyUpdates, err = host.Networks.UpdatesLeakRules(ctx)
	return err
}

func filtered(manifest *spec.Manifest) bool {
	return slices.ContainsFunc(manifest.AllNetworks(), func(n spec.Network) bool { return n.InternetOnly })
}

// readFence finds what the egress filter must know of the host, and of the names in network.allow.
func (p *Project) readFence(ctx context.Context) (*layout.Fence, error) {
	host := p.conn.Host
	tables, err := host.Pools.ReadFiles(ctx, "/proc/net", "route", "fib_trie")
	if err != nil {
		return nil, p.errNoFence(fmt.Errorf("the host's own addresses cannot be read: %w\nfix: run virtspace on the host", err))
	}
	links, _ := state.ParseRoutes(tables[0])
	fence := &layout.Fence{Host: slices.Concat(links, state.ParseLocalAddresses(tables[1])), Allowed: map[string][]spec.Allowance{}}
	// Only virtspace logs in to a job, and on the host itself it needs no help to choose its port.
	if p.wish.Job == nil || !host.Local() {
		setting, err := host.Pools.ReadFiles(ctx, "/proc/sys/net/bridge", "bridge-nf-call-iptables")
		if errors.Is(err, libvirt.ErrDisconnected) {
			return nil, err
		}
		fence.Tracked = err == nil && strings.TrimSpace(setting[0]) == "1"
	}
	networks := p.wish.Manifest.AllNetworks()
	if slices.ContainsFunc(networks, func(n spec.Network) bool { return n.InternetOnly && n.IPv6 }) {
		if tables, err = host.Pools.ReadFiles(ctx, "/proc/net", "ipv6_route"); err != nil {
			return nil, p.errNoFence(fmt.Errorf("the host's IPv6 addresses cannot be read: %w\nfix: turn IPv6 on there", err))
		}
		fence.Host = append(fence.Host, state.ParseLinks6(tables[0])...)
	}
	for _, network := range networks {
		if fence.Allowed[network.Name], err = resolveNames(ctx, network); err != nil {
			return nil, err
		}
	}
	return fence, nil
}

// requireFilters refuses a fence that the host could not enforce.
func (p *Project) requireFilters(ctx context.Context, scope *plan.Scope, _ *plan.Findings) error {
	if !filtered(scope.Manifest) {
		return nil
	}
	err := p.conn.Host.Networks.RequireFilters(ctx)
	if errors.Is(err, libvirt.ErrNoFilters) {
		return p.errNoFence(err)
	}
	return err
}

func resolveNames(ctx context.Context, network spec.Network) (resolved []spec.Allowance, err error) {
	for _, allowed := range network.Allow {
		if allowed.Name == "" {
			resolved = append(resolved, allowed)
			continue
		}
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, map[bool]string{false: "ip4", true: "ip"}[network.IPv6], allowed.Name)
		if err != nil {
			return nil, fmt.Errorf("%s.allow: %w: correct the name, or give its address", network.Key(), err)
		}
		slices.SortFunc(addresses, netip.Addr.Compare)
		for _, address := range addresses {
			allowed.Subnet = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
			resolved = append(resolved, allowed)
		}
	}
	return resolved, nil
}

// errNoFence takes a cause whose text ends with its fix, and adds the way to do without.
func (p *Project) errNoFence(cause error) error {
	if p.wish.Job != nil {
		return fault.Refused(fmt.Errorf("the job cannot be kept off the host and the LAN: %w, or %s", cause, plan.UnfilteredJobs))
	}
	return fault.Refused(fmt.Errorf("`egress: internet-only` cannot be enforced: %w, or remove `egress`", cause))
}

// assumedNetworks stand in for those that a manifest expects the host to have.
func assumedNetworks(manifest *spec.Manifest) (networks []*libvirt.Network) {
	add := func(name string, subnet netip.Prefix) {
		if name != "" {
			networks = append(networks, &libvirt.Network{Config: &libvirtxml.Network{
				Name: name, IPs: []libvirtxml.NetworkIP{{Address: subnet.Addr().Next().String(), Prefix: uint(subnet.Bits())}},
			}})
		}
	}
	usual := netip.MustParsePrefix("192.168.122.0/24")
	used := manifest.Network.CIDR
	for _, group := range manifest.Workspaces {
		for _, host := range group.Hosts {
			if host.IP.IsValid() && !used.IsValid() {
				used = netip.PrefixFrom(host.IP, 24).Masked()
			}
		}
	}
	add(manifest.Network.Use, cmp.Or(used, usual))
	for _, named := range manifest.Networks {
		add(named.Use, cmp.Or(named.CIDR, usual))
	}
	for _, group := range manifest.Workspaces {
		for _, nic := range group.NICs {
			add(nic.Network, usual)
		}
	}
	return networks
}
