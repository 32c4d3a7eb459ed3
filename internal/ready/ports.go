package ready

import (
	"context"
	"errors"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
)

// Port is one of the host's that leads to a workspace.
type Port struct {
	layout.Port
	// Open says that `virtspace serve` listens on it now.
	Open bool `json:"open"`
}

// PortsOf says of each of a machine's ports whether it is open.
func PortsOf(m *state.Machine, serving state.Serving) []Port {
	ports := make([]Port, len(m.Ports))
	for i, port := range m.Ports {
		ports[i] = Port{port, serving.Listens(port.Endpoint, m.Project)}
	}
	return ports
}

// ServingOf asks the host only if one of the machines has a port.
func ServingOf(ctx context.Context, host *libvirt.Host, machines ...*state.Machine) (state.Serving, error) {
	if !slices.ContainsFunc(machines, func(m *state.Machine) bool { return len(m.Ports) > 0 }) {
		return state.Serving{}, nil
	}
	serving, err := state.ReadServing(ctx, host)
	if err != nil && !errors.Is(err, libvirt.ErrDisconnected) && ctx.Err() == nil {
		progress.Warn(ctx, "", "the ports are listed as closed, since the host does not show which are open: "+err.Error())
		err = nil
	}
	return serving, err
}
