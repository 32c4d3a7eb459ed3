package networks

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// Restart starts one of a project's own networks anew, with its present definition. Its guests run on, and
// lose a moment's traffic. If this is cut short, they stay parked until it is called again.
func Restart(ctx context.Context, host *libvirt.Host, network *libvirtxml.Network) error {
	guests, err := readRunningOn(ctx, host, network.Name)
	if err != nil {
		return err
	}
	restart := func() error {
		if err := host.Networks.Stop(ctx, network.Name); err != nil {
			return err
		}
		return host.Networks.Start(ctx, network.Name)
	}
	parking := layout.ParkingFor(network)
	if len(guests) == 0 {
		if err := restart(); err != nil || !layout.CanPark(network) {
			return err
		}
		return host.Networks.Delete(ctx, parking.Name) // an earlier call may have left it
	}
	if err = host.Networks.Define(ctx, parking); err == nil {
		err = host.Networks.Start(ctx, parking.Name)
	}
	if err == nil {
		err = replug(ctx, host, network.Name, parking.Name)
	}
	if err == nil {
		err = restart()
	}
	if err != nil { // they go back also after Ctrl-C
		var cancel context.CancelFunc
		ctx, cancel = deadline.ForCleanup(ctx)
		defer cancel()
		if host.Networks.Start(ctx, network.Name) != nil {
			return fmt.Errorf("%w\nits guests are cut off until `virtspace up` has started it", err)
		}
	}
	if backErr := replug(ctx, host, network.Name, network.Name); backErr != nil {
		return errors.Join(err, backErr)
	}
	return errors.Join(err, host.Networks.Delete(ctx, parking.Name))
}

func replug(ctx context.Context, host *libvirt.Host, network, target string) error {
	s := new(state.Survey)
	if err := s.ReadDomains(ctx, host); err != nil {
		return err
	}
	for _, domain := range s.Domains {
		for _, nic := range layout.Replugged(domain.Live, network, target) {
			err := libvirt.IgnoreNotFound(host.Domains.UpdateNIC(ctx, domain.Config.UUID, nic))
			if err == nil {
				continue
			}
			if now, _ := host.Power.StateNow(ctx, domain.Config.UUID); now != libvirt.Stopped {
				return fmt.Errorf("domain %s: %w", domain.Config.Name, err)
			}
		}
	}
	return nil
}

// Serves reports that a network has this resolver, and that no Restart of it was cut short.
func Serves(ctx context.Context, host *libvirt.Host, network *libvirt.Network, resolver layout.Resolver) (bool, error) {
	if _, err := host.Networks.Named(ctx, layout.ParkingFor(network.Config).Name); !errors.Is(err, libvirt.ErrNotFound) {
		return false, err
	}
	return layout.ResolverOf(cmp.Or(network.Live, network.Config)).Equal(resolver), nil
}
