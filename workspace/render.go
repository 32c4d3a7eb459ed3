package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// Rendered is what Up would give libvirt.
type Rendered struct {
	// Network is nil unless some machine is on a network of the project's own.
	Network *libvirtxml.Network
	// Disks are the machines' root and data disks.
	Disks   []*libvirtxml.StorageVolume
	Domains []*libvirtxml.Domain
}

// Render lays a manifest out as Up would, without its secrets, and makes
// nothing. It refuses nothing that the host cannot run; if there is no daemon
// to ask, it assumes an empty host like this machine. Machines that do not exist
// get an id that depends on their name, where Up would draw one.
func Render(ctx context.Context, config Config, project Project, manifest *spec.Manifest, names []string) (*Rendered, error) {
	built, err := layOutAnywhere(ctx, config, project, manifest, names)
	if err != nil {
		return nil, err
	}
	rendered := &Rendered{Network: built.Network}
	for _, m := range built.Machines {
		if m.Unchangeable {
			return nil, fmt.Errorf("workspace %s exists as another kind of machine: rebuild it first, or render with another --project", m.Record.Name)
		}
		if len(names) == 0 || slices.Contains(names, m.Record.Name) || slices.Contains(names, m.Record.Group) {
			for _, volume := range append([]layout.Volume{m.Root}, m.Data...) {
				rendered.Disks = append(rendered.Disks, volume.XML())
			}
			rendered.Domains = append(rendered.Domains, m.Domain)
		}
	}
	return rendered, nil
}

func layOutAnywhere(ctx context.Context, config Config, project Project, manifest *spec.Manifest, names []string) (*layout.Layout, error) {
	c, err := Connect(ctx, config)
	w := &work{plan: new(Plan), survey: new(survey)}
	switch {
	case errors.Is(err, libvirt.ErrDisconnected):
		c = newClient(config)
		c.note("libvirt cannot be reached, so this assumes an empty host with KVM")
	case err != nil:
		return nil, err
	default:
		defer c.Close()
	}
	p := c.newPlanner(project, manifest, UpOptions{Names: names})
	defer p.close()
	facts, err := p.factsToRender(ctx, w)
	if err != nil {
		return nil, err
	}
	facts.NewID = func(name string) string { return layout.Digest(project.Name, name)[:12] }
	facts.Resolve = func(spec.Value) (string, error) { return "(hidden)", nil }
	facts.Tools = layout.SharedName{Kind: layout.SharedTools, Key: "unknown", Extension: "iso"}.String()
	if found, err := c.tools(); err == nil {
		facts.Tools = found.name.String()
	}
	for g := range manifest.Workspaces {
		facts.Images[manifest.Workspaces[g].Name] = p.imageToRender(ctx, w, &manifest.Workspaces[g])
	}
	return layout.Build(manifest, facts)
}

func (p *planner) factsToRender(ctx context.Context, w *work) (facts layout.Facts, err error) {
	if p.host == nil {
		arch, _ := layout.Platform(spec.Arch(runtime.GOARCH))
		p.caps, w.pool = &libvirt.Capabilities{Arch: arch}, defaultPool(cmp.Or(p.manifest.Pool, p.config.Pool))
		p.assumeNetworks(w.survey)
		if err := p.selectMachines(w); err != nil {
			return facts, err
		}
		return p.factsOf(w), nil
	}
	if err := p.lookAround(ctx, w); err != nil {
		return facts, err
	}
	return p.facts(ctx, w)
}

// assumeNetworks stands in for the networks that a manifest expects the host to have.
func (p *planner) assumeNetworks(s *survey) {
	add := func(name string, subnet netip.Prefix) {
		if name != "" {
			s.networks = append(s.networks, &libvirt.Network{Config: &libvirtxml.Network{
				Name: name, IPs: []libvirtxml.NetworkIP{{Address: subnet.Addr().Next().String(), Prefix: uint(subnet.Bits())}},
			}})
		}
	}
	usual := netip.MustParsePrefix("192.168.122.0/24")
	used := p.manifest.Network.CIDR
	for _, group := range p.manifest.Workspaces {
		for _, host := range group.Hosts {
			if host.IP.IsValid() && !used.IsValid() {
				used = netip.PrefixFrom(host.IP, 24).Masked()
			}
		}
	}
	add(p.manifest.Network.Use, cmp.Or(used, usual))
	for _, group := range p.manifest.Workspaces {
		for _, nic := range group.NICs {
			add(nic.Network, usual)
		}
	}
}

// imageToRender names an image that is not on the host by its source, since reading it could take long.
func (p *planner) imageToRender(ctx context.Context, w *work, group *spec.Workspace) layout.Image {
	src, _ := p.identify(ctx, w.survey, sourceIDOf(group, p.hostArch())) // it may come later
	if src.lookUp(w.survey.pool(w.pool.Name)); !src.stored {
		name := layout.SharedName{Kind: layout.SharedBase, Key: "unknown", Extension: layout.FormatQCOW2}
		if src.image.Format = layout.FormatQCOW2; group.DiscoveryISO != nil {
			name.Kind, name.Extension, src.image.Format = layout.SharedISO, "iso", layout.FormatRaw
		}
		src.image.Path = w.pool.PathOf(name.String())
	}
	return src.image
}

// Seed returns a workspace's NoCloud ISO, or its Ignition config, as Render lays it out.
func Seed(ctx context.Context, config Config, project Project, manifest *spec.Manifest, name string) ([]byte, error) {
	rendered, err := layOutAnywhere(ctx, config, project, manifest, []string{name})
	if err != nil {
		return nil, err
	}
	for _, m := range rendered.Machines {
		if m.Record.Name == name || m.Record.Group == name && len(m.Spec.Hosts) == 1 {
			if m.Seed == nil {
				return nil, fmt.Errorf("workspace %s boots a discovery ISO and has no seed: see `virtspace iso discovery`", name)
			}
			return newClient(config).seedOf(m)
		}
	}
	return nil, fmt.Errorf("%s stands for several workspaces: name one, such as %[1]s-0", name)
}
