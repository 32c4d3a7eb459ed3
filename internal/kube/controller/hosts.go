package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/workspace"
)

// mostSilentHosts is how many may hang before the others are measured late.
const mostSilentHosts = 256

type hostWatcher struct {
	*fleet
	recorder events.EventRecorder
}

func (f *fleet) setUpHosts(m ctrl.Manager) error {
	closer := manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		for name := range f.hosts.all() {
			f.hosts.remove(name)
		}
		return nil
	})
	return errors.Join(m.Add(closer), ctrl.NewControllerManagedBy(m).
		For(&api.Host{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: mostSilentHosts}).
		Complete(hostWatcher{f, m.GetEventRecorder("virtspace-controller")}))
}

func (w hostWatcher) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	host := new(api.Host)
	err := errors.Join(w.loadLedger(ctx), w.client.Get(ctx, request.NamespacedName, host))
	if apierrors.IsNotFound(err) {
		w.hosts.remove(request.Name)
	}
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	released, err := w.tend(ctx, host)
	if err != nil || released {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{RequeueAfter: w.HostInterval}, nil
}

// tend checks a Host, and lets one that is being deleted go once it holds nothing.
func (w hostWatcher) tend(ctx context.Context, host *api.Host) (released bool, err error) {
	if host.DeletionTimestamp.IsZero() {
		if err := w.patchFinalizers(ctx, host, controllerutil.AddFinalizer); err != nil {
			return false, err
		}
		return false, w.check(ctx, host)
	}
	// The disks are counted after the claims, since the last of those may leave one.
	vacant := w.claimsOn(host) == 0
	if !vacant || !host.Spec.AbandonKeptDisks {
		err = w.check(ctx, host)
	}
	if err != nil || !vacant || heldByDisks(host) != "" || w.isLosingADisk(ctx, host) {
		return false, err
	}
	return true, w.patchFinalizers(ctx, host, controllerutil.RemoveFinalizer)
}

// check measures a host, and records the outcome.
func (w hostWatcher) check(ctx context.Context, host *api.Host) error {
	if state := w.hosts.get(host.Name); state != nil && host.Status.Conditions.Get(api.Ready).ObservedGeneration != host.Generation && isCordoned(host) {
		if err := w.report(ctx, host, state); err != nil { // the host may be slow to answer
			return err
		}
	}
	var secret *corev1.Secret
	var trouble error
	if ref := host.Spec.CredentialsSecretRef; ref != nil {
		secret = new(corev1.Secret)
		if err := w.client.Get(ctx, client.ObjectKey{Namespace: w.CredentialsNamespace, Name: ref.Name}, secret); apierrors.IsNotFound(err) {
			trouble = fmt.Errorf("there is no Secret %s in the controller's namespace, %s", ref.Name, w.CredentialsNamespace)
		} else if err != nil {
			return err
		}
	}
	if trouble == nil {
		trouble = w.probe(ctx, host, secret)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if _, answered := errors.AsType[unmeasured](trouble); answered {
		w.hosts.edit(host.Name, func(state *hostState) { state.trouble = trouble })
	} else if trouble != nil {
		w.disconnect(host.Name, trouble)
	}
	return w.report(ctx, host, w.hosts.get(host.Name))
}

// unmeasured is an error from a host that does answer, whose work may go on.
type unmeasured struct{ error }

func (w hostWatcher) disconnect(name string, trouble error) {
	var old *connection
	w.hosts.edit(name, func(state *hostState) { old, state.connection, state.trouble = state.connection, nil, trouble })
	old.close()
}

func (w hostWatcher) probe(ctx context.Context, host *api.Host, secret *corev1.Secret) (err error) {
	settings := host.Spec.URI + " " + host.Spec.Pool
	if secret != nil {
		settings += " " + secret.ResourceVersion
	}
	var conn *connection
	if state := w.hosts.get(host.Name); state != nil {
		conn = state.connection
	}
	errSilent := fmt.Errorf("the host did not answer in %s", w.HostTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, w.HostTimeout, errSilent)
	defer cancel()
	fresh := conn == nil || conn.settings != settings
	if fresh {
		conn.close()
		conn, err = w.connect(ctx, host, secret, settings)
	}
	var inventory *hypervisor.Inventory
	if err == nil {
		inventory, err = conn.Inventory(ctx)
	}
	if err == nil {
		w.hosts.edit(host.Name, func(state *hostState) {
			state.connection, state.trouble = conn, nil
			state.measure(host, inventory, w.ledger)
		})
		return nil
	}
	if errors.Is(context.Cause(ctx), errSilent) {
		err = errSilent
	} else if !fresh && !errors.Is(err, workspace.ErrDisconnected) {
		err = unmeasured{err}
	}
	if fresh {
		conn.close()
	}
	return err
}

func readinessOf(host *api.Host, state *hostState) metav1.Condition {
	ready := metav1.Condition{Status: metav1.ConditionFalse}
	if !host.DeletionTimestamp.IsZero() {
		ready.Reason, ready.Message = "Deleting", deletionMessage(host)
	}
	switch {
	case state.trouble != nil:
		ready.Reason, ready.Message = "Unreachable", strings.TrimSpace(ready.Message+"\n"+state.trouble.Error())
		if state.connection != nil {
			ready.Reason = "CheckFailed"
		}
	case ready.Reason == "":
		ready.Status, ready.Reason = metav1.ConditionTrue, "Connected"
	}
	return ready
}

func (w hostWatcher) report(ctx context.Context, host *api.Host, state *hostState) error {
	status, before := &host.Status, host.Status.DeepCopy()
	used, claims := w.ledger.Usage(host.Name)
	status.Workspaces, status.Cordoned = int32(claims), isCordoned(host)
	if state.measured() {
		status.KeptDisks = new(int32(len(w.keptDisksOf(state))))
	}
	ready := readinessOf(host, state)
	status.Conditions.Set(host.Generation, api.Ready, ready.Status, ready.Reason, ready.Message)
	if state.trouble == nil {
		status.Arch, status.KVM = string(state.inventory.Arch), state.inventory.KVM
		status.Images, status.WarmTemplates = state.inventory.Images, state.inventory.Templates
		status.Capacity, status.Free = resourcesOf(state.capacity), resourcesOf(state.capacity.Minus(used))
	}
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	if err := w.client.Status().Update(ctx, host); err != nil {
		return err
	}
	if ready.Reason != before.Conditions.Get(api.Ready).Reason {
		kind := corev1.EventTypeWarning
		if ready.Status == metav1.ConditionTrue {
			kind = corev1.EventTypeNormal
		}
		w.recorder.Eventf(host, nil, kind, ready.Reason, "Connect", "%.250s", ready.Message)
	}
	return nil
}
