package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
)

func isCordoned(host *api.Host) bool { return host.Spec.Cordoned || !host.DeletionTimestamp.IsZero() }

// claimsOn misses none that is being placed there.
func (w hostWatcher) claimsOn(host *api.Host) int {
	w.placing.Lock()
	defer w.placing.Unlock()
	_, claims := w.ledger.Usage(host.Name)
	return claims
}

func (w hostWatcher) patchFinalizers(ctx context.Context, host *api.Host, edit func(client.Object, string) bool) error {
	before := host.DeepCopy()
	if !edit(host, api.Finalizer) {
		return nil
	}
	return w.client.Patch(ctx, host, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// heldByDisks is empty if no kept disk would be left behind unawares.
func heldByDisks(host *api.Host) string {
	const orAbandon = "or set spec.abandonKeptDisks to true, which leaves them on the host"
	switch kept := host.Status.KeptDisks; {
	case host.Spec.AbandonKeptDisks:
	case kept == nil && host.Status.Arch != "": // one that has never answered has none of ours
		return "it may have kept disks: wait until it answers, " + orAbandon
	case kept != nil && *kept > 0:
		return fmt.Sprintf("it has kept disks (%d): delete those that `kubectl get keptdisks --all-namespaces` lists for it, %s", *kept, orAbandon)
	}
	return ""
}

// isLosingADisk is true until a disk's marks have gone too, for which the connection must last.
func (w hostWatcher) isLosingADisk(ctx context.Context, host *api.Host) bool {
	var disks api.KeptDiskList
	_ = w.client.List(ctx, &disks, client.MatchingFields{disksByHost: host.Name}) // a cache that has started does not fail
	return !host.Spec.AbandonKeptDisks && slices.ContainsFunc(disks.Items, func(disk api.KeptDisk) bool { return disk.Spec.Delete })
}

func deletionMessage(host *api.Host) string {
	parts := []string{"the Host is being deleted"}
	if claims := host.Status.Workspaces; claims > 0 {
		parts = append(parts, fmt.Sprintf("it has Workspaces (%d): delete them", claims))
	}
	if held := heldByDisks(host); held != "" {
		parts = append(parts, held)
	}
	return strings.Join(parts, "; ")
}
