package controller

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/virtspace/virtspace/internal/kube/advice"
	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/claim"
	"github.com/virtspace/virtspace/internal/kube/placement"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

const (
	// claimWorkers mostly wait for hosts.
	claimWorkers = 256
	// soon is the pause while a VM boots, and retry that after a refusal.
	soon  = time.Second
	retry = 5 * time.Second

	byHost, byTemplate = "status.host", "spec.templateRef.name"
)

type claimReconciler struct {
	*fleet
	recorder events.EventRecorder
	secrets  *claim.SecretWatch
}

func (f *fleet) setUpClaims(ctx context.Context, manager ctrl.Manager) error {
	index := func(name string, key func(*api.Workspace) string) error {
		return manager.GetFieldIndexer().IndexField(ctx, &api.Workspace{}, name, func(o client.Object) []string { return []string{key(o.(*api.Workspace))} })
	}
	healthChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.(*api.Host).Status.Conditions.Get(api.Ready).Reason != e.ObjectNew.(*api.Host).Status.Conditions.Get(api.Ready).Reason
	}}
	specChanged := predicate.GenerationChangedPredicate{}
	secrets, err := claim.NewSecretWatch(manager)
	if err != nil {
		return err
	}
	return errors.Join(
		index(byHost, func(w *api.Workspace) string { return w.Status.Host }),
		index(byTemplate, func(w *api.Workspace) string { return w.Spec.TemplateRef.Name }),
		ctrl.NewControllerManagedBy(manager).
			For(&api.Workspace{}, builder.WithPredicates(predicate.Or(specChanged, predicate.AnnotationChangedPredicate{}))).
			WatchesRawSource(secrets).
			Watches(&api.Host{}, f.claimsBy(byHost), builder.WithPredicates(predicate.Or(specChanged, healthChanged))).
			Watches(&api.WorkspaceTemplate{}, f.claimsBy(byTemplate), builder.WithPredicates(specChanged)).
			WithOptions(controller.Options{MaxConcurrentReconciles: claimWorkers}).
			Complete(claimReconciler{f, manager.GetEventRecorder("virtspace-controller"), secrets}))
}

func (f *fleet) claimsBy(index string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []ctrl.Request) {
		var claims api.WorkspaceList
		_ = f.client.List(ctx, &claims, client.MatchingFields{index: object.GetName()}, client.UnsafeDisableDeepCopy) // the resync makes up for a failure
		for i := range claims.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&claims.Items[i])})
		}
		return requests
	})
}

// round is one look at one claim.
type round struct {
	*fleet
	*claim.Claim
	domain string
	// These are set once the claim's host is known to be reachable.
	host  *api.Host
	state *hostState
	// networkWait says why the network does not have the Host's mode yet.
	networkWait error
}

func (c claimReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if err := c.loadLedger(ctx); err != nil {
		return ctrl.Result{}, err
	}
	r := &round{fleet: c.fleet, domain: c.domainOf(request.Namespace, request.Name)}
	var err error
	if r.Claim, err = claim.Get(ctx, c.client, c.recorder, c.secrets, request.NamespacedName); r.Claim == nil {
		if err == nil {
			c.ledger.Release(r.domain)
		}
		return ctrl.Result{}, err
	}
	wait, err := r.advance(ctx)
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case ctx.Err() != nil:
		return ctrl.Result{}, ctx.Err()
	case errors.Is(err, errHostBusy), errors.Is(err, errShuttingDown), errors.Is(err, errWithdrawn):
		wait, err = soon, nil
	case errors.Is(err, workspace.ErrDisconnected):
		r.Report(api.PhaseUnknown, reasonHostUnreachable, r.errUnreachable(err).Error())
		wait, err = retry, nil
	case isRefusal:
		wait, err = r.showRefusal(refused), nil
	}
	// Jitter spreads claims that came together.
	return r.Finish(ctx, wait+rand.N(wait/4+1), err)
}

func (r *round) showRefusal(refused refusal) (wait time.Duration) {
	switch {
	case r.Status.Host == "":
		r.Status.Conditions.Set(r.Generation, api.Placed, metav1.ConditionFalse, refused.reason, refused.Error())
		r.Report(api.PhasePending, refused.reason, refused.Error())
		return retry
	case refused.reason == reasonNetworkPending:
		r.Report(api.PhasePending, refused.reason, refused.Error())
		return retry
	case refused.reason == reasonHostMissing, refused.reason == reasonHostUnreachable:
		r.Report(api.PhaseUnknown, refused.reason, refused.Error())
	case !r.DeletionTimestamp.IsZero():
		r.Report(api.PhaseDeleting, refused.reason, refused.Error())
	default:
		r.Report(api.PhaseFailed, refused.reason, refused.Error())
	}
	if refused.reason == claim.ReasonNotServed { // no event tells when it is
		return retry
	}
	return r.Resync
}

// advance takes the claim as far as it can go now, and says when to look again.
func (r *round) advance(ctx context.Context) (wait time.Duration, err error) {
	if !r.DeletionTimestamp.IsZero() {
		if !controllerutil.ContainsFinalizer(r.Workspace, api.Finalizer) {
			return r.Resync, nil
		}
		return 0, r.remove(ctx)
	}
	if err := r.Hold(ctx); err != nil {
		return 0, err
	}
	wish, wishErr := r.wish(ctx, api.HostNetwork{})
	if r.setExpiry(wish); r.Expired() {
		return 0, r.Expire(ctx)
	}
	if r.Status.Host == "" {
		if wishErr == nil {
			wishErr = r.place(ctx, wish)
		}
		if wishErr != nil {
			return 0, wishErr
		}
	}
	// This follows a changed group, and a claim that was restored with its status. The cache may lack a growth.
	booking := bookingOf(r.Workspace, amountOf(r.Status.Reserved, placement.Amount{}))
	if booked := r.ledger.Booking(r.domain); booked.ID == booking.ID {
		booking.Amount = booking.AtLeast(booked.Amount)
	}
	r.ledger.Record(r.domain, booking)
	if err := r.reach(ctx); err != nil {
		return 0, err
	}
	return r.converge(ctx)
}

// wish is the VM that a claim and its template ask for.
type wish struct {
	template *api.WorkspaceTemplate
	manifest *spec.Manifest
	machine  *spec.Workspace
	// ttl is the template's.
	ttl time.Duration
}

func (r *round) wish(ctx context.Context, network api.HostNetwork) (*wish, error) {
	w, name := &wish{template: new(api.WorkspaceTemplate)}, r.Spec.TemplateRef.Name
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, w.template)
	if apierrors.IsNotFound(err) {
		return nil, refusal{"TemplateNotFound", fmt.Errorf("there is no template %s: see `kubectl get workspacetemplates`, or ask an administrator", name)}
	} else if err != nil {
		return nil, err
	}
	if r.linked() && !w.template.Spec.Published {
		return nil, refusal{"TemplateNotPublished", fmt.Errorf("template %s is not published, so a linked cluster cannot have it: ask an administrator of the central cluster to set its spec.published", name)}
	}
	if w.manifest, err = parseTemplate(w.template, network); err != nil {
		return nil, refusal{"InvalidTemplate", advice.Reworded(fmt.Errorf("template %s: %w", name, err), "an administrator must mend the template")}
	}
	w.machine = &w.manifest.Workspaces[0]
	if err := applyClaim(w.machine, w.template, r.Workspace); err != nil {
		return nil, refusal{"InvalidClaim", err}
	}
	// A lease would let `gc --expired` on the host delete the VM under its claim.
	w.ttl, w.machine.TTL = w.machine.TTL, 0
	return w, nil
}

// setExpiry gives a template's ttl only to new claims: adding one must not delete the old ones at once.
func (r *round) setExpiry(wish *wish) {
	after := func(ttl time.Duration) *metav1.Time {
		return new(metav1.NewTime(r.CreationTimestamp.Add(ttl)).Rfc3339Copy())
	}
	switch {
	case wish == nil:
		// Without a limit to go by, a claim may shorten its life but not lengthen it.
		if ttl := r.Spec.TTL; ttl != nil && (r.Status.ExpiresAt == nil || after(ttl.Duration).Before(r.Status.ExpiresAt)) {
			r.Status.ExpiresAt = after(ttl.Duration)
		}
	case r.Spec.TTL != nil:
		r.Status.ExpiresAt = after(r.Spec.TTL.Duration)
	case wish.ttl == 0:
		r.Status.ExpiresAt = nil
	case r.Status.Host == "" || r.Status.ExpiresAt != nil && r.Status.ExpiresAt.Before(after(wish.ttl)):
		r.Status.ExpiresAt = after(wish.ttl)
	}
}

const reasonHostMissing, reasonHostUnreachable = "HostMissing", "HostUnreachable"

func (r *round) errUnreachable(cause error) error {
	return advice.Reworded(fmt.Errorf("host %s: %w", r.Status.Host, cause), "if this lasts, "+advice.AskAdministrator)
}

func (r *round) reach(ctx context.Context) error {
	r.host = new(api.Host)
	if err := r.client.Get(ctx, client.ObjectKey{Name: r.Status.Host}, r.host); apierrors.IsNotFound(err) {
		return refusal{reasonHostMissing, fmt.Errorf("there is no Host %s any more: ask an administrator to make it again, or remove this Workspace's finalizer to give up its VM", r.Status.Host)}
	} else if err != nil {
		return err
	}
	switch r.state = r.hosts.get(r.Status.Host); {
	case r.state == nil:
		return errHostBusy
	case r.state.connection == nil:
		return refusal{reasonHostUnreachable, r.errUnreachable(r.state.trouble)}
	}
	return nil
}
