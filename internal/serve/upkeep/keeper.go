// Package upkeep does what a host needs done in time: leases, standby VMs, idle machines, and its own start and end.
package upkeep

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/jobs"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/serve/ports"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

// Keeper looks after one host.
type Keeper struct {
	conn    *connection.Conn
	watcher *watch.Watcher

	mu sync.Mutex
	// busy has the machines that are being woken or put to sleep.
	busy map[chore]bool
}

type chore struct{ verb, project, machine string }

// New returns a keeper that does nothing until it runs.
func New(c *connection.Conn, watcher *watch.Watcher) *Keeper {
	return &Keeper{conn: c, watcher: watcher, busy: map[chore]bool{}}
}

// Run ends leases, refills standby VMs and stops idle machines, until ctx ends.
func (k *Keeper) Run(ctx context.Context, proxy *ports.Proxy, options jobs.Options) {
	var loops sync.WaitGroup
	stocks := &stocks{conn: k.conn, options: options}
	loops.Go(func() { k.every(ctx, stockEvery, stocks.refill) })
	loops.Go(func() { k.every(ctx, time.Second, (&leases{conn: k.conn, stocks: stocks}).end) })
	loops.Go(func() { k.every(ctx, idleEvery, (&idlers{Keeper: k, proxy: proxy}).stop) })
	loops.Wait()
}

// every does work only with a view that is up to date.
func (k *Keeper) every(ctx context.Context, pause time.Duration, work func(context.Context, *watch.View)) {
	for k.watcher.Loaded(ctx) != nil {
		if view := k.watcher.View(); view.Err == nil {
			work(ctx, view)
		}
		if deadline.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// once runs work in the background, unless that chore is under way or has just failed.
func (k *Keeper) once(ctx context.Context, what chore, work func(context.Context) error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.busy[what] {
		return
	}
	k.busy[what] = true
	go func() {
		name := what.project + "." + what.machine
		progress.Note(ctx, what.verb+" "+name)
		rest := time.Second // for the watcher to see the outcome
		if err := work(progress.Muted(ctx)); err != nil {
			warn(ctx, what.verb+" "+name, err)
			rest = 10 * time.Second
		}
		_ = deadline.Sleep(ctx, rest)
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.busy, what)
	}()
}

func (k *Keeper) isBusy(what chore) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.busy[what]
}

// warn leaves out what the watcher tells anyway.
func warn(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, libvirt.ErrDisconnected) {
		progress.Warn(ctx, "", doing+" failed: "+forTheLog(err))
	}
}

// forTheLog leaves out all that a guest has said, which may be secret.
func forTheLog(err error) string {
	if fleet, ok := errors.AsType[*schedule.FleetError](err); ok {
		var causes []string
		for _, outcome := range fleet.Outcomes {
			if outcome.Err != nil {
				causes = append(causes, outcome.Name+": "+forTheLog(outcome.Err))
			}
		}
		return strings.Join(causes, "; ")
	}
	if failure, ok := errors.AsType[*ready.Failure](err); ok {
		return "it was not ready at the stage " + failure.Stage + "; `virtspace info` says why"
	}
	return err.Error()
}
