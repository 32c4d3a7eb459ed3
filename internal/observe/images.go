package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// readImages finds each entry's image, and the tools.
func (p *Project) readImages(ctx context.Context, scope *plan.Scope, found *plan.Findings) error {
	var problems []error
	found.Images, found.Installed, found.Installing = map[string]plan.Image{}, p.installed, p.installing
	first := map[*store.Source]string{}
	for g := range scope.Manifest.Workspaces {
		group := &scope.Manifest.Workspaces[g]
		if staying, makes := scope.Members(group); !makes && len(staying) == 0 {
			continue
		}
		if scope.TakesImage(group) {
			image, err := p.readImage(ctx, scope, group, *found)
			if errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("workspace %s: %w", group.Name, err))
				continue
			}
			src := p.byGroup[group.Name]
			first[src] = cmp.Or(first[src], group.Name)
			image.Same = first[src]
			found.Images[group.Name] = image
		}
		if scope.NeedsTools(group) {
			tools, err := p.conn.Tools()
			if err == nil {
				err = tools.Require(cmp.Or(group.Arch, found.HostArch()))
			}
			if err != nil {
				return err
			}
			found.Tools = tools.Name
		}
	}
	return errors.Join(problems...)
}

// readImage reads the content only if a machine is to be made from it, or if that is the only way to tell whether it has changed.
func (p *Project) readImage(ctx context.Context, scope *plan.Scope, group *spec.Workspace, found plan.Findings) (image plan.Image, err error) {
	id := store.SourceIDOf(group, found.HostArch())
	staying, makes := scope.Members(group)
	src := p.sources[id]
	if src == nil {
		if src, err = store.Identify(ctx, p.conn, scope.Survey, id); err != nil {
			renamed := group.DiscoveryISO != nil && slices.ContainsFunc(staying, func(m *state.Machine) bool {
				return m.Build.Base != "" && m.Build.Image.Source != src.Image.Source
			})
			if renamed {
				if askErr := p.readInstalled(ctx, scope, staying); askErr != nil {
					return image, askErr
				}
				makes = makes || slices.ContainsFunc(staying, func(m *state.Machine) bool { return !p.installed[m.Name] })
			}
			if p.byGroup[group.Name] = src; makes || errors.Is(err, libvirt.ErrDisconnected) {
				return image, err
			}
			return plan.Image{Image: src.Image, Gone: true}, nil // machines outlive the file that they were made from
		}
		p.sources[id] = src
	}
	pool := scope.Survey.Pool(scope.Pool.Name)
	p.byGroup[group.Name], src.HashKey = src, found.HashKeys[scope.Pool.Path]
	src.LookUp(pool)
	if err := p.readInstalled(ctx, scope, scope.OnOtherISO(group, src.Image, found)); err != nil {
		return image, err
	}
	needed := scope.NeedsImage(group, src.Image, found)
	differs := slices.ContainsFunc(staying, func(m *state.Machine) bool { return !found.BuiltFrom(m, src.Image) && m.Build.Base != "" })
	if !src.Stored && src.Name.Key == "" && !src.Supplier.Remote() && (needed || differs) {
		if err := src.Read(ctx, p.conn, scope.Pool); err != nil && needed {
			return image, err
		}
		if src.LookUp(pool); src.File != nil {
			progress.Done(ctx, src.Label(), "checked")
		}
	}
	unreferenced := src.Stored && src.File != nil && !src.RefIn(state.ContentsOf(pool)[src.Name.Content()])
	return plan.Image{Image: src.Image, Stored: src.Stored, Unreferenced: unreferenced, Way: src.Supplier.Way()}, nil
}

// readInstalled asks anew for each plan, since an install may have ended meanwhile. None is undone, though.
func (p *Project) readInstalled(ctx context.Context, scope *plan.Scope, workers []*state.Machine) error {
	installed, installing, err := Installed(ctx, p.conn.Host, scope.Survey, state.Filter(workers, func(m *state.Machine) bool { return !p.installed[m.Name] }))
	maps.Copy(p.installed, installed)
	maps.Copy(p.installing, installing)
	return err
}

// Images returns the host's images with all their users, or none if choose would pick none:
// looking everywhere for overlays is worth it only if something is to go.
func Images(ctx context.Context, c *connection.Conn, choose plan.ImageChoice) ([]state.StoredImage, error) {
	s, err := state.ReadFresh(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(s.Newer) > 0 {
		return nil, s.Newer[0]
	}
	images, err := state.StoredImages(ctx, c.Host, s, s.Attachments(nil))
	if err == nil {
		images, err = choose(images)
	}
	if err != nil || len(images) == 0 {
		return nil, err
	}
	used, err := state.EveryImageUser(ctx, c, s)
	if err != nil {
		return nil, fault.Refused(fmt.Errorf("no image was deleted: %w", err))
	}
	return state.StoredImages(ctx, c.Host, s, used)
}
