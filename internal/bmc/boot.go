package bmc

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// BootWish is a change to how a machine boots. What is nil stays as it is.
type BootWish struct {
	// Override is empty for none.
	Override *spec.BootDevice
	// Either of Once and Lasting turns the override on, and neither turns it off.
	Once, Lasting    *bool
	UEFI, SecureBoot *bool
}

// NextMode is the one that a machine has at the next start by its BMC.
func NextMode(m *state.Machine) layout.BootMode {
	return cmp.Or(layout.BMCStateOf(m.Domain.Config).NextMode, layout.BootModeOf(m.Domain.Config))
}

// SetBoot changes nothing unless the whole wish can be met. An override holds for any boot, also one that the guest begins itself.
func (c *Controller) SetBoot(ctx context.Context, m *state.Machine, wish BootWish) error {
	return c.change(ctx, m, func(ctx context.Context, s *server) error {
		if err := s.chooseMode(ctx, wish); err != nil {
			return err
		}
		if wish.Override != nil || wish.Once != nil {
			s.chooseOverride(wish)
		}
		if err := s.arm(ctx); err != nil || s.Active() {
			return err
		}
		return s.switchMode(ctx)
	})
}

func (s *server) chooseOverride(wish BootWish) {
	set := &s.set
	if wish.Override != nil {
		set.Override = *wish.Override
	}
	if wish.Once == nil {
		set.Once = set.Once || !set.Lasting && set.Override != ""
	} else if set.Once, set.Lasting = *wish.Once, *wish.Lasting; !set.Once && !set.Lasting {
		set.Override = ""
	}
	set.ArmedRun, set.ArmedAt = runOf(s.Machine), time.Now().UnixMilli()
}

func (s *server) chooseMode(ctx context.Context, wish BootWish) error {
	before := NextMode(s.Machine)
	firmware, secure := before.Firmware()
	uefi := *cmp.Or(wish.UEFI, new(firmware == spec.UEFI))
	secure = *cmp.Or(wish.SecureBoot, new(secure && uefi))
	mode := map[[2]bool]layout.BootMode{{false, false}: layout.BootBIOS, {true, false}: layout.BootUEFI, {true, true}: layout.BootSecure}[[2]bool{uefi, secure}]
	if mode == before {
		return nil
	}
	arch, machine := layout.Platform(s.Build.Arch)
	switch support, err := s.Host.Node.MachineSupport(ctx, arch, machine, s.Domain.Config.Type); {
	case err != nil:
		return err
	case mode == "":
		return fault.Refused(errors.New("the boot mode is Legacy, and Secure Boot needs UEFI: set that first"))
	case !uefi && s.Build.Arch == spec.ARM64:
		return fault.Refused(errors.New("an Arm machine has no BIOS"))
	case uefi && !support.UEFI, secure && !support.SecureBoot:
		return fault.Refused(errors.New("the host has no such firmware: install ovmf there"))
	}
	if s.set.NextMode = mode; mode == layout.BootModeOf(s.Domain.Config) {
		s.set.NextMode = ""
	}
	return nil
}

// switchMode is for a machine that is off. Its UEFI variables go, since they hold the keys of the mode that it had.
func (s *server) switchMode(ctx context.Context) error {
	if s.set.NextMode == "" {
		return nil
	}
	if err := s.Host.Power.DropSavedState(ctx, s.UUID()); err != nil {
		return err
	}
	if err := hold.DropVariables(ctx, s.Host, s.Domain.Config); err != nil {
		return err
	}
	if err := s.reload(ctx); err != nil { // that has taken a while
		return err
	}
	s.set.Mode, s.set.NextMode = s.set.NextMode, ""
	return s.define(ctx)
}

// arm gives the state's boot order to the definition, and to a guest that runs.
func (s *server) arm(ctx context.Context) error {
	if err := s.define(ctx); err != nil {
		return err
	}
	return s.orderLive(ctx)
}

func (s *server) orderLive(ctx context.Context) error {
	booted, _ := layout.RecordOf(s.Domain.Live)
	if booted == nil {
		return nil
	}
	return s.Host.Domains.SetBootOrder(ctx, s.UUID(), layout.BootableAliases(s.Domain.Live, *booted), layout.BootAliases(s.Domain.Live, *booted, s.set.Override))
}

func (s *server) endOverride(ctx context.Context) error {
	s.set.Override, s.set.Once, s.set.ArmedRun, s.set.ArmedAt = "", false, 0, 0
	return s.arm(ctx)
}

// resetsSettle is how long after a reset another may still belong to the same boot. A BIOS makes a second one at once.
const resetsSettle = time.Second

// OverrideIsUsed reports that a boot which the BMC did not begin has had an override for once. reset is when the guest last did so by itself.
func OverrideIsUsed(m *state.Machine, reset time.Time) bool {
	set := layout.BMCStateOf(m.Domain.Config)
	return set.Once && set.Override != "" && IsOn(m) &&
		(runOf(m) != set.ArmedRun || reset.After(time.UnixMilli(set.ArmedAt)) && time.Since(reset) > resetsSettle)
}

// OrderMayBeStale reports a run that began with another order than it should have now, as one does that was restored from saved memory.
func OrderMayBeStale(m *state.Machine) bool {
	booted, _ := layout.RecordOf(m.Domain.Live)
	return booted != nil && !layout.BootsFirst(m.Domain.Live, *booted, layout.BMCStateOf(m.Domain.Config).Override)
}

// FollowBoot ends an override that has been used, and gives the guest the order that then holds.
func (c *Controller) FollowBoot(ctx context.Context, m *state.Machine, reset time.Time) error {
	return c.change(ctx, m, func(ctx context.Context, s *server) error {
		if OverrideIsUsed(s.Machine, reset) {
			return s.endOverride(ctx)
		}
		return s.orderLive(ctx)
	})
}
