//go:build e2e

package kubernetes

import (
	"fmt"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/test/harness"
)

const (
	markDisks = "echo precious | sudo dd of=/dev/vdb conv=fsync 2>/dev/null; touch on-root"
	readMarks = "sudo head -c 8 /dev/vdb; ls on-root 2>/dev/null || true"
)

// machineID goes by the root disk, of which there must be just one.
func (h *host) machineID(t *testing.T, domain string) string {
	t.Helper()
	roots := strings.Fields(h.sh(t, `ls "$1"/vs1."$2".*.root.qcow2`, harness.PoolDir, domain))
	harness.Equal(t, domain+"'s root disks", len(roots), 1)
	name, _ := layout.ParseVolumeName(roots[0])
	return name.ID
}

func (k *kube) awaitRebuilt(t *testing.T, name string, request int64) *api.Workspace {
	t.Helper()
	k.awaitThat(t, name, fmt.Sprint("has had rebuild ", request), func(w *api.Workspace) bool { return w.Status.Rebuilt == request && w.Status.Rebuilding == nil })
	return k.await(t, name, "AgentReady")
}

func (s *site) spareOn(t *testing.T, image string) {
	t.Helper()
	s.apply(t, "WorkspaceTemplate", "spare", "workspace: {"+image+", "+small+", disks: [{name: data, size: 16MiB, keep: true}]}").OK(t)
}

func (s *site) rebuild(t *testing.T) {
	const name, domain = "blue/spare", "k8s-blue.spare"
	b := s.hosts["b"]
	s.spareTemplate(t, "data", "")
	s.claimSpare(t, "")
	s.awaitApplied(t, name, "Applied")
	s.await(t, name, "AgentReady")
	var before, after corev1.Secret
	harness.Must(t, s.Client.Get(t.Context(), keyOf(name+"-connection"), &before))
	b.login(t, before.Data, markDisks+"; "+ignorePowerButton)
	old := b.machineID(t, domain)

	s.spareOn(t, s.imageKeys("stalled"))
	says(t, s.awaitApplied(t, name, "RebuildNeeded"), api.Applied, "image: set spec.rebuild to 1")
	s.kubectl(t, "--namespace=blue", "get", "workspace", "spare").OK(t, "RebuildNeeded")
	s.claimSpare(t, "rebuild: 1")
	s.awaitThat(t, name, "has begun its rebuild", func(w *api.Workspace) bool { return w.Status.Rebuilding != nil })
	s.claimSpare(t, "")
	s.awaitThat(t, name, "has given it up", func(w *api.Workspace) bool { return w.Status.Rebuilding == nil && w.Status.Rebuilt == 0 })

	s.spareOn(t, s.imageKeys("missing"))
	s.awaitTemplate(t, "spare")
	s.claimSpare(t, "rebuild: 1")
	says(t, s.awaitApplied(t, name, "RebuildFailed"), api.Applied, "404")
	harness.Equal(t, "the marks without a new image", b.login(t, before.Data, readMarks), "preciouson-root")

	// The old guest ignores its power button, and has a disk that stays.
	s.spareOn(t, s.imageKeys("newer"))
	s.overdue(t, name)
	says(t, s.await(t, name, "StopFailed"), api.Ready, "spec.forceStop")
	harness.Equal(t, "the machine", b.machineID(t, domain), old)
	s.claimSpare(t, "rebuild: 1, forceStop: true")
	s.awaitRebuilt(t, name, 1)
	harness.Equal(t, "what waits", len(s.awaitApplied(t, name, "Applied").Status.PendingRebuild), 0)
	harness.Must(t, s.Client.Get(t.Context(), keyOf(name+"-connection"), &after))
	harness.Equal(t, "the Secret", after.UID, before.UID)
	harness.Equal(t, "its key", string(after.Data[corev1.SSHAuthPrivateKey]), string(before.Data[corev1.SSHAuthPrivateKey]))
	harness.Equal(t, "the marks", b.login(t, after.Data, readMarks), "precious")
	b.tryLogin(t, before.Data, "true").Fails(t, "Host key verification failed")
	b.run(t, "virsh", "dumpxml", domain).OK(t, "newer.qcow2")
	rebuilt := b.machineID(t, domain)

	// This is the status of a controller that was killed before it recorded the outcome.
	s.kubectl(t, "--namespace=blue", "patch", "workspace", "spare", "--subresource=status", "--type=merge",
		"--patch", fmt.Sprintf(`{"status": {"rebuilt": null, "revision": null, "rebuilding": {"request": 1, "replaces": %q}}}`, old)).OK(t)
	for _, spec := range []string{"rebuild: 1", "", "rebuild: 1"} {
		s.claimSpare(t, spec)
		s.awaitRebuilt(t, name, 1)
		harness.Equal(t, "the machine after {"+spec+"}", b.machineID(t, domain), rebuilt)
	}
	t.Run("through kills", s.rebuildThroughKills)
	t.Run("on a later commit", s.rebuildOnCommit)
}

func (s *site) rebuildThroughKills(t *testing.T) {
	harness.Long(t, "each new controller waits for the lease")
	b := s.hosts["b"]
	for i, moment := range []string{`[ ! -e "$0".$1.root.qcow2 ]`, `ls "$0".*.root.qcow2 | grep -v $1`} {
		request, old := int64(i+2), b.machineID(t, "k8s-blue.spare")
		b.login(t, s.connection(t, s.await(t, "blue/spare", "AgentReady")), markDisks)
		s.claimSpare(t, fmt.Sprint("rebuild: ", request))
		b.sh(t, `timeout 170 sh -c "until $1; do sleep 0.01; done" "$2" "$3"`, moment, path.Join(harness.PoolDir, "vs1.k8s-blue.spare"), old)
		harness.Must(t, s.controller.Kill())
		s.startController("--resync=1h")
		harness.Equal(t, "the marks", b.login(t, s.connection(t, s.awaitRebuilt(t, "blue/spare", request)), readMarks), "precious")
		if b.machineID(t, "k8s-blue.spare") == old {
			t.Error("the old root disk is still there")
		}
	}
}

func (s *site) rebuildOnCommit(t *testing.T) {
	harness.Long(t, "it commits two images")
	commit := func() {
		s.claim(t, "blue/web-0", changedSpec+", running: false")
		s.await(t, "blue/web-0", "Stopped")
		s.hosts["b"].run(t, harness.Binary(), "--connect=qemu:///system", "--project=k8s-blue", "image", "commit", "web-0", "golden").OK(t)
		s.claim(t, "blue/web-0", changedSpec)
		s.await(t, "blue/web-0", "AgentReady")
	}
	commit()
	s.spareOn(t, "image: golden")
	s.claimSpare(t, "rebuild: 9")
	s.awaitRebuilt(t, "blue/spare", 9)
	commit()
	s.stopController(t)
	s.startController() // only a resync notices
	says(t, s.awaitApplied(t, "blue/spare", "RebuildNeeded"), api.Applied, "image: set spec.rebuild to 10")
}
