package sockets

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
)

// DialFrom connects by tcp or udp, from a free port between first and last.
func DialFrom(ctx context.Context, protocol string, address netip.AddrPort, first, last uint16) (conn net.Conn, err error) {
	count := int(last-first) + 1
	start := rand.N(count)
	for try := range count {
		port := int(first) + (start+try)%count
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Control: sharePort}
		if protocol == "udp" {
			dialer = net.Dialer{LocalAddr: &net.UDPAddr{Port: port}}
		}
		if conn, err = dialer.DialContext(ctx, protocol, address.String()); !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			break
		}
	}
	return conn, err
}

// sharePort lets one port serve a connection to each guest.
func sharePort(_, _ string, socket syscall.RawConn) (err error) {
	return cmp.Or(socket.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) }), err)
}
