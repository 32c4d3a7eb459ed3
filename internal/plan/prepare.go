package plan

import (
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// planPreparation returns what makes the pools and the shared volumes that the machines need.
func (p *planner) planPreparation() []Op {
	pools := p.planPools()
	var images []PutImage
	var shared []Op
	contents, planned := state.ContentsOf(p.Survey.Pool(p.Pool.Name)), map[string]bool{}
	ensure := func(name layout.SharedName, label string, op Op) {
		if !contents[name.Content()].Complete() && !planned[name.Content()] {
			planned[name.Content()], shared = true, append(shared, op)
			p.show(Step{Resource: ResourceImage, Name: label, Action: ActionCreate})
		}
	}
	for g := range p.Manifest.Workspaces {
		group := &p.Manifest.Workspaces[g]
		var made []*spec.Workspace
		for _, host := range group.Hosts {
			if own := group.For(host); p.Makes(host.Name) && !slices.ContainsFunc(made, func(w *spec.Workspace) bool { return w.Disk == own.Disk }) {
				made = append(made, own)
			}
		}
		if image := p.found.Images[group.Name]; !image.Stored && !image.Gone && p.NeedsImage(group, image.Image, p.found) {
			at := slices.IndexFunc(images, func(put PutImage) bool { return put.Group == image.Same })
			if at < 0 {
				at, images = len(images), append(images, PutImage{Group: image.Same, Pool: p.Pool})
				p.show(Step{Resource: ResourceImage, Name: image.Source, Action: ActionCreate, Detail: image.Way})
			}
			images[at].For = append(images[at].For, made...)
		}
		for _, own := range made {
			if size := layout.DiskSize(uint64(own.Disk)); group.DiscoveryISO != nil && p.TakesImage(group) {
				ensure(layout.BlankName(size), "blank "+own.Disk.String(), PutBlank{Pool: p.Pool, Size: size})
			}
		}
		if p.NeedsTools(group) {
			ensure(p.found.Tools, "agent tools", PutTools{Pool: p.Pool})
		}
	}
	var ops []Op
	for _, put := range images {
		put.Checked, pools = pools, nil
		ops = append(ops, put)
	}
	ops = append(ops, pools...)
	for _, pool := range p.found.Keyless {
		ops = append(ops, PutHashKey{Pool: pool, Key: p.found.HashKeys[pool.Path]})
	}
	return append(ops, shared...)
}

func (p *planner) planPools() (ops []Op) {
	pools := p.DiskPools()
	if len(pools) > 0 && p.Logs.Path != "" {
		pools = append(pools, p.Logs)
	}
	for _, pool := range pools {
		step := Step{Resource: ResourcePool, Name: pool.Name, Detail: pool.Path}
		switch existing := p.Survey.PoolAt(pool.Path); {
		case existing == nil:
			step.Action = ActionCreate
		case !existing.Active:
			step.Action = ActionStart
		case !existing.Autostart && state.OwnPool(existing):
			step.Action, step.Changes = ActionUpdate, []Change{AutostartChange(true)}
		default:
			continue
		}
		ops = append(ops, EnsurePool{Pool: pool})
		p.show(step)
	}
	return ops
}

func (p *planner) imageRefs() (ops []Op) {
	for _, group := range p.Manifest.Workspaces {
		if image := p.found.Images[group.Name]; image.Unreferenced && image.Same == group.Name {
			ops = append(ops, RefImage{Group: group.Name, Pool: p.Pool})
		}
	}
	return ops
}

// AutostartChange is the change of whether something starts with the host.
func AutostartChange(to bool) Change {
	return Change{Change: layout.Change{Field: "autostart", From: fmt.Sprint(!to), To: fmt.Sprint(to), Effect: layout.EffectLive}}
}
