// Package adopt takes in a VM that another tool has made, and gives it back. Neither copies anything, or disturbs a guest that runs.
package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/family"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// Options are those of Adopt.
type Options struct {
	// As is the workspace's name. By default that is made from the domain's.
	As string
	// Manifest is optional. It names the pool, and may have the workspace's entry already.
	Manifest *spec.Manifest
}

// Adopted is a VM that has been taken in.
type Adopted struct {
	Name   string `json:"name"`
	Domain string `json:"domain"`
	// Entry goes under `workspaces:`. It is empty if the manifest has one.
	Entry string `json:"entry,omitempty"`
}

// HowToAddAgent is what to tell the owner of an adopted VM.
const HowToAddAgent = "To add the agent, put `agent: {enabled: true}` in its entry, run `virtspace up --restart --no-wait`, and as root in the guest:\n  " + family.InstallAgent

// Adopt writes a record into a domain's metadata, and changes nothing else of it.
func Adopt(ctx context.Context, c *connection.Conn, project state.Project, domainName string, o Options) (result Adopted, err error) {
	result = Adopted{Name: cmp.Or(o.As, spec.NameFromFolder("/"+strings.ReplaceAll(domainName, "/", "-"))), Domain: domainName}
	if err := spec.CheckName(result.Name); err != nil {
		return result, fmt.Errorf("--as: %w", err)
	}
	err = lock.With(ctx, c.Host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		s, err := state.ReadFresh(ctx, c)
		if err != nil {
			return err
		}
		domain, err := find(s, state.CallerOf(project), domainName, result.Name)
		if err != nil {
			return err
		}
		manifest := cmp.Or(o.Manifest, new(spec.Manifest))
		pool, err := state.ChoosePool(c.Host, s, cmp.Or(manifest.Pool, c.Config.Pool))
		if err != nil {
			return err
		}
		var entry *spec.Workspace
		if entry, result.Entry, err = entryFor(manifest, domain, result.Name); err != nil {
			return err
		}
		record, err := layout.AdoptedRecord(domain.Config, entry, layout.Facts{
			Project: project.Name, Origin: state.CallerOf(project).Origin, Pool: pool, NewID: func(string) string { return state.NewID() },
		})
		if err != nil {
			return fault.Refused(fmt.Errorf("domain %s cannot be adopted: %w", domainName, err))
		}
		if err := store.PreparePool(ctx, c, s, pool); err != nil {
			return err
		}
		return store.SaveRecord(ctx, c.Host, record)
	})
	if err == nil {
		progress.Done(ctx, result.Name, "adopted")
	}
	return result, err
}

func find(s *state.Survey, caller state.Caller, domainName, name string) (*libvirt.Domain, error) {
	machines, err := s.MachinesOf(caller)
	if err = cmp.Or(err, s.RequireNativeProject(caller.Name)); err != nil {
		return nil, err
	}
	at := slices.IndexFunc(s.Domains, func(d *libvirt.Domain) bool { return d.Config.Name == domainName })
	if at < 0 {
		return nil, fault.NotFound(fmt.Errorf("the host has no domain %q: see `virsh list --all`", domainName))
	}
	domain := s.Domains[at]
	switch m, err := state.MachineOf(domain); {
	case err != nil:
		return nil, err
	case m != nil:
		return nil, fault.Refused(fmt.Errorf("domain %s is already workspace %s of project %s", domainName, m.Name, m.Project))
	case !domain.Persistent:
		return nil, fault.Refused(fmt.Errorf("domain %s is transient, and goes when it stops: define it first, with `virsh dumpxml %[1]s | virsh define /dev/stdin`", domainName))
	case slices.ContainsFunc(machines, func(m *state.Machine) bool { return m.Name == name || m.Group == name }):
		return nil, fault.Refused(fmt.Errorf("project %s has a workspace %s already: choose another name with --as", caller.Name, name))
	}
	return domain, nil
}

// entryFor returns the manifest's entry, or else a new one with its text.
func entryFor(manifest *spec.Manifest, domain *libvirt.Domain, name string) (entry *spec.Workspace, text string, err error) {
	for i, group := range manifest.Workspaces {
		switch {
		case group.Name == name && group.Adopted:
			return &manifest.Workspaces[i], "", nil
		case group.Name == name || slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return host.Name == name }):
			return nil, "", fault.Refused(fmt.Errorf("the manifest has a workspace %s that is made from an image: choose another name with --as", name))
		}
	}
	if domain.Config.VCPU == nil {
		return nil, "", errors.New("the domain's definition has no <vcpu>")
	}
	came := layout.Arrival{As: name, Portrait: &layout.Portrait{
		Kind: layout.KindAdopted, CPUs: domain.Config.VCPU.Value, Memory: layout.MemoryOf(domain.Config), User: "root",
		Autostart: domain.Autostart, Stopped: domain.Live == nil && !domain.Autostart,
	}}
	alone, _, err := came.Into(nil)
	if err != nil {
		return nil, "", err
	}
	return &alone.Workspaces[0], came.Entry(), nil
}

// Release takes all of virtspace's out of an adopted workspace's definition, and returns its domain's name.
func Release(ctx context.Context, c *connection.Conn, project state.Project, name string) (domainName string, err error) {
	err = lock.With(ctx, c.Host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		m, err := state.FindMachine(ctx, c.Host, project, name)
		if err != nil {
			return err
		}
		switch {
		case !m.IsAdopted():
			return fault.Refused(fmt.Errorf("workspace %s was not adopted, so there is nobody to give it back to", name))
		case len(m.ForeignDisks()) < len(layout.OwnDisks(m.Domain.Config)):
			return fault.Refused(fmt.Errorf("the disks of %s have been virtspace's own since it was moved or restored, so it cannot be given back", name))
		}
		if err := plan.MayDestroy(state.CallerOf(project), m); err != nil {
			return err
		}
		// Other tools cannot undefine a domain that has any.
		if _, err := hold.DropCheckpoints(ctx, c.Host, m.UUID()); err != nil {
			return err
		}
		domainName = m.Domain.Config.Name
		if err := c.Host.Domains.Define(ctx, layout.Released(m.Domain.Config)); err != nil {
			return err
		}
		return c.Host.Volumes.Delete(ctx, state.LibvirtVolume(m.Volume(layout.RoleSettings, "", layout.FormatRaw)))
	})
	if err == nil {
		progress.Done(ctx, name, "released")
	}
	return domainName, err
}
