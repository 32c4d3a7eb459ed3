package provider

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/networks"
)

type entriesModel struct {
	Network  string         `tfsdk:"network"`
	Entries  []entryModel   `tfsdk:"entries"`
	Static   []string       `tfsdk:"static"`
	Resolver *resolverModel `tfsdk:"resolver"`
}

type resolverModel struct {
	Forwarders []string `tfsdk:"forwarders"`
	Options    []string `tfsdk:"options"`
}

type entryModel struct {
	MAC   types.String `tfsdk:"mac"`
	IP    string       `tfsdk:"ip"`
	Names []string     `tfsdk:"names"`
}

// on spells the entry as libvirt does.
func (e entryModel) on(network string) layout.Entry {
	if address, err := netip.ParseAddr(e.IP); err == nil { // libvirt refuses any other
		e.IP = address.String()
	}
	return layout.Entry{Network: network, MAC: strings.ToLower(e.MAC.ValueString()), IP: e.IP, Names: strings.Join(e.Names, " ")}
}

// laidOut takes a nil model for one without entries.
func (m *entriesModel) laidOut() (entries []layout.Entry) {
	for _, entry := range cmp.Or(m, new(entriesModel)).Entries {
		entries = append(entries, entry.on(m.Network))
	}
	return entries
}

func (p *virtspace) entriesResource() resource.Resource {
	return hostResource[entriesModel]{
		host: p, name: "virtspace_network_entries",
		schema: schema.Schema{Description: "DHCP reservations and DNS hosts of a libvirt_network, which change while its guests run.", Attributes: map[string]schema.Attribute{
			"network": schema.StringAttribute{Required: true, PlanModifiers: replaces, Description: "The network's name."},
			"entries": schema.ListNestedAttribute{Required: true, NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
				"mac":   schema.StringAttribute{Optional: true, Description: "With it the entry is a reservation, and without it a DNS host."},
				"ip":    schema.StringAttribute{Required: true, Description: "IPv4 or IPv6."},
				"names": schema.ListAttribute{Optional: true, ElementType: types.StringType, Description: "A reservation has one at most."},
			}}},
			"static": schema.SetAttribute{Optional: true, ElementType: types.StringType, Description: "The reserved addresses of guests that never ask for a lease."},
			"resolver": schema.SingleNestedAttribute{Optional: true, Description: "For an export's network, which restarts under its guests when this changes.", Attributes: map[string]schema.Attribute{
				"forwarders": schema.ListAttribute{Required: true, ElementType: types.StringType, Description: "Upstream DNS servers."},
				"options":    schema.ListAttribute{Required: true, ElementType: types.StringType, Description: "Lines for dnsmasq."},
			}},
		}},
		read: readEntries,
		apply: func(ctx context.Context, conn *connection.Conn, prior, m *entriesModel) error {
			static := map[string]bool{}
			for _, address := range m.Static {
				static[address] = true
			}
			return networks.Replace(ctx, conn.Host, m.Network, prior.laidOut(), m.laidOut(), static, (*layout.Resolver)(m.Resolver))
		},
		remove: func(ctx context.Context, conn *connection.Conn, m *entriesModel) error {
			network, err := conn.Host.Networks.Named(ctx, m.Network)
			if err != nil || m.Resolver == nil {
				return libvirt.IgnoreNotFound(err)
			}
			return conn.Host.Networks.Delete(ctx, layout.ParkingFor(network.Config).Name) // an interrupted restart leaves it
		},
	}
}

// readEntries forgets those that are gone. A running network may leave a DNS host to its reservation.
func readEntries(ctx context.Context, conn *connection.Conn, m *entriesModel) (bool, error) {
	network, err := conn.Host.Networks.Named(ctx, m.Network)
	if err != nil {
		return false, libvirt.IgnoreNotFound(err)
	}
	defined, served := layout.EntriesOf(network.Config), layout.EntriesOf(cmp.Or(network.Live, network.Config))
	m.Entries = slices.DeleteFunc(m.Entries, func(model entryModel) bool {
		entry := model.on(m.Network)
		return !slices.Contains(defined, entry) || entry.MAC != "" && !slices.Contains(served, entry)
	})
	if m.Resolver == nil {
		return true, nil
	}
	serves, err := networks.Serves(ctx, conn.Host, network, layout.Resolver(*m.Resolver))
	if !serves {
		m.Resolver = nil
	}
	return true, err
}
