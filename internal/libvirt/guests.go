package libvirt

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/virtspace/virtspace/internal/openssh"
	"github.com/virtspace/virtspace/internal/sockets"
)

// Guests has the calls that reach the guests' ports.
type Guests struct{ host *Host }

const guestDialTimeout = 5 * time.Second

// Dial opens a TCP connection to a guest, through the SSH host if there is one.
func (g *Guests) Dial(ctx context.Context, address string) (net.Conn, error) {
	if g.host.transport.jump != nil {
		return g.host.transport.jump.Tunnel(ctx, address)
	}
	return (&net.Dialer{Timeout: guestDialTimeout}).DialContext(ctx, "tcp", address)
}

// DialFrom is DialGuest from one of the host's ports between first and last.
func (g *Guests) DialFrom(ctx context.Context, address netip.AddrPort, first, last uint16) (net.Conn, error) {
	if g.host.transport.jump != nil {
		return g.host.transport.jump.Run(ctx, netcatFrom(first, last, address.Addr().String(), strconv.Itoa(int(address.Port()))))
	}
	ctx, cancel := context.WithTimeout(ctx, guestDialTimeout)
	defer cancel()
	return sockets.DialFrom(ctx, "tcp", address, first, last)
}

// netcatFrom is a script that joins its standard streams to a port. ssh cannot choose where a tunnel comes from.
func netcatFrom(first, last uint16, address, port string) string {
	count := int(last-first) + 1
	return fmt.Sprintf(`command -v nc >/dev/null || { echo "logins through this egress filter need nc on the host" >&2; exit 1; }; `+
		`for try in 0 7 19; do nc $(nc -h 2>&1 | grep -q "^[[:space:]]*-N" && echo -N) -p $((%d + (($$ + try) & %d))) %s %s && break; done`, first, count-1, address, port)
}

// ProxyCommand is the ssh_config line that reaches guests as DialGuest does.
// It is empty when they are reached directly.
func (g *Guests) ProxyCommand() string {
	if g.host.transport.jump == nil {
		return ""
	}
	return g.host.transport.jump.ProxyCommand()
}

// ProxyCommandFrom is the same for DialGuestFrom.
func (g *Guests) ProxyCommandFrom(first, last uint16) string {
	command := "sh -c " + openssh.Quote(netcatFrom(first, last, "%h", "%p"))
	if g.host.transport.jump == nil {
		return command
	}
	return g.host.transport.jump.ProxyThrough(command)
}

// Connected reports whether a connection from DialGuest got through. A tunnel
// tells of a refusal only after it was opened.
func (g *Guests) Connected(ctx context.Context, conn net.Conn) bool {
	pipe, tunnelled := conn.(*openssh.Pipe)
	return !tunnelled || pipe.Opened(ctx)
}
