package plan

import (
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

func (setup *Setup) restartsRunning() bool {
	return setup.Restart && !setup.stopped && setup.Have.Domain.State == libvirt.Running
}

// canWait reports a restart that need not come first, since the guest works on as it is until then.
func (setup *Setup) canWait() bool {
	return setup.restartsRunning() && !setup.urgent && layout.KeepsAddresses(setup.Have.Domain.Live, setup.Want.Record)
}

// planWaves leaves only the first few restarts of each entry with the rest of the work.
func (p *planner) planWaves() {
	turns := NewTurns(p.Manifest)
	for _, group := range p.Manifest.Workspaces {
		members := slices.DeleteFunc(slices.Clone(p.setups), func(setup *Setup) bool { return setup.Want.Record.Group != group.Name })
		size, first := waveSize(len(group.Hosts)), 0
		// Those that an earlier command has restarted must be ready first, or each new try would break more.
		if slices.ContainsFunc(members, func(setup *Setup) bool { return !setup.Restart && !setup.Create && !setup.stopped }) {
			first = 1
		}
		var rolling []*Setup
		together, last := 0, 0
		for _, setup := range members {
			if setup.canWait() {
				setup.wave = first + turns.Next(setup.Want.Record)
				rolling, last = append(rolling, setup), max(last, setup.wave)
			} else if setup.restartsRunning() && !setup.urgent {
				together++
			}
		}
		if together > 1 {
			p.note(fmt.Sprintf("%d machines of %s restart together, since their addresses or MACs change", together, group.Name))
		}
		switch {
		case last <= first:
		case group.Agent.Disabled && !slices.ContainsFunc(rolling, func(setup *Setup) bool { return p.found.Probed[setup.Have.Name] }):
			p.note(fmt.Sprintf("the machines of %s restart at most %d at a time; neither an agent nor an installed_probe answers, so the next follows once it runs", group.Name, size))
		default:
			p.note(fmt.Sprintf("the machines of %s restart at most %d at a time, and each must be ready before the next", group.Name, size))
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
