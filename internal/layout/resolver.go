package layout

import (
	"cmp"
	"slices"

	"libvirt.org/go/libvirtxml"
)

// Resolver is what a network's dnsmasq reads only at its start.
type Resolver struct{ Forwarders, Options []string }

// ResolverOf reads it back.
func ResolverOf(network *libvirtxml.Network) (r Resolver) {
	for _, forwarder := range cmp.Or(network.DNS, new(libvirtxml.NetworkDNS)).Forwarders {
		r.Forwarders = append(r.Forwarders, forwarder.Addr)
	}
	r.Options = OptionsOf(network)
	return r
}

// Equal counts the order too, as dnsmasq does.
func (r Resolver) Equal(other Resolver) bool {
	return slices.Equal(r.Forwarders, other.Forwarders) && slices.Equal(r.Options, other.Options)
}

// Into replaces that of a network that has a DNS element.
func (r Resolver) Into(network *libvirtxml.Network) {
	network.DNS.Forwarders, network.DnsmasqOptions = nil, nil
	for _, forwarder := range r.Forwarders {
		network.DNS.Forwarders = append(network.DNS.Forwarders, libvirtxml.NetworkDNSForwarder{Addr: forwarder})
	}
	for _, option := range r.Options {
		network.DnsmasqOptions = cmp.Or(network.DnsmasqOptions, new(libvirtxml.NetworkDnsmasqOptions))
		network.DnsmasqOptions.Option = append(network.DnsmasqOptions.Option, libvirtxml.NetworkDnsmasqOption{Value: option})
	}
}
