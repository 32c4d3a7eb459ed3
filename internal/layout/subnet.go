package layout

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// subnetPools are where subnets are chosen, in ranges that LANs, container
// engines and Kubernetes' defaults seldom use.
var subnetPools = []netip.Prefix{
	netip.MustParsePrefix("10.208.0.0/12"),
	netip.MustParsePrefix("172.24.0.0/14"),
	netip.MustParsePrefix("192.168.128.0/17"),
}

// claim is a subnet that something else on the host has.
type claim struct {
	subnet netip.Prefix
	holder string
}

// claimsBeside lists the subnets of all but the named network.
func claimsBeside(name string, networks []*libvirtxml.Network, links []netip.Prefix) []claim {
	var claims []claim
	for _, network := range networks {
		if network.Name == name {
			continue
		}
		for _, ip := range network.IPs {
			if address, ok := addressOf(ip); ok {
				claims = append(claims, claim{address.Masked(), "libvirt network " + network.Name})
			}
		}
	}
	for _, link := range links {
		claims = append(claims, claim{link, "an interface of the host"})
	}
	return claims
}

// conflict names the network by its key in the manifest.
func conflict(subnet netip.Prefix, claims []claim, key string) error {
	at := slices.IndexFunc(claims, func(c claim) bool { return c.subnet.Overlaps(subnet) })
	if at < 0 {
		return nil
	}
	fix := "change " + key + ".cidr, or leave it out to have a free one chosen"
	if subnet.Addr().Is6() {
		fix = "give " + key + ".cidr6 another subnet"
	}
	return fmt.Errorf("subnet %s overlaps %s, which belongs to %s: %s", subnet, claims[at].subnet, claims[at].holder, fix)
}

// SubnetConflict reports whether another of the networks, or of the host's links, overlaps this one.
func SubnetConflict(network *libvirtxml.Network, networks []*libvirtxml.Network, links []netip.Prefix) error {
	claims, key := claimsBeside(network.Name, networks, links), spec.Network{Name: DeclaredAs(network)}.Key()
	return cmp.Or(conflict(SubnetOf(network), claims, key), conflict(Gateway6Of(network).Masked(), claims, key))
}

// chooseSubnet tries subnets in an order that depends on the project alone, so
// that it gets the same one again, and parallel projects rarely want the same.
func chooseSubnet(project string, machines int, claims []claim) (netip.Prefix, error) {
	bits := 24
	if machines > 200 {
		bits = 21
	}
	for _, pool := range subnetPools {
		count := uint32(1) << (bits - pool.Bits())
		// An odd step visits all of a power of two.
		first, step := number("subnet", project), number("step", project)|1
		for i := range count {
			subnet := netip.PrefixFrom(offset(pool.Addr(), (first+i*step)%count<<(32-bits)), bits)
			if conflict(subnet, claims, "") == nil {
				return subnet, nil
			}
		}
	}
	return netip.Prefix{}, errors.New("every private subnet that virtspace tries is taken on this host: set network.cidr to a free one")
}

func offset(address netip.Addr, by uint32) netip.Addr {
	bytes := address.AsSlice()
	last := bytes[len(bytes)-4:]
	binary.BigEndian.PutUint32(last, binary.BigEndian.Uint32(last)+by)
	moved, _ := netip.AddrFromSlice(bytes)
	return moved
}

// addressOf returns the host's address on a network, with the prefix length.
func addressOf(ip libvirtxml.NetworkIP) (netip.Prefix, bool) {
	bits := int(ip.Prefix)
	if mask := net.ParseIP(ip.Netmask).To4(); mask != nil {
		bits, _ = net.IPMask(mask).Size()
	} else if parsed := net.ParseIP(ip.Address).To4(); bits == 0 && parsed != nil {
		bits, _ = parsed.DefaultMask().Size()
	}
	address, err := netip.ParsePrefix(ip.Address + "/" + strconv.Itoa(bits))
	return address, err == nil
}

// GatewayOf is the host's first IPv4 address on a network; it is zero if there is none.
func GatewayOf(network *libvirtxml.Network) netip.Prefix {
	return firstAddress(network, netip.Addr.Is4)
}

// Gateway6Of is the same for IPv6.
func Gateway6Of(network *libvirtxml.Network) netip.Prefix {
	return firstAddress(network, netip.Addr.Is6)
}

func firstAddress(network *libvirtxml.Network, inFamily func(netip.Addr) bool) netip.Prefix {
	for _, ip := range network.IPs {
		if address, ok := addressOf(ip); ok && inFamily(address.Addr()) {
			return address
		}
	}
	return netip.Prefix{}
}

// SubnetOf is a network's first IPv4 subnet; it is zero if there is none.
func SubnetOf(network *libvirtxml.Network) netip.Prefix { return GatewayOf(network).Masked() }
