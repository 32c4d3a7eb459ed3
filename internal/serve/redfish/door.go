package redfish

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/progress"
)

const (
	// mostClients allows for a client that keeps two connections to each of the most machines that a project can have.
	mostClients    = 2048
	largestRequest = 16 << 10
)

// door is one address on which BMCs listen.
type door struct {
	service *Service
	address netip.AddrPort
	// open is nil while it is closed, for the reason in problem.
	open    []io.Closer
	problem string
	tried   time.Time
}

func (d *door) keepOpen(ctx context.Context) {
	if d.open != nil || time.Since(d.tried) < time.Second {
		return
	}
	d.tried = time.Now()
	if err := d.listen(ctx); err == nil {
		progress.Note(ctx, "BMCs listen on "+d.address.String())
	} else if err.Error() != d.problem && ctx.Err() == nil {
		d.problem = err.Error()
		progress.Warn(ctx, "", "BMCs stay closed until this is mended: "+d.problem)
	}
}

func (d *door) listen(ctx context.Context) error {
	authority, err := bmc.OpenAuthority(ctx, d.service.conn.Host)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP(map[bool]string{true: "tcp4", false: "tcp6"}[d.address.Addr().Is4()], net.TCPAddrFromAddrPort(d.address))
	if err != nil {
		return err
	}
	sign, err := net.ListenPacket("unixgram", layout.PortSocket(layout.BMC{Listen: d.address}.Endpoint(), layout.BMCs))
	if err != nil {
		listener.Close()
		return err
	}
	server := &http.Server{
		Handler:     http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(d.routes(), largestRequest)),
		BaseContext: func(net.Listener) context.Context { return ctx },
		// There is no limit on an answer's time: media may take long to fetch.
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: largestRequest,
		ErrorLog: log.New(io.Discard, "", 0), // any stranger could fill it
	}
	secured := tls.NewListener(netutil.LimitListener(listener, mostClients), &tls.Config{GetCertificate: certificates(authority)})
	d.open = []io.Closer{server, listener, sign}
	go func() { _ = server.Serve(secured) }() // it ends only when it is closed
	return nil
}

// certificates has one for each of the host's addresses that a client has called.
func certificates(authority *bmc.Authority) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	var mu sync.Mutex
	issued := map[string]*tls.Certificate{}
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		address := hello.Conn.LocalAddr().(*net.TCPAddr).IP
		if issued[address.String()] == nil {
			names := []string{"localhost"}
			if name, err := os.Hostname(); err == nil {
				names = append(names, name)
			}
			certificate, err := authority.Issue(address, names...)
			if err != nil {
				return nil, err
			}
			issued[address.String()] = certificate
		}
		return issued[address.String()], nil
	}
}

func (d *door) close() {
	for _, open := range d.open {
		open.Close()
	}
}
