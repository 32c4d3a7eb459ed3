package state

import (
	"cmp"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
)

// storedSet tells the volumes of one machine by the names in their files' names. With a Disk, it is one of them.
type storedSet struct {
	layout.Names
	id string
}

type turnsNames struct {
	turn int
	layout.Names
}

// currentNames has what renamed volumes are called now.
type currentNames struct {
	sets map[storedSet]turnsNames
	// formerProjects has, by project, the names that its volumes' files may have.
	formerProjects map[string][]string
}

// readNames goes by a machine's record where it has one, and else by the markers in the pool.
func (s *Survey) readNames() currentNames {
	names := currentNames{map[storedSet]turnsNames{}, map[string][]string{}}
	for _, volume := range s.Volumes {
		if !strings.Contains(volume.Name, "_") || layout.IsOfProject(volume.Name, "_") { // a pool may list thousands
			continue
		}
		marker, _ := layout.ParseVolumeName(volume.Name)
		set := storedSet{marker.Stored(), marker.ID}
		if turn, now := marker.Marked(); turn > names.sets[set].turn {
			names.sets[set] = turnsNames{turn, now}
		}
	}
	for _, m := range s.Machines {
		if set := (storedSet{m.StoredAs(), m.ID}); m.Identity != nil || names.sets[set].turn > 0 {
			names.sets[set] = turnsNames{Names: layout.Names{Project: m.Project, Machine: m.Name}}
		}
	}
	for set, now := range names.sets {
		if now.Project != set.Project {
			names.formerProjects[now.Project] = append(names.formerProjects[now.Project], set.Project)
		}
	}
	return names
}

func (c currentNames) mayBeOf(volume, project string) bool {
	for _, former := range c.formerProjects[project] {
		if layout.IsOfProject(volume, former) {
			return true
		}
	}
	return layout.IsOfProject(volume, project)
}

func (c currentNames) current(name layout.VolumeName) layout.VolumeName {
	if len(c.sets) == 0 {
		return name
	}
	stored := name.Stored()
	now := c.sets[storedSet{layout.Names{Project: stored.Project, Machine: stored.Machine}, name.ID}].Names
	if stored.Disk != "" && name.Role != layout.RoleScratch {
		now.Disk = c.sets[storedSet{stored, name.ID}].Disk
	}
	return name.Renamed(layout.Names{Project: cmp.Or(now.Project, stored.Project), Machine: cmp.Or(now.Machine, stored.Machine), Disk: cmp.Or(now.Disk, stored.Disk)})
}
