package libvirt

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/virtspace/virtspace/internal/openssh"
)

// ReleaseLease tells a network's DHCP server, in its holder's name, that a lease has ended. libvirt has
// no call for that, and dnsmasq takes the message only from the host itself or from the network.
func (n *Networks) ReleaseLease(ctx context.Context, server netip.Addr, lease Lease) error {
	packet, err := releasePacket(server, lease)
	if err != nil {
		return err
	}
	return n.sendOnHost(ctx, netip.AddrPortFrom(server, dhcpServerPort), packet)
}

// ReleaseLease6 does so for DHCPv6, whose server hears only a multicast on its bridge, and only one that has its DUID.
func (n *Networks) ReleaseLease6(ctx context.Context, bridge string, serverDUID []byte, lease Lease) error {
	packet, err := releasePacket6(serverDUID, lease)
	if err != nil {
		return err
	}
	return n.sendOnHost(ctx, netip.AddrPortFrom(netip.MustParseAddr("ff02::1:2").WithZone(bridge), dhcp6ServerPort), packet)
}

func (n *Networks) sendOnHost(ctx context.Context, server netip.AddrPort, packet []byte) (err error) {
	shell := cmp.Or(n.host.transport.daemonHost, n.host.transport.jump)
	var conn net.Conn
	switch {
	case n.host.Local():
		if conn, err = new(net.Dialer).DialContext(ctx, "udp", server.String()); err == nil {
			_, err = conn.Write(packet)
		}
	case shell == nil:
		return errors.New("that takes a login on the host: use qemu+ssh://, or name the host in the setting `jump`")
	default:
		script := fmt.Sprintf("base64 -d <<<%s >/dev/udp/%s/%d", base64.StdEncoding.EncodeToString(packet), openssh.Quote(server.Addr().String()), server.Port())
		if conn, err = shell.Run(ctx, "bash -c "+openssh.Quote(script)); err == nil {
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			_, _ = io.Copy(io.Discard, conn) // the caller sees whether the lease has gone
		}
	}
	if conn != nil {
		conn.Close()
	}
	return err
}

const dhcpServerPort, dhcp6ServerPort = 67, 547

// releasePacket is a DHCPRELEASE, as RFC 2131 lays it out.
func releasePacket(server netip.Addr, lease Lease) ([]byte, error) {
	const (
		clientAddressAt, hardwareAddressAt, optionsAt = 12, 28, 236
		request, ethernet                             = 1, 1
		messageType, release, serverID, end           = 53, 7, 54, 255
	)
	mac, err := net.ParseMAC(lease.MAC)
	if err != nil {
		return nil, err
	}
	packet := make([]byte, optionsAt)
	copy(packet, []byte{request, ethernet, byte(len(mac))})
	copy(packet[clientAddressAt:], lease.IP.AsSlice())
	copy(packet[hardwareAddressAt:], mac)
	magicCookie := []byte{99, 130, 83, 99}
	return slices.Concat(packet, magicCookie, []byte{messageType, 1, release, serverID, 4}, server.AsSlice(), []byte{end}), nil
}

// releasePacket6 is a Release, as RFC 8415 lays it out.
func releasePacket6(serverDUID []byte, lease Lease) ([]byte, error) {
	const release, clientID, serverID, association, address = 8, 1, 2, 3, 5
	option := func(code uint16, parts ...[]byte) []byte {
		data := slices.Concat(parts...)
		return append(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, code), uint16(len(data))), data...)
	}
	duid, err := hex.DecodeString(strings.ReplaceAll(lease.DUID, ":", ""))
	iaid, iaidErr := strconv.ParseUint(lease.IAID, 10, 32)
	noTimes := make([]byte, 8)
	return slices.Concat([]byte{release, 0, 0, 1}, option(clientID, duid), option(serverID, serverDUID),
		option(association, binary.BigEndian.AppendUint32(nil, uint32(iaid)), noTimes, option(address, lease.IP.AsSlice(), noTimes))), cmp.Or(err, iaidErr)
}
