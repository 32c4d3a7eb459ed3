package cli

import (
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/workspace"
)

var examplePlan = &workspace.Plan{
	Steps: []workspace.Step{
		{Resource: workspace.ResourceNetwork, Name: "virtspace-lab", Action: workspace.ActionCreate, Detail: "10.208.1.0/24"},
		{Resource: workspace.ResourceWorkspace, Name: "db", Action: workspace.ActionUpdate, Changes: []workspace.Change{
			{Change: layout.Change{Field: "agent.env", Effect: layout.EffectLive}},
			{Change: layout.Change{Field: "disks.pg", To: "attached", Effect: layout.EffectLive}},
			{Change: layout.Change{Field: "cpus", From: "2", To: "4", Effect: layout.EffectRestart}, WaitsFor: "--restart"},
			{Change: layout.Change{Field: "image", From: "a", To: "b", Effect: layout.EffectReplace}, WaitsFor: "--replace db"},
		}},
		{Resource: workspace.ResourceWorkspace, Name: "web", Action: workspace.ActionUpdate, Restart: true},
		{Resource: workspace.ResourceWorkspace, Name: "old", Action: workspace.ActionDelete, Destroys: []string{"old.qcow2"}},
	},
	Notes: []string{"disk old/pg is kept"},
}

func TestPlanText(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	want := strings.Join([]string{
		"+ create network virtspace-lab (10.208.1.0/24)",
		"~ update workspace db",
		"    agent.env: changed  [live]",
		"    disks.pg: (none) -> attached  [live]",
		"    cpus: 2 -> 4  [needs restart] pending until `up --restart`",
		"    image: a -> b  [replaces the disk] left as it is until `up --replace db`",
		"~ update and restart workspace web",
		"- delete workspace old",
		"    destroys old.qcow2",
		"note: disk old/pg is kept\n",
	}, "\n")
	var out strings.Builder
	if printPlan(&out, examplePlan); out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}

func TestOnlyAPlanThatDestroysNeedsConfirmation(t *testing.T) {
	harmless := &workspace.Plan{Steps: examplePlan.Steps[:3]}
	var out strings.Builder
	a := newApp(strings.NewReader("yes\n"), &out, &out) // a pipe is nobody to ask
	if err := a.review(t.Context(), false, "")(examplePlan); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Errorf("without --yes: %v", err)
	}
	if err := a.review(t.Context(), true, "")(examplePlan); err != nil {
		t.Errorf("with --yes: %v", err)
	}
	if err := a.review(t.Context(), false, "")(harmless); err != nil {
		t.Errorf("harmless: %v", err)
	}
}
