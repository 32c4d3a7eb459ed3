package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Project names a set of workspaces on a host.
type Project struct {
	Name string
	// Folder is where the manifest is, if anywhere.
	Folder string
	// NamedByFolder says that nobody chose Name. Such a project is refused if
	// the host has one of that name from another folder.
	NamedByFolder bool
}

func (p Project) origin() layout.Origin {
	folder := p.Folder
	if resolved, err := filepath.EvalSymlinks(folder); err == nil && folder != "" {
		folder = resolved
	}
	machineID, _ := os.ReadFile("/etc/machine-id") // macOS and most containers have none
	hostname, _ := os.Hostname()
	return layout.Origin{Folder: folder, Client: layout.Digest("client", cmp.Or(strings.TrimSpace(string(machineID)), hostname))[:12]}
}

func (p Project) checkOrigin(machines []*machine) error {
	if !p.NamedByFolder || len(machines) == 0 {
		return nil
	}
	origin := p.origin()
	if slices.ContainsFunc(machines, func(m *machine) bool { return m.Origin == origin }) {
		return nil
	}
	where := machines[0].Origin.Folder
	if machines[0].Origin.Client != origin.Client {
		where += " on another computer"
	}
	return fmt.Errorf("this folder gives the project the name %q, but the host has a project of that name from another folder, %s\n"+
		"fix: give this one a name of its own with `name:` in the manifest, or pass --project %s if you mean that one", p.Name, where, p.Name)
}

// machine is a domain of virtspace's, with the record in its definition.
type machine struct {
	layout.Record
	domain *libvirt.Domain
}

func machineOf(domain *libvirt.Domain) (*machine, error) {
	record, err := layout.RecordOf(domain.Config)
	if record == nil {
		return nil, err
	}
	return &machine{*record, domain}, nil
}

func (m *machine) active() bool { return m.domain.Live != nil }

// currentNICs are those that the guest has now, whatever waits for its restart.
func (m *machine) currentNICs() []layout.NIC {
	if booted, _ := layout.RecordOf(m.domain.Live); booted != nil {
		return booted.NICs
	}
	return m.NICs
}

// pending lists the changes that wait for a restart.
func (m *machine) pending() []layout.Change {
	if !m.active() {
		return nil
	}
	return layout.CompareDomains(m.domain.Live, m.domain.Config)
}

// disposable reports that a machine was never finished, or that its removal was confirmed already.
func (m *machine) disposable() bool {
	return m.Phase == layout.PhaseDeleting || m.Phase == layout.PhaseWarming || m.Phase == layout.PhaseCreating && !m.active()
}

func (m *machine) requireWhole() error {
	if m.Phase == layout.PhaseComplete {
		return nil
	}
	return fmt.Errorf("workspace %s is incomplete: a command is still %s it, or was interrupted; `virtspace up` finishes that", m.Name, m.Phase)
}

func (m *machine) requireRunning() error {
	if m.domain.State == libvirt.Running {
		return nil
	}
	return cmp.Or(m.requireWhole(), fmt.Errorf("workspace %s is %s: run `virtspace start %[1]s`", m.Name, m.domain.State))
}

// reload reads a machine as it is now.
func (c *Client) reload(ctx context.Context, m *machine) (*machine, error) {
	errGone := fmt.Errorf("workspace %s was removed or rebuilt meanwhile", m.Name)
	domain, err := c.host.Domain(ctx, m.domain.Config.Name)
	if errors.Is(err, libvirt.ErrNotFound) {
		return nil, errGone
	}
	if err != nil {
		return nil, err
	}
	fresh, err := machineOf(domain)
	if err == nil && (fresh == nil || fresh.ID != m.ID) {
		return nil, errGone
	}
	return fresh, err
}

// machines returns those of a project that names stand for; no names stand for all.
func (c *Client) machines(ctx context.Context, project Project, names []string) ([]*machine, error) {
	all, err := c.allMachines(ctx, project)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errNoWorkspaces(project)
	}
	return pick(all, names, project)
}

func (c *Client) allMachines(ctx context.Context, project Project) ([]*machine, error) {
	s := new(survey)
	if err := s.readDomains(ctx, c.host); err != nil {
		return nil, err
	}
	return s.machinesOf(project)
}

func errNoWorkspaces(project Project) error {
	return fmt.Errorf("project %s has no workspaces on this host: run `virtspace up`, or see other projects with `virtspace ls --all`", project.Name)
}

// machine finds one machine, without listing the host's where it can.
func (c *Client) machine(ctx context.Context, project Project, name string) (*machine, error) {
	if domain, err := c.host.Domain(ctx, layout.DomainName(project.Name, name)); err == nil {
		if m, _ := machineOf(domain); m != nil && m.Project == project.Name && m.Name == name && project.checkOrigin([]*machine{m}) == nil {
			return m, nil
		}
	}
	found, err := c.machines(ctx, project, []string{name})
	if err != nil {
		return nil, err
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("%s stands for several workspaces: name one of %s", name, namesOf(found))
	}
	return found[0], nil
}

// pick takes names of machines, and of entries under `workspaces:`.
func pick(all []*machine, names []string, project Project) ([]*machine, error) {
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(m *machine) bool { return m.Name == name || m.Group == name }) {
			return nil, fmt.Errorf("project %s has no workspace %q; it has %s", project.Name, name, cmp.Or(namesOf(all), "none"))
		}
	}
	return named(all, names), nil
}

func named(all []*machine, names []string) []*machine {
	return filter(all, func(m *machine) bool { return slices.Contains(names, m.Name) || slices.Contains(names, m.Group) })
}

func namesOf(machines []*machine) string {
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

func filter(machines []*machine, keep func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return !keep(m) })
}

// compareNames puts web-2 before web-10.
func compareNames(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(strings.Compare(stem(a), stem(b)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
