// Package networks changes networks: their definitions, DHCP and DNS entries, and leases.
package networks

import (
	"context"
	"errors"
	"fmt"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// SubnetTakenError is a new network whose subnet somebody else got first.
type SubnetTakenError struct{ error }

// Create leaves nothing behind if the subnet is taken. Two projects that
// want one subnet at the same moment both see the other here, and both give way.
func Create(ctx context.Context, host *libvirt.Host, network *libvirtxml.Network) error {
	if err := host.Networks.Define(ctx, network); err != nil {
		return err
	}
	networks, err := host.Networks.List(ctx)
	if err != nil {
		return err
	}
	conflict := layout.SubnetConflict(network, (&state.Survey{Networks: networks}).NetworkDefinitions(), nil)
	if conflict == nil {
		if err = host.Networks.Start(ctx, network.Name); errors.Is(err, libvirt.ErrSubnetInUse) {
			conflict = fmt.Errorf("subnet %s is in use on the host: change network.cidr, or leave it out to have a free one chosen: %w", layout.SubnetsText(network), err)
		}
	}
	if conflict != nil {
		err = SubnetTakenError{conflict}
	}
	if err != nil && ctx.Err() == nil {
		if removeErr := host.Networks.Delete(ctx, network.Name); removeErr != nil {
			return removeErr
		}
	}
	return err
}

// StartFor starts the networks that the machines are on.
func StartFor(ctx context.Context, host *libvirt.Host, machines []*state.Machine) error {
	started := map[string]bool{"": true}
	for _, m := range machines {
		for _, nic := range m.NICs {
			if started[nic.Network] {
				continue
			}
			started[nic.Network] = true
			if err := host.Networks.Start(ctx, nic.Network); err != nil {
				return fmt.Errorf("%w\nfix: `virtspace up` makes what is missing", err)
			}
		}
	}
	return nil
}
