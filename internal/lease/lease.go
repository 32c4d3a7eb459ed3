// Package lease renews the time after which a machine may be reaped.
package lease

import (
	"context"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
)

// Renew lets a machine's time to live count from now.
func Renew(ctx context.Context, host *libvirt.Host, record layout.Record) error {
	if record.TTLSeconds == 0 {
		return nil
	}
	return host.Domains.SetMetadata(ctx, record.UUID(), layout.LeaseNamespace, layout.RenewedLeaseElement(time.Now(), record.TTL()))
}

// Keep renews the records' leases now, and from then on until stop is called.
func Keep(ctx context.Context, host *libvirt.Host, records []layout.Record) (stop func()) {
	records = slices.DeleteFunc(slices.Clone(records), func(r layout.Record) bool { return r.TTLSeconds == 0 })
	if len(records) == 0 {
		return func() {}
	}
	shortest := slices.MinFunc(records, func(a, b layout.Record) int { return int(a.TTLSeconds - b.TTLSeconds) }).TTL()
	warned := false
	renewAll := func() {
		for _, record := range records {
			// A daemon that restarts is asked again in good time.
			if err := libvirt.IgnoreNotFound(Renew(ctx, host, record)); err != nil && ctx.Err() == nil && !warned {
				warned = true
				progress.Warn(ctx, record.Name, "the lease was not renewed: "+err.Error())
			}
		}
	}
	renewAll()
	stopped, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for due := time.Tick(shortest / 4); ; { // a slow renewal is followed at once by the next
			select {
			case <-due:
				renewAll()
			case <-stopped:
				renewAll() // the time to live counts from the end of the command
				return
			}
		}
	}()
	return func() {
		close(stopped)
		<-ended
	}
}
