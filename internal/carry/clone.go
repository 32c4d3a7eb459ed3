package carry

import (
	"context"
	"errors"
	"fmt"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
)

// Clone makes an independent copy of a workspace, with an identity and addresses of its own. One that runs goes on running.
func Clone(ctx context.Context, c *connection.Conn, project state.Project, name, as string, o Options) (Arrived, error) {
	if err := lock.AwaitTurn(ctx, c.Host, project); err != nil {
		return Arrived{}, err
	}
	m, err := state.FindMachine(ctx, c.Host, project, name)
	if err != nil {
		return Arrived{}, err
	}
	portrait, err := portray(ctx, c, m)
	if err != nil {
		return Arrived{}, err
	}
	o.Review = refusingReplacement(o.Review, fmt.Errorf("there is a workspace %s already: choose another name", as))
	arrived, err := arrive(ctx, c, project, &layout.Arrival{Portrait: portrait, As: as, Copy: true}, o, func(ctx context.Context, want *layout.Machine) error {
		now, err := state.Reload(ctx, c.Host, m)
		if err != nil {
			return err
		}
		if now.Active() != m.Active() || len(layout.CompareDomains(now.Domain.Config, m.Domain.Config)) > 0 {
			return errors.New("workspace " + name + " has changed meanwhile: run this again")
		}
		k := newCapture(c, now, portrait)
		for i, disk := range portrait.Disks {
			k.into[i] = want.VolumeFor(disk)
		}
		if err := k.run(ctx); err != nil {
			k.discard(ctx)
			return err
		}
		warnOfLeftOut(ctx, as, "the clone lacks ", append(portrait.LeftOut, k.missing...))
		return settle(ctx, c, want, k.Machine)
	})
	if err != nil {
		return Arrived{}, err
	}
	return arrived, start(ctx, c, project, arrived, o, "cloned")
}

// refusingReplacement is for work that has no reason to overwrite a workspace.
func refusingReplacement(review plan.Review, refusal error) plan.Review {
	return func(p *plan.Plan) error {
		for _, step := range p.Steps {
			if step.Resource == plan.ResourceWorkspace && step.Action == plan.ActionReplace {
				return fault.Refused(refusal)
			}
		}
		return review.Of(p)
	}
}
