package terraform

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
)

func networkLabel(network *libvirtxml.Network) string {
	return strings.TrimSuffix("network_"+layout.DeclaredAs(network), "_")
}

// networksOf is a machine's `network` input. Its id changes with any of the project's own networks that the machine is on.
func (r Root) networksOf(m *layout.Machine) expr {
	var outputs []string
	for _, network := range r.Layout.Networks {
		if slices.ContainsFunc(m.Record.NICs, func(nic layout.NIC) bool { return nic.Network == network.Name }) {
			outputs = append(outputs, "module."+networkLabel(network)+".network")
		}
	}
	if len(outputs) < 2 {
		return expr(strings.Join(outputs, ""))
	}
	return inline(attribute{"name", expr(outputs[0] + ".name")},
		attribute{"id", `join(" ", ` + list(outputs, func(output string) expr { return expr(output + ".id") }) + ")"})
}

func (r Root) networkModule(network *libvirtxml.Network) string {
	read := layout.NetworkSpecOf(network, nil)
	// In the order of addresses, so that reordering a manifest changes nothing.
	entries := layout.EntriesOf(network)
	slices.SortStableFunc(entries, func(a, b layout.Entry) int { return netip.MustParseAddr(a.IP).Compare(netip.MustParseAddr(b.IP)) })
	var reservations []layout.Entry
	var hosts []attribute
	var static []string
	for _, entry := range entries {
		if entry.MAC != "" {
			if reservations = append(reservations, entry); r.Static[entry.IP] {
				static = append(static, entry.IP)
			}
		} else {
			hosts = append(hosts, attribute{string(text(entry.IP)), list(strings.Fields(entry.Names), text)})
		}
	}
	six := slices.IndexFunc(append(reservations, layout.Entry{IP: "::"}), layout.Entry.Is6)
	reservation := func(e layout.Entry) expr {
		return inline(attribute{"mac", text(e.MAC)}, attribute{"ip", text(e.IP)}, attribute{"name", text(e.Names)})
	}
	subnet := func(prefix netip.Prefix) expr { return map[bool]expr{true: text(prefix.String())}[prefix.IsValid()] }
	return block(fmt.Sprintf("module %q", networkLabel(network)),
		attribute{"source", text("./modules/network") + "\n"},
		attribute{"name", text(network.Name)},
		attribute{"mode", text(string(read.Mode))},
		attribute{"cidr", subnet(read.CIDR)},
		attribute{"cidr6", subnet(read.CIDR6)},
		attribute{"dhcp", map[bool]expr{true: "false"}[read.NoDHCP]},
		attribute{"mtu", number(read.MTU)},
		attribute{"tftp_root", map[bool]expr{false: text(read.Boot.TFTPRoot)}[read.NoIPv4]},
		attribute{"domain", text(read.Domain)},
		attribute{"bridge", inline(attribute{"name", text(network.Bridge.Name)}, attribute{"mac", text(network.MAC.Address)})},
		attribute{"metadata", text(network.Metadata.XML)},
		attribute{"reservations", list(reservations[:six], reservation)},
		attribute{"reservations6", list(reservations[six:], reservation)},
		attribute{"static_addresses", list(static, text)},
		attribute{"dns_hosts", object(hosts...)},
		attribute{"dns_forwarders", list(read.DNS.Forwarders, func(server netip.Addr) expr { return text(server.String()) })},
		attribute{"dnsmasq_options", list(layout.OptionsOf(network), text)},
	)
}
