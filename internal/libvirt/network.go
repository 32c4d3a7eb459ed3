package libvirt

import (
	"context"
	"net/netip"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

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
}

// Networks reads every network.
func (h *Host) Networks(ctx context.Context) (networks []*Network, err error) {
	err = h.call(ctx, "list networks", func(l *rpc.Libvirt) error {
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

func (h *Host) onNetwork(ctx context.Context, verb, name string, do func(*rpc.Libvirt, rpc.Network) error) error {
	return h.call(ctx, verb+" network "+name, func(l *rpc.Libvirt) error {
		ref, err := l.NetworkLookupByName(name)
		if err != nil {
			return err
		}
		return do(l, ref)
	})
}

// Network reads the network with that name.
func (h *Host) Network(ctx context.Context, name string) (network *Network, err error) {
	err = h.onNetwork(ctx, "read", name, func(l *rpc.Libvirt, ref rpc.Network) (err error) {
		network, err = readNetwork(l, ref)
		return err
	})
	return network, err
}

// DefineNetwork creates or replaces a persistent definition, which starts with the host.
func (h *Host) DefineNetwork(ctx context.Context, network *libvirtxml.Network) error {
	text, err := network.Marshal()
	if err != nil {
		return err
	}
	return h.call(ctx, "define network "+network.Name, func(l *rpc.Libvirt) error {
		ref, err := l.NetworkDefineXML(text)
		if err != nil {
			return err
		}
		return l.NetworkSetAutostart(ref, 1)
	})
}

// StartNetwork starts a network unless it is active.
func (h *Host) StartNetwork(ctx context.Context, name string) error {
	return h.onNetwork(ctx, "start", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		err := l.NetworkCreate(ref)
		if err != nil {
			if active, _ := l.NetworkIsActive(ref); active != 0 {
				return nil
			}
		}
		return err
	})
}

// StopNetwork stops a network unless it is inactive.
func (h *Host) StopNetwork(ctx context.Context, name string) error {
	return IgnoreNotFound(h.onNetwork(ctx, "stop", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		return unlessInactive(l.NetworkDestroy(ref))
	}))
}

// DeleteNetwork stops and undefines a network.
func (h *Host) DeleteNetwork(ctx context.Context, name string) error {
	if err := h.StopNetwork(ctx, name); err != nil {
		return err
	}
	return IgnoreNotFound(h.onNetwork(ctx, "undefine", name, (*rpc.Libvirt).NetworkUndefine))
}

// EntryUpdate adds or deletes one DHCP reservation or one DNS host.
type EntryUpdate struct {
	Delete bool
	// Live chooses the running network, and otherwise its persistent definition.
	Live bool
	DHCP *libvirtxml.NetworkDHCPHost
	DNS  *libvirtxml.NetworkDNSHost
}

// UpdateNetwork changes one entry and leaves the rest of the network alone.
func (h *Host) UpdateNetwork(ctx context.Context, name string, update EntryUpdate) error {
	command, flags := rpc.NetworkUpdateCommandAddLast, rpc.NetworkUpdateAffectConfig
	if update.Delete {
		command = rpc.NetworkUpdateCommandDelete
	}
	if update.Live {
		flags = rpc.NetworkUpdateAffectLive
	}
	section, marshal := rpc.NetworkSectionDNSHost, update.DNS.Marshal
	if update.DHCP != nil {
		section, marshal = rpc.NetworkSectionIPDhcpHost, update.DHCP.Marshal
	}
	text, err := marshal()
	if err != nil {
		return err
	}
	return h.onNetwork(ctx, "update", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		return l.NetworkUpdateCompat(ref, command, section, -1, text, flags)
	})
}

// Leases lists the IPv4 leases of a network that have not expired.
func (h *Host) Leases(ctx context.Context, name string) (leases []Lease, err error) {
	err = h.onNetwork(ctx, "read the leases of", name, func(l *rpc.Libvirt, ref rpc.Network) error {
		found, _, err := l.NetworkGetDhcpLeases(ref, nil, 1, 0)
		for _, lease := range found {
			if ip, err := netip.ParseAddr(lease.Ipaddr); err == nil && ip.Is4() && len(lease.Mac) > 0 {
				leases = append(leases, Lease{lease.Mac[0], ip, time.Unix(lease.Expirytime, 0)})
			}
		}
		return err
	})
	return leases, err
}
