package state

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Disk is a data disk.
type Disk struct {
	Name      string `json:"name"`
	Workspace string `json:"workspace"`
	Project   string `json:"project"`
	// Keep says that the disk outlives its workspace.
	Keep      bool   `json:"keep"`
	SizeBytes uint64 `json:"size_bytes"`
	UsedBytes uint64 `json:"used_bytes"`
	// AttachedTo lists domains.
	AttachedTo []string `json:"attached_to"`
	Pool       string   `json:"pool"`
	Volume     string   `json:"volume"`
}

// AsDisk describes a data disk.
func (v Volume) AsDisk(info libvirt.VolumeInfo, attached Users) Disk {
	return Disk{
		Name: v.Parsed.Disk, Workspace: v.Parsed.Machine, Project: v.Parsed.Project, Keep: v.Kept, SizeBytes: info.Capacity, UsedBytes: info.Allocation,
		AttachedTo: append([]string{}, attached[v.Path]...), Pool: v.Pool, Volume: v.Name,
	}
}

// Disks lists a project's data disks, or those of every project if its name is empty.
func Disks(ctx context.Context, c *connection.Conn, project Project) ([]Disk, error) {
	s, err := ReadFresh(ctx, c)
	if err != nil {
		return nil, err
	}
	projects := slices.Sorted(maps.Keys(s.Owned))
	if project.Name != "" {
		if _, err := s.MachinesOf(CallerOf(project)); err != nil {
			return nil, err
		}
		projects = []string{project.Name}
	}
	attached, disks := s.Attachments(nil), []Disk{}
	for _, name := range projects {
		for _, volume := range s.DataDisks(name) {
			info, err := c.Host.Volumes.Info(ctx, volume.Volume)
			if libvirt.IgnoreNotFound(err) != nil {
				return nil, err
			}
			disks = append(disks, volume.AsDisk(info, attached))
		}
	}
	for _, m := range Filter(s.Machines, func(m *Machine) bool { return m.IsAdopted() && (project.Name == "" || m.Project == project.Name) }) {
		for _, disk := range m.ForeignDisks() {
			size, used, _ := c.Host.Backups.DiskSizes(ctx, m.UUID(), disk.Target.Dev) // one that is missing has none
			file := s.resolve(layout.DiskPath(disk))
			disks = append(disks, Disk{
				Name: disk.Target.Dev, Workspace: m.Name, Project: m.Project, Keep: true, SizeBytes: size, UsedBytes: used,
				AttachedTo: append([]string{}, attached[file]...), Pool: s.Volumes[file].Pool, Volume: cmp.Or(s.Volumes[file].Name, file),
			})
		}
	}
	return disks, nil
}

// ForeignDisks are those of the machine's own that are no volumes of virtspace's, which therefore never deletes them.
func (m *Machine) ForeignDisks() []libvirtxml.DomainDisk {
	return slices.DeleteFunc(layout.OwnDisks(m.Domain.Config), func(disk libvirtxml.DomainDisk) bool { return layout.IsOurs(path.Base(layout.DiskPath(disk))) })
}

// ChainSize is the space that a disk takes with all its bases, which a flat copy of it holds too. It counts only what is in a pool.
func ChainSize(ctx context.Context, host *libvirt.Host, top string) (size uint64, err error) {
	s := new(Survey)
	if err := s.ReadPools(ctx, host); err != nil {
		return 0, err
	}
	for volume, listed := s.Volumes[top]; listed; {
		info, err := host.Volumes.Info(ctx, volume)
		if err != nil {
			return 0, err
		}
		delete(s.Volumes, volume.Path)
		size += info.Allocation
		volume, listed = s.Volumes[info.Backing]
	}
	return size, nil
}
