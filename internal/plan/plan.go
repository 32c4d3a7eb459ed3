package plan

import (
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
)

// Action is what a step does.
type Action string

// The actions.
const (
	ActionCreate  Action = "create"
	ActionUpdate  Action = "update"
	ActionReplace Action = "replace"
	ActionDelete  Action = "delete"
	// ActionStart starts something that is as it should be.
	ActionStart   Action = "start"
	ActionRestore Action = "restore"
	// ActionStop stops a workspace that has `running: false`.
	ActionStop   Action = "stop"
	ActionRename Action = "rename"
	ActionMove   Action = "move"
)

// Resource is the kind of thing that a step acts on.
type Resource string

// The resources.
const (
	ResourcePool      Resource = "pool"
	ResourceImage     Resource = "image"
	ResourceNetwork   Resource = "network"
	ResourceWorkspace Resource = "workspace"
	ResourceVolume    Resource = "volume"
	ResourceSnapshot  Resource = "snapshot"
)

// Plan is what a command is about to do.
type Plan struct {
	Project string `json:"project,omitempty"`
	Steps   []Step `json:"steps"`
	// Notes tell of what is left alone.
	Notes []string `json:"notes,omitempty"`
}

// Step is the work on one thing.
type Step struct {
	Resource Resource `json:"resource"`
	Name     string   `json:"name"`
	Action   Action   `json:"action"`
	// Detail describes the thing, or says why it is acted on.
	Detail  string   `json:"detail,omitempty"`
	Changes []Change `json:"changes,omitempty"`
	Restart bool     `json:"restart,omitempty"`
	// Destroys names the volumes whose data is lost, and the snapshots.
	Destroys []string `json:"destroys,omitempty"`
	// Asks says why the step needs consent although it destroys nothing.
	Asks []string `json:"asks,omitempty"`
}

// Effect is what it takes for a change to reach a running machine or network.
type Effect = layout.Effect

// The effects.
const (
	EffectLive    = layout.EffectLive
	EffectRestart = layout.EffectRestart
	EffectReplace = layout.EffectReplace
)

// Change is a difference between the manifest and the host, with a Field, From, To and Effect.
type Change struct {
	layout.Change
	// WaitsFor is the flag of `up` that would put the change into effect. It is
	// empty if this plan does.
	WaitsFor string `json:"waits_for,omitempty"`
}

// Differs reports whether the host is not as the manifest says. A workspace
// that is merely stopped does not count; a change that waits does.
func (p *Plan) Differs() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Action != ActionStart || s.Resource != ResourceWorkspace })
}

// Destroys names the volumes whose data would be lost, and the snapshots.
func (p *Plan) Destroys() []string {
	var volumes []string
	for _, step := range p.Steps {
		volumes = append(volumes, step.Destroys...)
	}
	return volumes
}

func (p *Plan) questions() []string {
	questions := p.Destroys()
	for _, step := range p.Steps {
		questions = append(questions, step.Asks...)
	}
	return questions
}

// NeedsConsent reports whether the plan destroys or asks anything.
func (p *Plan) NeedsConsent() bool { return len(p.questions()) > 0 }
