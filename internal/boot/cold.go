package boot

import (
	"context"
	"errors"
	"slices"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

// Cold is the Starter that boots a machine from its disk, or resumes it.
type Cold struct {
	conn *connection.Conn
	// launched names a machine that NewCold has only just started.
	launched string
}

// NewCold returns once the gate is open. Meanwhile it starts the QEMU of first, if that is
// not nil, which takes about as long. That guest runs only once the gate is open.
func NewCold(ctx context.Context, c *connection.Conn, gate *Gate, first *layout.Record) (*Cold, error) {
	cold := &Cold{conn: c}
	if first == nil {
		return cold, gate.Wait()
	}
	progress.Stage(ctx, first.Name, "starting")
	startErr := whileStarting(ctx, c.Host, first.UUID(), func() error { return c.Host.Power.StartPaused(ctx, first.UUID()) }, gate.Begin)
	if err := gate.Wait(); err != nil {
		cleanup, cancel := deadline.ForCleanup(ctx)
		defer cancel()
		return nil, errors.Join(err, c.Host.Power.Cut(cleanup, first.UUID()))
	}
	// What failed here is tried again, and reported, with the other machines.
	if startErr == nil && c.Host.Power.Start(ctx, first.UUID()) == nil {
		cold.launched = first.Name
	}
	return cold, nil
}

// Start implements Starter.
func (c *Cold) Start(ctx context.Context, m *state.Machine, options Options) error {
	return c.start(ctx, m, options, false)
}

// AfterRestore starts a machine that a snapshot has put back. clockIsBehind says that its memory came back too.
func AfterRestore(ctx context.Context, c *connection.Conn, m *state.Machine, options Options, clockIsBehind bool) error {
	return (&Cold{conn: c}).start(ctx, m, options, clockIsBehind)
}

func (c *Cold) start(ctx context.Context, m *state.Machine, options Options, clockIsBehind bool) error {
	resumed, err := powerOn(ctx, c.conn.Host, m)
	if err != nil {
		return err
	}
	w := ready.NewWaiter(c.conn, m, options.Timeout)
	if options.Installed[m.Name] {
		w.Goal = ready.StageInstalled
	}
	w.SetClock, w.Accept = resumed || clockIsBehind, slices.Contains(options.Accept, m.Name) || slices.Contains(options.Accept, m.Group)
	if w.JustStarted = m.Domain.State != libvirt.Running || m.Name == c.launched; !options.NoWait {
		return w.Wait(ctx)
	}
	w.Nudge(ctx)
	progress.Done(ctx, m.Name, "started")
	return nil
}

// powerOn reports whether the guest carries on where it was, with a clock that stood still.
func powerOn(ctx context.Context, host *libvirt.Host, m *state.Machine) (resumed bool, err error) {
	if err := m.RequireWhole(); err != nil || m.Domain.State == libvirt.Running {
		return false, err
	}
	resumed = m.Domain.State != libvirt.Stopped && m.Domain.State != libvirt.Crashed
	if !resumed {
		if resumed, err = host.Power.HasSavedState(ctx, m.UUID()); err != nil {
			return false, err
		}
	}
	progress.Stage(ctx, m.Name, "starting")
	if definition, changed := layout.WithVideo(m.Domain.Config); changed && !resumed && m.Backend == "" {
		if err := host.Domains.Define(ctx, definition); err != nil {
			return false, err
		}
	}
	if m.DueName(m.Domain.Config) != "" {
		if err := hold.SettleName(ctx, host, m.UUID()); err != nil {
			return false, err
		}
	}
	if err := host.Power.Start(ctx, m.UUID()); err != nil {
		return false, err
	}
	return resumed, EndSleep(ctx, host, m)
}
