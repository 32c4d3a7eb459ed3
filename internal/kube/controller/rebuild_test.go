package controller

import (
	"fmt"
	"testing"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/workspace"
)

func TestARebuildGoesOnFromWhereverItWasCutShort(t *testing.T) {
	whole := func(id string) *hypervisor.Inspection { return &hypervisor.Inspection{ID: id} }
	half := func(id string) *hypervisor.Inspection {
		return &hypervisor.Inspection{ID: id, Status: workspace.Status{Stage: workspace.StageIncomplete}}
	}
	begun := &api.Rebuilding{Request: 2, Replaces: "old"}
	for what, c := range map[string]struct {
		asked int64
		begun *api.Rebuilding
		found *hypervisor.Inspection
		want  string
	}{
		"applied again":             {1, nil, whole("old"), "has had 1"},
		"lowered":                   {0, nil, whole("old"), "has had 1"},
		"raised":                    {5, nil, whole("old"), "5 replaces old"},
		"raised without a VM":       {2, nil, nil, "2 replaces "},
		"not touched yet":           {2, begun, whole("old"), "2 replaces old"},
		"withdrawn in time":         {1, begun, whole("old"), "has had 1"},
		"withdrawn too late":        {1, begun, half("old"), "2 replaces old"},
		"between the two VMs":       {0, begun, nil, "2 replaces old"},
		"half made":                 {2, begun, half("new"), "2 replaces old"},
		"half made, and raised":     {3, begun, half("new"), "3 replaces old"},
		"made, and not recorded":    {2, begun, whole("new"), "has had 2"},
		"made, and raised since it": {3, begun, whole("new"), "3 replaces new"},
	} {
		r := newRound()
		r.Spec.Rebuild, r.Status = c.asked, api.WorkspaceStatus{Domain: "k8s-a.dev", Rebuilt: 1, Rebuilding: c.begun}
		r.settleRebuild(c.found)
		got := fmt.Sprint("has had ", r.Status.Rebuilt)
		if intent := r.intentToRebuild(c.found); r.rebuildDue() {
			got = fmt.Sprint(intent.Request, " replaces ", intent.Replaces)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", what, got, c.want)
		}
	}
}

func TestARebuildDestroysOnlyTheMachineThatItNames(t *testing.T) {
	const named, other = "vs1.k8s-a.dev.0123456789ab.root.qcow2", "vs1.k8s-a.dev.ba9876543210.root.qcow2"
	for _, c := range []struct {
		step    workspace.Step
		allowed bool
	}{
		{workspace.Step{Action: workspace.ActionReplace, Destroys: []string{named}}, true},
		{workspace.Step{Action: workspace.ActionReplace, Destroys: []string{other}}, false},
		{workspace.Step{Action: workspace.ActionDelete, Destroys: []string{named}}, false},
		{workspace.Step{Action: workspace.ActionReplace, Destroys: []string{named}, Asks: []string{"a kept disk lies unused"}}, false},
	} {
		err := newRound().reviewRebuild(&workspace.Plan{Steps: []workspace.Step{c.step}}, api.Rebuilding{Replaces: "0123456789ab"})
		if (err == nil) != c.allowed {
			t.Errorf("%+v: got %v", c.step, err)
		}
	}
}
