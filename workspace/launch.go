package workspace

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// onlyAddsCold reports that all the work is to make new machines and boot them cold.
func (p *planner) onlyAddsCold(w *work) bool {
	busy := w.busyJobs()
	return len(busy) > 0 && !p.options.NoStart && !slices.ContainsFunc(busy, func(j *job) bool {
		return !j.create || j.adopt || j.have != nil || j.want.Spec.Warm != spec.WarmOff
	})
}

func (p *planner) addLiveEntries(ctx context.Context, w *work) error {
	return p.syncEntries(ctx, w.network.have.Live, layout.EntriesOf(w.network.want), true)
}

// launchBesideEntries starts one new machine's QEMU while libvirt rebuilds the firewall for
// a DHCP entry, which takes as long. The guest runs only once all entries are there.
func (p *planner) launchBesideEntries(ctx context.Context, w *work) error {
	failed := w.failed.byName()
	first := slices.IndexFunc(w.jobs, func(j *job) bool {
		return j.create && len(j.want.Record.DependsOn) == 0 && failed[j.want.Record.Name] == nil
	})
	if first < 0 {
		return p.addLiveEntries(ctx, w)
	}
	record := w.jobs[first].want.Record
	p.stage(record.Name, "starting")
	added := make(chan error, 1)
	startErr := p.whileStarting(ctx, record.UUID(), func() error { return p.host.StartPaused(ctx, record.UUID()) }, func() {
		go func() { added <- p.addLiveEntries(ctx, w) }()
	})
	if err := <-added; err != nil {
		cleanup, cancel := cleanupContext(ctx)
		defer cancel()
		return errors.Join(err, p.host.CutPower(cleanup, record.UUID()))
	}
	// What failed here is tried again, and reported, with the other machines.
	if startErr == nil && p.host.Start(ctx, record.UUID()) == nil {
		p.options.launched = record.Name
	}
	return nil
}

// whileStarting calls active once: when start has made the domain active, or has ended.
// By then libvirt has read any save image's header, and no longer needs the network's lock.
func (c *Client) whileStarting(ctx context.Context, id string, start func() error, active func()) error {
	started := make(chan error, 1)
	go func() { started <- start() }()
	for {
		select {
		case err := <-started:
			active()
			return err
		case <-time.After(20 * time.Millisecond):
		}
		if state, err := c.host.State(ctx, id); err != nil || state != libvirt.Stopped {
			active()
			return <-started
		}
	}
}
