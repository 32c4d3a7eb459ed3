package controller

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"

	cryptossh "golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/virtspace/virtspace/internal/kube/claim"
	"github.com/virtspace/virtspace/internal/ssh"
	"github.com/virtspace/virtspace/workspace"
)

const keyKnownHosts = "known_hosts"

// login is a claim's own SSH key, which rests only in its connection Secret.
type login struct {
	secret    *corev1.Secret
	publicKey string
}

// login makes a new key if the Secret has none, so deleting the Secret changes the key.
func (r *round) login(ctx context.Context) (*login, error) {
	secret, err := r.Secret(ctx)
	if errors.Is(err, claim.ErrSecretTaken) {
		return nil, refusal{"SecretTaken", err}
	} else if err != nil {
		return nil, err
	}
	if signer, err := cryptossh.ParsePrivateKey(secret.Data[corev1.SSHAuthPrivateKey]); err == nil {
		return &login{secret, ssh.KeyText(signer.PublicKey())}, nil
	}
	_, private, _ := ed25519.GenerateKey(nil) // it never fails
	block, blockErr := cryptossh.MarshalPrivateKey(private, r.domain)
	public, publicErr := cryptossh.NewPublicKey(private.Public())
	if err := errors.Join(blockErr, publicErr); err != nil {
		return nil, err
	}
	return &login{secret, ssh.KeyText(public)}, r.WriteSecret(ctx, secret, map[string][]byte{corev1.SSHAuthPrivateKey: pem.EncodeToMemory(block)})
}

// publish completes the Secret once the guest's host keys are known.
func (r *round) publish(ctx context.Context, login *login, found *workspace.Inspection) error {
	if len(found.HostKeys) == 0 || found.IP == "" {
		return nil
	}
	data := map[string][]byte{
		corev1.SSHAuthPrivateKey: login.secret.Data[corev1.SSHAuthPrivateKey],
		"address":                []byte(found.IP), "user": []byte(found.User), "jump": []byte(r.host.Spec.Jump),
	}
	for _, key := range found.HostKeys {
		data[keyKnownHosts] = fmt.Appendf(data[keyKnownHosts], "%s %s\n", found.IP, key)
	}
	r.Status.SecretName = login.secret.Name
	return r.WriteSecret(ctx, login.secret, data)
}
