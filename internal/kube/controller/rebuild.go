package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/workspace"
)

// A rebuild happens once, whenever the controller is killed: the status names the
// machine to destroy before that is touched, and its successor has another id.

const reasonRebuildFailed = "RebuildFailed"

// rebuildDue is false for a claim that has had no VM, since its first one is new anyway.
func (r *round) rebuildDue() bool {
	return r.Status.Domain != "" && (r.Status.Rebuilding != nil || r.Spec.Rebuild > r.Status.Rebuilt)
}

// howToRebuild names the number that asks for one.
func (r *round) howToRebuild() string {
	return fmt.Sprintf("set spec.rebuild to %d, which makes a new VM and destroys all but the kept disks", r.Status.Rebuilt+1)
}

func isWhole(found *hypervisor.Inspection) bool {
	return found != nil && found.Stage != workspace.StageIncomplete
}

// settleRebuild ends one whose outcome was never recorded, or that was withdrawn in time.
func (r *round) settleRebuild(found *hypervisor.Inspection) {
	switch begun := r.Status.Rebuilding; {
	case begun == nil || !isWhole(found):
	case found.ID != begun.Replaces:
		r.finishRebuild()
	case r.Spec.Rebuild <= r.Status.Rebuilt:
		r.Status.Rebuilding = nil
	}
}

func (r *round) finishRebuild() {
	r.Status.Rebuilt, r.Status.Rebuilding = r.Status.Rebuilding.Request, nil
	r.Status.StartingSince, r.Status.StoppingSince, r.Status.PendingRebuild = nil, nil, nil
}

// rebuild replaces the VM, or goes on with that. A VM that is whole is not touched before the new image is on the host.
func (r *round) rebuild(ctx context.Context, found *hypervisor.Inspection, keys []string) error {
	wish, revision, err := r.wishToApply(ctx, nil, keys)
	if err != nil {
		return err
	}
	intent := r.intentToRebuild(found)
	if err := r.reserve(ctx, wish); err != nil {
		return err
	}
	var unsaved error
	begin := func() error {
		r.Status.Rebuilding, r.Status.Revision = &intent, ""
		// Another try at an image that could not be had must not make a healthy VM's Ready flap.
		triesAgain := r.Status.Conditions.Get(api.Applied).Reason == reasonRebuildFailed && r.Status.StoppingSince == nil && isWhole(found)
		if r.Status.Conditions.Get(api.Ready).Reason != reasonStopFailed && !triesAgain {
			r.Report(api.PhaseRebuilding, "Rebuilding", "the VM is being replaced; its kept disks stay")
			r.Status.Conditions.Set(r.Generation, api.Applied, metav1.ConditionUnknown, "Rebuilding", "")
		}
		unsaved = r.Save(ctx)
		return unsaved
	}
	options := workspace.UpOptions{Names: []string{r.Name}, NoStart: !r.Spec.ShouldRun(), WaitOptions: noWait}
	options.StopTimeout, options.Force = stopSlice, r.mayForce()
	if found == nil || found.ID == intent.Replaces {
		options.Replace = options.Names
	}
	options.Review = func(plan *workspace.Plan) error {
		if err := r.reviewRebuild(plan, intent); err != nil {
			return err
		}
		return begin()
	}
	wanted, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if isWhole(found) {
		go r.watchForWithdrawal(wanted, client.ObjectKey{Namespace: r.Namespace, Name: r.Name}, r.Status.Rebuilt, stop)
	}
	err = r.change(wanted, reasonRebuildFailed, func(ctx context.Context, driver Driver, project workspace.Project) error {
		if found == nil { // a domain that was undefined has left its root disk
			if err := begin(); err != nil {
				return err
			}
			if err := driver.Down(ctx, project, workspace.DownOptions{Names: options.Names, Manifest: wish.manifest, Review: confirmed}); err != nil {
				return err
			}
		}
		return driver.Up(ctx, project, wish.manifest, options)
	})
	switch {
	case err != nil && errors.Is(context.Cause(wanted), errWithdrawn):
		return errWithdrawn
	case unsaved != nil:
		return unsaved
	case err != nil:
		return r.afterShutDown(err, reasonStopFailed)
	}
	r.finishRebuild()
	r.recordApplied(revision, keys)
	return nil
}

var errWithdrawn = errors.New("the rebuild is no longer asked for")

// watchForWithdrawal cuts a rebuild short, as during its download. The next round finishes one that has got too far.
func (f *fleet) watchForWithdrawal(ctx context.Context, key client.ObjectKey, rebuilt int64, stop context.CancelCauseFunc) {
	for deadline.Sleep(ctx, 200*time.Millisecond) == nil {
		if now := new(api.Workspace); f.client.Get(ctx, key, now) == nil && now.Spec.Rebuild <= rebuilt {
			stop(errWithdrawn)
		}
	}
}

// intentToRebuild lets one new VM meet all the requests that came before it.
func (r *round) intentToRebuild(found *hypervisor.Inspection) api.Rebuilding {
	if begun := r.Status.Rebuilding; begun != nil {
		return api.Rebuilding{Request: max(begun.Request, r.Spec.Rebuild), Replaces: begun.Replaces}
	}
	intent := api.Rebuilding{Request: r.Spec.Rebuild}
	if found != nil {
		intent.Replaces = found.ID
	}
	return intent
}

// reviewRebuild consents to the loss of one machine, and leaves the rest of the plan to review.
func (r *round) reviewRebuild(plan *workspace.Plan, intent api.Rebuilding) error {
	rest := &workspace.Plan{Steps: slices.Clone(plan.Steps)}
	for i, step := range rest.Steps {
		if step.Action != workspace.ActionReplace || len(step.Destroys) == 0 {
			continue
		}
		if root, _ := layout.ParseVolumeName(step.Destroys[0]); root.ID != intent.Replaces {
			return refusal{reasonRebuildFailed, errors.New("another VM has taken the place of the one to rebuild, and is left as it is: an administrator of the Host must look into that")}
		}
		rest.Steps[i].Destroys = nil
	}
	return r.review(rest)
}
