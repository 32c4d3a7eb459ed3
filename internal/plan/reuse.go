package plan

import (
	"errors"
	"slices"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// ErrOutdated refuses a machine that a job was to reuse.
var ErrOutdated = fault.Refused(errors.New("the standby VM is not what the job would have made"))

func (s *Scope) reuses() bool { return s.Job != nil && s.Job.Reuse }

// outdated reports that a new machine would differ from this one in more than what a running guest can be told.
func (p *planner) outdated(setup *Setup) bool {
	if setup.Create || setup.Want.Unchangeable || setup.Have.Domain.State != libvirt.Running || setup.Have.Phase != layout.PhaseComplete {
		return true
	}
	built, image := setup.Have.Build, p.found.Images[setup.Want.Spec.Name]
	return !image.Stored || image.Path != built.Image.Path || built.Tools != p.Pool.PathOf(p.found.Tools.String()) ||
		!layout.SameFence(setup.Have.Domain.Live, setup.Want.Domain) ||
		setup.WriteSeed || len(setup.NewVolumes)+len(setup.Grow)+len(setup.Hotplug)+len(setup.Drop) > 0 ||
		slices.ContainsFunc(setup.changes, func(c Change) bool { return c.WaitsFor != "" || c.Effect != layout.EffectLive })
}

// outdated is the same for the machine's network.
func (n *networkPlanner) outdated() bool {
	return n.want == nil || n.have == nil || n.have.Live == nil || len(layout.CompareNetworks(n.have.Live, n.want)) > 0
}
