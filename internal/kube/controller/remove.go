package controller

import (
	"context"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/workspace"
)

// remove takes the VM down, and only then lets the claim go.
func (r *round) remove(ctx context.Context) error {
	if r.Status.Host != "" {
		if err := r.takeDown(ctx); err != nil {
			return err
		}
	}
	if err := r.door().shareSecret(ctx, false); err != nil {
		return err
	}
	return r.Release(ctx)
}

func (r *round) takeDown(ctx context.Context) error {
	if err := r.reach(ctx); err != nil {
		return err
	}
	if r.Status.Phase != api.PhaseDeleting {
		r.Status.StoppingSince = nil // an earlier stop's time does not count
	} else if err := r.door().keepLogin(ctx); err != nil {
		return err
	}
	return r.shutDown(ctx, api.PhaseDeleting, "DeleteFailed", func(ctx context.Context, driver Driver, project workspace.Project, force bool) error {
		options := workspace.DownOptions{Names: []string{r.Name}, Review: confirmed, StopTimeout: stopSlice, Force: force}
		if wish, err := r.wish(ctx, api.HostNetwork{}); err == nil {
			options.Manifest = wish.manifest // its disks may be kept since a moment ago
		}
		if err := driver.Down(ctx, project, options); err != nil {
			return err
		}
		// The next claim of this name goes to this host only if disks stay.
		return r.remeasure(ctx, r.host, driver)
	})
}

func confirmed(*workspace.Plan) error { return nil }
