package plan

import (
	"cmp"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
)

// borrowing is the work on others' networks.
type borrowing struct {
	// start names those to start; unregister and register are entries on them.
	start                []string
	unregister, register []layout.Entry
}

func (p *planner) planBorrowed() (b borrowing) {
	var recorded, wanted []layout.Entry
	for _, m := range p.Existing {
		if recorded = append(recorded, m.Entries...); !p.Selected[m.Name] {
			wanted = append(wanted, m.Entries...)
		}
	}
	own := p.Survey.OwnNetworks(p.Name)
	for _, m := range p.layout.Machines {
		wanted = append(wanted, m.Record.Entries...)
		for _, nic := range m.Record.NICs {
			network := p.Survey.Network(nic.Network)
			if network != nil && !slices.Contains(own, network) && network.Live == nil && !p.NoStart && !slices.Contains(b.start, nic.Network) {
				b.start = append(b.start, nic.Network)
				p.show(Step{Resource: ResourceNetwork, Name: nic.Network, Action: ActionStart})
			}
		}
	}
	for _, network := range p.Survey.Networks {
		elsewhere := func(e layout.Entry) bool { return e.Network != network.Config.Name }
		stale := layout.Distinct(slices.DeleteFunc(layout.Without(recorded, wanted), elsewhere))
		needed := p.withoutLeasedNames(cmp.Or(network.Live, network.Config), layout.Distinct(slices.DeleteFunc(slices.Clone(wanted), elsewhere)))
		missing := layout.Without(needed, layout.EntriesOf(network.Config))
		if network.Live != nil {
			missing = layout.Distinct(append(missing, layout.Without(needed, layout.EntriesOf(network.Live))...))
		}
		if len(stale)+len(missing) == 0 {
			continue
		}
		b.unregister, b.register = append(b.unregister, stale...), append(b.register, missing...)
		step := Step{Resource: ResourceNetwork, Name: network.Config.Name, Action: ActionUpdate}
		for _, change := range layout.CompareEntries(stale, missing) {
			step.Changes = append(step.Changes, Change{Change: change})
		}
		p.show(step)
	}
	return b
}
