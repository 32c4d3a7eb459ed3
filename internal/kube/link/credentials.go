package link

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/virtspace/virtspace/internal/kube/api"
)

// ownCredentials returns nil for a namespace that has none.
func (f *forwarder) ownCredentials(ctx context.Context, namespace string) (*corev1.Secret, error) {
	secret := new(corev1.Secret)
	if err := f.local.Get(ctx, client.ObjectKey{Namespace: namespace, Name: credentialsName}, secret); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return secret, nil
}

// holdCredentials keeps the Secret while a namespace is deleted, since its claims need it to go.
func (r *round) holdCredentials(ctx context.Context) error {
	if secret := r.credentials; secret != nil && secret.DeletionTimestamp.IsZero() && controllerutil.AddFinalizer(secret, api.Finalizer) {
		return r.local.Update(ctx, secret)
	}
	return nil
}

// releaseCredentials lets the Secret go once no claim needs it.
func (f *forwarder) releaseCredentials(ctx context.Context, namespace string) error {
	secret, err := f.ownCredentials(ctx, namespace)
	if secret == nil || !controllerutil.RemoveFinalizer(secret, api.Finalizer) {
		return err
	}
	var claims api.WorkspaceList
	err = f.uncached.List(ctx, &claims, client.InNamespace(namespace))
	if err != nil || slices.ContainsFunc(claims.Items, func(w api.Workspace) bool { return w.Status.Central != nil }) {
		return err
	}
	return f.local.Update(ctx, secret)
}
