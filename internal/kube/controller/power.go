package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/workspace"
)

// stopSlice is how long one round waits for a shutdown. A longer wait would hold
// up the claim's other changes, such as a revoked key, and its neighbours'.
const stopSlice = 3 * time.Second

const reasonStopFailed = "StopFailed"

// errShuttingDown is a guest that is still within its time.
var errShuttingDown = errors.New("the guest is shutting down")

func (r *round) switchPower(ctx context.Context, found *hypervisor.Inspection) (acted bool, err error) {
	names, state := []string{r.Name}, libvirt.State(found.State)
	if !r.Spec.ShouldRun() && state != libvirt.Stopped {
		return true, r.shutDown(ctx, api.PhaseStopping, reasonStopFailed, func(ctx context.Context, driver Driver, project workspace.Project, force bool) error {
			return driver.Stop(ctx, project, names, workspace.WaitOptions{StopTimeout: stopSlice, Force: force})
		})
	}
	r.Status.StoppingSince = nil
	if r.Spec.ShouldRun() && state != libvirt.Running && r.Status.StartingSince == nil && r.networkWait == nil {
		return true, r.change(ctx, "StartFailed", func(ctx context.Context, driver Driver, project workspace.Project) error {
			return driver.Start(ctx, project, names, noWait)
		})
	}
	return false, nil
}

// shutDown runs work, which may shut the guest down, and keeps that guest's time across rounds.
func (r *round) shutDown(ctx context.Context, phase api.Phase, failure string, work func(ctx context.Context, driver Driver, project workspace.Project, force bool) error) error {
	if r.Status.StoppingSince == nil {
		r.Status.StoppingSince = new(metav1.Now())
	}
	if r.Status.Conditions.Get(api.Ready).Reason != failure {
		r.Report(phase, string(phase), map[api.Phase]string{api.PhaseStopping: errShuttingDown.Error(), api.PhaseDeleting: "the VM is being removed"}[phase])
	}
	if err := r.Save(ctx); err != nil {
		return err
	}
	err := r.change(ctx, failure, func(ctx context.Context, driver Driver, project workspace.Project) error {
		return work(ctx, driver, project, r.mayForce())
	})
	return r.afterShutDown(err, failure)
}

func (r *round) overdue() bool {
	return r.Status.StoppingSince != nil && time.Since(r.Status.StoppingSince.Time) > workspace.DefaultStopTimeout
}

func (r *round) mayForce() bool { return r.Spec.ForceStop && r.overdue() }

// afterShutDown tells a guest that is within its time from one that is not.
func (r *round) afterShutDown(err error, failure string) error {
	switch refused, _ := asRefusal(err); {
	case err == nil:
		r.Status.StoppingSince = nil
	case refused == nil || !errors.Is(refused.error, workspace.ErrStillRunning):
	case !r.overdue() || r.Spec.ForceStop: // with that, the next round cuts its power
		r.Status.StoppingSince = cmp.Or(r.Status.StoppingSince, new(metav1.Now()))
		return errShuttingDown
	default:
		return refusal{failure, fmt.Errorf("the guest did not shut down in %s, and is left running: "+
			"power it off from inside, or set spec.forceStop to true, which cuts its power and loses what it has not written", workspace.DefaultStopTimeout)}
	}
	return err
}
