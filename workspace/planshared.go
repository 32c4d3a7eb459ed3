package workspace

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// planShared finds each workspace's image and the tools, and what of them the host lacks.
func (p *planner) planShared(ctx context.Context, w *work, facts *layout.Facts) error {
	staying := map[string]*machine{}
	for _, m := range w.existing {
		if !w.rebuilt[m.Name] {
			staying[m.Name] = m
		}
	}
	contents := contentsOf(w.survey.pool(w.pool.Name))
	planned := map[string]bool{}
	ensure := func(name layout.SharedName, label string, describe func() (sharedVolume, error)) {
		if !contents[name.Content()].complete() && !planned[name.Content()] {
			planned[name.Content()] = true
			w.shared = append(w.shared, describe)
			w.addStep(Step{Resource: ResourceImage, Name: label, Action: ActionCreate})
		}
	}
	var problems []error
	for g := range p.manifest.Workspaces {
		group := &p.manifest.Workspaces[g]
		var members []*machine
		creates := false
		for _, host := range group.Hosts {
			if m := staying[host.Name]; m != nil && w.selected[host.Name] {
				members = append(members, m)
			} else if w.selected[host.Name] {
				creates = true
			}
		}
		if !creates && len(members) == 0 {
			continue
		}
		src, err := p.planImage(ctx, w, group, members, creates)
		if errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
			return err
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("workspace %s: %w", group.Name, err))
			continue
		}
		facts.Images[group.Name] = src.image
		if size := layout.DiskSize(uint64(group.Disk)); creates && group.DiscoveryISO != nil {
			ensure(layout.BlankName(size), "blank "+group.Disk.String(), func() (sharedVolume, error) { return p.blankVolume(layout.BlankName(size), size), nil })
		}
		if !group.Agent.Disabled && (creates || slices.ContainsFunc(members, func(m *machine) bool { return w.survey.lacks(m.Build.Tools) })) {
			found, err := p.tools()
			if err == nil {
				err = found.require(src.arch)
			}
			if err != nil {
				return err
			}
			facts.Tools = found.name.String()
			ensure(found.name, "agent tools", func() (sharedVolume, error) { return p.toolsVolume(found) })
		}
	}
	return errors.Join(problems...)
}

// planImage reads an image only if a machine is to be made from it, or if that
// is the only way to tell whether it has changed.
func (p *planner) planImage(ctx context.Context, w *work, group *spec.Workspace, members []*machine, creates bool) (*source, error) {
	id := sourceIDOf(group, p.hostArch())
	src := p.sources[id]
	if src == nil {
		var err error
		if src, err = p.identify(ctx, w.survey, id); err != nil {
			if creates || errors.Is(err, libvirt.ErrDisconnected) {
				return nil, err
			}
			return src, nil // machines outlive the file that they were made from
		}
		p.sources[id] = src
	}
	pool := w.survey.pool(w.pool.Name)
	src.lookUp(pool)
	sameKey := func(m *machine) bool { return m.Build.Image.SourceKey == src.image.SourceKey }
	needed := creates || slices.ContainsFunc(members, func(m *machine) bool { return sameKey(m) && w.survey.lacks(m.Build.Image.Path) })
	if !src.stored && src.name.Key == "" && src.download.URL == "" && (needed || len(filter(members, sameKey)) < len(members)) {
		if err := p.read(ctx, src, src.Path, w.pool); err != nil && needed {
			return nil, err
		}
		if src.lookUp(pool); src.file != nil {
			p.done(src.label(), "checked")
		}
	}
	if src.stored && src.file != nil && !src.refIn(contentsOf(pool)[src.name.Content()]) {
		w.unreferenced = append(w.unreferenced, src)
	}
	if needed && !src.stored && !slices.Contains(w.images, src) {
		w.images = append(w.images, src)
		detail := "upload"
		if src.download.URL != "" {
			detail = "download and upload"
		} else if src.Volume != "" {
			detail = "copy on the host"
		}
		w.addStep(Step{Resource: ResourceImage, Name: src.image.Source, Action: ActionCreate, Detail: detail})
	}
	return src, nil
}

// lacks reports that a volume is gone from a pool that is active.
func (s *survey) lacks(volumePath string) bool {
	_, exists := s.volumes[volumePath]
	if exists || volumePath == "" {
		return false
	}
	pool := s.poolAt(path.Dir(volumePath))
	return pool != nil && pool.Active
}

// prepare makes the pools and the shared volumes.
func (p *planner) prepare(ctx context.Context, w *work) error {
	ensurePools := sync.OnceValue(func() error {
		for _, pool := range w.pools {
			if err := p.ensurePool(ctx, w.survey, pool); err != nil {
				return err
			}
		}
		return nil
	})
	for _, src := range w.images {
		err := p.store(ctx, src, w.pool, false, func() error {
			for _, job := range w.jobs {
				if group := job.want.Spec; job.create && sourceIDOf(group, p.hostArch()) == src.sourceID {
					if err := layout.CheckDiskSize(group, src.image); err != nil {
						return fmt.Errorf("workspace %s: %w", group.Name, err)
					}
				}
			}
			return ensurePools()
		})
		if err != nil {
			return err
		}
	}
	if err := ensurePools(); err != nil {
		return err
	}
	for _, describe := range w.shared {
		shared, err := describe()
		if err == nil {
			err = p.ensureShared(ctx, w.pool, shared)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
