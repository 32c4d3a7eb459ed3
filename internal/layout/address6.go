package layout

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
)

// chooseSubnet6 gives each network a unique local prefix of its own, so two are as good as never the same.
func chooseSubnet6(key string) netip.Prefix {
	sum, bytes := sumOf([]string{"subnet6", key}), [16]byte{0xfd}
	copy(bytes[1:6], sum[:])
	return netip.PrefixFrom(netip.AddrFrom16(bytes), 64)
}

// addressFromMAC needs no list of the others: no two NICs have one MAC.
func addressFromMAC(subnet netip.Prefix, mac string) netip.Addr {
	bytes := subnet.Addr().As16()
	hardware, _ := net.ParseMAC(mac) // it was checked
	copy(bytes[10:], hardware)
	return netip.AddrFrom16(bytes)
}

// assignAddresses6 completes what wire has begun, once every NIC has its MAC.
func assignAddresses6(seats []*seat) error {
	holders := map[netip.Addr]string{}
	var problems []error
	for _, seat := range seats {
		for i := range seat.nics {
			nic := &seat.nics[i]
			if !nic.Subnet6.IsValid() {
				continue
			}
			if !nic.IP6.IsValid() {
				nic.IP6 = addressFromMAC(nic.Subnet6, nic.MAC)
			}
			if holder := holders[nic.IP6]; holder != "" {
				problems = append(problems, fmt.Errorf("%s and %s would both have %s: give one of them another ip6", holder, seat.host.Name, nic.IP6))
			}
			holders[nic.IP6] = seat.host.Name
		}
	}
	return errors.Join(problems[:min(len(problems), 10)]...)
}

// duidPrefix starts a DUID-LL, which is made of an Ethernet address alone.
const duidPrefix = "00:03:00:01:"
