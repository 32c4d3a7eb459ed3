// Package bmc does to a machine what a server's management controller does: its power, its next boot and its virtual media.
//
// It takes no project's lock. `up` holds that until its guests are ready, and one of those may be an installer that drives the others.
package bmc

import (
	"context"
	"errors"
	"sync"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
)

// Controller is the BMC of any machine on one host. Its errors match fault.ErrRefused if the request is to blame, and fault.ErrNotReady if the moment is.
type Controller struct {
	conn  *connection.Conn
	media image.MediaRules
	// downloads has a slot for each that may be under way.
	downloads chan struct{}

	mu    sync.Mutex
	turns map[string]*turns
}

// turns are one machine's. Fetching media takes long, and must not hold its power up.
type turns struct{ change, media sync.Mutex }

// New returns a controller that fetches media by these rules.
func New(c *connection.Conn, media image.MediaRules) *Controller {
	return &Controller{conn: c, media: media, downloads: make(chan struct{}, 4), turns: map[string]*turns{}}
}

func (c *Controller) turnsOf(m *state.Machine) *turns {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turns[m.BMCName()] == nil {
		c.turns[m.BMCName()] = new(turns)
	}
	return c.turns[m.BMCName()]
}

// server is a machine as it is now, for one change.
type server struct {
	*connection.Conn
	*state.Machine
	set layout.BMCState
}

// change finishes its work also if the client goes away, since half of it would leave the guest paused.
func (c *Controller) change(ctx context.Context, m *state.Machine, work func(context.Context, *server) error) error {
	turn := &c.turnsOf(m).change
	turn.Lock()
	defer turn.Unlock()
	s := &server{Conn: c.conn, Machine: m}
	if err := s.reload(ctx); err != nil {
		return err
	}
	return work(context.WithoutCancel(ctx), s)
}

// reload fails once a command has begun to remove the machine, or its BMC.
func (s *server) reload(ctx context.Context) error {
	m, err := state.Reload(ctx, s.Host, s.Machine)
	if err != nil {
		return err
	}
	if s.Machine, s.set = m, layout.BMCStateOf(m.Domain.Config); s.BMC == nil {
		return fault.NotReady(errors.New("the machine has no BMC any more"))
	}
	return s.RequireWhole()
}

// note stores a state that has no bearing on the definition.
func (s *server) note(ctx context.Context) error {
	return s.Host.Domains.SetMetadata(ctx, s.UUID(), layout.BMCNamespace, s.set.Element())
}

// define stores the state, and makes the next start follow it.
func (s *server) define(ctx context.Context) error {
	if err := s.Host.Domains.Define(ctx, layout.WithBMCState(s.Domain.Config, s.set)); err != nil {
		return err
	}
	return s.reload(ctx)
}

// IsOn is false also of a stopped machine whose disks a backup holds open, in a QEMU that must not run.
func IsOn(m *state.Machine) bool {
	booted, _ := layout.RecordOf(m.Domain.Live)
	return booted != nil
}

func runOf(m *state.Machine) int {
	if !IsOn(m) || m.Domain.Live.ID == nil {
		return -1
	}
	return *m.Domain.Live.ID
}
