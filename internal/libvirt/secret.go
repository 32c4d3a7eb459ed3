package libvirt

import (
	"context"

	rpc "github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// ReadSecret returns a value that KeepSecret has stored, or nil. libvirt's read-only socket does not give it.
func (n *Node) ReadSecret(ctx context.Context, name string) (value []byte, err error) {
	err = n.host.call(ctx, "read the secret "+name, func(l *rpc.Libvirt) error {
		ref, err := l.SecretLookupByUsage(int32(rpc.SecretUsageTypeVolume), name)
		if err == nil {
			value, err = l.SecretGetValue(ref, 0)
		}
		if hasCode(err, rpc.ErrNoSecret) {
			return nil
		}
		return err
	})
	return value, err
}

// KeepSecret stores a value on the host for good.
func (n *Node) KeepSecret(ctx context.Context, name, description string, value []byte) error {
	definition, err := (&libvirtxml.Secret{Description: description, Usage: &libvirtxml.SecretUsage{Type: "volume", Volume: name}}).Marshal()
	if err != nil {
		return err
	}
	return n.host.call(ctx, "store the secret "+name, func(l *rpc.Libvirt) error {
		ref, err := l.SecretLookupByUsage(int32(rpc.SecretUsageTypeVolume), name)
		if hasCode(err, rpc.ErrNoSecret) {
			ref, err = l.SecretDefineXML(definition, 0)
		}
		if err != nil {
			return err
		}
		return l.SecretSetValue(ref, value, 0)
	})
}

// Name is the host's own.
func (n *Node) Name(ctx context.Context) (name string, err error) {
	err = n.host.call(ctx, "read the host's name", func(l *rpc.Libvirt) (err error) {
		name, err = l.ConnectGetHostname()
		return err
	})
	return name, err
}
