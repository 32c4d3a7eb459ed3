package workspace

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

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

func (s *survey) dataDisks(project string) []ownedVolume {
	return slices.DeleteFunc(slices.Clone(s.owned[project]), func(v ownedVolume) bool {
		return !v.isDisk() || v.name.Disk == "" || v.name.Extension != layout.FormatQCOW2
	})
}

// Disks lists a project's data disks, or those of every project if its name is empty.
func (c *Client) Disks(ctx context.Context, project Project) ([]Disk, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	projects := slices.Sorted(maps.Keys(s.owned))
	if project.Name != "" {
		if _, err := s.machinesOf(project); err != nil {
			return nil, err
		}
		projects = []string{project.Name}
	}
	attached, disks := s.attachments(nil), []Disk{}
	for _, name := range projects {
		for _, volume := range s.dataDisks(name) {
			info, err := c.host.VolumeInfo(ctx, volume.Volume)
			if libvirt.IgnoreNotFound(err) != nil {
				return nil, err
			}
			disks = append(disks, Disk{
				Name: volume.name.Disk, Workspace: volume.name.Machine, Project: name, Keep: volume.kept, SizeBytes: info.Capacity, UsedBytes: info.Allocation,
				AttachedTo: append([]string{}, attached[volume.Path]...), Pool: volume.Pool, Volume: volume.Name,
			})
		}
	}
	return disks, nil
}

// RemoveDisks deletes data disks that no domain has. A name is WORKSPACE/DISK,
// a disk's name if only one workspace has it, or a volume's.
func (c *Client) RemoveDisks(ctx context.Context, project Project, names []string, review Review) error {
	_, reviewed, err := c.planDiskRemoval(ctx, project, names)
	if err != nil {
		return err
	}
	if err := review.of(reviewed); err != nil {
		return err
	}
	return c.locked(ctx, projectLock(project.Name), func(ctx context.Context) error {
		volumes, plan, err := c.planDiskRemoval(ctx, project, names)
		if err != nil {
			return err
		}
		if err := withinReviewed(plan, reviewed); err != nil {
			return err
		}
		return c.deleteVolumes(ctx, volumes)
	})
}

func (c *Client) planDiskRemoval(ctx context.Context, project Project, names []string) ([]libvirt.Volume, *Plan, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return nil, nil, err
	}
	if _, err := s.machinesOf(project); err != nil {
		return nil, nil, err
	}
	used := s.attachments(nil)
	if err := c.addOverlays(ctx, s, used, func(libvirt.Volume) bool { return true }); err != nil {
		return nil, nil, err
	}
	plan := &Plan{Project: project.Name}
	var volumes []libvirt.Volume
	for _, name := range names {
		matches := slices.DeleteFunc(s.dataDisks(project.Name), func(v ownedVolume) bool {
			return name != v.name.Machine+"/"+v.name.Disk && name != v.name.Disk && name != v.Name
		})
		switch {
		case len(matches) == 0:
			return nil, nil, fmt.Errorf("project %s has no disk %q: see `virtspace disk ls`", project.Name, name)
		case len(matches) > 1:
			return nil, nil, fmt.Errorf("%q stands for %d disks: name one as WORKSPACE/DISK, or by its volume from `virtspace disk ls -o json`", name, len(matches))
		}
		disk := matches[0]
		if users := used[disk.Path]; len(users) > 0 {
			return nil, nil, fmt.Errorf("disk %s is in use by %s: take the workspace down, or take the disk out of the manifest and run `virtspace up --restart`",
				name, strings.Join(users, ", "))
		}
		volumes = append(volumes, disk.Volume)
		if marker, exists := s.volumes[path.Join(path.Dir(disk.Path), disk.name.KeepMarker().String())]; exists {
			volumes = append(volumes, marker)
		}
		plan.Steps = append(plan.Steps, Step{Resource: ResourceVolume, Name: disk.name.Machine + "/" + disk.name.Disk, Action: ActionDelete, Destroys: []string{disk.Name}})
	}
	return volumes, plan, nil
}
