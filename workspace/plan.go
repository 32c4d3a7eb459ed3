package workspace

import (
	"context"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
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
	// Destroys names the volumes whose data is lost.
	Destroys []string `json:"destroys,omitempty"`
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

// Destroys names the volumes whose data would be lost.
func (p *Plan) Destroys() []string {
	var volumes []string
	for _, step := range p.Steps {
		volumes = append(volumes, step.Destroys...)
	}
	return volumes
}

// Review is shown a plan before it is carried out, and stops it by returning
// an error. Without one, a plan that destroys data fails with ErrNotConfirmed.
type Review func(*Plan) error

func (r Review) of(plan *Plan) error {
	if r != nil {
		return r(plan)
	}
	if len(plan.Destroys()) > 0 {
		return ErrNotConfirmed
	}
	return nil
}

// UpOptions are those of Plan and Up.
type UpOptions struct {
	// Names limits the work to these workspaces and what they depend on.
	Names []string
	// Replace names workspaces to rebuild from their image.
	Replace []string
	// Restart allows restarting what has changes that need it.
	Restart bool
	NoStart bool
	WaitOptions
	Review Review

	// templateScope and requireWarm are for jobs.
	templateScope string
	requireWarm   bool
}

// WaitOptions say how workspaces are started, stopped and waited for.
type WaitOptions struct {
	// NoWait waits only for workspaces that others depend on.
	NoWait bool
	// Timeout replaces each workspace's agent.timeout.
	Timeout time.Duration
	// StopTimeout is how long a guest may take to shut down; zero is DefaultStopTimeout.
	StopTimeout time.Duration
	// Parallel is how many boot at once; zero is DefaultParallel.
	Parallel int
	// Accept names workspaces whose failed first boot is forgiven.
	Accept []string

	warmer *warmer
	// launched names a machine that this Up has only just started.
	launched string
}

// Plan says what Up would do with the same options. It changes nothing, and never asks a guest.
func (c *Client) Plan(ctx context.Context, project Project, manifest *spec.Manifest, options UpOptions) (*Plan, error) {
	p := c.newPlanner(project, manifest, options)
	defer p.close()
	work, err := p.plan(ctx)
	if err != nil {
		return nil, err
	}
	if work.refusal != nil {
		work.plan.Notes = append(work.plan.Notes, work.refusal.Error())
	}
	return work.plan, nil
}
