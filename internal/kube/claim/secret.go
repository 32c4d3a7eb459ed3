package claim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
)

// ErrSecretTaken means that the connection Secret's name is that of someone else's.
var ErrSecretTaken = errors.New("is not this Workspace's: remove it, or give the Workspace another name")

// SecretName is that of a Workspace's connection Secret.
func SecretName(workspace string) string { return workspace + "-connection" }

// Secret reads the connection Secret, or prepares an empty one.
func (c *Claim) Secret(ctx context.Context) (*corev1.Secret, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: SecretName(c.Name)}, Type: corev1.SecretTypeSSHAuth}
	err := c.client.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if err != nil {
		return secret, client.IgnoreNotFound(err)
	}
	// One of an earlier Workspace of this name is taken over.
	if owner := metav1.GetControllerOf(secret); owner == nil || owner.Kind != "Workspace" || owner.Name != c.Name {
		return nil, fmt.Errorf("the Secret %s %w", secret.Name, ErrSecretTaken)
	}
	return secret, nil
}

// WriteSecret gives a result of Secret that data.
func (c *Claim) WriteSecret(ctx context.Context, secret *corev1.Secret, data map[string][]byte) error {
	if metav1.IsControlledBy(secret, c) && maps.EqualFunc(secret.Data, data, bytes.Equal) {
		return nil
	}
	secret.Data = data
	secret.OwnerReferences = []metav1.OwnerReference{{APIVersion: api.GroupVersion.String(), Kind: "Workspace", Name: c.Name, UID: c.UID, Controller: new(true)}}
	if secret.UID == "" {
		return c.client.Create(ctx, secret)
	}
	return c.client.Update(ctx, secret)
}

func (c *Claim) deleteSecret(ctx context.Context) error {
	secret, err := c.Secret(ctx)
	switch {
	case errors.Is(err, ErrSecretTaken):
		return nil
	case err != nil || secret.UID == "":
		return err
	}
	if err := c.client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
