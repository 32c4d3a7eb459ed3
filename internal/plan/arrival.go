package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// planArrival has a machine's disks made from what it brings. A kept disk of the same name goes once they are whole.
func (p *planner) planArrival(setup *Setup) error {
	want := setup.Want
	if at := slices.IndexFunc(p.Survey.Domains, func(d *libvirt.Domain) bool {
		return d.Config.UUID == want.Record.UUID() && (setup.Have == nil || setup.Have.Domain != d)
	}); at >= 0 {
		return fault.Refused(fmt.Errorf("this host has that machine already, as domain %s: take that away first, or make a copy with --as", p.Survey.Domains[at].Config.Name))
	}
	setup.NewVolumes = want.Disks()
	setup.MarkKept = slices.DeleteFunc(want.Disks(), func(v layout.Volume) bool { return !v.Keep })
	owned := p.Survey.Owned[p.Name]
	twins := slices.DeleteFunc(slices.Clone(owned), func(v state.Volume) bool {
		return !v.Kept || v.Parsed.Machine != want.Record.Name || !slices.ContainsFunc(setup.NewVolumes, func(own layout.Volume) bool { return own.Name.Disk == v.Parsed.Disk })
	})
	for _, twin := range twins {
		if users := p.removal.usersOf(twin.Volume); len(users) > 0 {
			return fault.Refused(fmt.Errorf("the kept %s would be replaced, and is in use by %s: take that away first, or make a copy with --as", twin.Title(), users[0]))
		}
		p.Refusal = cmp.Or(p.Refusal, mayTake(p.Caller, twin, p.found.Answers))
	}
	if setup.Have != nil {
		doomed := p.removal.doomedWith(setup.Have)
		owned = slices.DeleteFunc(slices.Clone(owned), func(v state.Volume) bool { return slices.Contains(doomed, v.Volume) })
	}
	replaced := deleteDisks(owned, twins)
	setup.Drop, setup.Lost = replaced.Volumes, replaced.Lost
	return nil
}
