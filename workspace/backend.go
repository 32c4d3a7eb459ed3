package workspace

import (
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
)

func errOwnedBy(backend, what string) error {
	return fmt.Errorf("%s belongs to %s, so it is not changed from here: use `--backend %[2]s`, or run that tool in the export's folder", what, backend)
}

// requireNative refuses to change what another backend owns.
func requireNative(machines ...*machine) error {
	for _, m := range machines {
		if m.Backend != "" {
			return errOwnedBy(m.Backend, "workspace "+m.Name)
		}
	}
	return nil
}

// requireNativeProject also covers a project of which only the network is left.
func (s *survey) requireNativeProject(project string) error {
	if err := requireNative(filter(s.machines, func(m *machine) bool { return m.Project == project })...); err != nil {
		return err
	}
	if network := s.ownNetwork(project); network != nil && layout.NetworkBackend(network.Config) != "" {
		return errOwnedBy(layout.NetworkBackend(network.Config), "network "+network.Config.Name)
	}
	return nil
}

// requireExported refuses to let Terraform at what virtspace itself owns.
func (s *survey) requireExported(project string) error {
	network := s.ownNetwork(project)
	if network != nil && layout.NetworkBackend(network.Config) == "" ||
		slices.ContainsFunc(s.machines, func(m *machine) bool { return m.Project == project && m.Backend == "" }) {
		return fmt.Errorf("project %s is up on the libvirt backend, and Terraform cannot take it over: leave out --backend, or use another project name", project)
	}
	return nil
}
