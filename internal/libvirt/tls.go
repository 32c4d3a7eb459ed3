package libvirt

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
)

// pkiFile looks where libvirt's own clients do: in the URI's pkipath alone, or
// else in ~/.pki/libvirt and then the system's folder.
func (t *transport) pkiFile(name, systemDir string) string {
	if dir := t.uri.Query().Get("pkipath"); dir != "" {
		return filepath.Join(dir, name)
	}
	if home, err := os.UserHomeDir(); err == nil {
		own := filepath.Join(home, ".pki", "libvirt", name)
		if _, err := os.Stat(own); err == nil {
			return own
		}
	}
	return filepath.Join(systemDir, name)
}

func (t *transport) tlsConfig() (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(t.pkiFile("clientcert.pem", "/etc/pki/libvirt"), t.pkiFile("clientkey.pem", "/etc/pki/libvirt/private"))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool(), InsecureSkipVerify: t.uri.Query().Get("no_verify") == "1"}
	if config.InsecureSkipVerify {
		return config, nil
	}
	path := t.pkiFile("cacert.pem", "/etc/pki/CA")
	authority, err := os.ReadFile(path)
	if err == nil && !config.RootCAs.AppendCertsFromPEM(authority) {
		err = fmt.Errorf("%s holds no PEM certificate", path)
	}
	return config, err
}

func (t *transport) dialTLS(ctx context.Context) (net.Conn, error) {
	config, err := t.tlsConfig()
	if err != nil {
		return nil, err
	}
	socket, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", net.JoinHostPort(t.uri.Hostname(), cmp.Or(t.uri.Port(), "16514")))
	if err != nil {
		return nil, err
	}
	// The daemon sends one byte to say that it accepts the client.
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	var verdict [1]byte
	_, err = io.ReadFull(socket, verdict[:])
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil || verdict[0] != 1 {
		socket.Close()
		return nil, errors.New("the daemon refused this client's certificate")
	}
	return socket, nil
}
