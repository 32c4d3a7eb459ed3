// Package converge leads a command through its rounds: observe the host, plan,
// ask for consent, take the lock, plan again, and apply.
package converge

import (
	"context"
	"time"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Backend makes a host match a manifest, and takes a project off it.
type Backend interface {
	// Plan says what Up would do with the same options. It changes nothing, and never asks a guest.
	Plan(ctx context.Context, project state.Project, manifest *spec.Manifest, options UpOptions) (*plan.Plan, error)
	// Up carries out the plan, starts the workspaces in the order of their dependencies, and waits until each is ready.
	Up(ctx context.Context, project state.Project, manifest *spec.Manifest, options UpOptions) error
	// Down removes workspaces with their disks, and the network once nothing is on it.
	Down(ctx context.Context, project state.Project, options DownOptions) error
}

// WaitOptions say how workspaces are started, stopped and waited for.
type WaitOptions = boot.Options

// UpOptions are those of Plan and Up.
type UpOptions struct {
	// Names limits the work to these workspaces and what they depend on.
	Names []string
	// Replace names workspaces to rebuild from their image.
	Replace []string
	// Restart allows restarting what has changes that need it.
	Restart bool
	NoStart bool
	// TakeOver records this folder as the origin, and this host and pool as the owner, of what others have made under the project's name.
	TakeOver bool
	WaitOptions
	Review plan.Review
}

// WishOf is what a call of Up asks for.
func WishOf(project state.Project, manifest *spec.Manifest, o UpOptions) plan.Wish {
	if o.TakeOver {
		project.NamedByFolder, project.AnyOrigin = false, true
	}
	return plan.Wish{
		Caller: state.CallerOf(project), Manifest: manifest, Names: o.Names, Replace: o.Replace, Accept: o.Accept,
		Restart: o.Restart, NoStart: o.NoStart, TakeOver: o.TakeOver,
	}
}

// DownOptions are those of Down.
type DownOptions struct {
	// Names limits the work to these workspaces.
	Names []string
	// StopTimeout is how long a guest with a disk that stays may take to shut down.
	// After that Down fails and removes nothing, unless Force is set. A negative one cuts the power at once.
	StopTimeout time.Duration
	Force       bool
	// Manifest is optional. The disks that it keeps stay, also if no Up has recorded that.
	Manifest *spec.Manifest
	Review   plan.Review
}

// Native is the Backend that works through libvirt alone.
type Native struct{ Conn *connection.Conn }

// Plan implements Backend.
func (n Native) Plan(ctx context.Context, project state.Project, manifest *spec.Manifest, options UpOptions) (*plan.Plan, error) {
	work, err := Preview(ctx, n.Conn, WishOf(project, manifest, options))
	if err != nil {
		return nil, err
	}
	if work.Refusal != nil {
		work.Plan.Notes = append(work.Plan.Notes, work.Refusal.Error())
	}
	return work.Plan, nil
}

// Up implements Backend.
func (n Native) Up(ctx context.Context, project state.Project, manifest *spec.Manifest, options UpOptions) error {
	wish := WishOf(project, manifest, options)
	if err := Up(ctx, n.Conn, wish, options.Review, options.WaitOptions); err != nil {
		return err
	}
	return awaitServing(ctx, n.Conn.Host, wish.Project, manifest, options.Names)
}

// Down implements Backend.
func (n Native) Down(ctx context.Context, project state.Project, options DownOptions) error {
	wish := plan.Down{Caller: state.CallerOf(project), Names: options.Names, Manifest: options.Manifest}
	return Down(ctx, n.Conn, wish, options.Review, boot.Options{StopTimeout: options.StopTimeout, Force: options.Force})
}
