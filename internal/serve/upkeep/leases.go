package upkeep

import (
	"context"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

const (
	// reapEvery finds the networks whose lease has ended, which the watcher does not see.
	reapEvery = 5 * time.Minute
	// reapAgain is for a machine that was spared, or could not be removed.
	reapAgain = 15 * time.Second
)

// leases does the work of `gc --expired`.
type leases struct {
	conn   *connection.Conn
	stocks *stocks
	last   time.Time
}

func (l *leases) end(ctx context.Context, view *watch.View) {
	now := time.Now()
	expired := slices.ContainsFunc(view.Machines, func(m watch.Machine) bool { return m.Expired(now) })
	if since := now.Sub(l.last); since < reapAgain || !expired && since < reapEvery || l.stocks.awaitsRefill(view, now) {
		return
	}
	warn(ctx, "ending leases", converge.Reap(progress.Muted(ctx), l.conn, func(reaping *plan.Plan) error {
		for _, step := range reaping.Steps {
			progress.Note(ctx, "removing "+string(step.Resource)+" "+step.Name+", since "+step.Detail)
		}
		return nil
	}))
	l.last = time.Now()
}
