package watch

import (
	"context"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/inspect"
	"github.com/virtspace/virtspace/internal/jobs"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

const (
	// readings is how many are kept of each machine, readingEvery apart.
	readings     = 60
	readingEvery = 3 * time.Second
	// poolsEvery is longer, since libvirt counts a pool's space only by looking at each of its files.
	poolsEvery = time.Minute
)

// measure reads what has no events. The follower reports it if libvirt is gone.
func (w *Watcher) measure(ctx context.Context) {
	var counters map[string]libvirt.Counters
	var counted, poolsRead time.Time
	var poolsWanted []string
	for host := w.conn.Host; w.Loaded(ctx) != nil; {
		view := w.View()
		shared := view.Host
		if total, free, err := host.Node.Memory(ctx); err == nil {
			shared.Memory, shared.FreeMemory = total, free
		}
		shared.WaitingJobs, _ = jobs.Waiting(ctx, host) // a host without a queue has none
		if slices.ContainsFunc(view.Machines, func(m Machine) bool { return len(m.Ports) > 0 }) {
			shared.Serving, _ = state.ReadServing(ctx, host) // no port counts as open then
		}
		if wanted := w.poolNames(view); time.Since(poolsRead) > poolsEvery || !slices.Equal(wanted, poolsWanted) {
			if pools, err := readPools(ctx, host, wanted); err == nil {
				shared.Pools, poolsRead, poolsWanted = pools, time.Now(), wanted
			}
		}
		before, then := counters, counted
		counters, _ = host.Node.Counters(ctx)
		counted = time.Now()
		w.change(func() bool {
			w.next.Host = shared
			for id, e := range w.entries {
				if before[id].CPUNanoseconds > 0 && counters[id].CPUNanoseconds > 0 && e.Active() {
					kept := e.Usage[max(0, len(e.Usage)-readings+1):]
					e.Usage = append(slices.Clip(kept), inspect.UsageOf(e.Machine.Machine, before[id], counters[id], counted.Sub(then)))
				}
			}
			return true
		})
		if deadline.Sleep(ctx, readingEvery) != nil {
			return
		}
	}
}

func (w *Watcher) poolNames(view *View) []string {
	var names []string
	for _, m := range view.Machines {
		names = append(names, m.Build.Pool.Name)
	}
	if len(names) == 0 { // that way the list changes with the first machine, which may have made the pool
		return []string{w.conn.Config.Pool, ""}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func readPools(ctx context.Context, host *libvirt.Host, names []string) (pools []libvirt.Pool, err error) {
	used := func(pool *libvirt.Pool) bool { return slices.Contains(names, pool.Name) }
	all, _, err := host.Pools.ListFresh(ctx, used)
	for _, pool := range all {
		if pool.Volumes = nil; pool.Active && used(pool) {
			pools = append(pools, *pool)
		}
	}
	slices.SortFunc(pools, func(a, b libvirt.Pool) int { return slices.Index(names, a.Name) - slices.Index(names, b.Name) })
	return pools, err
}
