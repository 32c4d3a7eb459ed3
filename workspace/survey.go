package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// survey is what a host held at one moment.
type survey struct {
	domains []*libvirt.Domain
	// machines are those of all projects, in order; newer are the ones that cannot be read.
	machines []*machine
	newer    []*layout.NewerRecordError
	networks []*libvirt.Network
	pools    []*libvirt.Pool
	// volumes has those of the active pools, by path.
	volumes map[string]libvirt.Volume
	// owned has the machines' volumes, by project.
	owned map[string][]ownedVolume
}

// ownedVolume is a volume whose name says that it is a machine's.
type ownedVolume struct {
	libvirt.Volume
	name layout.VolumeName
	kept bool
}

func (v ownedVolume) isDisk() bool {
	return v.name.Role == layout.RoleRoot || v.name.Role == layout.RoleData || v.name.Role == layout.RoleKept
}

func (c *Client) survey(ctx context.Context) (*survey, error) {
	s := new(survey)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.readDomains(ctx, c.host) })
	group.Go(func() error { return s.readPools(ctx, c.host) })
	group.Go(func() (err error) {
		s.networks, err = c.host.Networks(ctx)
		return err
	})
	return s, group.Wait()
}

func (s *survey) readDomains(ctx context.Context, host *libvirt.Host) (err error) {
	if s.domains, err = host.Domains(ctx); err != nil {
		return err
	}
	s.machines, s.newer = nil, nil
	for _, domain := range s.domains {
		m, err := machineOf(domain)
		if newer, ok := errors.AsType[*layout.NewerRecordError](err); ok {
			s.newer = append(s.newer, newer)
		} else if m != nil {
			s.machines = append(s.machines, m)
		}
	}
	slices.SortFunc(s.machines, func(a, b *machine) int {
		return cmp.Or(strings.Compare(a.Project, b.Project), compareNames(a.Name, b.Name))
	})
	return nil
}

func (s *survey) readPools(ctx context.Context, host *libvirt.Host) (err error) {
	if s.pools, err = host.Pools(ctx); err != nil {
		return err
	}
	s.volumes, s.owned = map[string]libvirt.Volume{}, map[string][]ownedVolume{}
	markers := map[layout.VolumeName]bool{}
	for _, pool := range s.pools {
		for _, volume := range pool.Volumes {
			s.volumes[volume.Path] = volume
			if name, ok := layout.ParseVolumeName(volume.Name); ok {
				s.owned[name.Project] = append(s.owned[name.Project], ownedVolume{Volume: volume, name: name})
				markers[name] = true
			}
		}
	}
	for _, volumes := range s.owned {
		slices.SortFunc(volumes, func(a, b ownedVolume) int { return strings.Compare(a.Path, b.Path) })
		for i, volume := range volumes {
			role := volume.name.Role
			volumes[i].kept = role == layout.RoleKept || role == layout.RoleData && markers[volume.name.KeepMarker()]
		}
	}
	return nil
}

// refreshPools makes libvirt notice files that came or went behind its back,
// in the pools that hold something of virtspace's.
func (c *Client) refreshPools(ctx context.Context, s *survey) error {
	for _, pool := range s.pools {
		if slices.ContainsFunc(pool.Volumes, func(v libvirt.Volume) bool { return layout.IsOurs(v.Name) }) {
			if err := c.host.RefreshPool(ctx, pool.Name, 0); err != nil {
				return err
			}
		}
	}
	return s.readPools(ctx, c.host)
}

// machinesOf refuses a project that a later release has touched, or that is another folder's.
func (s *survey) machinesOf(project Project) ([]*machine, error) {
	if err := s.checkVersions(project.Name); err != nil {
		return nil, err
	}
	machines := filter(s.machines, func(m *machine) bool { return m.Project == project.Name })
	return machines, project.checkOrigin(machines)
}

func (s *survey) checkVersions(project string) error {
	for _, newer := range s.newer {
		if newer.Project == project {
			return newer
		}
	}
	for _, volume := range s.volumes {
		if err := layout.CheckVolumeVersion(volume.Name, project); err != nil {
			return err
		}
	}
	if network := s.network(layout.NetworkName(project)); network != nil {
		_, err := layout.NetworkOwner(network.Config)
		return err
	}
	return nil
}

func (s *survey) pool(name string) *libvirt.Pool {
	if at := slices.IndexFunc(s.pools, func(p *libvirt.Pool) bool { return p.Name == name }); at >= 0 {
		return s.pools[at]
	}
	return nil
}

func (s *survey) poolAt(path string) *libvirt.Pool {
	if at := slices.IndexFunc(s.pools, func(p *libvirt.Pool) bool { return p.Path == path }); at >= 0 {
		return s.pools[at]
	}
	return nil
}

func (s *survey) network(name string) *libvirt.Network {
	if at := slices.IndexFunc(s.networks, func(n *libvirt.Network) bool { return n.Config.Name == name }); at >= 0 {
		return s.networks[at]
	}
	return nil
}

// ownNetwork is nil unless the network with the project's name is the project's.
func (s *survey) ownNetwork(project string) *libvirt.Network {
	if network := s.network(layout.NetworkName(project)); network != nil {
		if owner, _ := layout.NetworkOwner(network.Config); owner == project {
			return network
		}
	}
	return nil
}

func (s *survey) networkDefinitions() []*libvirtxml.Network {
	var definitions []*libvirtxml.Network
	for _, network := range s.networks {
		definitions = append(definitions, network.Config)
	}
	return definitions
}

func usesNetwork(domain *libvirtxml.Domain, network string) bool {
	return domain != nil && domain.Devices != nil &&
		slices.ContainsFunc(domain.Devices.Interfaces, func(nic libvirtxml.DomainInterface) bool { return layout.NetworkOf(nic) == network })
}

// domainsOn lists the domains that are, or at their next start will be, on a network.
func (s *survey) domainsOn(network string) []*libvirt.Domain {
	return slices.DeleteFunc(slices.Clone(s.domains), func(d *libvirt.Domain) bool {
		return !usesNetwork(d.Config, network) && !usesNetwork(d.Live, network)
	})
}

// volumesOf lists what was made for this very machine, kept disks included.
func (s *survey) volumesOf(record layout.Record) []ownedVolume {
	return slices.DeleteFunc(slices.Clone(s.owned[record.Project]), func(v ownedVolume) bool {
		return v.name.Machine != record.Name || v.name.ID != record.ID
	})
}

// users maps a volume's path to the names of the domains and overlays that need it.
type users map[string][]string

func (u users) add(path, user string) {
	if path != "" && !slices.Contains(u[path], user) {
		u[path] = append(u[path], user)
	}
}

// attachments finds what the domains, but for those that skip names, need.
func (s *survey) attachments(skip map[*libvirt.Domain]bool) users {
	used := users{}
	byPoolAndName := map[string]string{}
	for path, volume := range s.volumes {
		byPoolAndName[volume.Pool+"/"+volume.Name] = path
	}
	for _, domain := range s.domains {
		if skip[domain] {
			continue
		}
		for _, path := range slices.Concat(layout.PathsOf(domain.Config), layout.PathsOf(domain.Live)) {
			used.add(cmp.Or(byPoolAndName[path], path), domain.Config.Name)
		}
	}
	for _, m := range s.machines {
		if !skip[m.domain] {
			for _, path := range []string{m.Build.Base, m.Build.Image.Path, m.Build.Tools} {
				used.add(path, m.domain.Config.Name)
			}
		}
	}
	return used
}

// addOverlays adds the volumes that are overlays of others, of those that among accepts.
func (c *Client) addOverlays(ctx context.Context, s *survey, used users, among func(libvirt.Volume) bool) error {
	for _, volume := range s.volumes {
		if !among(volume) {
			continue
		}
		info, err := c.host.VolumeInfo(ctx, volume)
		if errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
			return err
		}
		used.add(info.Backing, volume.Name) // a volume that cannot be read names no base
	}
	return nil
}
