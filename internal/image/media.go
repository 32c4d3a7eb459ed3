package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
)

// MediaRules say what somebody who is not trusted with the host may have it fetch.
type MediaRules struct {
	// Local allows the host's loopback, and link-local addresses, where clouds keep their credentials.
	Local bool
	// Unverified takes any certificate.
	Unverified bool
}

// ErrLocalAddress is matched by the error for an address that MediaRules rule out.
var ErrLocalAddress = errors.New("a loopback or link-local address")

// DownloadMedia is Download for a BMC. Its clients have no way to give a checksum, so it takes plain HTTP.
func DownloadMedia(ctx context.Context, url, cacheDir string, rules MediaRules) (*Downloaded, error) {
	f := newFetcher()
	f.unprotected, f.transport.TLSClientConfig = true, &tls.Config{InsecureSkipVerify: rules.Unverified}
	f.transport.Proxy = nil // it would hide where a name or a redirect leads
	if !rules.Local {
		f.transport.DialContext = (&net.Dialer{Control: refuseLocal}).DialContext
	}
	return f.download(ctx, Entry{URL: url}, cacheDir, nil)
}

// refuseLocal sees each address that is about to be dialled.
func refuseLocal(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err == nil && !target.Addr().Unmap().IsGlobalUnicast() {
		return fmt.Errorf("%s is %w", target.Addr(), ErrLocalAddress)
	}
	return err
}
