package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/virtspace/virtspace/internal/kube/advice"
	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/workspace"
)

// Readiness is polled, so that no worker waits for a boot.
var noWait = workspace.WaitOptions{NoWait: true}

// converge makes the VM as the claim asks, and reports how it does.
func (r *round) converge(ctx context.Context) (wait time.Duration, err error) {
	found, err := r.inspect(ctx)
	if err != nil {
		return 0, err
	}
	r.settleRebuild(found)
	// An interrupted Up leaves a VM that only another Up can finish.
	made, rebuilds := r.Status.Domain != "", r.rebuildDue()
	if found == nil && made && !rebuilds {
		return 0, refusal{"VMMissing", fmt.Errorf("the domain %s is no longer on host %s, and is not made again unasked: ask an administrator of the Host to bring it back, or %s",
			r.domain, r.Status.Host, r.howToRebuild())}
	}
	keysBefore := r.Status.KeysRevision
	login, keys, keyTrouble, err := r.door().admit(ctx, found)
	if err != nil {
		return 0, err
	}
	if err := r.followNetwork(ctx, found); err != nil {
		return 0, err
	}
	acted := false
	switch {
	case login == nil:
	case rebuilds:
		err = r.rebuild(ctx, found, keys)
		acted = err == nil
	default:
		acted, err = r.apply(ctx, found, keys)
	}
	refused, isRefusal := asRefusal(err)
	if err != nil && !isRefusal {
		return 0, err
	}
	if !acted { // Up writes the keys too
		refused = cmp.Or(keyTrouble, refused)
	}
	if acted || rebuilds { // a rebuild that failed may have got halfway
		if found, err = r.inspect(ctx); err != nil || acted && found == nil {
			return soon, err
		}
	}
	if refused != nil && (!made || rebuilds && (!isWhole(found) || refused.reason == reasonStopFailed)) {
		r.Status.Conditions.Set(r.Generation, api.Applied, metav1.ConditionFalse, refused.reason, refused.Error())
		return 0, *refused
	}
	// Whatever was refused, a VM still runs, stops and starts as it is.
	if found, err = r.settlePower(ctx, found, refused); err != nil || found == nil {
		return soon, err
	}
	if login == nil {
		return 0, *keyTrouble
	}
	if err := r.door().publish(ctx, login, found); err != nil {
		return 0, err
	}
	if wait = r.judge(found, r.timeout(ctx)); refused != nil && refused == keyTrouble {
		wait = min(wait, retry)
	}
	if !acted && r.Status.KeysRevision != keysBefore && keyTrouble == nil { // only another look shows that the agent has heard
		wait = min(wait, soon)
	}
	return wait, nil
}

// settlePower starts or stops the VM, and records what is applied after that.
func (r *round) settlePower(ctx context.Context, found *hypervisor.Inspection, refused *refusal) (*hypervisor.Inspection, error) {
	r.reportApplied(found, refused) // in case that the switch fails
	acted, err := r.switchPower(ctx, found)
	if err != nil || !acted {
		return found, err
	}
	if found, err = r.inspect(ctx); err != nil || found == nil {
		return nil, err
	}
	if err := r.followNetwork(ctx, found); err != nil { // this may have been the last VM on it
		return nil, err
	}
	r.reportApplied(found, refused)
	return found, nil
}

func (r *round) inspect(ctx context.Context) (found *hypervisor.Inspection, err error) {
	conn := r.state.connection
	err = conn.use(ctx, conn.looks, func(ctx context.Context) (err error) {
		found, err = conn.Inspect(ctx, r.projectOf(r.Namespace), r.Name)
		return err
	})
	return found, refuse(ctx, "InspectFailed", err)
}

func (r *round) change(ctx context.Context, reason string, work func(context.Context, Driver, workspace.Project) error) error {
	conn := r.state.connection
	return refuse(ctx, reason, conn.use(ctx, conn.changes, func(ctx context.Context) error { return work(ctx, conn, r.projectOf(r.Namespace)) }))
}

// refuse gives a reason to an error that is not about reaching the host, and words it for the claim's user.
func refuse(ctx context.Context, reason string, err error) error {
	if err == nil || errors.Is(err, errHostBusy) || errors.Is(err, workspace.ErrDisconnected) {
		return err
	}
	if fleet, ok := errors.AsType[*workspace.FleetError](err); ok {
		err = errors.Join(fleet.Unwrap()...)
	}
	if refused, ok := asRefusal(err); ok {
		return *refused
	}
	if ctx.Err() == nil && !errors.Is(err, workspace.ErrStillRunning) { // the administrator can use the commands that it names
		ctrl.LoggerFrom(ctx).Info(err.Error(), "reason", reason)
	}
	return refusal{reason, advice.Reworded(err, advice.AskAdministrator)}
}

func (r *round) timeout(ctx context.Context) time.Duration {
	if wish, err := r.wish(ctx, api.HostNetwork{}); err == nil {
		return wish.machine.Agent.Timeout
	}
	return 10 * time.Minute
}

const ifGuestFails = advice.Restart + "; " + advice.Rebuild + "; anything else takes an administrator of the Host"

// judge turns what the host and the agent say into the claim's phase.
func (r *round) judge(found *hypervisor.Inspection, timeout time.Duration) (wait time.Duration) {
	since, state := r.Status.StartingSince, libvirt.State(found.State)
	r.Status.Address, r.Status.StartingSince = found.IP, nil
	stage := strings.TrimSuffix(found.Stage+": "+found.Detail, ": ")
	switch {
	case !r.Spec.ShouldRun() && state == libvirt.Stopped:
		r.Report(api.PhaseStopped, "Stopped", "spec.running is false")
	case !r.Spec.ShouldRun():
		r.Report(api.PhaseStopping, "Stopping", "the guest is shutting down")
		return soon
	case state != libvirt.Running && r.networkWait != nil:
		r.Report(api.PhasePending, reasonNetworkPending, r.networkWait.Error())
		return retry
	case state != libvirt.Running:
		r.Report(api.PhaseFailed, "Halted", fmt.Sprintf("the VM is %s, and will be started again", state))
		return retry
	case found.Ready:
		if since != nil {
			readySeconds.Observe(time.Since(since.Time).Seconds())
		}
		r.Report(api.PhaseReady, "AgentReady", "the agent is ready")
	case found.Failure != nil:
		r.Report(api.PhaseFailed, "GuestFailed", advice.Reword(found.Failure.Error(), ifGuestFails))
	case since != nil && time.Since(since.Time) > timeout:
		r.Status.StartingSince = since
		r.Report(api.PhaseFailed, "TimedOut", advice.Reword(fmt.Sprintf("not ready after %s, at stage %s\n%s", timeout, stage, found.Silence), ifGuestFails))
	default:
		if r.Status.StartingSince = since; since == nil {
			r.Status.StartingSince = new(metav1.Now())
		}
		r.Report(api.PhaseStarting, "Starting", advice.Reword("stage "+stage, ""))
		return soon
	}
	return r.Resync
}
