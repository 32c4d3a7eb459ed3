//go:build e2e

// Package kubernetes tests the controller and the link, from their image and
// with the chart's rights, on real API servers and two libvirt hosts.
package kubernetes

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/test/cluster"
	"github.com/virtspace/virtspace/test/harness"
)

type kube struct {
	*cluster.Cluster
	// account is the chart's kubeconfig.
	account string
}

func newKube(t *testing.T, namespaces []string, helmFlags ...string) *kube {
	c, err := cluster.Start(t.TempDir())
	harness.Must(t, err)
	t.Cleanup(func() { _ = c.Stop() }) // else it ends with the lab
	account, err := c.Install(namespaces, helmFlags...)
	harness.Must(t, err)
	return &kube{c, string(account)}
}

func (k *kube) kubectl(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Finish(t, k.Command("kubectl", args...))
}

// apply takes a kind of ours, NAME or NAMESPACE/NAME, and the spec.
func (k *kube) apply(t *testing.T, kind, name, spec string) harness.Result {
	t.Helper()
	key := keyOf(name)
	command := k.Command("kubectl", "apply", "-f", "-")
	command.Stdin = strings.NewReader(fmt.Sprintf("apiVersion: virtspace.dev/v1alpha1\nkind: %s\nmetadata: {namespace: %q, name: %q}\nspec: {%s}", kind, key.Namespace, key.Name, spec))
	return harness.Finish(t, command)
}

// claim applies a Workspace of the template tiny.
func (k *kube) claim(t *testing.T, name, spec string) {
	t.Helper()
	k.apply(t, "Workspace", name, "templateRef: {name: tiny}, "+spec).OK(t)
}

func keyOf(name string) client.ObjectKey {
	namespace, name := filepath.Split(name)
	return client.ObjectKey{Namespace: strings.TrimSuffix(namespace, "/"), Name: name}
}

// await returns a Workspace once its Ready condition has that reason, for its present spec.
func (k *kube) await(t *testing.T, name, reason string) *api.Workspace {
	t.Helper()
	return k.awaitThat(t, name, "is "+reason, func(w *api.Workspace) bool {
		ready := w.Status.Conditions.Get(api.Ready)
		return ready.Reason == reason && ready.ObservedGeneration == w.Generation
	})
}

// awaitApplied is await for the condition Applied.
func (k *kube) awaitApplied(t *testing.T, name, reason string) *api.Workspace {
	t.Helper()
	return k.awaitThat(t, name, "has Applied with the reason "+reason, func(w *api.Workspace) bool {
		applied := w.Status.Conditions.Get(api.Applied)
		return applied.Reason == reason && applied.ObservedGeneration == w.Generation && w.Status.Conditions.IsTrue(api.Applied) == (reason == "Applied")
	})
}

// awaitTemplate returns once the controller has seen its last change.
func (k *kube) awaitTemplate(t *testing.T, name string) {
	t.Helper()
	harness.Eventually(t, "the template "+name+" is checked", func() bool {
		template := new(api.WorkspaceTemplate)
		return k.Client.Get(t.Context(), keyOf(name), template) == nil && template.Status.Conditions.Get(api.Ready).ObservedGeneration == template.Generation
	})
}

func (k *kube) awaitThat(t *testing.T, name, what string, holds func(*api.Workspace) bool) (last *api.Workspace) {
	t.Helper()
	met := false
	defer func() {
		if !met {
			status, _ := json.MarshalIndent(last.Status, "", " ")
			t.Logf("%s: %s", name, status)
		}
	}()
	harness.Eventually(t, name+" "+what, func() bool {
		last = new(api.Workspace)
		met = k.Client.Get(t.Context(), keyOf(name), last) == nil && holds(last)
		return met
	})
	return last
}

func (k *kube) awaitGone(t *testing.T, name string, kind client.Object) {
	t.Helper()
	harness.Eventually(t, name+" is gone", func() bool { return apierrors.IsNotFound(k.Client.Get(t.Context(), keyOf(name), kind)) })
}

func (k *kube) delete(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		k.kubectl(t, "--namespace", keyOf(name).Namespace, "delete", "workspace", keyOf(name).Name, "--wait=false").OK(t)
	}
}

func (k *kube) connection(t *testing.T, w *api.Workspace) map[string][]byte {
	t.Helper()
	var secret corev1.Secret
	harness.Must(t, k.Client.Get(t.Context(), client.ObjectKey{Namespace: w.Namespace, Name: w.Status.SecretName}, &secret))
	return secret.Data
}

func says(t *testing.T, w *api.Workspace, condition, text string) {
	t.Helper()
	if message := w.Status.Conditions.Get(condition).Message; !strings.Contains(message, text) {
		t.Errorf("%s: want %q in its condition %s: %s", w.Name, text, condition, message)
	}
}

// image is `make image`'s, unpacked by a tool that shares no code with it.
type image struct {
	root    string
	Process struct {
		Args, Env []string
		User      struct{ UID int }
	}
}

func unpackImage(t *testing.T) *image {
	bundle := filepath.Join(t.TempDir(), "bundle")
	harness.Exec(t, "umoci", "unpack", "--image", filepath.Join(harness.Root(), "dist/image:latest"), bundle).OK(t)
	unpacked := &image{root: filepath.Join(bundle, "rootfs")}
	harness.Must(t, json.Unmarshal([]byte(harness.Read(t, filepath.Join(bundle, "config.json"))), unpacked))
	return unpacked
}

// start runs the image's entry point in its root, as its user, until the test ends.
func (i *image) start(t *testing.T, kubeconfig string, args ...string) *os.Process {
	file := i.put(t, kubeconfig)
	const enter = `mount --rbind /dev "$1/dev"; mount -t proc proc "$1/proc"; root=$1 user=$2; shift 2; exec chroot --userspec "$user:$user" "$root" "$@"`
	command := exec.Command("unshare", append([]string{"--mount", "sh", "-ec", enter, "sh", i.root, fmt.Sprint(i.Process.User.UID)}, i.Process.Args...)...)
	command.Args = append(append(command.Args, args...), "--kubeconfig", file)
	command.Env = append([]string{}, i.Process.Env...)
	for at, variable := range command.Env {
		if strings.HasPrefix(variable, "PATH=") {
			command.Env[at] += ":/usr/sbin" // for chroot
		}
	}
	harness.Background(t, command)
	return command.Process
}

// put returns the path of a new file, as the image sees it.
func (i *image) put(t *testing.T, content string) string {
	file, err := os.CreateTemp(filepath.Join(i.root, "etc"), "kubeconfig")
	harness.Must(t, err)
	harness.Must(t, file.Chmod(0o644))
	harness.Must(t, file.Close())
	return strings.TrimPrefix(harness.Write(t, file.Name(), content), i.root)
}
