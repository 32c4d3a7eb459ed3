package bmc

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
)

// authoritySecret has its format in its name.
const authoritySecret = "/virtspace-bmc-authority/1"

// Authority signs the certificates of one host's BMCs.
type Authority struct{ pair tls.Certificate }

// OpenAuthority makes the host's at the first call. libvirt keeps it, so that clients can go on trusting it.
func OpenAuthority(ctx context.Context, host *libvirt.Host) (*Authority, error) {
	stored, err := host.Node.ReadSecret(ctx, authoritySecret)
	if err == nil && stored == nil {
		err = lock.With(ctx, host, "bmc-authority", func(ctx context.Context) (err error) {
			if stored, err = host.Node.ReadSecret(ctx, authoritySecret); err != nil || stored != nil {
				return err
			}
			if stored, err = newAuthority(); err != nil {
				return err
			}
			return host.Node.KeepSecret(ctx, authoritySecret, "The certificate authority of virtspace's BMCs", stored)
		})
	}
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(stored, stored)
	if err != nil {
		return nil, fmt.Errorf("libvirt's secret %s is damaged: %w; remove it with `virsh secret-undefine` to get a new one", authoritySecret, err)
	}
	return &Authority{pair}, nil
}

func newAuthority() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "virtspace BMCs " + rand.Text()[:8]}, NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(30, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), cmp.Or(err, keyErr)
}

// PEM is the certificate that clients are to trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.pair.Leaf.Raw})
}

// Issue returns a certificate for one of the host's addresses, and its names.
func (a *Authority) Issue(address net.IP, names ...string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: address.String()}, IPAddresses: []net.IP{address}, DNSNames: names, NotBefore: a.pair.Leaf.NotBefore, NotAfter: a.pair.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	return &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, err
}
