//go:build e2e

package kubernetes

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/test/harness"
)

const wishToDelete = `--patch={"spec": {"delete": true}}`

// awaitDisk takes NAMESPACE/WORKSPACE, of which there must be just one KeptDisk.
func (k *kube) awaitDisk(t *testing.T, name string, phase api.DiskPhase) (found *api.KeptDisk) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the disk of %s is %s", name, phase), func() bool {
		var all api.KeptDiskList
		harness.Must(t, k.Client.List(t.Context(), &all, client.InNamespace(keyOf(name).Namespace)))
		matches := 0
		for i := range all.Items {
			if all.Items[i].Spec.Workspace == keyOf(name).Name {
				found, matches = &all.Items[i], matches+1
			}
		}
		return matches == 1 && found.Status.Phase == phase
	})
	return found
}

func (k *kube) deleteDisk(t *testing.T, name string) {
	t.Helper()
	disk := k.awaitDisk(t, name, api.DiskUnused)
	k.kubectl(t, "--namespace", disk.Namespace, "patch", "keptdisk", disk.Name, "--type=merge", wishToDelete).OK(t)
	k.awaitGone(t, disk.Namespace+"/"+disk.Name, new(api.KeptDisk))
}

// editor runs kubectl as one who has the chart's rights for `edit`, in one namespace only.
func (s *site) editor(t *testing.T, namespace string) func(args ...string) harness.Result {
	s.kubectl(t, "--namespace", namespace, "create", "rolebinding", "editor", "--clusterrole=virtspace-edit", "--user", namespace).OK(t)
	run := func(args ...string) harness.Result {
		return s.kubectl(t, append([]string{"--as", namespace, "--namespace", namespace}, args...)...)
	}
	harness.Eventually(t, "the binding counts", func() bool { return run("get", "keptdisks").Status == 0 })
	return run
}

func (h *host) keptVolumes(t *testing.T) harness.Result {
	t.Helper()
	return h.run(t, "find", harness.PoolDir, "-name", "*.kept-*").OK(t)
}

// leaveDisk makes a volume as the first release left one: without an owner mark.
func (h *host) leaveDisk(t *testing.T, project, workspace string) {
	t.Helper()
	h.run(t, "virsh", "vol-create-as", "virtspace", fmt.Sprintf("vs1.%s.%s.0123456789ab.kept-data.qcow2", project, workspace), "8M", "--format=qcow2").OK(t)
}

func (s *site) keptDisk(t *testing.T) {
	b, asBlue, asRed := s.hosts["b"], s.editor(t, "blue"), s.editor(t, "red")
	disk := s.awaitDisk(t, "blue/spare", api.DiskInUse)
	asBlue("get", "keptdisks").OK(t, "spare", "data", "InUse", "16Mi")
	asBlue("patch", "keptdisk", disk.Name, "--type=merge", wishToDelete).Fails(t, "in use")
	// A wish that gets past the API server, by an outdated status, must not wait for the claim to go.
	harness.Eventually(t, "the wish is stored", func() bool {
		merge := func(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }
		harness.Must(t, s.Client.Status().Patch(t.Context(), disk, merge(`{"status": {"phase": "Unused"}}`)))
		return s.Client.Patch(t.Context(), disk, merge(`{"spec": {"delete": true}}`)) == nil
	})
	harness.Equal(t, "spec.delete", s.awaitDisk(t, "blue/spare", api.DiskInUse).Spec.Delete, false)

	spare := s.await(t, "blue/spare", "AgentReady")
	b.login(t, s.connection(t, spare), ignorePowerButton)
	s.delete(t, "blue/spare")
	s.overdue(t, "blue/spare")
	says(t, s.await(t, "blue/spare", "DeleteFailed"), api.Ready, "spec.forceStop")
	s.replaceSecret(t, s.kube, spare)
	s.claimSpare(t, "forceStop: true")
	s.awaitGone(t, "blue/spare", new(api.Workspace))
	s.awaitDisk(t, "blue/spare", api.DiskUnused)

	asBlue("delete", "keptdisk", disk.Name).Fails(t, "patch keptdisk "+disk.Name)
	asBlue("patch", "keptdisk", disk.Name, "--type=merge", `--patch={"spec": {"project": "k8s-red"}}`).Fails(t, "only spec.delete")
	asRed("get", "keptdisks").OK(t).Lacks(t, "spare")
	asRed("--namespace=blue", "patch", "keptdisk", disk.Name, "--type=merge", wishToDelete).Fails(t, "Forbidden")
	stray := fmt.Sprintf("host: b, project: k8s-blue, workspace: spare, disk: %s, delete: true", disk.Spec.Disk)
	s.apply(t, "KeptDisk", "red/"+disk.Name, stray).OK(t)
	s.awaitGone(t, "red/"+disk.Name, new(api.KeptDisk))
	s.kubectl(t, "delete", "host", "b", "--wait=false").Fails(t, "abandonKeptDisks")
	b.keptVolumes(t).OK(t, "k8s-blue.spare")

	s.spareTemplate(t, "renamed", "")
	s.awaitTemplate(t, "spare")
	s.claimSpare(t, "running: false, rebuild: 7")
	refused := s.await(t, "blue/spare", "ApplyFailed")
	says(t, refused, api.Ready, "spare/data")
	says(t, refused, api.Ready, "spec.delete")
	s.awaitDisk(t, "blue/spare", api.DiskUnused)
	asBlue("patch", "keptdisk", disk.Name, "--type=merge", wishToDelete).OK(t)
	s.awaitGone(t, "blue/"+disk.Name, new(api.KeptDisk))
	b.keptVolumes(t).Lacks(t, "kept-data")

	s.stopController(t)
	s.startController()
	harness.Equal(t, "a new claim's status.rebuilt", s.await(t, "blue/spare", "Stopped").Status.Rebuilt, 7)
	s.delete(t, "blue/spare")
	s.awaitGone(t, "blue/spare", new(api.Workspace))
	t.Run("of the first release", s.disksOfFirstRelease)
}

func (s *site) disksOfFirstRelease(t *testing.T) {
	harness.Long(t, "it builds that release")
	a, release := s.hosts["a"], harness.Release(t, harness.FirstRelease)
	manifest := harness.Write(t, filepath.Join(t.TempDir(), "virtspace.yaml"),
		fmt.Sprintf("workspaces: {aged: {image: %q, %s, disks: [{name: pg, size: 8MiB, keep: true}]}}", harness.Guest(t, "tiny"), small))
	a.sh(t, `cd "$2"; for verb in "up --no-start" "down --yes"; do "$1" --connect=qemu:///system --project=k8s-blue $verb; done`, release, filepath.Dir(manifest))
	s.deleteDisk(t, "blue/aged")
	a.run(t, "ls", harness.PoolDir).OK(t).Lacks(t, "aged")
}

// orphanedDisks leaves red being deleted, with a disk on host a.
func (s *site) orphanedDisks(t *testing.T) {
	a := s.hosts["a"]
	a.leaveDisk(t, "laptop", "private")
	manifest := harness.Write(t, filepath.Join(t.TempDir(), "virtspace.yaml"), "name: k8s-lab\nworkspaces: {private: {blank: true, disks: [{name: own, size: 8MiB, keep: true}]}}")
	byHand := func(verbs string) {
		a.sh(t, `cd "$2"; for verb in `+verbs+`; do "$1" --connect=qemu:///system $verb; done`, harness.Binary(), filepath.Dir(manifest))
	}
	byHand(`"up --no-start" "down --yes"`)
	defer byHand(`"disk rm own --yes"`)
	a.leaveDisk(t, "k8s-red", "old")
	a.leaveDisk(t, "k8s-gone", "lost")
	a.leaveDisk(t, "k8s-green", "unserved")
	s.awaitDisk(t, "red/old", api.DiskUnused)
	s.kubectl(t, "get", "keptdisks", "--all-namespaces").OK(t).Lacks(t, "private")

	// This cluster has no namespace controller, which would delete all that is in one.
	s.kubectl(t, "delete", "namespace", "red", "--wait=false").OK(t)
	harness.Eventually(t, "red's objects can be deleted", func() bool {
		return s.Client.DeleteAllOf(t.Context(), new(api.KeptDisk), client.InNamespace("red")) == nil && s.kubectl(t, "--namespace=red", "get", "keptdisks", "--output=name").Stdout == ""
	})
	s.deleteDisk(t, "virtspace/lost")
	s.deleteDisk(t, "virtspace/unserved")
	s.awaitDisk(t, "virtspace/old", api.DiskUnused)
	a.keptVolumes(t).OK(t, "k8s-red.old", "laptop.private").Lacks(t, "lost", "unserved")
}

// deleteHosts finds a kept disk on each, and Workspaces too.
func (s *site) deleteHosts(t *testing.T) {
	s.kubectl(t, "delete", "validatingadmissionpolicybinding", "virtspace-hosts").OK(t) // only the finalizer is left
	harness.Eventually(t, "the deletion begins", func() bool { return s.kubectl(t, "delete", "host", "a", "b", "--wait=false").Status == 0 })
	harness.Eventually(t, "b shows as not Ready, and cordoned", func() bool {
		row := strings.Fields(s.kubectl(t, "get", "host", "b", "--no-headers").OK(t).Stdout)
		return strings.Join(row[:3], " ") == "b False true" && row[len(row)-2] == "Deleting"
	})
	s.claim(t, "blue/late", "hostSelector: {matchLabels: {name: b}}")
	says(t, s.await(t, "blue/late", "NoRoom"), api.Ready, "cordoned (1)")
	s.kubectl(t, "delete", "workspaces", "--all-namespaces", "--all", "--timeout=2m").OK(t)
	for name := range s.hosts {
		harness.Eventually(t, name+" waits only for its disk", func() bool {
			var host api.Host
			harness.Must(t, s.Client.Get(t.Context(), keyOf(name), &host))
			return host.Status.Workspaces == 0 && strings.Contains(host.Status.Conditions.Get(api.Ready).Message, "kept disks (1)")
		})
	}
	s.deleteDisk(t, "blue/spare")
	s.awaitGone(t, "b", new(api.Host))
	s.kubectl(t, "patch", "host", "a", "--type=merge", `--patch={"spec": {"abandonKeptDisks": true}}`).OK(t)
	s.awaitGone(t, "a", new(api.Host))
	harness.Eventually(t, "no disk is listed", func() bool {
		return s.kubectl(t, "get", "keptdisks", "--all-namespaces", "--output=name").OK(t).Stdout == ""
	})
	s.hosts["a"].keptVolumes(t).OK(t, "k8s-red.old")
}
