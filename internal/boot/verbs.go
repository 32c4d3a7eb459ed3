package boot

import (
	"context"
	"slices"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/state"
)

// Start starts workspaces, after what they depend on, and waits until they are ready. Without names, it leaves out those with `running: false`.
func Start(ctx context.Context, c *connection.Conn, project state.Project, names []string, options Options) error {
	return cycle(ctx, c, project, names, options, false)
}

// Restart shuts workspaces down and starts them, which applies their pending changes.
func Restart(ctx context.Context, c *connection.Conn, project state.Project, names []string, options Options) error {
	return cycle(ctx, c, project, names, options, true)
}

func cycle(ctx context.Context, c *connection.Conn, project state.Project, names []string, options Options, stopFirst bool) error {
	ctx, unlock, err := lock.Take(ctx, c.Host, state.ProjectLock(project.Name))
	if err != nil {
		return err
	}
	defer unlock()
	all, err := state.FindMachines(ctx, c.Host, project, nil)
	if err != nil {
		return err
	}
	chosen, err := state.Pick(all, names, project)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		chosen = state.Filter(chosen, func(m *state.Machine) bool { return !m.Stopped || m.Active() })
	}
	if err := takePowerFromBMCs(ctx, c.Host, chosen); err != nil {
		return err
	}
	return startChosen(ctx, c, project, chosen, all, options, stopFirst)
}

// takePowerFromBMCs lets `up` start and stop the machines again, as any others.
func takePowerFromBMCs(ctx context.Context, host *libvirt.Host, machines []*state.Machine) error {
	for _, m := range state.Filter(machines, (*state.Machine).BMCHoldsPower) {
		held := layout.BMCStateOf(m.Domain.Config)
		held.HoldsPower = false
		if err := host.Domains.SetMetadata(ctx, m.UUID(), layout.BMCNamespace, held.Element()); err != nil {
			return err
		}
	}
	return nil
}

func startChosen(ctx context.Context, c *connection.Conn, project state.Project, chosen, all []*state.Machine, options Options, stopFirst bool) error {
	if stopFirst {
		if err := ShutDownOrNone(ctx, c.Host, chosen, options); err != nil {
			return err
		}
	}
	needed := state.WithDependencies(chosen, all)
	if err := networks.StartFor(ctx, c.Host, needed); err != nil {
		return err
	}
	if err := networks.RequireEntries(ctx, c.Host, project, needed); err != nil {
		return err
	}
	var starting []layout.Record
	for _, m := range needed {
		if !m.Active() || stopFirst && slices.Contains(chosen, m) {
			starting = append(starting, m.Record)
		}
	}
	if err := networks.FreeAddresses(ctx, c.Host, starting); err != nil {
		return err
	}
	return BringUpAll(ctx, c, needed, options)
}

// Stop shuts workspaces down, dependents first. One that takes longer than options.StopTimeout fails, and runs on.
func Stop(ctx context.Context, host *libvirt.Host, project state.Project, names []string, options Options) error {
	return lock.With(ctx, host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		all, err := state.FindMachines(ctx, host, project, nil)
		if err != nil {
			return err
		}
		machines, err := state.Pick(all, names, project)
		if err != nil {
			return err
		}
		for _, m := range state.WithDependents(machines, all) { // waking one of those would start them again
			if err := EndSleep(ctx, host, m); err != nil {
				return err
			}
		}
		if err := takePowerFromBMCs(ctx, host, machines); err != nil {
			return err
		}
		return ShutDownAll(ctx, host, machines, options, "stopped")
	})
}
