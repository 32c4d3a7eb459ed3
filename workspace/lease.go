package workspace

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

func (m *machine) expired() bool {
	expires := layout.LeaseOf(m.domain.Config)
	return !expires.IsZero() && time.Now().After(expires) && m.Backend == ""
}

func (c *Client) renew(ctx context.Context, record layout.Record) error {
	if record.TTLSeconds == 0 {
		return nil
	}
	return c.host.SetMetadata(ctx, record.UUID(), layout.LeaseNamespace, layout.LeaseElement(time.Now().Add(record.TTL())))
}

// keepLeased renews the records' leases now, and from then on until stop is called.
func (c *Client) keepLeased(ctx context.Context, records []layout.Record) (stop func()) {
	records = slices.DeleteFunc(slices.Clone(records), func(r layout.Record) bool { return r.TTLSeconds == 0 })
	if len(records) == 0 {
		return func() {}
	}
	shortest := slices.MinFunc(records, func(a, b layout.Record) int { return int(a.TTLSeconds - b.TTLSeconds) }).TTL()
	warned := false
	renewAll := func() {
		for _, record := range records {
			// A daemon that restarts is asked again in good time.
			if err := libvirt.IgnoreNotFound(c.renew(ctx, record)); err != nil && ctx.Err() == nil && !warned {
				warned = true
				c.warn(record.Name, "the lease was not renewed: "+err.Error())
			}
		}
	}
	renewAll()
	stopped, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for {
			select {
			case <-time.After(shortest / 4):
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

// Reap removes the workspaces whose lease has ended, with their network, in
// every project, and nothing else. Kept disks stay.
func (c *Client) Reap(ctx context.Context, review Review) error {
	return c.sweep(ctx, review, c.findExpired)
}

func (c *Client) findExpired(ctx context.Context, s *survey, busy activity, _ *Plan) ([]garbage, error) {
	spared := func(project string) bool { return busy.projects[project] || s.checkVersions(project) != nil }
	expired := filter(s.machines, func(m *machine) bool { return m.expired() && !spared(m.Project) })
	found, _, err := c.machinesAsGarbage(ctx, s, expired, func(m *machine) string {
		return "its lease ended at " + layout.LeaseOf(m.domain.Config).Local().Format(time.DateTime)
	})
	return append(found, c.orphanedNetworks(s, expired, func(project string) bool {
		network := s.ownNetwork(project)
		return spared(project) || network == nil || !networkExpired(network) && !slices.ContainsFunc(expired, func(m *machine) bool { return m.Project == project })
	})...), err
}

func networkExpired(network *libvirt.Network) bool {
	expires := layout.NetworkLeaseOf(network.Config)
	return !expires.IsZero() && time.Now().After(expires)
}

// reapInPassing never fails the command that it is part of.
func (c *Client) reapInPassing(ctx context.Context) {
	s := new(survey)
	err := s.readDomains(ctx, c.host)
	if err == nil {
		s.networks, err = c.host.Networks(ctx)
	}
	abandoned := func(network *libvirt.Network) bool {
		return networkExpired(network) && len(s.domainsOn(network.Config.Name)) == 0
	}
	if err == nil && (slices.ContainsFunc(s.machines, (*machine).expired) || slices.ContainsFunc(s.networks, abandoned)) {
		err = c.Reap(ctx, func(plan *Plan) error {
			for _, step := range plan.Steps {
				c.note("reaping expired " + string(step.Resource) + " " + step.Name)
			}
			return nil
		})
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, libvirt.ErrDisconnected) {
		c.warn("", "expired workspaces were not reaped: "+err.Error())
	}
}
