package upkeep

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/jobs"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/serve/watch"
)

const (
	// stockEvery is also how long a stock must have stood still. Until then a job's own refill, or a drain, may be at work.
	stockEvery = 10 * time.Second
	stockAgain = 5 * time.Minute
)

// stocks refills those that have a VM on the host, in any state. A drained one has none.
type stocks struct {
	conn    *connection.Conn
	options jobs.Options
	// before is what the last round saw.
	before map[jobs.Stock]string

	mu      sync.Mutex
	checked map[jobs.Stock]check
}

// check is a stock as it was when it was last topped up.
type check struct {
	content string
	at      time.Time
	// failures counts the tries in a row that left it empty.
	failures int
}

// owed lasts for about an hour.
func (c check) owed() bool { return c.failures > 0 && c.failures < 60 }

func (c check) rest() time.Duration {
	if c.owed() {
		return time.Minute
	}
	return stockAgain
}

// contents has a text for each stock, which changes when one of its VMs does.
func contents(view *watch.View) map[jobs.Stock]string {
	all := map[jobs.Stock]string{}
	for _, m := range view.Machines {
		if stock, ok := jobs.StockOf(m.Machine); ok {
			all[stock] += fmt.Sprint(m.ID, m.StandsBy(), m.Phase)
		}
	}
	return all
}

// awaitsRefill reports a stock that has yet to be topped up, and that only its expired VMs still tell of, as after the host's reboot.
func (s *stocks) awaitsRefill(view *watch.View, now time.Time) bool {
	ending := contents(view)
	for _, m := range view.Machines {
		if stock, ok := jobs.StockOf(m.Machine); ok && !m.Expired(now) {
			delete(ending, stock)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(ending, func(stock jobs.Stock, content string) bool { return s.checked[stock].content == content })
	return len(ending) > 0
}

func (s *stocks) refill(ctx context.Context, view *watch.View) {
	now := contents(view)
	checked := map[jobs.Stock]check{}
	for stock, last := range s.checked { // only this goroutine writes it
		if content, present := now[stock]; present || last.owed() {
			checked[stock], now[stock] = last, content // one that is owed may have no VM
		}
	}
	for stock, content := range now {
		last := checked[stock]
		settled := s.before == nil || content == s.before[stock]
		if !settled || content == last.content && time.Since(last.at) < last.rest() {
			continue
		}
		made, err := stock.TopUp(progress.Muted(ctx), s.conn, s.options, last.owed())
		if made > 0 {
			progress.Note(ctx, fmt.Sprintf("made standby VMs for %s.%s: %d", stock.Project, stock.Workspace, made))
		}
		warn(ctx, "refilling the standby VMs of "+stock.Project+"."+stock.Workspace, err)
		checked[stock] = check{content: content, at: time.Now()}
		if err != nil && (last.owed() || !standsBy(view, stock)) {
			checked[stock] = check{content, time.Now(), last.failures + 1}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before, s.checked = now, checked
}

func standsBy(view *watch.View, stock jobs.Stock) bool {
	return slices.ContainsFunc(view.Machines, func(m watch.Machine) bool {
		own, _ := jobs.StockOf(m.Machine)
		return own == stock && m.StandsBy()
	})
}
