package watch

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
)

// rereadEvery catches what libvirt has no event for, such as a change of autostart.
const rereadEvery = time.Minute

// Watcher follows one host.
type Watcher struct {
	// OnReady, if it is set before Run, hears how long each boot took whose start was seen.
	OnReady  func(project string, took time.Duration)
	conn     *connection.Conn
	events   chan libvirt.Event
	settling chan settling

	mu      sync.Mutex
	entries map[string]*entry
	// next has all of the next view but its machines. current is nil until somebody asks for it.
	next     View
	current  *View
	outdated chan struct{}
}

// New returns a watcher that knows nothing until it runs.
func New(c *connection.Conn) *Watcher {
	return &Watcher{conn: c, events: make(chan libvirt.Event, 1024), settling: make(chan settling), entries: map[string]*entry{}, outdated: make(chan struct{})}
}

// View never waits for the host.
func (w *Watcher) View() *View {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		w.current = new(w.next)
		w.current.Outdated = w.outdated
		for _, e := range w.entries {
			w.current.Machines = append(w.current.Machines, e.Machine)
		}
		slices.SortFunc(w.current.Machines, func(a, b Machine) int {
			return cmp.Or(strings.Compare(a.Project, b.Project), state.CompareNames(a.Name, b.Name))
		})
	}
	return w.current
}

// Loaded returns the first view that has the host's machines, or nil if ctx ends first.
func (w *Watcher) Loaded(ctx context.Context) *View {
	for view := w.View(); ; view = w.View() {
		if view.Loaded {
			return view
		}
		select {
		case <-view.Outdated:
		case <-ctx.Done():
			return nil
		}
	}
}

// Reread is for whoever has changed a domain in a way that libvirt has no event for.
func (w *Watcher) Reread(id string) {
	select {
	case w.events <- libvirt.Event{UUID: id}:
	default: // it is read with all the others in a while
	}
}

// settling is a wish to know when a domain has been read again.
type settling struct {
	id   string
	done chan struct{}
}

// Settle returns once the view has what was done to a domain before the call, or the host has had some seconds for that.
func (w *Watcher) Settle(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	wish := settling{id, make(chan struct{})}
	select {
	case w.settling <- wish:
	case <-ctx.Done():
	}
	select {
	case <-wish.done:
	case <-ctx.Done():
	}
}

// change runs edit under the lock, and ends the current view if that returns true.
func (w *Watcher) change(edit func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if edit() && w.current != nil {
		close(w.outdated)
		w.current, w.outdated = nil, make(chan struct{})
	}
}

// Run follows the host until ctx ends, also through restarts of its daemon.
func (w *Watcher) Run(ctx context.Context) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { w.askAgents(ctx) })
	helpers.Go(func() { w.measure(ctx) })
	for {
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if w.View().Err == nil {
			progress.Warn(ctx, "", "libvirt does not answer, and is asked again until it does: "+err.Error())
		}
		w.change(func() bool { w.next.Err = err; return true })
		_ = deadline.Sleep(ctx, 500*time.Millisecond) // follow sees that ctx has ended
	}
}

func (w *Watcher) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, err := w.conn.Host.Domains.Follow(ctx, w.events)
	if err != nil {
		return err
	}
	reread := time.NewTicker(rereadEvery)
	defer reread.Stop()
	var waiting settling
	for all, changed := true, map[string]bool{}; ; {
		if changed, err = w.read(ctx, all, changed); waiting.done != nil {
			close(waiting.done)
			waiting = settling{}
		}
		if err != nil {
			return err
		}
		var again <-chan time.Time
		if all = false; len(changed) > 0 {
			again = time.After(200 * time.Millisecond)
		}
		select {
		case event := <-w.events:
			w.note(event, changed)
			for len(w.events) > 0 {
				w.note(<-w.events, changed)
			}
		case waiting = <-w.settling:
			changed[waiting.id] = true
		case <-reread.C:
			all = true
		case <-again:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (w *Watcher) note(event libvirt.Event, changed map[string]bool) {
	changed[event.UUID] = true
	w.change(func() bool {
		e := w.entries[event.UUID]
		if e != nil && event.Reset {
			e.Reset = time.Now()
			e.beginBoot(e.Reset)
		}
		return e != nil && event.Reset
	})
}

// read takes in all domains, or the changed ones. It returns those in a state that passes without an event.
func (w *Watcher) read(ctx context.Context, all bool, changed map[string]bool) (passing map[string]bool, err error) {
	s, err := state.ReadSome(ctx, w.conn.Host, func(domain libvirt.DomainName) bool { return all || changed[domain.UUID] })
	if err != nil {
		return nil, err
	}
	if w.View().Err != nil {
		progress.Note(ctx, "libvirt answers again")
	}
	passing, found := map[string]bool{}, map[string]bool{}
	w.change(func() bool {
		for _, m := range s.Machines {
			id := m.UUID()
			if found[id] = true; m.Domain.State.Passing() {
				passing[id] = true
			}
			w.entries[id] = cmp.Or(w.entries[id], new(entry))
			w.entries[id].update(m, changed[id], time.Now())
		}
		for id := range w.entries {
			if !found[id] && (all || changed[id]) {
				delete(w.entries, id)
			}
		}
		w.next.Loaded, w.next.Err = true, nil
		return true
	})
	return passing, nil
}
