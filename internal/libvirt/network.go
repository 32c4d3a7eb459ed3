package libvirt

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// Networks has the calls that work on networks, their leases and their filters.
type Networks struct{ host *Host }

// Network is what libvirt holds of one network.
type Network struct {
	// Config is what the next start will use. Live is nil unless it is active.
	Config, Live          *libvirtxml.Network
	Autostart, Persistent bool
}

// Lease is an address that a network's DHCP server has given out.
type Lease struct {
	MAC     string
	IP      netip.Addr
	Expires time.Time
	// DUID and IAID are what DHCPv6 knows its holder by. It may not know the MAC.
	DUID, IAID string
}

// List reads every network.
func (n *Networks) List(ctx context.Context) (networks []*Network, err error) {
	err = n.host.call(ctx, "list networks", func(l *rpc.Libvirt) error {
		refs, _, err := l.ConnectListAllNetworks(1, 0)
		for _, ref := range refs {
			network, err := readNetwork(l, ref)
			if err == nil {
				networks = append(networks, network)
			} else if !hasCode(err, rpc.ErrNoNetwork) {
				return err
			}
		}
		return err
	})
	return networks, err
}

func readNetwork(l *rpc.Libvirt, ref rpc.Network) (*Network, error) {
	read := func(flags rpc.NetworkXMLFlags) (*libvirtxml.Network, error) {
		text, err := l.NetworkGetXMLDesc(ref, uint32(flags))
		if err != nil {
			return nil, err
		}
		parsed := new(libvirtxml.Network)
		return parsed, parsed.Unmarshal(text)
	}
	config, err := read(rpc.NetworkXMLInactive)
	if err != nil {
		return nil, err
	}
	autostart, err := l.NetworkGetAutostart(ref)
	if err != nil {
		return nil, err
	}
	network := &Network{Config: config, Autostart: autostart != 0, Persistent: true}
	if active, err := l.NetworkIsActive(ref); err != nil || active == 0 {
		return network, err
	}
	if network.Live, err = read(0); err != nil {
		return nil, err
	}
	persistent, err := l.NetworkIsPersistent(ref)
	network.Persistent = persistent != 0
	return network, err
}

func (n *Networks) onNetwork(ctx context.Context, verb, name string, do func(*rpc.Libvirt, rpc.Network) error) error {
	return n.host.call(ctx, verb+" network "+name, func(l *rpc.Libvirt) error {
		ref, err := l.NetworkLookupByName(name)
		if err != nil {
			return err
		}
		return do(l, ref)
	})
}

// Named reads the network with that name.
func (n *Networks) Named(ctx context.Context, name string) (network *Network, err error) {
	err = n.onNetwork(ctx, "read", name, func(l *rpc.Libvirt, ref rpc.Network) (err error) {
		network, err = readNetwork(l, ref)
		return err
	})
	return network, err
}

// Define creates or replaces a persistent definition, which starts with the host.
func (n *Networks) Define(ctx context.Context, network *libvirtxml.Network) error {
	text, err := network.Marshal()
	if err != nil {
		return err
	}
	return n.host.call(ctx, "define network "+network.Name, func(l *rpc.Libvirt) error {
		ref, err := l.NetworkDefineXML(text)
		if err != nil {
			return err
		}
		return l.NetworkSetAutostart(ref, 1)
	})
}

// Start starts a network unless it is active.
func (n *Networks) Start(ctx context.Context, name string) error {
	return n.onNetwork(ctx, "start", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		err := l.NetworkCreate(ref)
		if err != nil {
			if active, _ := l.NetworkIsActive(ref); active != 0 {
				return nil
			}
		}
		return err
	})
}

// Stop stops a network unless it is inactive.
func (n *Networks) Stop(ctx context.Context, name string) error {
	return IgnoreNotFound(n.onNetwork(ctx, "stop", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		return unlessInactive(l.NetworkDestroy(ref))
	}))
}

// Delete stops and undefines a network.
func (n *Networks) Delete(ctx context.Context, name string) error {
	if err := n.Stop(ctx, name); err != nil {
		return err
	}
	return IgnoreNotFound(n.onNetwork(ctx, "undefine", name, (*rpc.Libvirt).NetworkUndefine))
}

// EntryUpdate adds or deletes one DHCP reservation or one DNS host.
type EntryUpdate struct {
	Delete bool
	// Live chooses the running network, and Config its persistent definition.
	Live, Config bool
	DHCP         *libvirtxml.NetworkDHCPHost
	DNS          *libvirtxml.NetworkDNSHost
}

// UpdatesLeakRules reports a libvirt that forgets how to remove a running network's
// nftables rules with each update, but for one of that network's live reservations.
// Those rules then stay until the host boots. The API does not tell whether libvirt uses nftables.
func (n *Networks) UpdatesLeakRules(ctx context.Context) (bool, error) {
	const firstWithNFTables = 10_004_000
	return n.host.Node.atLeast(ctx, firstWithNFTables)
}

// Update changes entries one by one, and leaves the rest of the network alone. If one fails, done is its place.
func (n *Networks) Update(ctx context.Context, name string, updates []EntryUpdate) (done int, err error) {
	var ips []libvirtxml.NetworkIP
	if slices.ContainsFunc(updates, func(update EntryUpdate) bool { return update.DHCP != nil }) {
		network, err := n.Named(ctx, name)
		if err != nil {
			return 0, err
		}
		ips = cmp.Or(network.Live, network.Config).IPs
	}
	for at, update := range updates {
		if err := n.update(ctx, name, ips, update); err != nil {
			return at, err
		}
	}
	return len(updates), nil
}

func (n *Networks) update(ctx context.Context, name string, ips []libvirtxml.NetworkIP, update EntryUpdate) error {
	command, flags := rpc.NetworkUpdateCommandAddLast, rpc.NetworkUpdateAffectCurrent
	if update.Delete {
		command = rpc.NetworkUpdateCommandDelete
	}
	if update.Live {
		flags |= rpc.NetworkUpdateAffectLive
	}
	if update.Config {
		flags |= rpc.NetworkUpdateAffectConfig
	}
	section, marshal, parent := rpc.NetworkSectionDNSHost, update.DNS.Marshal, -1
	if update.DHCP != nil {
		section, marshal, parent = rpc.NetworkSectionIPDhcpHost, update.DHCP.Marshal, servingIP(ips, strings.Contains(update.DHCP.IP, ":"))
	}
	text, err := marshal()
	if err != nil {
		return err
	}
	return n.onNetwork(ctx, "update", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		return l.NetworkUpdateCompat(ref, command, section, int32(parent), text, flags)
	})
}

// servingIP finds the <ip> for a family's reservations. By itself, libvirt would take the first with any, of either family.
func servingIP(ips []libvirtxml.NetworkIP, six bool) int {
	ofFamily := func(ip libvirtxml.NetworkIP) bool { return (ip.Family == "ipv6") == six }
	if at := slices.IndexFunc(ips, func(ip libvirtxml.NetworkIP) bool { return ofFamily(ip) && ip.DHCP != nil }); at >= 0 {
		return at
	}
	return slices.IndexFunc(ips, ofFamily)
}

// Leases lists the IPv4 leases of a network that have not expired.
func (n *Networks) Leases(ctx context.Context, name string) ([]Lease, error) {
	leases, err := n.AllLeases(ctx, name)
	return slices.DeleteFunc(leases, func(lease Lease) bool { return lease.IP.Is6() || lease.MAC == "" }), err
}

// AllLeases has those of DHCPv6 too.
func (n *Networks) AllLeases(ctx context.Context, name string) (leases []Lease, err error) {
	err = n.onNetwork(ctx, "read the leases of", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		found, _, err := l.NetworkGetDhcpLeases(ref, nil, 1, 0)
		for _, lease := range found {
			if ip, err := netip.ParseAddr(lease.Ipaddr); err == nil {
				leases = append(leases, Lease{cmp.Or(lease.Mac...), ip, time.Unix(lease.Expirytime, 0), cmp.Or(lease.Clientid...), cmp.Or(lease.Iaid...)})
			}
		}
		return err
	})
	return leases, err
}
