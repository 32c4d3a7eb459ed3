// Package render lays a manifest out without making anything, also where there is no host.
package render

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/observe"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// Rendered is what Up would give libvirt.
type Rendered struct {
	// Network is the default one, and nil unless that is the project's own and some machine is on it. Networks are the named ones.
	Network  *libvirtxml.Network
	Networks []*libvirtxml.Network
	// Disks are the machines' root and data disks.
	Disks   []*libvirtxml.StorageVolume
	Domains []*libvirtxml.Domain
}

// Render lays a manifest out as Up would, without its secrets, and makes
// nothing. It refuses nothing that the host cannot run; if there is no daemon
// to ask, it assumes an empty host like this machine. Machines that do not exist
// get an id that depends on their name, where Up would draw one.
func Render(ctx context.Context, config connection.Config, project state.Project, manifest *spec.Manifest, names []string) (*Rendered, error) {
	built, err := layOutAnywhere(ctx, config, project, manifest, names)
	if err != nil {
		return nil, err
	}
	rendered := &Rendered{Networks: built.Networks}
	if len(built.Networks) > 0 && layout.DeclaredAs(built.Networks[0]) == "" {
		rendered.Network, rendered.Networks = built.Networks[0], built.Networks[1:]
	}
	for _, m := range built.Machines {
		if m.Unchangeable {
			return nil, fmt.Errorf("workspace %s exists as another kind of machine: rebuild it first, or render with another --project", m.Record.Name)
		}
		if len(names) == 0 || slices.Contains(names, m.Record.Name) || slices.Contains(names, m.Record.Group) {
			for _, volume := range m.Disks() {
				rendered.Disks = append(rendered.Disks, volume.XML())
			}
			rendered.Domains = append(rendered.Domains, m.Domain)
		}
	}
	return rendered, nil
}

func layOutAnywhere(ctx context.Context, config connection.Config, project state.Project, manifest *spec.Manifest, names []string) (*layout.Layout, error) {
	c, err := connection.Open(ctx, config)
	switch {
	case errors.Is(err, libvirt.ErrDisconnected):
		c = connection.Offline(config)
		progress.Note(ctx, "libvirt cannot be reached, so this assumes an empty host with KVM")
	case err != nil:
		return nil, err
	default:
		defer c.Close()
	}
	scope, found, err := observe.NewProject(c, plan.Wish{Caller: state.CallerOf(project), Manifest: manifest, Names: names}).ForLayout(ctx)
	if err != nil {
		return nil, err
	}
	facts := scope.Facts(found)
	facts.NewID = func(name string) string { return layout.Digest(project.Name, name)[:12] }
	facts.Resolve = func(spec.Value) (string, error) { return "(hidden)", nil }
	facts.Tools = layout.SharedName{Kind: layout.SharedTools, Key: "unknown", Extension: "iso"}.String()
	if tools, err := c.Tools(); err == nil {
		facts.Tools = tools.Name.String()
	}
	for g := range manifest.Workspaces {
		if group := &manifest.Workspaces[g]; scope.TakesImage(group) {
			facts.Images[group.Name] = imageToRender(ctx, c, scope, group, facts.Arch)
		}
	}
	return layout.Build(manifest, facts)
}

// imageToRender names an image that is not on the host by its source, since reading it could take long.
func imageToRender(ctx context.Context, c *connection.Conn, scope *plan.Scope, group *spec.Workspace, hostArch spec.Arch) layout.Image {
	src, _ := store.Identify(ctx, c, scope.Survey, store.SourceIDOf(group, hostArch)) // it may come later
	if src.LookUp(scope.Survey.Pool(scope.Pool.Name)); !src.Stored {
		name := layout.SharedName{Kind: layout.SharedBase, Key: "unknown", Extension: layout.FormatQCOW2}
		if src.Image.Format = layout.FormatQCOW2; group.DiscoveryISO != nil {
			name.Kind, name.Extension, src.Image.Format = layout.SharedISO, "iso", layout.FormatRaw
		}
		src.Image.Path = scope.Pool.PathOf(name.String())
	}
	return src.Image
}

// Seed returns a workspace's NoCloud ISO, or its Ignition config, as Render lays it out.
func Seed(ctx context.Context, config connection.Config, project state.Project, manifest *spec.Manifest, name string) ([]byte, error) {
	rendered, err := layOutAnywhere(ctx, config, project, manifest, []string{name})
	if err != nil {
		return nil, err
	}
	for _, m := range rendered.Machines {
		if m.Record.Name == name || m.Record.Group == name && len(m.Spec.Hosts) == 1 {
			return store.SeedOf(connection.Offline(config), m)
		}
	}
	return nil, fmt.Errorf("%s stands for several workspaces: name one, such as %[1]s-0", name)
}
