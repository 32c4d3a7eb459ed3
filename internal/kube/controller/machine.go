package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/placement"
	"github.com/virtspace/virtspace/internal/layout"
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
	// An interrupted Up leaves a VM that only another Up can finish.
	made := r.Status.Domain != ""
	if found == nil && made {
		return 0, refusal{"VMMissing", fmt.Errorf("the domain %s is no longer on host %s, and is not made again: define it again, or delete this Workspace", r.domain, r.Status.Host)}
	}
	login, err := r.login(ctx)
	if err != nil {
		return 0, err
	}
	acted, err := r.apply(ctx, found, login)
	if refused, ok := errors.AsType[refusal](err); ok {
		r.Status.Conditions.Set(r.Generation, api.Applied, metav1.ConditionFalse, refused.reason, refused.Error())
		if made { // it still runs, stops and starts as it is
			err = nil
		}
	}
	if err == nil && !acted {
		acted, err = r.switchPower(ctx, found)
	}
	if err == nil && acted {
		found, err = r.inspect(ctx)
	}
	if err != nil || found == nil {
		return soon, err
	}
	if err := r.publish(ctx, login, found); err != nil {
		return 0, err
	}
	return r.judge(found, r.timeout(ctx)), nil
}

func (r *round) inspect(ctx context.Context) (found *workspace.Inspection, err error) {
	conn := r.state.connection
	err = conn.use(ctx, conn.looks, func(ctx context.Context) (err error) {
		found, err = conn.Inspect(ctx, r.projectOf(r.Namespace), r.Name)
		return err
	})
	return found, refuse("InspectFailed", err)
}

func (r *round) change(ctx context.Context, reason string, work func(context.Context, Driver, workspace.Project) error) error {
	conn := r.state.connection
	return refuse(reason, conn.use(ctx, conn.changes, func(ctx context.Context) error { return work(ctx, conn, r.projectOf(r.Namespace)) }))
}

// refuse gives a reason to an error that is not about reaching the host.
func refuse(reason string, err error) error {
	if err == nil || errors.Is(err, errHostBusy) || errors.Is(err, workspace.ErrDisconnected) {
		return err
	}
	if fleet, ok := errors.AsType[*workspace.FleetError](err); ok {
		err = errors.Join(fleet.Unwrap()...)
	}
	return refusal{reason, err}
}

// apply runs Up if the settings have changed since it last succeeded. It never destroys a disk.
func (r *round) apply(ctx context.Context, found *workspace.Inspection, login *login) (acted bool, err error) {
	wish, err := r.wish(ctx, r.host.Spec.Network)
	if err != nil {
		return false, err
	}
	wish.machine.SSHAuthorizedKeys = append(wish.machine.SSHAuthorizedKeys, login.publicKey)
	settings, err := json.Marshal(wish.manifest)
	if err != nil {
		return false, err
	}
	// The UID salts it, since a template may hold secrets.
	revision := layout.Digest(string(r.UID), string(settings))[:16]
	if acted = revision != r.Status.Revision || found == nil || found.Stage == workspace.StageIncomplete; acted {
		if err := r.reserve(ctx, wish); err != nil {
			return false, err
		}
		r.Status.Revision = ""
		err = r.change(ctx, "ApplyFailed", func(ctx context.Context, driver Driver, project workspace.Project) error {
			err := driver.Up(ctx, project, wish.manifest, workspace.UpOptions{Names: []string{r.Name}, NoStart: !r.Spec.ShouldRun(), WaitOptions: noWait})
			if errors.Is(err, workspace.ErrNotConfirmed) {
				return errors.New("the change would destroy a disk: undo it, or make another Workspace")
			}
			return err
		})
		if err != nil {
			return false, err
		}
	}
	r.Status.Domain, r.Status.Revision = r.domain, revision
	r.Status.Conditions.Set(r.Generation, api.Applied, metav1.ConditionTrue, "Applied", "")
	if acted || len(found.Pending) > 0 {
		return acted, nil
	}
	return false, r.giveBack(ctx, wish)
}

// giveBack frees what a VM that has become smaller no longer needs. Disks never shrink.
func (r *round) giveBack(ctx context.Context, wish *wish) error {
	needs, reserved := needsOf(wish.machine), amountOf(r.Status.Reserved, placement.Amount{})
	if needs.Disk = reserved.Disk; needs == reserved {
		return nil
	}
	r.Status.Reserved = resourcesOf(needs)
	err := r.Save(ctx)
	if err == nil {
		r.ledger.Record(r.domain, bookingOf(r.Workspace, needs))
	}
	return err
}

// reserve records the room for a larger VM before it takes it.
func (r *round) reserve(ctx context.Context, wish *wish) error {
	booked, err := r.ledger.Grow(r.domain, needsOf(wish.machine), r.state.capacity)
	if err != nil {
		return refusal{"NoRoom", err}
	}
	r.Status.Reserved = resourcesOf(booked)
	return r.Save(ctx)
}

func (r *round) switchPower(ctx context.Context, found *workspace.Inspection) (acted bool, err error) {
	names, state := []string{r.Name}, libvirt.State(found.State)
	switch {
	case !r.Spec.ShouldRun() && state != libvirt.Stopped:
		r.Report(api.PhaseStopping, "Stopping", "the guest is shutting down")
		if err := r.Save(ctx); err != nil {
			return false, err
		}
		return true, r.change(ctx, "StopFailed", func(ctx context.Context, driver Driver, project workspace.Project) error {
			return driver.Stop(ctx, project, names, noWait)
		})
	case r.Spec.ShouldRun() && state != libvirt.Running && r.Status.StartingSince == nil:
		return true, r.change(ctx, "StartFailed", func(ctx context.Context, driver Driver, project workspace.Project) error {
			return driver.Start(ctx, project, names, noWait)
		})
	}
	return false, nil
}

func (r *round) timeout(ctx context.Context) time.Duration {
	if wish, err := r.wish(ctx, api.HostNetwork{}); err == nil {
		return wish.machine.Agent.Timeout
	}
	return 10 * time.Minute
}

// judge turns what the host and the agent say into the claim's phase.
func (r *round) judge(found *workspace.Inspection, timeout time.Duration) (wait time.Duration) {
	since, state := r.Status.StartingSince, libvirt.State(found.State)
	r.Status.Address, r.Status.PendingRestart, r.Status.StartingSince = found.IP, found.Pending, nil
	stage := strings.TrimSuffix(found.Stage+": "+found.Detail, ": ")
	switch {
	case !r.Spec.ShouldRun() && state == libvirt.Stopped:
		r.Report(api.PhaseStopped, "Stopped", "spec.running is false")
	case !r.Spec.ShouldRun():
		r.Report(api.PhaseStopping, "Stopping", "the guest is shutting down")
		return soon
	case state != libvirt.Running:
		r.Report(api.PhaseFailed, "Halted", fmt.Sprintf("the VM is %s, and will be started again", state))
		return retry
	case found.Ready:
		if since != nil {
			readySeconds.Observe(time.Since(since.Time).Seconds())
		}
		r.Report(api.PhaseReady, "AgentReady", "the agent is ready")
	case found.Failure != nil:
		r.Report(api.PhaseFailed, "GuestFailed", found.Failure.Error())
	case since != nil && time.Since(since.Time) > timeout:
		r.Status.StartingSince = since
		r.Report(api.PhaseFailed, "TimedOut", strings.TrimSpace(fmt.Sprintf("not ready after %s, at stage %s\n%s", timeout, stage, found.Silence)))
	default:
		if r.Status.StartingSince = since; since == nil {
			r.Status.StartingSince = new(metav1.Now())
		}
		r.Report(api.PhaseStarting, "Starting", "stage "+stage)
		return soon
	}
	return r.Resync
}

// remove takes the VM down, and only then lets the claim go.
func (r *round) remove(ctx context.Context) error {
	if r.Status.Host != "" {
		if err := r.reach(ctx); err != nil {
			return err
		}
		var inventory *workspace.Inventory
		r.Report(api.PhaseDeleting, "Deleting", "the VM is being removed")
		if err := r.Save(ctx); err != nil {
			return err
		}
		err := r.change(ctx, "DeleteFailed", func(ctx context.Context, driver Driver, project workspace.Project) (err error) {
			confirmed := func(*workspace.Plan) error { return nil }
			if err := driver.Down(ctx, project, workspace.DownOptions{Names: []string{r.Name}, IgnoreMissing: true, Review: confirmed}); err != nil {
				return err
			}
			// The next claim of this name goes to this host only if disks stay.
			inventory, err = driver.Inventory(ctx)
			return err
		})
		if err != nil {
			return err
		}
		r.hosts.edit(r.host.Name, func(state *hostState) { state.measure(r.host, inventory, r.ledger) })
	}
	return r.Release(ctx)
}
