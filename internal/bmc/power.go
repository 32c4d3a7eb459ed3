package bmc

import (
	"cmp"
	"context"
	"errors"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/state"
)

// Reset is what is done to a machine's power, by Redfish's name for it.
type Reset string

// Resets are those that Power knows.
var Resets = []Reset{"On", "ForceOn", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart", "PowerCycle", "PushPowerButton", "Nmi"}

// Power does not wait for a guest to act on its button.
func (c *Controller) Power(ctx context.Context, m *state.Machine, reset Reset) error {
	return c.change(ctx, m, func(ctx context.Context, s *server) error {
		power, on := s.Host.Power, IsOn(s.Machine)
		switch {
		case reset == "Nmi" && !on:
			return fault.NotReady(errors.New("the machine is off"))
		case reset == "Nmi":
			return power.Interrupt(ctx, s.UUID())
		case !s.set.HoldsPower || layout.SignAsleep.In(s.Domain.Config) != "": // a connection must not wake what was turned off
			s.set.HoldsPower = true
			if err := cmp.Or(boot.EndSleep(ctx, s.Host, s.Machine), s.note(ctx), s.reload(ctx)); err != nil {
				return err
			}
		}
		switch {
		case !on && (reset == "ForceOff" || reset == "GracefulShutdown"):
			return nil
		case !on:
			return s.start(ctx)
		case reset == "On", reset == "ForceOn":
			return power.Start(ctx, s.UUID()) // it may be paused
		case reset == "ForceOff":
			return power.Cut(ctx, s.UUID())
		case reset == "GracefulShutdown", reset == "PushPowerButton":
			return power.PressButton(ctx, s.UUID())
		case reset == "GracefulRestart" && s.set.NextMode == "":
			return power.Reboot(ctx, s.UUID())
		}
		return s.cycle(ctx, reset == "GracefulRestart")
	})
}

// cycle starts a new QEMU, which alone can have another firmware.
func (s *server) cycle(ctx context.Context, graceful bool) error {
	options := boot.Options{StopTimeout: -1}
	if graceful {
		options.StopTimeout = 0
	}
	if err := boot.ShutDown(ctx, s.Host, s.Machine, options); err != nil {
		return err
	}
	if err := s.reload(ctx); err != nil {
		return err
	}
	return s.start(ctx)
}

func (s *server) start(ctx context.Context) error {
	if s.Active() {
		return fault.NotReady(errors.New("a command is reading the machine's disks: try again when that has ended"))
	}
	if err := s.prepareStart(ctx); err != nil {
		return err
	}
	if !s.set.Once || s.set.Override == "" {
		return s.Host.Power.Start(ctx, s.UUID())
	}
	// QEMU has handed the order to the firmware before the guest's first instruction, so the override can go at once.
	if err := s.Host.Power.StartPaused(ctx, s.UUID()); err != nil {
		return err
	}
	err := s.reload(ctx)
	if err == nil {
		err = s.endOverride(ctx)
	}
	return errors.Join(err, s.Host.Power.Start(ctx, s.UUID()))
}

func (s *server) prepareStart(ctx context.Context) error {
	if s.set.Override != "" { // saved memory would not boot at all
		if err := s.Host.Power.DropSavedState(ctx, s.UUID()); err != nil {
			return err
		}
	}
	if err := s.switchMode(ctx); err != nil {
		return err
	}
	if s.DueName(s.Domain.Config) != "" {
		if err := hold.SettleName(ctx, s.Host, s.UUID()); err != nil {
			return err
		}
	}
	if err := networks.StartFor(ctx, s.Host, []*state.Machine{s.Machine}); err != nil {
		return err
	}
	return networks.FreeAddresses(ctx, s.Host, []layout.Record{s.Record})
}
