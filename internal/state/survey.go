// Package state reads what a host has into plain values, and works out whose each thing is. It changes nothing.
package state

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
)

// Survey is what a host held at one moment.
type Survey struct {
	// Only, if set, is the one project whose domains and owned volumes are all there. Of the others, any may be missing.
	Only    string
	Domains []*libvirt.Domain
	// Machines are those of all projects, in order; Newer are the ones that cannot be read.
	Machines []*Machine
	Newer    []*layout.NewerRecordError
	Networks []*libvirt.Network
	Pools    []*libvirt.Pool
	// Volumes has those of the active pools, by path.
	Volumes map[string]libvirt.Volume
	// Owned has the machines' volumes, by project; Foreign has those that another host or pool has made in a folder that it shares.
	Owned, Foreign map[string][]Volume
	// Stale names the pools that libvirt would not refresh just now.
	Stale []string

	newerVolumes []string
	// defined has the PROJECT.ID of each machine.
	defined map[string]*Machine
}

// NewSurvey makes sense of what a host lists.
func NewSurvey(only string, domains []*libvirt.Domain, networks []*libvirt.Network, pools []*libvirt.Pool) *Survey {
	s := &Survey{Only: only, Domains: domains, Networks: networks, Pools: pools}
	s.index()
	return s
}

// Read surveys a host. A pool's list of volumes may be stale.
func Read(ctx context.Context, host *libvirt.Host) (*Survey, error) {
	return ReadProject(ctx, host, "")
}

// ReadDomains reads them anew, and leaves the rest as it is.
func (s *Survey) ReadDomains(ctx context.Context, host *libvirt.Host) (err error) {
	s.Domains, err = listDomains(ctx, host, s.Only)
	s.index()
	return err
}

// ReadPools reads them anew, and leaves the rest as it is.
func (s *Survey) ReadPools(ctx context.Context, host *libvirt.Host) (err error) {
	s.Pools, err = host.Pools.List(ctx)
	s.indexVolumes()
	return err
}

func (s *Survey) index() {
	s.Machines, s.Newer = nil, nil
	for _, domain := range s.Domains {
		m, err := MachineOf(domain)
		if newer, ok := errors.AsType[*layout.NewerRecordError](err); ok {
			s.Newer = append(s.Newer, newer)
		} else if m != nil {
			s.Machines = append(s.Machines, m)
		}
	}
	slices.SortFunc(s.Machines, func(a, b *Machine) int {
		return cmp.Or(strings.Compare(a.Project, b.Project), CompareNames(a.Name, b.Name))
	})
	s.indexVolumes()
}

func (s *Survey) indexVolumes() {
	s.Volumes, s.newerVolumes = map[string]libvirt.Volume{}, nil
	for _, pool := range s.Pools {
		for _, volume := range pool.Volumes {
			if s.Volumes[volume.Path] = volume; layout.MayBeNewer(volume.Name) {
				s.newerVolumes = append(s.newerVolumes, volume.Name)
			}
		}
	}
	s.sortOutVolumes()
}

// ReadFresh is for whatever concludes that a volume is not there.
func ReadFresh(ctx context.Context, c *connection.Conn) (*Survey, error) {
	return ReadProjectFresh(ctx, c, "")
}

// ReadProjectFresh makes libvirt notice files that came or went behind its back, in
// the pools that hold something of virtspace's, the settings' pool, and those in also.
func ReadProjectFresh(ctx context.Context, c *connection.Conn, project string, also ...string) (*Survey, error) {
	return read(ctx, c.Host, project, func(pool *libvirt.Pool) bool {
		ours := pool.Path == layout.LogPool.Path || pool.Name == c.Config.Pool || slices.Contains(also, pool.Name) ||
			slices.ContainsFunc(pool.Volumes, func(v libvirt.Volume) bool { return layout.IsOurs(v.Name) })
		return ours && slices.Contains(poolTypes, pool.Type)
	})
}

// AwaitFreshPool outlasts whatever is being made in a pool, such as a committed image.
func AwaitFreshPool(ctx context.Context, host *libvirt.Host, name string) error {
	for announced := false; ; announced = true {
		if err := host.Pools.RequireFresh(ctx, name, 5*time.Second); !errors.Is(err, libvirt.ErrPoolBusy) {
			return err
		}
		if !announced {
			progress.Note(ctx, "waiting for pool "+name+", in which a volume is being made")
		}
	}
}

// MachinesOf refuses a project that a later release has touched, or that is another folder's.
func (s *Survey) MachinesOf(project Caller) ([]*Machine, error) {
	if err := s.CheckVersions(project.Name); err != nil {
		return nil, err
	}
	machines := Filter(s.Machines, func(m *Machine) bool { return m.Project == project.Name })
	return machines, project.checkNamesake(machines)
}

// CheckVersions refuses a project that has anything in a newer format.
func (s *Survey) CheckVersions(project string) error {
	for _, newer := range s.Newer {
		if newer.Project == project {
			return newer
		}
	}
	for _, name := range s.newerVolumes {
		if err := layout.CheckVolumeVersion(name, project); err != nil {
			return err
		}
	}
	for _, network := range s.OwnNetworks(project) {
		if _, err := layout.NetworkOwner(network.Config); err != nil {
			return err
		}
	}
	return nil
}

// Pool is nil if none has that name.
func (s *Survey) Pool(name string) *libvirt.Pool {
	if at := slices.IndexFunc(s.Pools, func(p *libvirt.Pool) bool { return p.Name == name }); at >= 0 {
		return s.Pools[at]
	}
	return nil
}

// PoolAt is nil if none has that folder.
func (s *Survey) PoolAt(path string) *libvirt.Pool {
	if at := slices.IndexFunc(s.Pools, func(p *libvirt.Pool) bool { return p.Path == path }); at >= 0 {
		return s.Pools[at]
	}
	return nil
}

// Network is nil if none has that name.
func (s *Survey) Network(name string) *libvirt.Network {
	if at := slices.IndexFunc(s.Networks, func(n *libvirt.Network) bool { return n.Config.Name == name }); at >= 0 {
		return s.Networks[at]
	}
	return nil
}

// OwnNetworks are those that a project has made.
func (s *Survey) OwnNetworks(project string) (own []*libvirt.Network) {
	for _, network := range s.Networks {
		if strings.HasPrefix(network.Config.Name, layout.NetworkName(project)) {
			if owner, _ := layout.NetworkOwner(network.Config); owner == project {
				own = append(own, network)
			}
		}
	}
	slices.SortFunc(own, func(a, b *libvirt.Network) int { return strings.Compare(a.Config.Name, b.Config.Name) })
	return own
}

// NetworkDefinitions are what the networks would start with.
func (s *Survey) NetworkDefinitions() []*libvirtxml.Network {
	var definitions []*libvirtxml.Network
	for _, network := range s.Networks {
		definitions = append(definitions, network.Config)
	}
	return definitions
}

// UsesNetwork is false of a nil domain.
func UsesNetwork(domain *libvirtxml.Domain, network string) bool {
	return domain != nil && domain.Devices != nil &&
		slices.ContainsFunc(domain.Devices.Interfaces, func(nic libvirtxml.DomainInterface) bool { return layout.NetworkOf(nic) == network })
}

// DomainsOn lists the domains that are, or at their next start will be, on a network.
func (s *Survey) DomainsOn(network string) []*libvirt.Domain {
	return slices.DeleteFunc(slices.Clone(s.Domains), func(d *libvirt.Domain) bool {
		return !UsesNetwork(d.Config, network) && !UsesNetwork(d.Live, network)
	})
}

// VolumesOf lists what was made for this very machine, kept disks included.
func (s *Survey) VolumesOf(record layout.Record) (volumes []Volume) {
	owned := s.Owned[record.Project]
	for i := range owned {
		if name := &owned[i].Parsed; name.Machine == record.Name && name.ID == record.ID {
			volumes = append(volumes, owned[i])
		}
	}
	return volumes
}

// Lacks reports that a volume is gone from a pool that is active.
func (s *Survey) Lacks(volumePath string) bool {
	_, exists := s.Volumes[volumePath]
	if exists || volumePath == "" {
		return false
	}
	pool := s.PoolAt(path.Dir(volumePath))
	return pool != nil && pool.Active
}

// DataDisks lists a project's, kept or not.
func (s *Survey) DataDisks(project string) []Volume {
	return slices.DeleteFunc(slices.Clone(s.Owned[project]), func(v Volume) bool { return !v.IsDataDisk() })
}

// Defines reports that the machine which a volume was made for exists.
func (s *Survey) Defines(volume Volume) bool {
	return s.defined[volume.Parsed.Project+"."+volume.Parsed.ID] != nil
}

// ExportedLogs lists the console logs of machines that Terraform has made, which its state knows nothing of.
func (s *Survey) ExportedLogs() (logs []Volume) {
	for _, file := range slices.Sorted(maps.Keys(s.Volumes)) {
		volume := s.Volumes[file]
		if name, _ := layout.ParseVolumeName(file); name.Exported && name.Role == layout.RoleConsole && (path.Dir(file) == layout.LogPool.Path || name.Extension != "log") {
			logs = append(logs, Volume{Volume: volume, Parsed: name})
		}
	}
	return logs
}

// Copy returns a survey whose lists of owned volumes may be changed.
func (s *Survey) Copy() *Survey {
	copied := *s
	copied.Owned = map[string][]Volume{}
	for project, volumes := range s.Owned {
		copied.Owned[project] = slices.Clone(volumes)
	}
	return &copied
}
