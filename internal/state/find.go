package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Reload reads a machine as it is now.
func Reload(ctx context.Context, host *libvirt.Host, m *Machine) (*Machine, error) {
	errGone := fault.NotFound(fmt.Errorf("workspace %s was removed or rebuilt meanwhile", m.Name))
	find, key := host.Domains.Named, m.Domain.Config.Name
	if m.Identity != nil { // its name may be about to change
		find, key = host.Domains.ByUUID, m.UUID()
	}
	domain, err := find(ctx, key)
	if errors.Is(err, libvirt.ErrNotFound) {
		return nil, errGone
	}
	if err != nil {
		return nil, err
	}
	fresh, err := MachineOf(domain)
	if err == nil && (fresh == nil || fresh.ID != m.ID) {
		return nil, errGone
	}
	return fresh, err
}

// FindMachines returns those of a project that names stand for; no names stand for all.
func FindMachines(ctx context.Context, host *libvirt.Host, project Project, names []string) ([]*Machine, error) {
	all, err := AllMachines(ctx, host, project)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errNoWorkspaces(project)
	}
	return Pick(all, names, project)
}

// AllMachines returns a project's, which may be none.
func AllMachines(ctx context.Context, host *libvirt.Host, project Project) ([]*Machine, error) {
	s := &Survey{Only: project.Name}
	if err := s.ReadDomains(ctx, host); err != nil {
		return nil, err
	}
	return s.MachinesOf(CallerOf(project))
}

func errNoWorkspaces(project Project) error {
	return fault.NotFound(fmt.Errorf("project %s has no workspaces on this host: run `virtspace up`, or see other projects with `virtspace ls --all`", project.Name))
}

// FindMachine finds one machine, without listing the host's where it can.
func FindMachine(ctx context.Context, host *libvirt.Host, project Project, name string) (*Machine, error) {
	if domain, err := host.Domains.Named(ctx, layout.DomainName(project.Name, name)); err == nil {
		if m, _ := MachineOf(domain); m != nil && m.Project == project.Name && m.Name == name && CallerOf(project).checkNamesake([]*Machine{m}) == nil {
			return m, nil
		}
	}
	found, err := FindMachines(ctx, host, project, []string{name})
	if err != nil {
		return nil, err
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("%s stands for several workspaces: name one of %s", name, NamesOf(found))
	}
	return found[0], nil
}

// Pick takes names of machines, and of entries under `workspaces:`.
func Pick(all []*Machine, names []string, project Project) ([]*Machine, error) {
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(m *Machine) bool { return m.Name == name || m.Group == name }) {
			return nil, fault.NotFound(fmt.Errorf("project %s has no workspace %q; it has %s", project.Name, name, cmp.Or(NamesOf(all), "none")))
		}
	}
	return Named(all, names), nil
}

// Named is Pick without the error for a name that stands for nothing.
func Named(all []*Machine, names []string) []*Machine {
	return Filter(all, func(m *Machine) bool { return slices.Contains(names, m.Name) || slices.Contains(names, m.Group) })
}

// Called is nil if none of the machines has that name.
func Called(machines []*Machine, name string) *Machine {
	if at := slices.IndexFunc(machines, func(m *Machine) bool { return m.Name == name }); at >= 0 {
		return machines[at]
	}
	return nil
}

// NamesOf lists the first few, for a message.
func NamesOf(machines []*Machine) string {
	const mostShown = 12
	var names []string
	for _, m := range machines[:min(len(machines), mostShown)] {
		names = append(names, m.Name)
	}
	if len(machines) > mostShown {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// Filter leaves its argument as it is.
func Filter(machines []*Machine, keep func(*Machine) bool) []*Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *Machine) bool { return !keep(m) })
}

// CompareNames puts web-2 before web-10.
func CompareNames(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(strings.Compare(stem(a), stem(b)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// ReadSnapshots fills in the machines' Snapshots.
func ReadSnapshots(ctx context.Context, host *libvirt.Host, machines ...*Machine) (err error) {
	for _, m := range machines {
		if m.Snapshots, err = host.Snapshots.List(ctx, m.UUID()); libvirt.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
