package converge

import (
	"context"
	"errors"

	"github.com/virtspace/virtspace/internal/apply"
	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/doctor"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/observe"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
)

// maxRounds bounds planning again: once for renames, once for the images, and for each subnet that was taken.
const maxRounds = 13

// upWork is a plan for `up`, with what it was made from.
type upWork struct {
	*plan.Convergence
	target doctor.Target
}

// Up makes the host match the wish. After any interruption, another Up finishes the work.
func Up(ctx context.Context, c *connection.Conn, wish plan.Wish, review plan.Review, options boot.Options) error {
	if !wish.RenamesProject() {
		return Arrive(ctx, c, wish, review, options, nil)
	}
	return lock.With(ctx, c.Host, state.ProjectLock(wish.Manifest.RenamedFrom), func(ctx context.Context) error { return Arrive(ctx, c, wish, review, options, nil) })
}

// Arrive is Up for a wish that may have an Arrival. unload makes that machine's disks, under the project's lock.
func Arrive(ctx context.Context, c *connection.Conn, wish plan.Wish, review plan.Review, options boot.Options, unload func(context.Context, *layout.Machine) error) error {
	observer := observe.NewProject(c, wish)
	defer observer.Close()
	run := func(ctx context.Context, work *upWork) error {
		return (&apply.Executor{Conn: c, Options: options, Survey: work.target.Survey, Sources: observer.Sources(), Unload: unload}).Run(ctx, work.Ops)
	}
	if err := lock.AwaitTurn(ctx, c.Host, wish.Project); err != nil {
		return err
	}
	work, err := planUp(ctx, c, observer)
	if err != nil {
		return err
	}
	if work.Refusal != nil {
		return work.Refusal
	}
	if err := review.Of(work.Plan); err != nil {
		return err
	}
	if work.target.WarnOfEmulation(ctx); !work.Busy {
		return run(ctx, work)
	}
	// The lock lasts until the guests are ready: a `stop` in mid-boot would spoil a first boot for good.
	return lock.With(ctx, c.Host, state.ProjectLock(wish.Name), func(ctx context.Context) error {
		reviewed := work.Plan
		for range maxRounds {
			work, err := planUp(ctx, c, observer) // another process may have acted meanwhile
			if err != nil {
				return err
			}
			if work.Refusal != nil {
				return work.Refusal
			}
			if err := review.Again(work.Plan, reviewed); err != nil {
				return err
			}
			if work.Plan.NeedsConsent() {
				reviewed = work.Plan
			}
			err = run(ctx, work)
			if taken, ok := errors.AsType[apply.SubnetTakenError](err); ok {
				observer.Taken(taken.Subnet)
			} else if err != nil || !work.Partial {
				return err
			}
		}
		return errors.New("the host keeps changing, or has no free subnet: run the command again, or set network.cidr")
	})
}

// Preview returns what Up would begin with. It changes nothing.
func Preview(ctx context.Context, c *connection.Conn, wish plan.Wish) (*plan.Work, error) {
	observer := observe.NewProject(c, wish)
	defer observer.Close()
	work, err := planUp(ctx, c, observer)
	if err != nil {
		return nil, err
	}
	return work.Work, nil
}

func planUp(ctx context.Context, c *connection.Conn, observer *observe.Project) (*upWork, error) {
	for refreshed := false; ; {
		scope, found, err := observer.ForUp(ctx)
		if err != nil {
			return nil, err
		}
		work, err := plan.Up(scope, found)
		if errors.Is(err, plan.ErrNeedsWholeHost) && observer.Widen() {
			continue
		}
		if err != nil {
			return nil, err
		}
		if refreshed || len(work.StalePools) == 0 {
			target := doctor.Target{Conn: c, Scope: scope, Found: found, Layout: work.Layout}
			return &upWork{work, target}, target.Check(ctx)
		}
		for _, name := range work.StalePools {
			if err := state.AwaitFreshPool(ctx, c.Host, name); err != nil {
				return nil, err
			}
		}
		refreshed = true
	}
}
