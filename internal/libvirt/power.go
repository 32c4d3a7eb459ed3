package libvirt

import (
	"context"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"
)

// Power has the calls that start, stop, save and restore domains.
type Power struct{ host *Host }

// State is a domain's power state.
type State string

// The power states.
const (
	Running   State = "running"
	Stopped   State = "stopped"
	Paused    State = "paused"
	Suspended State = "suspended"
	Crashed   State = "crashed"
	// DiskError is a domain that QEMU paused because a write failed.
	DiskError State = "disk-error"
	// Starting and Stopping pass by themselves, also if whoever began them has gone.
	// A start may end in any state, since it can leave the guest paused.
	Starting State = "starting"
	Stopping State = "stopping"
)

// startTimeout allows for reading or writing a guest's memory.
const startTimeout = 10 * callTimeout

func stateOf(state rpc.DomainState, reason int32) State {
	switch state {
	case rpc.DomainRunning, rpc.DomainBlocked:
		return Running
	case rpc.DomainShutoff:
		return Stopped
	case rpc.DomainShutdown:
		return Stopping
	case rpc.DomainPmsuspended:
		return Suspended
	case rpc.DomainCrashed:
		return Crashed
	case rpc.DomainPaused:
		switch rpc.DomainPausedReason(reason) {
		case rpc.DomainPausedIoerror:
			return DiskError
		case rpc.DomainPausedStartingUp:
			return Starting
		case rpc.DomainPausedShuttingDown, rpc.DomainPausedSave:
			return Stopping
		case rpc.DomainPausedSnapshot:
			return Running // only a running guest is paused for this reason, and libvirt itself resumes it
		default:
		}
	default:
	}
	return Paused
}

// Passing reports a state that libvirt is about to leave.
func (s State) Passing() bool { return s == Starting || s == Stopping }

// untilSettled reads again for as long as the state is passing, or has been for startTimeout.
func untilSettled(ctx context.Context, read func() (State, error)) (State, error) {
	for began := time.Now(); ; {
		state, err := read()
		if err != nil || !state.Passing() || time.Since(began) > startTimeout {
			return state, err
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return state, err
		}
	}
}

// StateNow reads a domain's power state, which may be a passing one.
func (p *Power) StateNow(ctx context.Context, id string) (state State, err error) {
	err = p.host.call(ctx, "read the domain's state", func(l *rpc.Libvirt) error {
		code, reason, err := l.DomainGetState(domainRef(id), 0)
		state = stateOf(rpc.DomainState(code), reason)
		return err
	})
	return state, err
}

// State waits for the outcome of a start or a stop that is under way.
func (p *Power) State(ctx context.Context, id string) (State, error) {
	return untilSettled(ctx, func() (State, error) { return p.StateNow(ctx, id) })
}

// Start makes a domain run, from whatever state it is in.
func (p *Power) Start(ctx context.Context, id string) error {
	const mostTries = 3
	for try := 1; ; try++ {
		state, err := p.State(ctx, id)
		if err != nil || state == Running {
			return err
		}
		err = p.host.callWithin(ctx, startTimeout, "start the domain", func(l *rpc.Libvirt) error { return startFrom(l, domainRef(id), state) })
		if err == nil || try == mostTries {
			return err
		}
		// Another client's call, maybe a killed one's, may have come first.
		if now, readErr := p.StateNow(ctx, id); readErr != nil || now == state {
			return err
		}
	}
}

func startFrom(l *rpc.Libvirt, ref rpc.Domain, state State) error {
	switch state {
	case Paused, DiskError:
		return l.DomainResume(ref)
	case Suspended:
		return l.DomainPmWakeup(ref, 0)
	case Crashed:
		if err := l.DomainDestroy(ref); err != nil {
			return err
		}
	default:
	}
	return l.DomainCreate(ref)
}

// StartPaused starts a stopped domain's QEMU, and leaves it to Start to run the guest.
func (p *Power) StartPaused(ctx context.Context, id string) error {
	return p.host.callWithin(ctx, startTimeout, "start the domain", func(l *rpc.Libvirt) error {
		_, err := l.DomainCreateWithFlags(domainRef(id), uint32(rpc.DomainStartPaused))
		return err
	})
}

// PressButton asks a guest to shut down, and does not wait.
func (p *Power) PressButton(ctx context.Context, id string) error {
	return p.host.call(ctx, "shut the domain down", func(l *rpc.Libvirt) error {
		return unlessInactive(l.DomainShutdown(domainRef(id)))
	})
}

// Reboot asks a guest to shut down, and has it boot again once it has. It does not wait.
func (p *Power) Reboot(ctx context.Context, id string) error {
	return p.host.call(ctx, "reboot the domain", func(l *rpc.Libvirt) error { return l.DomainReboot(domainRef(id), rpc.DomainRebootAcpiPowerBtn) })
}

// Cut ends a domain at once. One that is not running is left as it is.
func (p *Power) Cut(ctx context.Context, id string) error {
	return IgnoreNotFound(p.host.call(ctx, "power the domain off", func(l *rpc.Libvirt) error {
		return unlessInactive(l.DomainDestroy(domainRef(id)))
	}))
}

// Interrupt sends a running guest a non-maskable interrupt.
func (p *Power) Interrupt(ctx context.Context, id string) error {
	return p.host.call(ctx, "send an NMI", func(l *rpc.Libvirt) error { return l.DomainInjectNmi(domainRef(id), 0) })
}

// Pause stops a domain's CPUs, if it runs.
func (p *Power) Pause(ctx context.Context, id string) error {
	return unlessInactive(p.host.call(ctx, "pause the domain", func(l *rpc.Libvirt) error { return l.DomainSuspend(domainRef(id)) }))
}

// DropSavedState discards the memory that `virsh managedsave` put aside, so
// that the next start is a boot.
func (p *Power) DropSavedState(ctx context.Context, id string) error {
	if saved, err := p.HasSavedState(ctx, id); err != nil || !saved {
		return err
	}
	return p.host.call(ctx, "discard the saved state", func(l *rpc.Libvirt) error { return l.DomainManagedSaveRemove(domainRef(id), 0) })
}

// HasSavedState reports whether the next start resumes saved memory.
func (p *Power) HasSavedState(ctx context.Context, id string) (saved bool, err error) {
	err = p.host.call(ctx, "look for saved state", func(l *rpc.Libvirt) error {
		answer, err := l.DomainHasManagedSaveImage(domainRef(id), 0)
		saved = answer != 0
		return err
	})
	return saved, err
}

// WithSavedState returns the UUIDs of all domains whose next start resumes saved memory.
func (p *Power) WithSavedState(ctx context.Context) (ids map[string]bool, err error) {
	err = p.host.call(ctx, "look for saved state", func(l *rpc.Libvirt) error {
		refs, _, err := l.ConnectListAllDomains(1, rpc.ConnectListDomainsManagedsave)
		ids = map[string]bool{}
		for _, ref := range refs {
			ids[uuid.UUID(ref.UUID).String()] = true
		}
		return err
	})
	return ids, err
}

func unlessInactive(err error) error {
	if hasCode(err, rpc.ErrOperationInvalid) {
		return nil
	}
	return err
}
