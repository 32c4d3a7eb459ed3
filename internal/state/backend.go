package state

import (
	"fmt"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
)

func errOwnedBy(backend, what string) error {
	return fault.Refused(fmt.Errorf("%s belongs to %s, so it is not changed from here: use `--backend %[2]s`, or run that tool in the export's folder", what, backend))
}

// RequireNative refuses to change what another backend owns.
func RequireNative(machines ...*Machine) error {
	for _, m := range machines {
		if m.Backend != "" {
			return errOwnedBy(m.Backend, "workspace "+m.Name)
		}
	}
	return nil
}

// RequireNativeProject also covers a project of which only the network is left.
func (s *Survey) RequireNativeProject(project string) error {
	if err := RequireNative(Filter(s.Machines, func(m *Machine) bool { return m.Project == project })...); err != nil {
		return err
	}
	for _, network := range s.OwnNetworks(project) {
		if backend := layout.NetworkBackend(network.Config); backend != "" {
			return errOwnedBy(backend, "network "+network.Config.Name)
		}
	}
	return nil
}

// OriginKey is empty for an export that records no origin, since its state says whose it is.
func (m *Machine) OriginKey() layout.OriginKey {
	if m.Backend != "" && m.Origin.Folder == "" {
		return ""
	}
	return m.Origin.Key()
}
