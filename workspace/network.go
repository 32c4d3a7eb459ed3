package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// errSubnetTaken is a new network whose subnet somebody else got first.
type errSubnetTaken struct{ error }

// createNetwork leaves nothing behind if the subnet is taken. Two projects that
// want one subnet at the same moment both see the other here, and both give way.
func (c *Client) createNetwork(ctx context.Context, network *libvirtxml.Network) error {
	if err := c.host.DefineNetwork(ctx, network); err != nil {
		return err
	}
	networks, err := c.host.Networks(ctx)
	if err != nil {
		return err
	}
	conflict := layout.SubnetConflict(network, (&survey{networks: networks}).networkDefinitions(), nil)
	if conflict == nil {
		if err = c.host.StartNetwork(ctx, network.Name); errors.Is(err, libvirt.ErrSubnetInUse) {
			conflict = fmt.Errorf("subnet %s is in use on the host: change network.cidr, or leave it out to have a free one chosen: %w", layout.SubnetOf(network), err)
		}
	}
	if conflict != nil {
		err = errSubnetTaken{conflict}
	}
	if err != nil && ctx.Err() == nil {
		if removeErr := c.host.DeleteNetwork(ctx, network.Name); removeErr != nil {
			return removeErr
		}
	}
	return err
}

func (c *Client) updateNetwork(ctx context.Context, n networkWork) error {
	if n.define {
		if err := c.host.DefineNetwork(ctx, n.want); err != nil {
			return err
		}
	}
	if n.restart {
		if err := c.host.StopNetwork(ctx, n.want.Name); err != nil {
			return err
		}
	}
	if n.restart || n.start {
		return c.host.StartNetwork(ctx, n.want.Name)
	}
	if n.syncLive {
		return c.syncEntries(ctx, n.have.Live, layout.EntriesOf(n.want), true)
	}
	return nil
}

// syncEntries changes the running network, or its definition, to have just these entries.
func (c *Client) syncEntries(ctx context.Context, network *libvirtxml.Network, want []layout.Entry, live bool) error {
	have := layout.EntriesOf(network)
	for _, round := range []struct {
		entries []layout.Entry
		remove  bool
	}{{layout.Without(have, want), true}, {layout.Without(want, have), false}} {
		for _, entry := range round.entries {
			update := libvirt.EntryUpdate{Delete: round.remove, Live: live}
			update.DHCP, update.DNS = entry.XML()
			if err := c.host.UpdateNetwork(ctx, network.Name, update); err != nil {
				return fmt.Errorf("entry (%s): %w", entry, err)
			}
		}
	}
	return nil
}

// editEntries applies one edit to both what a network runs with and its definition.
func (c *Client) editEntries(ctx context.Context, name string, edit func([]layout.Entry) []layout.Entry) error {
	network, err := c.host.Network(ctx, name)
	if err != nil {
		return libvirt.IgnoreNotFound(err)
	}
	if network.Persistent {
		if err := c.syncEntries(ctx, network.Config, edit(layout.EntriesOf(network.Config)), false); err != nil {
			return err
		}
	}
	if network.Live == nil {
		return nil
	}
	return c.syncEntries(ctx, network.Live, edit(layout.EntriesOf(network.Live)), true)
}

// setRegistered adds or removes entries on others' networks, and touches no other entry.
func (c *Client) setRegistered(ctx context.Context, entries []layout.Entry, present bool) error {
	byNetwork := map[string][]layout.Entry{}
	for _, entry := range distinct(slices.Clone(entries)) {
		byNetwork[entry.Network] = append(byNetwork[entry.Network], entry)
	}
	for name, ours := range byNetwork {
		err := c.editEntries(ctx, name, func(have []layout.Entry) []layout.Entry {
			if present {
				return append(have, layout.Without(ours, have)...)
			}
			return layout.Without(have, ours)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// requireEntries refuses to start a guest that the project's running network would
// give no address, as after an `up` that was cut short.
func (c *Client) requireEntries(ctx context.Context, project Project, machines []*machine) error {
	network, err := c.host.Network(ctx, layout.NetworkName(project.Name))
	if err != nil || network.Live == nil {
		return libvirt.IgnoreNotFound(err)
	}
	macsOf := func(network *libvirtxml.Network) map[string]bool {
		macs := map[string]bool{}
		for _, entry := range layout.EntriesOf(network) {
			macs[entry.MAC] = true
		}
		return macs
	}
	defined, served := macsOf(network.Config), macsOf(network.Live)
	for _, m := range machines {
		if m.domain.State != libvirt.Running && slices.ContainsFunc(m.NICs, func(nic layout.NIC) bool { return defined[nic.MAC] && !served[nic.MAC] }) {
			return fmt.Errorf("workspace %s would get no address: network %s runs without its DHCP entry\nfix: `virtspace up` adds it", m.Name, network.Config.Name)
		}
	}
	return nil
}
