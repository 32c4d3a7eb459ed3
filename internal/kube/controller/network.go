package controller

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

const reasonNetworkPending = "NetworkRestartPending"

func (r *round) networkMode() spec.NetworkMode {
	return cmp.Or(spec.NetworkMode(r.host.Spec.Network.Mode), spec.ModeNAT)
}

// followNetwork gives the namespace's network the Host's mode as soon as nothing
// runs on it. Until then, r.networkWait says why not. It needs no valid template.
func (r *round) followNetwork(ctx context.Context, found *hypervisor.Inspection) error {
	r.networkWait = nil
	if found == nil || found.NetworkMode == "" || found.NetworkMode == r.networkMode() {
		return nil
	}
	var running []string
	err := r.change(ctx, reasonApplyFailed, func(ctx context.Context, driver Driver, project workspace.Project) (err error) {
		running, err = driver.SetNetworkMode(ctx, project, r.networkMode())
		return err
	})
	if refused, ok := asRefusal(err); ok {
		r.networkWait = fmt.Errorf("the network is still %s, and not %s: %w", found.NetworkMode, r.networkMode(), refused.error)
		return nil
	}
	if len(running) > 0 {
		names := strings.ReplaceAll(strings.Join(running, ", "), r.domainOf(r.Namespace, ""), "")
		r.networkWait = r.errNetworkInUse(string(found.NetworkMode), "these Workspaces ("+names+")")
	}
	return err
}

func (r *round) errNetworkInUse(mode, users string) error {
	return fmt.Errorf("host %s asks for network.mode %s, but this namespace's network there is still %s. "+
		"It changes once %s are stopped, and no VM starts on it before: set their spec.running to false, and back",
		r.Status.Host, r.networkMode(), mode, users)
}
