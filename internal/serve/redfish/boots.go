package redfish

import (
	"context"
	"time"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/state"
)

// boots ends the overrides that were for once, after a boot that the BMC has not begun.
type boots struct {
	service *Service
	seen    map[string]boot
}

// boot is what was last looked at of a machine.
type boot struct {
	machine *state.Machine
	reset   time.Time
	// busy is closed once the work that this has led to has ended. It is nil if there was none.
	busy chan struct{}
}

func (b boot) isBusy() bool {
	select {
	case <-b.busy:
		return false
	default:
		return b.busy != nil
	}
}

func (b *boots) follow(ctx context.Context, view *watch.View) {
	seen := map[string]boot{}
	for _, m := range view.Machines {
		if m.BMC == nil || !m.Active() || m.Domain.Live.ID == nil { // it has stopped while it was read
			continue
		}
		last := b.seen[m.UUID()]
		seen[m.UUID()] = last
		settled := last.machine == m.Machine && last.reset.Equal(m.Reset) && last.busy == nil && time.Since(m.Reset) > time.Minute
		if settled || last.isBusy() || view.Err != nil {
			continue
		}
		now := boot{machine: m.Machine, reset: m.Reset}
		newRun := last.machine == nil || *last.machine.Domain.Live.ID != *m.Domain.Live.ID
		if bmc.OverrideIsUsed(m.Machine, m.Reset) || newRun && bmc.OrderMayBeStale(m.Machine) {
			now.busy = make(chan struct{})
			go b.settle(ctx, m, now.busy)
		}
		seen[m.UUID()] = now
	}
	b.seen = seen
}

func (b *boots) settle(ctx context.Context, m watch.Machine, done chan struct{}) {
	defer close(done)
	err := b.service.controller.FollowBoot(ctx, m.Machine, m.Reset)
	b.service.watcher.Settle(ctx, m.UUID())
	if now, _ := b.service.watcher.View().Find(m.Project, m.Name); err != nil && ctx.Err() == nil && now.Machine != nil && now.Active() {
		progress.Warn(ctx, m.BMCName(), "its boot order could not be set: "+err.Error())
		time.Sleep(5 * time.Second)
	}
}
