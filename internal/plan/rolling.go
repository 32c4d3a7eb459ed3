package plan

import (
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// WaveSize is how many of an entry's machines restart at a time. Three or five that need a quorum keep it.
func WaveSize(machines int) int { return min(max(machines/4, 1), 10) }

// canWait reports a restart that need not come first, since the guest works on as it is until then.
func (setup *Setup) canWait() bool {
	return setup.Restart && !setup.stopped && !setup.urgent && setup.Have.Domain.State == libvirt.Running &&
		layout.KeepsAddresses(setup.Have.Domain.Live, setup.Want.Record)
}

// planWaves leaves only the first few restarts of each entry with the rest of the work.
func (p *planner) planWaves() {
	for _, group := range p.Manifest.Workspaces {
		members := slices.DeleteFunc(slices.Clone(p.setups), func(setup *Setup) bool { return setup.Want.Record.Group != group.Name })
		size, first := WaveSize(len(group.Hosts)), 0
		// Those that an earlier command has restarted must be ready first, or each new try would break more.
		if slices.ContainsFunc(members, func(setup *Setup) bool { return !setup.Restart && !setup.Create && !setup.stopped }) {
			first = 1
		}
		rolling := slices.DeleteFunc(members, func(setup *Setup) bool { return !setup.canWait() })
		for place, setup := range rolling {
			setup.wave = first + place/size
		}
		switch {
		case len(rolling) <= size:
		case group.Agent.Disabled && !slices.ContainsFunc(rolling, func(setup *Setup) bool { return p.found.Probed[setup.Have.Name] }):
			p.note(fmt.Sprintf("the machines of %s restart %d at a time; neither an agent nor an installed_probe answers, so the next follows once it runs", group.Name, size))
		default:
			p.note(fmt.Sprintf("the machines of %s restart %d at a time, and each must be ready before the next", group.Name, size))
		}
	}
}

func (p *planner) inWave(wave int) []*Setup {
	return slices.DeleteFunc(slices.Clone(p.setups), func(setup *Setup) bool { return setup.wave != wave })
}

// laterWaves follow the first Start.
func (p *planner) laterWaves(first *Start) (ops []Op) {
	for wave := 1; len(p.inWave(wave)) > 0; wave++ {
		first.Awaited, first.Installed = true, p.found.Probed
		start := Start{Leased: first.Leased, Installed: p.found.Probed, Awaited: len(p.inWave(wave+1)) > 0}
		var machines []*state.Machine
		for _, setup := range p.inWave(wave) {
			machines = append(machines, setup.Have)
			start.Machines = append(start.Machines, &state.Machine{Record: setup.Want.Record, Domain: setup.Have.Domain})
		}
		ops = append(ops, Wave{ShutDownAll{Machines: machines}, SetUp{p.inWave(wave)}, start})
	}
	return ops
}
