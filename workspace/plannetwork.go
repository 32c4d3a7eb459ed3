package workspace

import (
	"context"
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// networkWork is what is to be done to networks.
type networkWork struct {
	// have and want are the project's own network; either may be nil.
	have *libvirt.Network
	want *libvirtxml.Network
	// fresh marks a network that has yet to prove that its subnet is free.
	fresh, define, restart, start, remove bool
	// syncLive says that the running network's entries differ.
	syncLive bool

	// borrowed are others' networks to start; unregister and register are entries on such networks.
	borrowed             []string
	unregister, register []layout.Entry
}

func (n networkWork) idle() bool {
	return !n.fresh && !n.define && !n.restart && !n.start && !n.remove && !n.syncLive && len(n.borrowed)+len(n.unregister)+len(n.register) == 0
}

func (p *planner) planNetwork(ctx context.Context, w *work) error {
	n := &w.network
	n.have, n.want = w.survey.ownNetwork(p.project.Name), w.layout.Network
	p.planBorrowedNetworks(w)
	switch {
	case n.want == nil && n.have == nil:
		return nil
	case n.want == nil:
		if n.remove = len(w.stayingOn(n.have.Config.Name)) == 0; n.remove {
			w.addStep(Step{Resource: ResourceNetwork, Name: n.have.Config.Name, Action: ActionDelete, Detail: "nothing is on it any more"})
		}
		return nil
	case n.have == nil || n.have.Live == nil && len(w.existing) == 0:
		n.fresh = true
		w.addStep(Step{Resource: ResourceNetwork, Name: n.want.Name, Action: ActionCreate, Detail: layout.SubnetOf(n.want).String()})
		p.planRelink(w)
		return nil
	}
	if err := p.planNetworkUpdate(w); err != nil {
		return err
	}
	return p.noteStaleLeases(ctx, w)
}

// stayingOn lists the domains that are still on a network once the plan is carried out.
func (w *work) stayingOn(network string) []*libvirt.Domain {
	leaving := map[*libvirt.Domain]bool{}
	for _, m := range w.remove {
		leaving[m.domain] = true
	}
	for _, j := range w.jobs {
		if !j.create && !j.want.Unchangeable && (j.restart || !usesNetwork(j.have.domain.Live, network)) {
			leaving[j.have.domain] = !usesNetwork(layout.Patch(j.have.domain.Config, j.want.Domain), network)
		}
	}
	return slices.DeleteFunc(w.survey.domainsOn(network), func(d *libvirt.Domain) bool { return leaving[d] })
}

// runningOn splits the running domains on a network into those that this plan may restart, and the rest.
func (w *work) runningOn(network string) (jobs []*job, others []string) {
	for _, domain := range w.survey.domains {
		if !usesNetwork(domain.Live, network) || slices.ContainsFunc(w.remove, func(m *machine) bool { return m.domain == domain }) {
			continue
		}
		if at := slices.IndexFunc(w.jobs, func(j *job) bool { return j.have != nil && j.have.domain == domain }); at >= 0 {
			jobs = append(jobs, w.jobs[at])
		} else {
			others = append(others, domain.Config.Name)
		}
	}
	return jobs, others
}

// planRelink covers guests whose network was stopped under them: only a start plugs them in again.
func (p *planner) planRelink(w *work) {
	jobs, _ := w.runningOn(w.network.want.Name)
	for _, j := range jobs {
		change := Change{Change: layout.Change{Field: "network link", From: "lost", To: "connected", Effect: layout.EffectRestart}}
		if j.restart = j.restart || p.options.Restart; !j.restart {
			// Once the network runs again, nothing would show that the link is lost.
			change.WaitsFor = "--restart"
			w.refusal = fmt.Errorf("network %s was stopped while %s ran on it, and only a restart connects that again: run `virtspace up --restart`",
				w.network.want.Name, j.have.Name)
		}
		j.changes = append(j.changes, change)
	}
}

func (p *planner) planNetworkUpdate(w *work) error {
	n := &w.network
	step := Step{Resource: ResourceNetwork, Name: n.want.Name, Action: ActionUpdate}
	wanted, saved := layout.EntriesOf(n.want), layout.EntriesOf(n.have.Config)
	changes := layout.CompareNetworks(n.have.Config, n.want)
	entries := layout.CompareEntries(layout.Without(saved, wanted), layout.Without(wanted, saved))
	n.define = len(changes)+len(entries) > 0 || !n.have.Autostart
	waitsFor := ""
	if n.have.Live == nil {
		n.start = true
		p.planRelink(w)
	} else {
		running := layout.EntriesOf(n.have.Live)
		if live := layout.CompareEntries(layout.Without(running, wanted), layout.Without(wanted, running)); len(live) > 0 {
			entries, n.syncLive = live, true
		}
		if live := layout.CompareNetworks(n.have.Live, n.want); len(live) > 0 {
			changes = live
			if err := p.planNetworkRestart(w); err != nil {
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
		step.Changes = append(step.Changes, autostartChange(true))
	}
	if step.Restart = n.restart; len(step.Changes) > 0 {
		w.addStep(step)
	} else if n.start {
		step.Action = ActionStart
		w.addStep(step)
	}
	return nil
}

// planNetworkRestart restarts the guests too, since a network's restart unplugs them.
func (p *planner) planNetworkRestart(w *work) error {
	n := &w.network
	jobs, others := w.runningOn(n.want.Name)
	switch {
	case len(others) > 0 && p.options.Restart:
		return fmt.Errorf("network %s must restart, which would cut off %s: stop that first, or run `up --restart` for all workspaces", n.want.Name, others[0])
	case len(jobs)+len(others) == 0, p.options.Restart:
		n.restart, n.syncLive = true, false
		for _, j := range jobs {
			j.restart = true
		}
	case layout.SubnetOf(n.have.Live) != layout.SubnetOf(n.want):
		return fmt.Errorf("network.cidr changes from %s to %s, which moves every address, while workspaces run: use `virtspace up --restart`",
			layout.SubnetOf(n.have.Live), layout.SubnetOf(n.want))
	}
	return nil
}

// noteStaleLeases tells of addresses that dnsmasq will withhold from their new owner.
func (p *planner) noteStaleLeases(ctx context.Context, w *work) error {
	n := w.network
	if !n.syncLive {
		return nil
	}
	leases, err := p.host.Leases(ctx, n.want.Name)
	added := layout.Without(layout.EntriesOf(n.want), layout.EntriesOf(n.have.Live))
	for _, lease := range leases {
		for _, entry := range added {
			if entry.MAC != "" && entry.IP == lease.IP.String() && entry.MAC != lease.MAC {
				w.plan.Notes = append(w.plan.Notes, fmt.Sprintf("%s is leased to %s until %s, and %s gets no address before then; keep the old MAC, or choose another address",
					entry.IP, lease.MAC, lease.Expires.Format("15:04"), entry.Names))
			}
		}
	}
	return err
}

func (p *planner) planBorrowedNetworks(w *work) {
	n := &w.network
	var recorded, wanted []layout.Entry
	for _, m := range w.existing {
		if recorded = append(recorded, m.Entries...); !w.selected[m.Name] {
			wanted = append(wanted, m.Entries...)
		}
	}
	for _, m := range w.layout.Machines {
		wanted = append(wanted, m.Record.Entries...)
		for _, nic := range m.Record.NICs {
			network := w.survey.network(nic.Network)
			if network != nil && network != n.have && network.Live == nil && !p.options.NoStart && !slices.Contains(n.borrowed, nic.Network) {
				n.borrowed = append(n.borrowed, nic.Network)
				w.addStep(Step{Resource: ResourceNetwork, Name: nic.Network, Action: ActionStart})
			}
		}
	}
	for _, network := range w.survey.networks {
		elsewhere := func(e layout.Entry) bool { return e.Network != network.Config.Name }
		stale := distinct(slices.DeleteFunc(layout.Without(recorded, wanted), elsewhere))
		needed := distinct(slices.DeleteFunc(slices.Clone(wanted), elsewhere))
		missing := layout.Without(needed, layout.EntriesOf(network.Config))
		if network.Live != nil {
			missing = distinct(append(missing, layout.Without(needed, layout.EntriesOf(network.Live))...))
		}
		if len(stale)+len(missing) == 0 {
			continue
		}
		n.unregister, n.register = append(n.unregister, stale...), append(n.register, missing...)
		step := Step{Resource: ResourceNetwork, Name: network.Config.Name, Action: ActionUpdate}
		for _, change := range layout.CompareEntries(stale, missing) {
			step.Changes = append(step.Changes, Change{Change: change})
		}
		w.addStep(step)
	}
}

func distinct(entries []layout.Entry) []layout.Entry {
	seen := map[layout.Entry]bool{}
	return slices.DeleteFunc(entries, func(entry layout.Entry) bool {
		repeated := seen[entry]
		seen[entry] = true
		return repeated
	})
}
