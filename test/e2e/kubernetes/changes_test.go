//go:build e2e

package kubernetes

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/test/harness"
)

// These steps work on host b, with blue/web-0 and a second claim beside it.

func (s *site) spareTemplate(t *testing.T, disk, more string) {
	t.Helper()
	s.apply(t, "WorkspaceTemplate", "spare", fmt.Sprintf("workspace: {%s, disks: [{name: %s, size: 16MiB, keep: true}], %s}", s.guest, disk, more)).OK(t)
}

func (s *site) claimSpare(t *testing.T, spec string) {
	t.Helper()
	s.apply(t, "Workspace", "blue/spare", "templateRef: {name: spare}, hostSelector: {matchLabels: {name: b}}, "+spec).OK(t)
}

func newKey(t *testing.T) (private []byte, public string) {
	file := filepath.Join(t.TempDir(), "key")
	harness.Exec(t, "ssh-keygen", "-qt", "ed25519", "-N", "", "-f", file).OK(t)
	return []byte(harness.Read(t, file)), strings.TrimSpace(harness.Read(t, file+".pub"))
}

func withKey(secret map[string][]byte, private []byte) map[string][]byte {
	secret = maps.Clone(secret)
	secret[corev1.SSHAuthPrivateKey] = private
	return secret
}

// replaceSecret deletes a connection Secret, and checks that only its successor logs in.
func (s *site) replaceSecret(t *testing.T, k *kube, w *api.Workspace) {
	t.Helper()
	var fresh map[string][]byte
	old := k.connection(t, w)
	k.kubectl(t, "--namespace", w.Namespace, "delete", "secret", w.Status.SecretName).OK(t)
	s.hosts[w.Status.Host].awaitRefusal(t, old)
	harness.Eventually(t, "there is a new Secret", func() bool {
		var secret corev1.Secret
		err := k.Client.Get(t.Context(), keyOf(w.Namespace+"/"+w.Status.SecretName), &secret)
		fresh = secret.Data
		return err == nil && len(fresh["known_hosts"]) > 0
	})
	harness.Equal(t, "the new key's login", s.hosts[w.Status.Host].login(t, fresh, "hostname"), w.Name)
}

func (s *site) revoke(t *testing.T) {
	s.stopController(t)
	s.startController("--resync=1h") // so only an event can explain what follows
	b := s.hosts["b"]
	admin, adminPublic := newKey(t)
	own, ownPublic := newKey(t)
	adminKeys := fmt.Sprintf("ssh_authorized_keys: [%q]", adminPublic)
	s.spareTemplate(t, "data", adminKeys)
	s.claimSpare(t, fmt.Sprintf("sshAuthorizedKeys: [%q]", ownPublic))
	spare := s.await(t, "blue/spare", "AgentReady")
	secret := s.connection(t, spare)
	b.login(t, withKey(secret, own), "true")

	s.spareTemplate(t, "data", adminKeys+", user_data: '#!/bin/sh'")
	says(t, s.awaitApplied(t, "blue/spare", "RebuildNeeded"), api.Applied, "user_data")

	s.spareTemplate(t, "data", adminKeys+", memmory: 1GiB")
	s.claimSpare(t, "sshAuthorizedKeys: [no key], overrides: {cpus: 99}")
	b.awaitRefusal(t, withKey(secret, own))
	s.awaitApplied(t, "blue/spare", "InvalidTemplate")
	b.login(t, withKey(secret, admin), "true")

	s.kubectl(t, "delete", "workspacetemplate", "spare").OK(t)
	s.awaitApplied(t, "blue/spare", "TemplateNotFound")
	b.awaitRefusal(t, withKey(secret, admin))
	s.replaceSecret(t, s.kube, spare)
	s.await(t, "blue/spare", "AgentReady")
}

// overdue stands in for the two minutes that a guest is given.
func (s *site) overdue(t *testing.T, name string) {
	t.Helper()
	s.awaitThat(t, name, "is asked to shut down", func(w *api.Workspace) bool { return w.Status.StoppingSince != nil })
	key := keyOf(name)
	s.kubectl(t, "--namespace", key.Namespace, "patch", "workspace", key.Name, "--subresource=status", "--type=merge",
		"--patch", `{"status": {"stoppingSince": "2020-01-01T00:00:00Z"}}`).OK(t)
}

const ignorePowerButton = "sudo touch /etc/ignore-power-button"

// isolate goes on with a spare that has no template.
func (s *site) isolate(t *testing.T) {
	b := s.hosts["b"]
	network := func() harness.Result { return b.run(t, "virsh", "net-dumpxml", "virtspace-k8s-blue").OK(t) }
	s.kubectl(t, "patch", "host", "b", "--type=merge", "--patch", `{"spec": {"network": {"mode": "isolated"}}}`).OK(t)
	waiting := s.awaitApplied(t, "blue/web-0", "NetworkRestartPending")
	says(t, waiting, api.Applied, "(spare, web-0)")
	harness.Equal(t, "what waits", fmt.Sprint(waiting.Status.PendingRestart), "[network.mode]")

	// No VM starts on the old network.
	s.claim(t, "blue/new", "hostSelector: {matchLabels: {name: b}}")
	harness.Equal(t, "the phase", s.await(t, "blue/new", "NetworkRestartPending").Status.Phase, api.PhasePending)
	s.delete(t, "blue/new")
	s.claim(t, "blue/web-0", changedSpec+", running: false")
	s.await(t, "blue/web-0", "Stopped")
	s.claim(t, "blue/web-0", changedSpec)
	says(t, s.await(t, "blue/web-0", "NetworkRestartPending"), api.Ready, "(spare)")
	network().OK(t, "<forward mode='nat'")

	b.login(t, s.connection(t, s.await(t, "blue/spare", "AgentReady")), ignorePowerButton)
	s.claimSpare(t, "running: false")
	s.overdue(t, "blue/spare")
	says(t, s.await(t, "blue/spare", "StopFailed"), api.Ready, "spec.forceStop")
	harness.Equal(t, "the state", b.sh(t, "virsh domstate k8s-blue.spare"), "running")
	s.claimSpare(t, "running: false, forceStop: true")
	s.await(t, "blue/spare", "Stopped")

	s.awaitApplied(t, "blue/web-0", "Applied")
	harness.Equal(t, "the file", b.login(t, s.connection(t, s.await(t, "blue/web-0", "AgentReady")), "cat file"), "kept")
	network().Lacks(t, "<forward")
}
