package state

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// ReadProject is Read for a Survey that is Only of one project, so that the host's other machines cost next to nothing.
func ReadProject(ctx context.Context, host *libvirt.Host, project string) (*Survey, error) {
	return read(ctx, host, project, func(*libvirt.Pool) bool { return false })
}

func read(ctx context.Context, host *libvirt.Host, project string, refreshes func(*libvirt.Pool) bool) (*Survey, error) {
	s := &Survey{Only: project}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.Domains, err = listDomains(ctx, host, s.Only)
		return err
	})
	group.Go(func() (err error) {
		s.Pools, s.Stale, err = host.Pools.ListFresh(ctx, refreshes)
		return err
	})
	group.Go(func() (err error) {
		s.Networks, err = host.Networks.List(ctx)
		return err
	})
	err := group.Wait()
	s.index()
	return s, err
}

// ReadSome returns a survey that has only the chosen domains.
func ReadSome(ctx context.Context, host *libvirt.Host, choose func(libvirt.DomainName) bool) (*Survey, error) {
	names, err := host.Domains.Names(ctx)
	if err != nil {
		return nil, err
	}
	domains, err := host.Domains.Read(ctx, slices.DeleteFunc(names, func(name libvirt.DomainName) bool { return !choose(name) }))
	return NewSurvey("", domains, nil, nil), err
}

// listDomains reads all, or those that may be one project's.
func listDomains(ctx context.Context, host *libvirt.Host, project string) ([]*libvirt.Domain, error) {
	names, err := host.Domains.Names(ctx)
	if err != nil {
		return nil, err
	}
	if project == "" {
		return host.Domains.Read(ctx, names)
	}
	own, others := sortByProject(names, project)
	adopted, err := findAdopted(ctx, host, names, project)
	if err != nil {
		return nil, err
	}
	own = append(own, adopted...)
	// One domain shows whether a prefix is another project's, or what one of this project's was renamed to.
	for _, alike := range others {
		own = append(own, alike[0])
	}
	read, err := host.Domains.Read(ctx, own)
	if err != nil {
		return nil, err
	}
	for _, domain := range read {
		if m, _ := MachineOf(domain); m != nil && domain.Config.Name == layout.DomainName(m.Project, m.Name) {
			delete(others, m.Project)
		}
	}
	var doubtful []libvirt.DomainName
	for _, alike := range others {
		doubtful = append(doubtful, alike[1:]...)
	}
	more, err := host.Domains.Read(ctx, doubtful)
	return slices.Concat(read, more), err
}

// findAdopted looks at the domains of other tools, since an adopted one keeps its name and its UUID.
func findAdopted(ctx context.Context, host *libvirt.Host, names []libvirt.DomainName, project string) (adopted []libvirt.DomainName, err error) {
	recorded := make([]bool, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, name := range names {
		if prefix, _, _ := strings.Cut(name.Name, "."); prefix != project && !layout.IsDerivedUUID(name.UUID) {
			group.Go(func() (err error) {
				recorded[i], err = host.Domains.HasMetadata(ctx, name.UUID, layout.RecordNamespace)
				return err
			})
		}
	}
	err = group.Wait()
	for i, name := range names {
		if recorded[i] {
			adopted = append(adopted, name)
		}
	}
	return adopted, err
}

// sortByProject leaves out what cannot be a machine. others is by the project that a name suggests.
func sortByProject(names []libvirt.DomainName, project string) (own []libvirt.DomainName, others map[string][]libvirt.DomainName) {
	others = map[string][]libvirt.DomainName{}
	for _, name := range names {
		if prefix, _, _ := strings.Cut(name.Name, "."); prefix == project {
			own = append(own, name)
		} else if layout.IsDerivedUUID(name.UUID) {
			others[prefix] = append(others[prefix], name)
		}
	}
	return own, others
}

// HasLooseVolumes reports that the project has volumes which none of its machines was made with or has attached.
func (s *Survey) HasLooseVolumes(project string) bool {
	ids := map[string]bool{}
	for _, m := range s.Machines {
		if m.Project != project {
			continue
		}
		ids[m.ID] = true
		for _, path := range layout.PathsOf(m.Domain.Config) {
			name, _ := layout.ParseVolumeName(path)
			ids[name.ID] = true
		}
	}
	return len(s.Foreign[project]) > 0 || slices.ContainsFunc(s.Owned[project], func(v Volume) bool { return !ids[v.Parsed.ID] })
}
