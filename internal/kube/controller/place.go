package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/claim"
	"github.com/virtspace/virtspace/internal/kube/placement"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// refusal is why a claim, or a change to it, cannot be carried out for now.
type refusal struct {
	reason string
	error
}

func asRefusal(err error) (*refusal, bool) {
	if refused, ok := errors.AsType[refusal](err); ok {
		return &refused, true
	}
	return nil, false
}

// place books a host, and records that before anything is made there.
func (r *round) place(ctx context.Context, wish *wish) error {
	if _, err := r.Secret(ctx); errors.Is(err, claim.ErrNotServed) {
		return refusal{claim.ReasonNotServed, err}
	}
	r.placing.RLock()
	booking, err := r.book(ctx, wish)
	r.placing.RUnlock()
	if err != nil {
		return err
	}
	r.Status.Host, r.Status.Reserved = booking.Host, resourcesOf(booking.Amount)
	r.Status.Conditions.Set(r.Generation, api.Placed, metav1.ConditionTrue, "Placed", "")
	r.Report(api.PhaseStarting, "Placed", "placed on host "+booking.Host)
	return r.Save(ctx)
}

func (r *round) book(ctx context.Context, wish *wish) (placement.Booking, error) {
	var hosts api.HostList
	if err := r.client.List(ctx, &hosts, client.UnsafeDisableDeepCopy); err != nil {
		return placement.Booking{}, err
	}
	var selectors []labels.Selector
	for _, written := range []*metav1.LabelSelector{r.Spec.HostSelector, wish.template.Spec.HostSelector} {
		selector, err := metav1.LabelSelectorAsSelector(cmp.Or(written, &metav1.LabelSelector{}))
		if err != nil {
			return placement.Booking{}, refusal{"InvalidClaim", fmt.Errorf("spec.hostSelector: %w", err)}
		}
		selectors = append(selectors, selector)
	}
	source := cmp.Or(wish.machine.Image, wish.machine.DiscoveryISO).String()
	title, home := layout.TemplateTitle(source, wish.machine), ""
	listedOn := r.hostsWithDisksOf(ctx, r.Workspace)
	candidates := make([]placement.Candidate, len(hosts.Items))
	for i := range hosts.Items {
		host, state := &hosts.Items[i], r.hosts.get(hosts.Items[i].Name)
		if state == nil { // it may be the best, or have this claim's disks
			return placement.Booking{}, errHostBusy
		}
		taken, holds := state.holds[r.domain]
		if holds || !state.measured() && slices.Contains(listedOn, host.Name) {
			home = host.Name
		}
		candidates[i] = placement.Candidate{
			Name: host.Name, Capacity: state.capacity.Plus(taken), Unfit: unfit(host, state, wish.machine, selectors),
			HasImage:    slices.Contains(state.inventory.Images, source),
			HasTemplate: wish.machine.Warm != spec.WarmOff && slices.Contains(state.inventory.Templates, title),
		}
	}
	for i := range candidates {
		if home != "" && candidates[i].Name != home {
			candidates[i].Unfit = "its disks are on " + home
		}
	}
	booking, err := r.ledger.Place(r.domain, bookingOf(r.Workspace, needsOf(wish.machine)), candidates)
	if err != nil {
		return booking, refusal{"NoRoom", fmt.Errorf("%w: it waits until one can; ask for less, or ask an administrator", err)}
	}
	return booking, nil
}

func unfit(host *api.Host, state *hostState, machine *spec.Workspace, selectors []labels.Selector) string {
	switch {
	case slices.ContainsFunc(selectors, func(s labels.Selector) bool { return !s.Matches(labels.Set(host.Labels)) }):
		return "not selected"
	case isCordoned(host):
		return "cordoned"
	case state.trouble != nil:
		return "not Ready"
	case machine.Arch != "" && machine.Arch != state.inventory.Arch && machine.Accel != spec.AccelTCG:
		return "another architecture"
	case (machine.Accel == spec.AccelKVM || machine.Nested) && !state.inventory.KVM:
		return "no KVM"
	}
	return ""
}
