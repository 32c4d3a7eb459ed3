package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/claim"
)

// soon is the pause while the central claim is on its way.
const soon = time.Second

type forwarder struct {
	Options
	local    client.Client
	uncached client.Reader
	central  *central
	recorder events.EventRecorder
	secrets  *claim.SecretWatch
}

// round is one comparison of a claim with its central twin.
type round struct {
	*forwarder
	*claim.Claim
	remote client.Client
	// credentials is nil if the namespace has none of its own.
	credentials *corev1.Secret
}

// centralError is a failure at the other end.
type centralError struct{ error }

func atCentral(err error) error {
	if err == nil || apierrors.IsConflict(err) {
		return err
	}
	return centralError{err}
}

func (f *forwarder) Reconcile(ctx context.Context, request ctrl.Request) (result ctrl.Result, err error) {
	r := &round{forwarder: f}
	if r.Claim, err = claim.Get(ctx, f.local, f.recorder, f.secrets, request.NamespacedName); err != nil {
		return result, err
	} else if r.Claim == nil {
		return result, f.releaseCredentials(ctx, request.Namespace)
	}
	wait, err := r.advance(ctx)
	if failure, ok := errors.AsType[centralError](err); ok && ctx.Err() == nil {
		phase, reason := api.PhaseUnknown, "CentralUnreachable"
		if code := apierrors.ReasonForError(failure.error); code == metav1.StatusReasonForbidden || code == metav1.StatusReasonUnauthorized ||
			code == metav1.StatusReasonInvalid || code == metav1.StatusReasonNotFound {
			reason = "CentralRefused"
		}
		if r.Status.Central == nil {
			phase = api.PhasePending
		}
		r.Report(phase, reason, "the central cluster: "+failure.Error())
		wait, err = f.Resync, nil
	} else if reason, lasting := claim.SecretReason(err); lasting {
		phase := api.PhaseFailed
		if r.Status.Central == nil {
			phase = api.PhasePending
		}
		r.Report(phase, reason, err.Error())
		wait, err = f.Resync, nil
	}
	return r.Finish(ctx, wait, err)
}

func (r *round) advance(ctx context.Context) (wait time.Duration, err error) {
	deleting := !r.DeletionTimestamp.IsZero()
	switch {
	case deleting && !controllerutil.ContainsFinalizer(r.Workspace, api.Finalizer):
		return r.Resync, nil
	case deleting && r.Status.Central == nil:
		return 0, r.Release(ctx)
	case !deleting:
		if err := r.Hold(ctx); err != nil {
			return 0, err
		}
	}
	if r.Status.Central == nil {
		if _, err := r.Secret(ctx); errors.Is(err, claim.ErrNotServed) {
			return 0, err
		}
	}
	twin, exists, err := r.findTwin(ctx)
	ours := exists && twin.Annotations[api.LinkedFrom] == r.origin()
	switch {
	case err != nil:
		return 0, err
	case deleting && !ours:
		return 0, r.Release(ctx)
	case deleting:
		return soon, r.withdraw(ctx, twin)
	case ours:
		return r.follow(ctx, twin)
	case r.Status.Central != nil && r.Status.Central.UID != "" && r.Expired():
		return 0, r.Expire(ctx)
	case r.Status.Central != nil && r.Status.Central.UID != "":
		r.Report(api.PhaseFailed, "DeletedCentrally", "the claim was deleted in the central cluster, and is not made again: delete this Workspace")
	case exists:
		r.Report(api.PhasePending, "NameTaken", fmt.Sprintf("the central namespace %s has another's Workspace of this name: choose another name", twin.Namespace))
	default:
		return r.send(ctx, twin)
	}
	return r.Resync, nil
}

func (r *round) origin() string { return r.ClusterID + "/" + r.Namespace }

// findTwin keeps to the namespace that the claim first went to, whatever the annotation says now.
func (r *round) findTwin(ctx context.Context) (twin *api.Workspace, exists bool, err error) {
	twin = &api.Workspace{ObjectMeta: metav1.ObjectMeta{Name: r.Name}}
	if r.Status.Central != nil {
		twin.Namespace = r.Status.Central.Namespace
	} else {
		var namespace corev1.Namespace
		if err := r.local.Get(ctx, client.ObjectKey{Name: r.Namespace}, &namespace); err != nil {
			return nil, false, err
		}
		twin.Namespace = cmp.Or(namespace.Annotations[api.CentralNamespace], r.Namespace)
	}
	if r.credentials, err = r.ownCredentials(ctx, r.Namespace); err != nil {
		return nil, false, err
	}
	if r.remote, err = r.central.client(r.credentials); err != nil {
		return nil, false, atCentral(apierrors.NewUnauthorized(err.Error()))
	}
	err = r.remote.Get(ctx, client.ObjectKeyFromObject(twin), twin)
	return twin, err == nil, atCentral(client.IgnoreNotFound(err))
}

// send records where the claim goes before it goes, so that deletion finds it.
func (r *round) send(ctx context.Context, twin *api.Workspace) (wait time.Duration, err error) {
	var template api.WorkspaceTemplate
	if err := r.local.Get(ctx, client.ObjectKey{Name: r.Spec.TemplateRef.Name}, &template); client.IgnoreNotFound(err) != nil {
		return 0, err
	}
	if !metav1.HasLabel(template.ObjectMeta, api.Mirrored) {
		r.Report(api.PhasePending, "TemplateNotFound", fmt.Sprintf("the central cluster publishes no template %s: see `kubectl get workspacetemplates`", r.Spec.TemplateRef.Name))
		return min(r.Resync, 5*soon), nil
	}
	r.Status.Central = &api.CentralClaim{Namespace: twin.Namespace}
	if ttl := r.Spec.TTL; ttl != nil { // the twin may expire before its status is ever seen
		r.Status.ExpiresAt = new(metav1.NewTime(r.CreationTimestamp.Add(ttl.Duration)))
	}
	r.Report(api.PhaseStarting, "Forwarded", "passed to the central namespace "+twin.Namespace)
	if err := cmp.Or(r.holdCredentials(ctx), r.Save(ctx)); err != nil {
		return 0, err
	}
	twin.Annotations, twin.Spec = map[string]string{api.LinkedFrom: r.origin()}, r.Spec
	if err := r.remote.Create(ctx, twin); err != nil {
		return 0, atCentral(err)
	}
	r.Status.Central.UID = twin.UID
	return soon, nil
}

// withdraw deletes the twin. Changes still go up, since spec.forceStop may be what lets it go.
func (r *round) withdraw(ctx context.Context, twin *api.Workspace) error {
	if ready := twin.Status.Conditions.Get(api.Ready); twin.Status.Phase == api.PhaseDeleting {
		r.Report(api.PhaseDeleting, ready.Reason, ready.Message)
	} else {
		r.Report(api.PhaseDeleting, "Deleting", "waiting for the central cluster to remove the VM")
	}
	if twin.DeletionTimestamp.IsZero() {
		return atCentral(client.IgnoreNotFound(r.remote.Delete(ctx, twin, client.Preconditions{UID: &twin.UID})))
	}
	if equality.Semantic.DeepEqual(twin.Spec, r.Spec) {
		return nil
	}
	twin.Spec = r.Spec
	return atCentral(client.IgnoreNotFound(r.remote.Update(ctx, twin)))
}

// follow sends changes up, and brings the status and the Secret down.
func (r *round) follow(ctx context.Context, twin *api.Workspace) (wait time.Duration, err error) {
	r.Status.Central = &api.CentralClaim{Namespace: twin.Namespace, UID: twin.UID}
	if err := r.holdCredentials(ctx); err != nil {
		return 0, err
	}
	if !equality.Semantic.DeepEqual(twin.Spec, r.Spec) {
		twin.Spec = r.Spec
		return soon, atCentral(r.remote.Update(ctx, twin))
	}
	awaited := false
	if twin.Status.SecretName != "" {
		if awaited, err = r.copySecret(ctx, twin); err != nil {
			return 0, err
		}
	}
	// An older status would pass for that of the present spec.
	if twin.Status.Conditions.Get(api.Ready).ObservedGeneration != twin.Generation {
		return soon, nil
	}
	twin.Status.Central, twin.Status.SecretName = r.Status.Central, r.Status.SecretName
	if r.Status = twin.Status; awaited && r.Status.Phase == api.PhaseReady {
		r.Report(api.PhaseStarting, "Starting", "waiting for the central cluster's connection Secret")
	}
	r.Status.Conditions.Restamp(r.Generation)
	if phase := r.Status.Phase; phase == api.PhaseStarting || phase == api.PhaseStopping || phase == api.PhaseRebuilding || phase == api.PhaseDeleting {
		return soon, nil
	}
	return r.Resync, nil
}
