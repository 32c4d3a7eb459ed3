package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// DefaultStopTimeout is how long a guest may take to shut down before a command gives up.
const DefaultStopTimeout = 2 * time.Minute

// ShutDownAll reports each machine as done with result, unless that is empty.
func ShutDownAll(ctx context.Context, host *libvirt.Host, machines []*state.Machine, options Options, result string) error {
	return schedule.EachMachine(ctx, machines, schedule.DependentsFirst, cmp.Or(options.Parallel, schedule.DefaultParallel), func(ctx context.Context, m *state.Machine) error {
		if !m.Domain.Persistent { // it would vanish
			if err := store.MarkPhase(ctx, host, m, m.Phase); err != nil {
				return err
			}
		}
		err := ShutDown(ctx, host, m, options)
		if err == nil && result != "" {
			progress.Done(ctx, m.Name, result)
		}
		return err
	})
}

// ShutDownOrNone is for work that cannot go on unless all are stopped. If one is not, it starts the others again.
func ShutDownOrNone(ctx context.Context, host *libvirt.Host, machines []*state.Machine, options Options) error {
	err := ShutDownAll(ctx, host, machines, options, "")
	if errors.As(err, new(stillRunningError)) && ctx.Err() == nil {
		for _, m := range state.Filter(machines, func(m *state.Machine) bool { return m.Domain.State == libvirt.Running }) {
			if err := host.Power.Start(ctx, m.UUID()); err != nil {
				progress.Warn(ctx, m.Name, "it stays stopped: "+err.Error())
			}
		}
	}
	return err
}

// stillRunningError is a guest whose power was not cut, since that could lose what it has yet to write.
type stillRunningError struct{ why string }

func (e stillRunningError) Error() string {
	return e.why + "\nfix: give it more time or mend it; --force, as in `virtspace stop --force`, cuts its power and loses what it has not written"
}

// ShutDown presses the power button until the guest is off. It cuts the power only as options allow.
func ShutDown(ctx context.Context, host *libvirt.Host, m *state.Machine, options Options) error {
	id, timeout := m.UUID(), options.StopTimeout
	readState := host.Power.State
	if timeout < 0 { // a start that hangs must not hold this up
		readState = host.Power.StateNow
	}
	power, err := readState(ctx, id)
	if err != nil {
		return err
	}
	if power == libvirt.Stopped {
		// Saved memory holds writes that the disk lacks, and would come back at the next start.
		if saved, err := host.Power.HasSavedState(ctx, id); err != nil || !saved {
			return err
		}
	}
	progress.Stage(ctx, m.Name, "shutting down")
	if power == libvirt.DiskError && !options.Force && timeout >= 0 {
		return stillRunningError{"the guest is paused with writes that its full disk could not take, and is left so"}
	}
	if power == libvirt.Crashed || power == libvirt.DiskError || timeout < 0 {
		return errors.Join(host.Power.Cut(ctx, id), host.Power.DropSavedState(ctx, id))
	}
	if power != libvirt.Running {
		if err := host.Power.Start(ctx, id); err != nil {
			return err
		}
	}
	undrain, err := drain(ctx, host, m)
	defer undrain()
	if err != nil {
		return err
	}
	if options.unlessUsed != nil && options.unlessUsed(ctx) {
		return errUsed
	}
	timeout = cmp.Or(timeout, DefaultStopTimeout)
	var pressed time.Time
	for began := time.Now(); pressed.IsZero() || time.Since(began) < timeout; {
		// A guest that is still booting misses the button.
		if time.Since(pressed) > 2*time.Second {
			if err := host.Power.PressButton(ctx, id); err != nil {
				return err
			}
			pressed = time.Now()
		}
		if err := deadline.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		if power, err := host.Power.State(ctx, id); err != nil || power == libvirt.Stopped {
			return err
		}
	}
	if !options.Force {
		return stillRunningError{fmt.Sprintf("the guest did not shut down in %s, and is left running", timeout.Round(time.Millisecond))}
	}
	progress.Warn(ctx, m.Name, fmt.Sprintf("the guest did not shut down in %s, so its power is forced off", timeout))
	return host.Power.Cut(ctx, id)
}

// ErrStillRunning is matched by the error for a guest that did not shut down, and whose power was not cut.
var ErrStillRunning = errors.New("the guest is left running")

func (stillRunningError) Is(target error) bool {
	return target == ErrStillRunning || target == fault.ErrRefused
}
