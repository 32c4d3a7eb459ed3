package controller

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/claim"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/workspace"
)

func newRound() *round {
	return &round{fleet: new(fleet), Claim: &claim.Claim{Workspace: new(api.Workspace)}, host: &api.Host{Spec: api.HostSpec{Network: api.HostNetwork{Mode: "isolated"}}}}
}

func TestAppliedOnlyWhenNothingWaits(t *testing.T) {
	changing := func(resource workspace.Resource, field string, effect workspace.Effect, waitsFor string) workspace.Step {
		return workspace.Step{Resource: resource, Changes: []workspace.Change{{Change: layout.Change{Field: field, From: "nat", Effect: effect}, WaitsFor: waitsFor}}}
	}
	const machine, network = workspace.ResourceWorkspace, workspace.ResourceNetwork
	for _, c := range []struct {
		step        workspace.Step
		pending     []string
		networkWait error
		want        string
	}{
		{step: changing(machine, "agent.env", workspace.EffectLive, ""), want: "True Applied"},
		{step: changing(network, "mode", workspace.EffectRestart, ""), want: "True Applied"},
		{step: changing(machine, "memory", workspace.EffectRestart, "--restart"), pending: []string{"memory"}, want: "False RestartPending: the change of memory"},
		{step: changing(machine, "image", workspace.EffectReplace, "--replace dev"), want: "False RebuildNeeded: the template is newer than the VM, and only a new VM takes the change of image: set spec.rebuild to 1"},
		{networkWait: errors.New("still nat"), pending: []string{"egress"}, want: "False NetworkRestartPending: still nat\nthe change of egress"},
		{step: changing(network, "mode", workspace.EffectRestart, "--restart"), want: "asks for network.mode isolated, but this namespace's network there is still nat"},
		{step: changing(machine, "disks.data", workspace.EffectReplace, "--restart"), want: "would destroy a disk"},
		{step: workspace.Step{Asks: []string{"kept disk dev/data lies unused: edit the manifest"}}, want: "False ApplyFailed: kept disk dev/data lies unused. Ask an administrator"},
		{step: workspace.Step{Destroys: []string{"root"}}, want: "would destroy a disk"},
	} {
		r := newRound()
		r.networkWait = c.networkWait
		refused, _ := asRefusal(refuse(t.Context(), "ApplyFailed", r.review(&workspace.Plan{Steps: []workspace.Step{c.step}})))
		r.reportApplied(&hypervisor.Inspection{Status: workspace.Status{Pending: c.pending}}, refused)
		applied := r.Status.Conditions.Get(api.Applied)
		if got := fmt.Sprintf("%s %s: %s", applied.Status, applied.Reason, applied.Message); !strings.Contains(got, c.want) {
			t.Errorf("got %s\nwant %s", got, c.want)
		}
	}
}

func TestKeysAreReadPastMistakes(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	for text, want := range map[string]string{
		`{"image": "debian-13", "ssh_authorized_keys": ["` + key + `"]}`:     key,
		`{"image": 7, "memmory": 1, "ssh_authorized_keys": ["` + key + `"]}`: key,
		`{"ssh_authorized_keys": ["no key"]}`:                                "",
		`{"image": "debian-13"}`:                                             "",
		``:                                                                   "",
	} {
		template := new(api.WorkspaceTemplate)
		template.Spec.Workspace.Raw = []byte(text)
		if got := strings.Join(keysOfTemplate(template), "\n"); got != want {
			t.Errorf("%s: got %q", text, got)
		}
	}
	if got := validKeys([]string{"no key", key, "/etc/ssh/ssh_host_ed25519_key.pub"}); len(got) != 1 || got[0] != key {
		t.Errorf("got %q", got)
	}
}
