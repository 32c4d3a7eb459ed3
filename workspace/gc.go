package workspace

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// garbage is one thing to remove, with the step that shows it.
type garbage struct {
	step   Step
	remove func(context.Context) error
}

// activity says what other processes may be making right now.
type activity struct {
	// projects are locked; anything says that some lock is held.
	projects map[string]bool
	anything bool
	locks    []string
}

func (c *Client) activity(ctx context.Context) (activity, error) {
	locks, err := c.host.HeldLocks(ctx)
	busy := activity{projects: map[string]bool{}, locks: locks}
	for _, name := range locks {
		if project, ok := strings.CutPrefix(name, projectLock("")); ok {
			busy.projects[project] = true
		}
		busy.anything = busy.anything || name != sweepLock
	}
	return busy, err
}

// sweep shows what find finds, and removes what of it is still found under the sweep lock.
func (c *Client) sweep(ctx context.Context, review Review, find func(context.Context, *survey, activity, *Plan) ([]garbage, error)) error {
	look := func(ctx context.Context) ([]garbage, *Plan, error) {
		busy, err := c.activity(ctx)
		if err != nil {
			return nil, nil, err
		}
		s, err := c.survey(ctx)
		if err == nil {
			err = c.refreshPools(ctx, s)
		}
		if err != nil {
			return nil, nil, err
		}
		plan := &Plan{Steps: []Step{}}
		found, err := find(ctx, s, busy, plan)
		for _, item := range found {
			plan.Steps = append(plan.Steps, item.step)
		}
		return found, plan, err
	}
	_, reviewed, err := look(ctx)
	if err != nil {
		return err
	}
	if err := review.of(reviewed); err != nil || len(reviewed.Steps) == 0 {
		return err
	}
	return c.locked(ctx, sweepLock, func(ctx context.Context) error {
		found, _, err := look(ctx)
		if err != nil {
			return err
		}
		for _, shown := range reviewed.Steps {
			at := slices.IndexFunc(found, func(item garbage) bool {
				return item.step.Resource == shown.Resource && item.step.Name == shown.Name && slices.Equal(item.step.Destroys, shown.Destroys)
			})
			if at < 0 {
				c.warn("", shown.Name+" stays, since another process has started to work meanwhile")
				continue
			}
			if err := found[at].remove(ctx); err != nil {
				return err
			}
			found = slices.Delete(found, at, at+1)
		}
		return nil
	})
}

// GC removes what interrupted commands and hand-made changes have orphaned, in
// every project. It spares kept disks, images, and what a running command may be making.
func (c *Client) GC(ctx context.Context, review Review) error {
	return c.sweep(ctx, review, c.findOrphans)
}

func (c *Client) findOrphans(ctx context.Context, s *survey, busy activity, plan *Plan) ([]garbage, error) {
	spared := func(project string) bool {
		return busy.projects[project] || s.checkVersions(project) != nil || s.requireNativeProject(project) != nil
	}
	for _, project := range slices.Sorted(maps.Keys(busy.projects)) {
		plan.Notes = append(plan.Notes, "project "+project+" is left alone, since another process is working on it")
	}
	unfinished := filter(s.machines, func(m *machine) bool {
		return !spared(m.Project) && m.disposable()
	})
	found, used, err := c.machinesAsGarbage(ctx, s, unfinished, func(m *machine) string { return "a command was interrupted while " + string(m.Phase) + " it" })
	if err != nil {
		return nil, err
	}
	for _, project := range slices.Sorted(maps.Keys(s.owned)) {
		for _, volume := range s.strays(project, used) {
			if !spared(project) {
				found = append(found, garbage{strayStep(volume), func(ctx context.Context) error { return c.host.DeleteVolume(ctx, volume.Volume) }})
			}
		}
	}
	found = append(found, c.orphanedNetworks(s, unfinished, spared)...)
	uploads, err := c.unfinishedUploads(ctx, s, busy.locks)
	for _, upload := range uploads {
		found = append(found, garbage{upload.step(), func(ctx context.Context) error { return c.deleteVolumes(ctx, upload.volumes()) }})
	}
	return found, err
}

func (c *Client) orphanedNetworks(s *survey, leaving []*machine, spared func(project string) bool) (found []garbage) {
	for _, network := range s.networks {
		name := network.Config.Name
		project, _ := layout.NetworkOwner(network.Config) // spared sees a newer format
		stays := func(domain *libvirt.Domain) bool {
			return !slices.ContainsFunc(leaving, func(m *machine) bool { return m.domain == domain })
		}
		if project != "" && !spared(project) && !slices.ContainsFunc(s.domainsOn(name), stays) {
			step := Step{Resource: ResourceNetwork, Name: name, Action: ActionDelete, Detail: "no domain is on it"}
			found = append(found, garbage{step, func(ctx context.Context) error { return c.host.DeleteNetwork(ctx, name) }})
		}
	}
	return found
}

// unfinishedUpload is a shared volume that nobody is filling, and that lacks its marker.
type unfinishedUpload struct {
	*content
	pool, key string
}

// unfinishedUploads spares a base in use, of which somebody may have removed just the marker.
func (c *Client) unfinishedUploads(ctx context.Context, s *survey, locks []string) (found []unfinishedUpload, err error) {
	for _, pool := range s.pools {
		contents := contentsOf(pool)
		for _, key := range slices.Sorted(maps.Keys(contents)) {
			if stored := contents[key]; !stored.complete() && !slices.Contains(locks, volumeLock(pool.Name, key)) {
				found = append(found, unfinishedUpload{stored, pool.Name, key})
			}
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	used := s.attachments(nil)
	if err := c.addOverlays(ctx, s, used, func(libvirt.Volume) bool { return true }); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(u unfinishedUpload) bool { return len(used[u.volume.Path]) > 0 }), nil
}

func (u unfinishedUpload) step() Step {
	volumes := u.volumes()
	return Step{Resource: ResourceVolume, Name: volumes[len(volumes)-1].Name, Action: ActionDelete, Detail: "an upload that did not finish"}
}

// removeUnfinished is for callers without the sweep lock. It spares what has been finished meanwhile.
func (c *Client) removeUnfinished(ctx context.Context, u unfinishedUpload) error {
	return c.locked(ctx, volumeLock(u.pool, u.key), func(ctx context.Context) error {
		s := new(survey)
		if err := s.readPools(ctx, c.host); err != nil {
			return err
		}
		if stored := contentsOf(s.pool(u.pool))[u.key]; stored != nil && !stored.complete() {
			return c.deleteVolumes(ctx, stored.volumes())
		}
		return nil
	})
}

// machinesAsGarbage also returns what is still in use once they are gone.
func (c *Client) machinesAsGarbage(ctx context.Context, s *survey, leaving []*machine, why func(*machine) string) (found []garbage, used users, err error) {
	if used, err = c.usedBesides(ctx, s, leaving); err != nil {
		return nil, nil, err
	}
	for _, m := range leaving {
		step := Step{Resource: ResourceWorkspace, Name: m.domain.Config.Name, Action: ActionDelete, Detail: why(m), Destroys: s.lostWith(m)}
		found = append(found, garbage{step, func(ctx context.Context) error {
			staying := filter(s.machines, func(other *machine) bool { return other.Project == m.Project && !slices.Contains(leaving, other) })
			if err := c.withdraw(ctx, &teardown{plan: &Plan{Project: m.Project}, survey: s, machines: []*machine{m}, staying: staying}); err != nil {
				return err
			}
			return c.removeMachine(ctx, s, m, used, WaitOptions{})
		}})
	}
	return found, used, nil
}
