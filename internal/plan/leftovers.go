package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// strays lists a project's volumes that are proven to be this host's, and that no domain owns or uses, kept disks and another backend's apart.
func (r removal) strays(project string) []state.Volume {
	s := r.survey
	return withFreedMarks(s.Owned[project], slices.DeleteFunc(slices.Clone(s.Owned[project]), func(v state.Volume) bool {
		return v.Proof != state.ProvenHere || v.Parsed.Exported && v.IsDisk() || s.Defines(v) && v.Parsed.Role != layout.RoleScratch || !disposable(s, v) || len(r.usersOf(v.Volume)) > 0
	}))
}

func strayChore(volume state.Volume) Chore {
	step := Step{Resource: ResourceVolume, Name: volume.Name, Action: ActionDelete, Detail: "its domain is gone"}
	if volume.IsDisk() {
		step.Destroys = []string{volume.Name}
	}
	return Chore{step, []Op{DeleteVolumes{[]libvirt.Volume{volume.Volume}, step.Destroys}}}
}

func unprovenNotes(s *state.Survey, project string) (notes []string) {
	for _, volume := range s.Owned[project] {
		if volume.Proof == state.Unproven && volume.Parsed.Role == layout.RoleRoot {
			notes = append(notes, fmt.Sprintf("the volumes of %s.%s stay, since nothing shows that they are this host's; `virtspace up --take-over` makes them so", project, volume.Parsed.Machine))
		}
	}
	return notes
}

// incompleteUploads are those that this host has claimed, or of which only a marker or a ref is left.
func incompleteUploads(s *state.Survey) (found []state.Upload) {
	for _, pool := range s.Pools {
		contents := state.ContentsOf(pool)
		for _, key := range slices.Sorted(maps.Keys(contents)) {
			stored := contents[key]
			if !stored.Complete() && (s.ProofOf(stored) == state.ProvenHere || len(stored.Claims)+len(stored.Parts) == 0 && stored.Volume.Name == "") {
				found = append(found, state.Upload{Content: stored, Pool: pool.Name, Key: key})
			}
		}
	}
	return found
}

// abandonedUploads spares what somebody is filling, and a base that may be in use, of which somebody may have removed just the marker.
func abandonedUploads(s *state.Survey, answers state.Answers) []state.Upload {
	found := incompleteUploads(s)
	if len(found) == 0 || answers.UnreadOverlays {
		return nil
	}
	usersOf := s.UsersOf(s.Attachments(nil).With(answers.AllOverlays))
	return slices.DeleteFunc(found, func(u state.Upload) bool {
		return slices.Contains(answers.Locks, state.VolumeLock(u.Pool, u.Key)) || len(usersOf(u.Volume)) > 0
	})
}

func uploadStep(u state.Upload) Step {
	return Step{Resource: ResourceVolume, Name: cmp.Or(u.Volume, u.Volumes()[0]).Name, Action: ActionDelete, Detail: "an upload that did not finish"}
}

// abandonedLogs are those that a destroy by hand has left.
func abandonedLogs(s *state.Survey) []state.Volume {
	return slices.DeleteFunc(s.ExportedLogs(), func(log state.Volume) bool {
		return s.Defines(log) || slices.ContainsFunc(s.Domains, func(domain *libvirt.Domain) bool {
			return domain.Config.Name == layout.DomainName(log.Parsed.Project, log.Parsed.Machine)
		})
	})
}

// otherOn returns a domain that is on a network, and is none of the machines. It is nil if there is none.
func otherOn(s *state.Survey, network string, machines []*state.Machine) *libvirt.Domain {
	for _, domain := range s.DomainsOn(network) {
		if !slices.ContainsFunc(machines, func(m *state.Machine) bool { return m.Domain == domain }) {
			return domain
		}
	}
	return nil
}
