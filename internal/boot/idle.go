package boot

import (
	"context"
	"errors"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/state"
)

var errUsed = errors.New("it is in use again")

// PutToSleep shuts a machine down so that a connection to one of its ports starts it again.
// It asks used last of all, since somebody may have logged in while it waited for the lock, or for the ports to drain.
func PutToSleep(ctx context.Context, host *libvirt.Host, m *state.Machine, used func(context.Context) bool) error {
	return lock.With(ctx, host, state.ProjectLock(m.Project), func(ctx context.Context) error {
		m, err := state.Reload(ctx, host, m)
		if err != nil || m.IdleSeconds == 0 || m.Domain.State != libvirt.Running || m.Phase != layout.PhaseComplete {
			return err
		}
		if err := host.Domains.SetMetadata(ctx, m.UUID(), string(layout.SignAsleep), layout.SignElement(time.Now())); err != nil {
			return err
		}
		stayAwake := func() error { return host.Domains.SetMetadata(ctx, m.UUID(), string(layout.SignAsleep), "") }
		switch err := ShutDownAll(ctx, host, []*state.Machine{m}, Options{unlessUsed: used}, ""); {
		case errors.Is(err, errUsed):
			return stayAwake()
		case errors.Is(err, ErrStillRunning):
			return errors.Join(err, stayAwake())
		default:
			return err
		}
	})
}

// Wake starts those of the named machines that are still asleep once it is its turn, after what they depend on.
func Wake(ctx context.Context, c *connection.Conn, project state.Project, names []string) error {
	return lock.With(ctx, c.Host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		all, err := state.AllMachines(ctx, c.Host, project)
		if err != nil {
			return err
		}
		return startChosen(ctx, c, project, state.Filter(state.Named(all, names), (*state.Machine).Asleep), all, Options{}, false)
	})
}

// NoteAwake is for a sleeping machine that something else has started, such as the host's boot.
func NoteAwake(ctx context.Context, host *libvirt.Host, m *state.Machine) error {
	return lock.With(ctx, host, state.ProjectLock(m.Project), func(ctx context.Context) error {
		m, err := state.Reload(ctx, host, m)
		if err != nil || m.Domain.State != libvirt.Running {
			return err
		}
		return EndSleep(ctx, host, m)
	})
}

// EndSleep keeps connections from starting a machine. It needs the project's lock.
func EndSleep(ctx context.Context, host *libvirt.Host, m *state.Machine) error {
	if layout.SignAsleep.In(m.Domain.Config) == "" {
		return nil
	}
	return host.Domains.SetMetadata(ctx, m.UUID(), string(layout.SignAsleep), "")
}

// drain has `virtspace serve` send a running machine no new connections, and gives the last ones a moment. undo is for a guest that runs on.
func drain(ctx context.Context, host *libvirt.Host, m *state.Machine) (undo func(), err error) {
	if len(m.Ports) == 0 {
		return func() {}, nil
	}
	undo = func() {
		ctx, cancel := deadline.ForCleanup(ctx)
		defer cancel()
		_ = host.Domains.SetLiveMetadata(ctx, m.UUID(), string(layout.SignLeaving), "") // it also loses its effect with time
	}
	if err := host.Domains.SetLiveMetadata(ctx, m.UUID(), string(layout.SignLeaving), layout.SignElement(time.Now())); err != nil {
		return undo, err
	}
	return undo, deadline.Sleep(ctx, 2*time.Second)
}
