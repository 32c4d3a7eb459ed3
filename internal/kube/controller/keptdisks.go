package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/virtspace/virtspace/internal/kube/advice"
	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

const disksByHost = "spec.host"

// diskKeeper keeps a KeptDisk for each kept disk of a Host, and deletes the disks that those ask it to.
// The host has the truth, so an object that is lost is made again. Its requests name Hosts.
type diskKeeper struct {
	*fleet
	recorder events.EventRecorder
}

func (f *fleet) setUpKeptDisks(ctx context.Context, manager ctrl.Manager) error {
	hostOf := func(disk client.Object) []string { return []string{disk.(*api.KeptDisk).Spec.Host} }
	if err := manager.GetFieldIndexer().IndexField(ctx, &api.KeptDisk{}, disksByHost, hostOf); err != nil {
		return err
	}
	wake := func(hostsOf func(context.Context, client.Object) []string) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []ctrl.Request) {
			for _, name := range hostsOf(ctx, object) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
			}
			return requests
		})
	}
	comesOrGoes := predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }}
	return ctrl.NewControllerManagedBy(manager).Named("keptdisk").
		Watches(&api.Host{}, &handler.EnqueueRequestForObject{}).
		Watches(&api.KeptDisk{}, wake(func(_ context.Context, disk client.Object) []string { return hostOf(disk) }), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&api.Workspace{}, wake(f.hostsWithDisksOf), builder.WithPredicates(comesOrGoes)).
		WithOptions(controller.Options{MaxConcurrentReconciles: mostSilentHosts}).
		Complete(diskKeeper{f, manager.GetEventRecorder("virtspace-controller")})
}

// hostsWithDisksOf goes by the KeptDisks, which also know of a host that does not answer.
func (f *fleet) hostsWithDisksOf(ctx context.Context, claim client.Object) (hosts []string) {
	var disks api.KeptDiskList
	_ = f.client.List(ctx, &disks, client.InNamespace(claim.GetNamespace()), client.UnsafeDisableDeepCopy) // a cache that has started does not fail
	for i := range disks.Items {
		if disk := &disks.Items[i].Spec; disk.Workspace == claim.GetName() && disk.Project == f.projectOf(claim.GetNamespace()).Name {
			hosts = append(hosts, disk.Host)
		}
	}
	return hosts
}

func (k diskKeeper) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	host, listed := new(api.Host), new(api.KeptDiskList)
	if err := k.client.List(ctx, listed, client.MatchingFields{disksByHost: request.Name}); err != nil {
		return ctrl.Result{}, err
	}
	if err := k.client.Get(ctx, request.NamespacedName, host); apierrors.IsNotFound(err) {
		return ctrl.Result{}, k.unlist(ctx, listed.Items)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	var errs []error
	switch state := k.hosts.get(host.Name); {
	case state == nil:
	case state.trouble != nil:
		for i := range listed.Items {
			errs = append(errs, k.showUnknown(ctx, &listed.Items[i]))
		}
	case state.connection != nil:
		entries, err := k.list(ctx, host.Name, k.keptDisksOf(state), listed.Items)
		errs = append(errs, err)
		for _, entry := range entries {
			errs = append(errs, k.tend(ctx, host, state.connection, entry))
		}
	}
	wait := k.HostInterval
	if err := errors.Join(errs...); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || errors.Is(err, errHostBusy) {
		wait = soon // the cache is behind, or a slot will be free
	} else if err != nil && ctx.Err() == nil { // returning it would put the next look off for longer and longer
		ctrl.LoggerFrom(ctx).Error(err, "the kept disks are not up to date")
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}

// keptDisksOf leaves out those of other clusters.
func (f *fleet) keptDisksOf(state *hostState) []hypervisor.KeptDisk {
	return slices.DeleteFunc(slices.Clone(state.inventory.KeptDisks), func(disk hypervisor.KeptDisk) bool {
		return !strings.HasPrefix(disk.Project, f.Prefix+"-")
	})
}

func (k diskKeeper) show(ctx context.Context, object *api.KeptDisk, status api.KeptDiskStatus) error {
	if equality.Semantic.DeepEqual(object.Status, status) {
		return nil
	}
	object.Status = status
	return k.client.Status().Update(ctx, object)
}

func (k diskKeeper) showUnknown(ctx context.Context, object *api.KeptDisk) error {
	status := api.KeptDiskStatus{Phase: api.DiskUnknown, Size: object.Status.Size}
	status.Message = fmt.Sprintf("host %s does not answer: %s", object.Spec.Host, advice.AskAdministrator)
	use, err := k.useByClaim(ctx, object)
	if err != nil {
		return err
	} else if use != "" {
		return k.showInUse(ctx, object, use, status.Size)
	}
	return k.show(ctx, object, status)
}

// showInUse also takes back a wish to delete it, which would otherwise strike when its claim goes.
func (k diskKeeper) showInUse(ctx context.Context, object *api.KeptDisk, use string, size *resource.Quantity) error {
	if object.Spec.Delete {
		object.Spec.Delete = false
		if err := k.client.Update(ctx, object); err != nil {
			return err
		}
		k.recorder.Eventf(object, nil, corev1.EventTypeWarning, "DeleteRefused", "Delete", "%s, so spec.delete is false again", use)
	}
	return k.show(ctx, object, api.KeptDiskStatus{Phase: api.DiskInUse, Message: use, Size: size})
}

// tend reports on one disk, and deletes it if that is asked for.
func (k diskKeeper) tend(ctx context.Context, host *api.Host, conn *connection, entry diskEntry) error {
	object, disk := entry.object, entry.disk
	status := api.KeptDiskStatus{Phase: api.DiskUnused, Size: resource.NewQuantity(int64(disk.SizeBytes), resource.BinarySI)}
	use, err := k.useByClaim(ctx, object)
	switch {
	case err != nil:
		return err
	case use != "":
		return k.showInUse(ctx, object, use, status.Size)
	case len(disk.AttachedTo) > 0:
		return k.showInUse(ctx, object, "a VM has it attached", status.Size)
	case !object.Spec.Delete:
		return k.show(ctx, object, status)
	}
	// This write is never skipped: it fails if the wish was taken back since the cache saw it.
	object.Status.Phase = api.DiskDeleting
	if err := k.client.Status().Update(ctx, object); err != nil {
		return err
	}
	err = conn.use(ctx, conn.changes, func(ctx context.Context) error {
		if err := conn.RemoveDisk(ctx, disk); err != nil && !errors.Is(err, workspace.ErrNotFound) {
			return err
		}
		return k.remeasure(ctx, host, conn)
	})
	switch {
	case err == nil:
		k.recorder.Eventf(object, nil, corev1.EventTypeNormal, "Deleted", "Delete", "the disk is deleted")
		return k.unlist(ctx, []api.KeptDisk{*object})
	case errors.Is(err, errHostBusy):
		return err
	case errors.Is(err, workspace.ErrRefused):
		return errors.Join(err, k.showInUse(ctx, object, "something on its host uses it", status.Size))
	}
	status.Phase, status.Message = api.DiskDeleting, advice.Reword(err.Error(), advice.AskAdministrator)
	return errors.Join(err, k.show(ctx, object, status))
}

// useByClaim is empty unless a claim has the disk, or is about to. Halfway through a rebuild, no domain shows that.
func (k diskKeeper) useByClaim(ctx context.Context, object *api.KeptDisk) (string, error) {
	if k.projectOf(object.Namespace).Name != object.Spec.Project {
		return "", nil
	}
	claim, template := new(api.Workspace), new(api.WorkspaceTemplate)
	if err := k.client.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.Workspace}, claim); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	if claim.Status.Host != "" && claim.Status.Host != object.Spec.Host {
		return "", nil
	}
	if err := k.client.Get(ctx, client.ObjectKey{Name: claim.Spec.TemplateRef.Name}, template); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	// A template that cannot be read may have the disk.
	manifest, err := parseTemplate(template, api.HostNetwork{})
	if err == nil && !slices.ContainsFunc(manifest.Workspaces[0].Disks, func(disk spec.Disk) bool { return disk.Name == object.Spec.Disk }) {
		return "", nil
	}
	return "the Workspace " + claim.Name + " uses it", nil
}
