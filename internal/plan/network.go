package plan

import (
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// networkPlanner decides what is done to one of the project's own networks, once the machines are planned.
type networkPlanner struct {
	*planner
	// Either of have and want may be nil.
	have *libvirt.Network
	want *libvirtxml.Network
	// fresh marks a network that has yet to prove that its subnet is free.
	fresh, define, restart, start, remove bool
	// edits are for the running network's entries.
	edits []layout.EntryEdit
}

func (n *networkPlanner) busy() bool {
	return n.fresh || n.define || n.restart || n.start || n.remove || len(n.edits) > 0
}

func (p *planner) planNetworks() error {
	p.borrowing = p.planBorrowed()
	for _, want := range p.layout.Networks {
		p.networks = append(p.networks, &networkPlanner{planner: p, have: p.Survey.Network(want.Name), want: want})
	}
	for _, have := range p.Survey.OwnNetworks(p.Name) {
		if !slices.ContainsFunc(p.networks, func(n *networkPlanner) bool { return n.have == have }) {
			p.networks = append(p.networks, &networkPlanner{planner: p, have: have})
		}
	}
	for _, n := range p.networks {
		if err := n.plan(); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) changesNetworks() bool {
	return slices.ContainsFunc(p.networks, (*networkPlanner).busy) || len(p.borrowing.start)+len(p.borrowing.unregister)+len(p.borrowing.register) > 0
}

func (n *networkPlanner) plan() error {
	switch {
	case n.want == nil:
		if n.remove = len(n.stayingOn(n.have.Config.Name)) == 0; n.remove {
			n.show(Step{Resource: ResourceNetwork, Name: n.have.Config.Name, Action: ActionDelete, Detail: "nothing is on it any more"})
		}
		return nil
	case n.have == nil || n.have.Live == nil && len(n.Existing) == 0:
		n.fresh = true
		n.show(Step{Resource: ResourceNetwork, Name: n.want.Name, Action: ActionCreate, Detail: layout.SubnetsText(n.want)})
		n.planRelink()
		return nil
	}
	return n.planUpdate()
}

// mayMove reports that another subnet would do as well for a fresh network.
func (n *networkPlanner) mayMove() bool {
	return !n.Manifest.NetworkOf(spec.NIC{Joins: layout.DeclaredAs(n.want)}).CIDR.IsValid() &&
		!slices.ContainsFunc(n.Existing, func(m *state.Machine) bool { return state.UsesNetwork(m.Domain.Config, n.want.Name) })
}

// stayingOn lists the domains that are still on a network once the plan is carried out.
func (n *networkPlanner) stayingOn(network string) []*libvirt.Domain {
	n.askedOfOthers = true
	leaving := map[*libvirt.Domain]bool{}
	for _, m := range n.Leaving {
		leaving[m.Domain] = true
	}
	for _, setup := range n.setups {
		if !setup.Create && !setup.Want.Unchangeable && (setup.Restart || !state.UsesNetwork(setup.Have.Domain.Live, network)) {
			leaving[setup.Have.Domain] = !state.UsesNetwork(layout.Patch(setup.Have.Domain.Config, setup.Want.Domain), network)
		}
	}
	return slices.DeleteFunc(n.Survey.DomainsOn(network), func(d *libvirt.Domain) bool { return leaving[d] })
}

// runningOn splits the running domains on a network into those that this plan may restart, and the rest.
func (n *networkPlanner) runningOn(network string) (setups []*Setup, others []string) {
	for _, domain := range n.Survey.Domains {
		if !state.UsesNetwork(domain.Live, network) || slices.ContainsFunc(n.Leaving, func(m *state.Machine) bool { return m.Domain == domain }) {
			continue
		}
		if at := slices.IndexFunc(n.setups, func(setup *Setup) bool { return setup.Have != nil && setup.Have.Domain == domain }); at >= 0 {
			setups = append(setups, n.setups[at])
		} else {
			others = append(others, domain.Config.Name)
		}
	}
	return setups, others
}

// planRelink covers guests whose network was stopped under them: only a start plugs them in again.
func (n *networkPlanner) planRelink() {
	setups, _ := n.runningOn(n.want.Name)
	for _, setup := range setups {
		change := Change{Change: layout.Change{Field: "network link", From: "lost", To: "connected", Effect: layout.EffectRestart}}
		if setup.Restart, setup.urgent = setup.Restart || n.Restart, true; !setup.Restart {
			// Once the network runs again, nothing would show that the link is lost.
			change.WaitsFor = "--restart"
			n.Refusal = fault.Refused(fmt.Errorf("network %s was stopped while %s ran on it, and only a restart connects that again: run `virtspace up --restart`",
				n.want.Name, setup.Have.Name))
		}
		setup.changes = append(setup.changes, change)
	}
}

func (n *networkPlanner) planUpdate() error {
	step := Step{Resource: ResourceNetwork, Name: n.want.Name, Action: ActionUpdate}
	wanted, saved := layout.EntriesOf(n.want), layout.EntriesOf(n.have.Config)
	changes := layout.CompareNetworks(n.have.Config, n.want)
	entries := layout.CompareEntries(layout.Without(saved, wanted), layout.Without(wanted, saved))
	n.define = len(changes)+len(entries) > 0 || !n.have.Autostart
	waitsFor := ""
	switch {
	case slices.ContainsFunc(n.Existing, func(m *state.Machine) bool { return layout.IsParked(m.Domain.Live, n.want.Name) }):
		n.restart, changes = true, append(changes, layout.Change{Field: "interrupted restart", To: "finished", Effect: layout.EffectLive})
	case n.have.Live == nil:
		n.start = true
		n.planRelink()
	default:
		running := layout.EntriesOf(n.have.Live)
		if wanted = n.withoutLeasedNames(n.have.Live, wanted); n.found.LeakyUpdates {
			wanted = slices.Concat(wanted, layout.LingeringNames(n.have.Live, wanted)) // they go with the network
		}
		if live := layout.CompareEntries(layout.Without(running, wanted), layout.Without(wanted, running)); len(live) > 0 {
			entries, n.edits = live, layout.EntryEdits(running, wanted)
			n.restartRatherThanLeak()
		}
		if live := layout.CompareNetworks(n.have.Live, n.want); len(live) > 0 {
			changes = live
			if err := n.planRestart(live); err != nil {
				return err
			}
			if !n.restart {
				waitsFor = "--restart"
			}
		}
	}
	for _, change := range changes {
		step.Changes = append(step.Changes, Change{change, waitsFor})
	}
	for _, change := range entries {
		step.Changes = append(step.Changes, Change{Change: change})
	}
	if !n.have.Autostart {
		step.Changes = append(step.Changes, AutostartChange(true))
	}
	if step.Restart = n.restart; len(step.Changes) > 0 {
		n.show(step)
	} else if n.start {
		step.Action = ActionStart
		n.show(step)
	}
	return nil
}

// planRestart leaves the guests running, unless they must learn of a new domain. One whose address changes restarts for that.
func (n *networkPlanner) planRestart(changes []layout.Change) error {
	n.askedOfOthers = true
	setups, others := n.runningOn(n.want.Name)
	switch {
	case len(others) > 0 && n.Restart:
		return fmt.Errorf("network %s must restart, which would cut off %s: stop that first, or run `up --restart` for all workspaces", n.want.Name, others[0])
	case len(setups)+len(others) == 0, n.Restart:
		n.restart = true
		for _, setup := range setups {
			setup.Restart = setup.Restart || slices.ContainsFunc(changes, func(c layout.Change) bool { return c.Field == layout.FieldDomain })
		}
	default:
		if at := slices.IndexFunc(changes, func(c layout.Change) bool { return slices.Contains([]string{"cidr", "cidr6", "dhcp"}, c.Field) }); at >= 0 {
			return fmt.Errorf("%s.%s changes from %s to %s, which moves every address, while workspaces run: use `virtspace up --restart`",
				spec.Network{Name: layout.DeclaredAs(n.want)}.Key(), changes[at].Field, changes[at].From, changes[at].To)
		}
	}
	return nil
}

// withoutLeasedNames leaves a new machine's name to its reservation, where an update of a DNS host would leak firewall rules.
func (p *planner) withoutLeasedNames(network *libvirtxml.Network, want []layout.Entry) []layout.Entry {
	if !p.found.LeakyUpdates {
		return want
	}
	return layout.WithoutLeasedNames(network, want, layout.StaticAddresses(p.Manifest))
}

// restartRatherThanLeak changes the DNS hosts of a network that nothing runs on by restarting it, where an update would leak firewall rules.
func (n *networkPlanner) restartRatherThanLeak() {
	setups, others := n.runningOn(n.want.Name)
	n.restart = n.found.LeakyUpdates && len(setups)+len(others) == 0 &&
		slices.ContainsFunc(n.edits, func(edit layout.EntryEdit) bool { return edit.MAC == "" })
	n.askedOfOthers = n.askedOfOthers || n.restart
}

func (n *networkPlanner) order(start *Start) {
	if n.define {
		n.do(DefineNetwork{Network: n.want})
	}
	switch {
	case n.restart:
		n.do(RestartNetwork{Network: n.want})
	case n.start:
		n.do(StartNetwork{Name: n.want.Name})
	case len(n.edits) > 0 && n.onlyAdds(start.Clones):
		start.Gate, start.Early = append(start.Gate, EditEntries{Network: n.want.Name, Edits: n.edits}), nil
		for _, setup := range n.setups {
			if setup.Create && len(setup.Want.Record.DependsOn) == 0 {
				start.Early = append(start.Early, setup.Want.Record)
			}
		}
	case len(n.edits) > 0:
		n.do(EditEntries{Network: n.want.Name, Edits: n.edits})
	}
}

func (p *planner) defineFilters() {
	for _, six := range []bool{false, true} {
		if slices.ContainsFunc(p.Manifest.AllNetworks(), func(n spec.Network) bool { return n.InternetOnly && (n.IPv6 || !six) }) {
			p.do(DefineFilter{IPv6: six})
		}
	}
}
