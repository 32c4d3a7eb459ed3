package watch

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

// mostAsked leaves some of a client's consoles to its other work.
const mostAsked = 12

// askAgents asks each guest when it is due, those with ports first.
func (w *Watcher) askAgents(ctx context.Context) {
	var asking sync.WaitGroup
	defer asking.Wait()
	slots := make(chan struct{}, mostAsked)
	for deadline.Sleep(ctx, 200*time.Millisecond) == nil {
		w.change(func() bool {
			now := time.Now()
			for _, withPorts := range []bool{true, false} {
				for _, e := range w.entries {
					if w.next.Err == nil && len(slots) < mostAsked && len(e.Ports) > 0 == withPorts && e.wantsAsking(now) {
						slots <- struct{}{}
						m, boot := e.Machine.Machine, e.boot
						e.asking = true
						asking.Go(func() { w.ask(ctx, e, m, boot); <-slots })
					}
				}
			}
			return false
		})
	}
}

func (w *Watcher) ask(ctx context.Context, e *entry, m *state.Machine, boot int) {
	ctx, cancel := context.WithTimeout(ctx, channel.LongTurn) // so that it never takes the channel from a command
	defer cancel()
	said, _, err := ready.Describe(ctx, w.conn.Host, m)
	var took time.Duration
	w.change(func() bool {
		if e.asking = false; e.boot != boot || e.Machine.Machine != m { // it is due again at once
			return false
		}
		before, now := e.Machine, time.Now()
		if err == nil {
			took = e.answered(said, now)
		}
		e.due = now.Add(e.pause(now))
		return before.Serves != e.Serves || before.Leaving != e.Leaving || !reflect.DeepEqual(before.Status, e.Status)
	})
	if took > 0 && w.OnReady != nil {
		w.OnReady(m.Project, took)
	}
}
