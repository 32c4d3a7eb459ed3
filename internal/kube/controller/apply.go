package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/kube/placement"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/workspace"
)

const reasonApplyFailed = "ApplyFailed"

// apply runs Up if the settings have changed since it last succeeded. It never destroys a disk.
func (r *round) apply(ctx context.Context, found *hypervisor.Inspection, keys []string) (acted bool, err error) {
	wish, revision, err := r.wishToApply(ctx, found, keys)
	if err != nil {
		return false, err
	}
	if revision == r.Status.Revision && isWhole(found) {
		if len(found.Pending) > 0 {
			return false, nil
		}
		return false, r.giveBack(ctx, wish)
	}
	r.Status.Revision = ""
	if err := r.reserve(ctx, wish); err != nil {
		return false, err
	}
	// A VM that exists is started by switchPower, which minds the network.
	options := workspace.UpOptions{Names: []string{r.Name}, NoStart: !r.Spec.ShouldRun() || r.Status.Domain != "", WaitOptions: noWait, Review: r.review}
	err = r.change(ctx, reasonApplyFailed, func(ctx context.Context, driver Driver, project workspace.Project) error {
		return driver.Up(ctx, project, wish.manifest, options)
	})
	if err != nil {
		return false, err
	}
	if r.Status.Domain == "" { // a claim may come with any number
		r.Status.Rebuilt = r.Spec.Rebuild
	}
	r.recordApplied(revision, keys)
	return true, nil
}

// wishToApply takes a nil found for a VM that is yet to be made.
func (r *round) wishToApply(ctx context.Context, found *hypervisor.Inspection, keys []string) (wish *wish, revision string, err error) {
	if wish, err = r.wish(ctx, r.host.Spec.Network); err != nil {
		return nil, "", err
	}
	wish.machine.SSHAuthorizedKeys = keys
	revision, err = r.revisionOf(wish, r.otherImages(found))
	return wish, revision, err
}

// otherImages are those of the same name as the VM's own, such as a later commit or pull. Up finds out whether one is newer.
func (r *round) otherImages(found *hypervisor.Inspection) []string {
	if found == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(slices.Values(r.state.inventory.ImageIDs[found.Image])), func(id string) bool { return id == found.ImageID })
}

func (r *round) recordApplied(revision string, keys []string) {
	r.Status.Domain, r.Status.Revision, r.Status.KeysRevision = r.domain, revision, r.door().revisionOfKeys(keys)
}

// revisionOf is salted with the login's key, which only the Secret has, since a template may hold secrets.
func (r *round) revisionOf(wish *wish, otherImages []string) (string, error) {
	settings, err := json.Marshal(wish.manifest)
	parts := []string{"with pendingRebuild", string(r.UID), string(settings)}
	for _, name := range slices.Sorted(maps.Keys(wish.machine.Agent.Env)) {
		text, _ := wish.machine.Agent.Env[name].Resolve() // Up says what cannot be read
		parts = append(parts, text)
	}
	return layout.Digest(append(parts, otherImages...)...)[:16], err
}

// review refuses what nobody is there to confirm, and records what only a rebuild would change.
func (r *round) review(plan *workspace.Plan) error {
	errDestroys := refusal{reasonApplyFailed, errors.New("the change would destroy a disk: have it undone, or " + r.howToRebuild())}
	if len(plan.Destroys()) > 0 {
		return errDestroys
	}
	var rebuild []string
	for _, step := range plan.Steps {
		if len(step.Asks) > 0 {
			return refusal{reasonApplyFailed, errUnconfirmed(step.Asks)}
		}
		for _, change := range step.Changes {
			switch {
			case change.WaitsFor == "":
			case strings.HasPrefix(change.WaitsFor, "--replace"):
				rebuild = append(rebuild, change.Field)
			case change.Effect == workspace.EffectReplace: // a disk that would go at the next restart
				return errDestroys
			case step.Resource == workspace.ResourceNetwork && change.Field == "mode" && (r.Status.Domain == "" || r.rebuildDue()):
				return refusal{reasonNetworkPending, r.errNetworkInUse(change.From, "the namespace's other Workspaces on that host")}
			}
		}
	}
	r.Status.PendingRebuild = rebuild
	return nil
}

// errUnconfirmed leaves out the remedies that the questions name, which are for a manifest.
func errUnconfirmed(questions []string) error {
	var facts []string
	for _, question := range questions {
		fact, _, _ := strings.Cut(question, ": ")
		facts = append(facts, fact)
	}
	return fmt.Errorf("%s. Ask an administrator to give the template's disk its old name, or use a Workspace of another name. "+
		"If the old disk is not needed, set spec.delete on its KeptDisk, in the cluster that has the Hosts", strings.Join(facts, "; "))
}

// reportApplied is true only if nothing was refused, and nothing waits.
func (r *round) reportApplied(found *hypervisor.Inspection, refused *refusal) {
	if r.Status.PendingRestart = found.Pending; r.networkWait != nil {
		r.Status.PendingRestart = append(slices.Clone(found.Pending), "network.mode")
	}
	var open []refusal
	if refused != nil {
		open = append(open, *refused)
	}
	if r.networkWait != nil {
		open = append(open, refusal{reasonNetworkPending, r.networkWait})
	}
	if fields := r.Status.PendingRebuild; len(fields) > 0 {
		open = append(open, refusal{"RebuildNeeded", fmt.Errorf("the template is newer than the VM, and only a new VM takes the change of %s: %s", strings.Join(fields, ", "), r.howToRebuild())})
	}
	if len(found.Pending) > 0 {
		open = append(open, refusal{"RestartPending", fmt.Errorf("the change of %s waits for a restart: set spec.running to false, and back", strings.Join(found.Pending, ", "))})
	}
	if len(open) == 0 {
		r.Status.Conditions.Set(r.Generation, api.Applied, metav1.ConditionTrue, "Applied", "")
		return
	}
	var messages []string
	for _, each := range open {
		messages = append(messages, each.Error())
	}
	r.Status.Conditions.Set(r.Generation, api.Applied, metav1.ConditionFalse, open[0].reason, strings.Join(messages, "\n"))
}

// giveBack frees what a VM that has become smaller no longer needs. Disks never shrink.
func (r *round) giveBack(ctx context.Context, wish *wish) error {
	needs, reserved := needsOf(wish.machine), amountOf(r.Status.Reserved, placement.Amount{})
	if needs.Disk = reserved.Disk; needs == reserved {
		return nil
	}
	r.Status.Reserved = resourcesOf(needs)
	err := r.Save(ctx)
	if err == nil {
		r.ledger.Record(r.domain, bookingOf(r.Workspace, needs))
	}
	return err
}

// reserve records the room for a larger VM before it takes it.
func (r *round) reserve(ctx context.Context, wish *wish) error {
	booked, err := r.ledger.Grow(r.domain, needsOf(wish.machine), r.state.capacity)
	if err != nil {
		return refusal{"NoRoom", fmt.Errorf("%w: ask for less, or ask an administrator", err)}
	}
	r.Status.Reserved = resourcesOf(booked)
	return r.Save(ctx)
}
