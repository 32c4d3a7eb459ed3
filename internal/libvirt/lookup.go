package libvirt

import (
	"context"

	rpc "github.com/digitalocean/go-libvirt"
)

// DomainByUUID reads the domain with that UUID.
func (h *Host) DomainByUUID(ctx context.Context, id string) (domain *Domain, err error) {
	err = h.call(ctx, "read domain "+id, func(l *rpc.Libvirt) error {
		ref, err := l.DomainLookupByUUID(domainRef(id).UUID)
		if err == nil {
			domain, err = readDomain(l, ref)
		}
		return err
	})
	return domain, err
}
