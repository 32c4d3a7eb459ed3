package networks

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// updateEntries makes an edit that is due to both the definition and the running network in one call.
func updateEntries(ctx context.Context, host *libvirt.Host, name string, config, live []layout.EntryEdit) error {
	edits := layout.MergeEdits(config, live)
	updates := make([]libvirt.EntryUpdate, len(edits))
	for i, edit := range edits {
		updates[i] = libvirt.EntryUpdate{Delete: edit.Remove, Config: slices.Contains(config, edit), Live: slices.Contains(live, edit)}
		updates[i].DHCP, updates[i].DNS = edit.XML()
	}
	if done, err := host.Networks.Update(ctx, name, updates); err != nil {
		return fmt.Errorf("entry (%s): %w", edits[done].Entry, err)
	}
	return nil
}

// setRegistered adds or removes entries on others' networks, and touches no other entry.
func setRegistered(ctx context.Context, host *libvirt.Host, entries []layout.Entry, present bool) error {
	byNetwork := map[string][]layout.Entry{}
	for _, entry := range layout.Distinct(slices.Clone(entries)) {
		byNetwork[entry.Network] = append(byNetwork[entry.Network], entry)
	}
	for name, ours := range byNetwork {
		if err := setRegisteredOn(ctx, host, name, ours, present); err != nil {
			return err
		}
	}
	return nil
}

func setRegisteredOn(ctx context.Context, host *libvirt.Host, name string, ours []layout.Entry, present bool) error {
	network, err := host.Networks.Named(ctx, name)
	if err != nil {
		return libvirt.IgnoreNotFound(err)
	}
	editsOf := func(definition *libvirtxml.Network) []layout.EntryEdit {
		have := layout.EntriesOf(definition)
		if present {
			return layout.EntryEdits(have, slices.Concat(have, ours))
		}
		return layout.EntryEdits(have, layout.Without(have, ours))
	}
	var config, live []layout.EntryEdit
	if network.Persistent {
		config = editsOf(network.Config)
	}
	if network.Live != nil {
		live = editsOf(network.Live)
	}
	return updateEntries(ctx, host, name, config, live)
}

// RequireEntries refuses to start a guest that one of the project's running networks would
// give no address, as after an `up` that was cut short.
func RequireEntries(ctx context.Context, host *libvirt.Host, project state.Project, machines []*state.Machine) error {
	all, err := host.Networks.List(ctx)
	for _, network := range (&state.Survey{Networks: all}).OwnNetworks(project.Name) {
		if network.Live != nil {
			err = cmp.Or(err, requireEntriesOn(network, machines))
		}
	}
	return err
}

func requireEntriesOn(network *libvirt.Network, machines []*state.Machine) error {
	macsOf := func(network *libvirtxml.Network) map[string]bool {
		macs := map[string]bool{}
		for _, entry := range layout.EntriesOf(network) {
			macs[entry.MAC] = true
		}
		return macs
	}
	defined, served := macsOf(network.Config), macsOf(network.Live)
	for _, m := range machines {
		if m.Domain.State != libvirt.Running && slices.ContainsFunc(m.NICs, func(nic layout.NIC) bool { return defined[nic.MAC] && !served[nic.MAC] }) {
			return fmt.Errorf("workspace %s would get no address: network %s runs without its DHCP entry\nfix: `virtspace up` adds it", m.Name, network.Config.Name)
		}
	}
	return nil
}

// EditLive edits the entries of a running network, and not its definition.
func EditLive(ctx context.Context, host *libvirt.Host, name string, edits []layout.EntryEdit) error {
	return updateEntries(ctx, host, name, nil, edits)
}

// Withdraw takes machines' entries out of one of the project's own networks.
func Withdraw(ctx context.Context, host *libvirt.Host, name string, records []layout.Record) error {
	network, err := host.Networks.Named(ctx, name)
	if err != nil {
		return libvirt.IgnoreNotFound(err)
	}
	remaining := func(definition *libvirtxml.Network) []layout.Entry {
		entries := layout.EntriesOf(definition)
		for _, record := range records {
			entries = layout.WithoutMachine(entries, record)
		}
		return entries
	}
	// Unlike an update, a new definition never costs a running network its firewall's records.
	if want := remaining(network.Config); network.Persistent && !slices.Equal(layout.EntriesOf(network.Config), want) {
		if err := host.Networks.Define(ctx, layout.WithEntries(network.Config, want)); err != nil {
			return err
		}
	}
	if network.Live == nil {
		return nil
	}
	want := remaining(network.Live)
	leaks, err := host.Networks.UpdatesLeakRules(ctx)
	if err != nil {
		return err
	}
	if leaks {
		want = append(want, layout.LingeringNames(network.Live, want)...)
	}
	return EditLive(ctx, host, name, layout.EntryEdits(layout.EntriesOf(network.Live), want))
}

// Register adds entries to networks in `use:`. Where an update of a DNS host
// would leak firewall rules, it leaves a machine's name to its reservation.
func Register(ctx context.Context, host *libvirt.Host, entries []layout.Entry, manifest *spec.Manifest) error {
	if len(entries) == 0 {
		return nil
	}
	leaks, err := host.Networks.UpdatesLeakRules(ctx)
	if err != nil {
		return err
	}
	if leaks {
		all, err := host.Networks.List(ctx)
		if err != nil {
			return err
		}
		var needed []layout.Entry
		for _, network := range all {
			on := slices.DeleteFunc(slices.Clone(entries), func(e layout.Entry) bool { return e.Network != network.Config.Name })
			needed = append(needed, layout.WithoutLeasedNames(cmp.Or(network.Live, network.Config), on, layout.StaticAddresses(manifest))...)
		}
		entries = needed
	}
	return setRegistered(ctx, host, entries, true)
}

// Unregister takes entries off others' networks.
func Unregister(ctx context.Context, host *libvirt.Host, entries []layout.Entry) error {
	return setRegistered(ctx, host, entries, false)
}

// Replace puts want in the place of had, in a network's definition and under its running guests. static is as from layout.StaticAddresses.
// A resolver that is not nil replaces the network's, for which that may restart.
func Replace(ctx context.Context, host *libvirt.Host, name string, had, want []layout.Entry, static map[string]bool, resolver *layout.Resolver) error {
	network, err := host.Networks.Named(ctx, name)
	if err != nil {
		return err
	}
	definition := layout.WithEntries(network.Config, layout.Replacing(network.Config, had, want))
	if resolver != nil {
		if !layout.CanPark(definition) {
			return fmt.Errorf("network %s is not an export's, so it cannot restart under its guests: give its forwarders and options to libvirt_network", name)
		}
		resolver.Into(definition)
		if serves, err := Serves(ctx, host, network, *resolver); err != nil {
			return err
		} else if !serves {
			if err := host.Networks.Define(ctx, definition); err != nil {
				return err
			}
			return Restart(ctx, host, definition)
		}
	}
	if err := host.Networks.Define(ctx, definition); err != nil || network.Live == nil {
		return err
	}
	guests, err := readRunningOn(ctx, host, name)
	if err != nil {
		return err
	}
	if len(guests) == 0 { // libvirt rebuilds its firewall for each edit
		return Restart(ctx, host, definition)
	}
	leaks, err := host.Networks.UpdatesLeakRules(ctx)
	if err != nil {
		return err
	}
	if want = layout.Replacing(network.Live, had, want); leaks {
		want = layout.WithoutLeasedNames(network.Live, want, static)
		want = slices.Concat(want, layout.LingeringNames(network.Live, want))
	}
	return EditLive(ctx, host, name, layout.EntryEdits(layout.EntriesOf(network.Live), want))
}
