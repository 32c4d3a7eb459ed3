package workspace

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"time"
)

const probeTimeout = 3 * time.Second

// installed asks from outside whether a discovery worker runs from its disk, where it has no agent.
func (c *Client) installed(ctx context.Context, m *machine) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	node := c.findAddress(ctx, m, nil)
	if !node.IsValid() {
		return false
	}
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return c.host.DialGuest(ctx, onNode(address, node))
	}
	if m.InstalledHTTP != "" {
		return answersHTTP(ctx, m.InstalledHTTP, dial)
	}
	conn, err := dial(ctx, "tcp", m.InstalledTCP)
	if err != nil {
		return false
	}
	defer conn.Close()
	return c.host.Connected(ctx, conn)
}

// onNode reads an empty host, or localhost, as the node itself.
func onNode(address string, node netip.Addr) string {
	host, port, _ := net.SplitHostPort(address)
	if ip, _ := netip.ParseAddr(host); host == "localhost" || ip.IsLoopback() {
		host = ""
	}
	return net.JoinHostPort(cmp.Or(host, node.String()), port)
}

func answersHTTP(ctx context.Context, url string, dial func(ctx context.Context, network, address string) (net.Conn, error)) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	// A new node has its own certificate authority, and nothing secret is sent.
	transport := &http.Transport{DialContext: dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
