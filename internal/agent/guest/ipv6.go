//go:build linux

package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// The network reserves an address for the DUID that is made of a card's MAC. DHCPv6 clients make theirs of the
// machine's id, unless they are told otherwise, and the first boot's has asked long before anything can tell it.
// So the agent tells them for later boots, and gives the card its address itself.
var duidSettings = map[string]string{
	"/etc/systemd/networkd.conf.d/50-virtspace-duid.conf": "[DHCPv6]\nDUIDType=link-layer\n",
	"/etc/NetworkManager/conf.d/50-virtspace-duid.conf":   "[connection-virtspace-duid]\nipv6.dhcp-duid=ll\n",
}

// fallbackMetric6 ranks a route behind those that router advertisements bring.
const fallbackMetric6 = 2000

func hasIPv6(cards []protocol.Card) bool {
	return slices.ContainsFunc(cards, func(card protocol.Card) bool { return card.IPv6.IsValid() })
}

// useLinkLayerDUID leaves out a manager that the guest lacks, and fails silently: the address does not depend on it.
func (n *network) useLinkLayerDUID(cards []protocol.Card) {
	for name, text := range duidSettings {
		folder := path.Dir(name)
		if hasIPv6(cards) && n.exists(path.Dir(folder)) && !n.exists(name) && !n.inShare(name) &&
			os.MkdirAll(n.path(folder), 0o755) == nil && os.WriteFile(n.path(name), []byte(text), 0o644) == nil {
			n.relabel(folder)
			n.relabel(name)
		}
	}
}

// ensureIPv6 is called again and again, since a manager that sets a card up anew drops what it did not add.
func (n *network) ensureIPv6(cards []protocol.Card) (err error) {
	if !hasIPv6(cards) {
		return nil
	}
	present := n.interfaces()
	for place, card := range cards {
		// A bridge or a bond may have taken the card's place, or its address.
		holds := func(now protocol.Interface) bool {
			return slices.ContainsFunc(now.Addresses, func(text string) bool {
				address, _ := netip.ParsePrefix(text) // the kernel has it
				return address.Addr() == card.IPv6.Addr()
			})
		}
		at := slices.IndexFunc(present, holds)
		if at < 0 {
			at = slices.IndexFunc(present, func(now protocol.Interface) bool {
				return now.MAC == card.MAC && !n.exists("/sys/class/net/"+now.Name+"/master")
			})
		}
		if at < 0 || !card.IPv6.IsValid() {
			continue
		}
		if cardErr := giveIPv6(present[at].Name, card, !holds(present[at]), fallbackMetric6+uint32(place)); cardErr != nil {
			err = errors.Join(err, fmt.Errorf("cannot give %s the address %s: %w", present[at].Name, card.IPv6.Addr(), cardErr))
		}
	}
	return err
}

// giveIPv6 adds the address as DHCPv6 does, without a subnet, so that a client which gets the same one takes it over.
func giveIPv6(name string, card protocol.Card, lacksAddress bool, metric uint32) error {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return err
	}
	index := binary.NativeEndian.AppendUint32(nil, uint32(link.Index))
	if lacksAddress {
		address := append([]byte{unix.AF_INET6, 128, unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, index...)
		if err := errors.Join(setLinkUp(name, true), addByNetlink(unix.RTM_NEWADDR, address, attribute(unix.IFA_LOCAL, card.IPv6.Addr().AsSlice()))); err != nil {
			return err
		}
	}
	addRoute := func(to netip.Prefix, via []byte) error {
		route := []byte{unix.AF_INET6, byte(to.Bits()), 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, unix.RT_SCOPE_UNIVERSE, unix.RTN_UNICAST, 0, 0, 0, 0}
		return addByNetlink(unix.RTM_NEWROUTE, route, via, attribute(unix.RTA_DST, to.Addr().AsSlice()), attribute(unix.RTA_OIF, index),
			attribute(unix.RTA_PRIORITY, binary.NativeEndian.AppendUint32(nil, metric)))
	}
	if err := addRoute(card.IPv6.Masked(), nil); err != nil || !card.Gateway6.IsValid() {
		return err
	}
	return addRoute(netip.PrefixFrom(card.Gateway6, 0).Masked(), attribute(unix.RTA_GATEWAY, card.Gateway6.AsSlice()))
}

// attribute takes a value whose length is a multiple of four.
func attribute(kind uint16, value []byte) []byte {
	return append(binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofRtAttr+len(value))), kind), value...)
}

// addByNetlink makes one request of the kernel. What exists already is no error.
func addByNetlink(kind uint16, parts ...[]byte) error {
	body := slices.Concat(parts...)
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE | unix.NLM_F_EXCL}
	request, err := binary.Append(nil, binary.NativeEndian, header)
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, append(request, body...)); err != nil {
		return err
	}
	answer := make([]byte, 4096)
	if _, err := unix.Read(fd, answer); err != nil {
		return err
	}
	if errno := syscall.Errno(-int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:]))); errno != 0 && errno != unix.EEXIST {
		return errno
	}
	return nil
}
