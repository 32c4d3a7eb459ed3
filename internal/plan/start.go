package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

func (p *planner) planStart() (Start, error) {
	start := Start{NoStart: p.NoStart}
	job := cmp.Or(p.Job, new(JobWish))
	start.Clones = Clones{
		Machines: map[string]*layout.Machine{}, Scope: cmp.Or(job.For, p.Name), Place: p.Survey.PlaceOf(p.Pool.Name),
		Required: job.RequireWarm, HostCPU: p.found.Caps.CPU,
	}
	for _, setup := range p.setups {
		record := setup.Want.Record
		start.Leased = append(start.Leased, record)
		if err := p.planWarmStart(setup, &start); err != nil {
			return start, err
		}
		m := &state.Machine{Record: record, Domain: &libvirt.Domain{Config: setup.Want.Domain}}
		if !setup.Create {
			m.Domain = setup.Have.Domain
		}
		// A live change is only done once the agent has it.
		tellsAgent := m.Domain.State == libvirt.Running && (setup.WriteSettings || len(setup.Grow) > 0)
		switch {
		case setup.wave > 0:
		case setup.stopped && !setup.Want.Spec.Stopped:
			start.Results = append(start.Results, Remark{m.Name, "off, as its BMC has left it"})
		case setup.stopped && !setup.idle():
			start.Results = append(start.Results, Remark{m.Name, "stopped, as `running: false` asks"})
		case setup.stopped, setup.Want.Arrival != nil:
		case !p.NoStart, !setup.Create && (setup.Restart || tellsAgent):
			start.Machines = append(start.Machines, m)
		case setup.Create:
			start.Results = append(start.Results, Remark{m.Name, "created"})
		case !setup.idle():
			start.Results = append(start.Results, Remark{m.Name, "updated"})
		}
	}
	return start, nil
}

func (p *planner) planWarmStart(setup *Setup, start *Start) error {
	want := setup.Want
	if !setup.Create || setup.Adopt || want.Spec.Warm == spec.WarmOff {
		return nil
	}
	reason := want.ColdReason()
	if p.NoStart || want.Spec.Stopped {
		reason = "only `up` restores one, as it starts it"
	}
	switch {
	case reason == "":
		start.Clones.Machines[want.Record.Name] = want
	case start.Clones.Required:
		return fmt.Errorf("workspace %s cannot have a template: %s", want.Record.Name, reason)
	default:
		start.Cold = append(start.Cold, Remark{want.Record.Name, reason})
	}
	return nil
}

// onlyAdds reports that no guest but a new one can miss an entry of the network: every
// machine is a clone, or all the work is to make new machines and boot them cold.
func (p *planner) onlyAdds(clones Clones) bool {
	busy := p.busySetups()
	return len(busy) > 0 && !p.NoStart && (len(clones.Machines) == len(p.setups) || !slices.ContainsFunc(busy, func(s *Setup) bool {
		return !s.Create || s.Adopt || s.Have != nil || s.Want.Spec.Stopped || s.Want.Spec.Warm != spec.WarmOff
	}))
}
