package networks

import (
	"cmp"
	"context"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// SetMode changes the mode of a project's own network, and nothing else,
// so it needs no manifest. That takes a restart of the network, which would
// unplug its guests: while any run, it changes nothing, and returns their domains' names.
func SetMode(ctx context.Context, host *libvirt.Host, project state.Project, mode spec.NetworkMode) (running []string, err error) {
	name := layout.NetworkName(project.Name)
	if running, err = readRunningOn(ctx, host, name); err != nil || len(running) > 0 {
		return running, err
	}
	err = lock.With(ctx, host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		s, err := state.Read(ctx, host)
		if err != nil {
			return err
		}
		if _, err := s.MachinesOf(state.CallerOf(project)); err != nil {
			return err
		}
		if err := s.RequireNativeProject(project.Name); err != nil {
			return err
		}
		network := s.Network(name)
		if running = runningOn(s, name); !slices.Contains(s.OwnNetworks(project.Name), network) || len(running) > 0 {
			return nil
		}
		return switchMode(ctx, host, network, mode)
	})
	return running, err
}

func switchMode(ctx context.Context, host *libvirt.Host, network *libvirt.Network, mode spec.NetworkMode) error {
	definition := *network.Config
	if modeOf(&definition) != mode {
		definition.Forward = layout.ForwardFor(&definition, mode)
		if err := host.Networks.Define(ctx, &definition); err != nil {
			return err
		}
	}
	if network.Live == nil || modeOf(network.Live) == mode {
		return nil
	}
	if err := host.Networks.Stop(ctx, definition.Name); err != nil {
		return err
	}
	return host.Networks.Start(ctx, definition.Name)
}

func readRunningOn(ctx context.Context, host *libvirt.Host, network string) ([]string, error) {
	s := new(state.Survey)
	err := s.ReadDomains(ctx, host)
	return runningOn(s, network), err
}

func runningOn(s *state.Survey, network string) (names []string) {
	for _, domain := range s.Domains {
		if state.UsesNetwork(domain.Live, network) {
			names = append(names, domain.Config.Name)
		}
	}
	slices.Sort(names)
	return names
}

// ModeFor is empty for a machine that is not on its project's own network.
func ModeFor(ctx context.Context, host *libvirt.Host, m *state.Machine) (spec.NetworkMode, error) {
	name := layout.NetworkName(m.Project)
	if !state.UsesNetwork(m.Current(), name) {
		return "", nil
	}
	network, err := host.Networks.Named(ctx, name)
	if err != nil {
		return "", libvirt.IgnoreNotFound(err)
	}
	return modeOf(cmp.Or(network.Live, network.Config)), nil
}

func modeOf(network *libvirtxml.Network) spec.NetworkMode {
	if network.Forward == nil {
		return spec.ModeIsolated
	}
	return cmp.Or(spec.NetworkMode(network.Forward.Mode), spec.ModeNAT)
}
