package workspace

import (
	"github.com/virtspace/virtspace/internal/plan"
)

type (
	// Plan is what a command is about to do.
	Plan = plan.Plan
	// Step is the work on one thing.
	Step = plan.Step
	// Action is what a step does.
	Action = plan.Action
	// Resource is the kind of thing that a step acts on.
	Resource = plan.Resource
	// Change is a difference between the manifest and the host.
	Change = plan.Change
	// Effect is what it takes for a change to reach a running machine or network.
	Effect = plan.Effect
	// Review is shown a plan before it is carried out, and stops it by returning an error. It is shown
	// another if the host has changed meanwhile, so that there is more to consent to. Without
	// one, a plan that needs consent fails with ErrNotConfirmed.
	Review = plan.Review
)

// The actions.
const (
	ActionCreate  = plan.ActionCreate
	ActionUpdate  = plan.ActionUpdate
	ActionReplace = plan.ActionReplace
	ActionDelete  = plan.ActionDelete
	ActionStart   = plan.ActionStart
	ActionRestore = plan.ActionRestore
	ActionStop    = plan.ActionStop
	ActionRename  = plan.ActionRename
	ActionMove    = plan.ActionMove
)

// The resources.
const (
	ResourcePool      = plan.ResourcePool
	ResourceImage     = plan.ResourceImage
	ResourceNetwork   = plan.ResourceNetwork
	ResourceWorkspace = plan.ResourceWorkspace
	ResourceVolume    = plan.ResourceVolume
	ResourceSnapshot  = plan.ResourceSnapshot
)

// The effects.
const (
	EffectLive    = plan.EffectLive
	EffectRestart = plan.EffectRestart
	EffectReplace = plan.EffectReplace
)
