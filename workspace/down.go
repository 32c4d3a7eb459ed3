package workspace

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// DownOptions are those of Down.
type DownOptions struct {
	// Names limits the work to these workspaces.
	Names []string
	// IgnoreMissing lets Names name workspaces whose domain is gone already; their volumes still go.
	IgnoreMissing bool
	// StopTimeout is how long a guest with a disk that stays may take to shut down.
	StopTimeout time.Duration
	Review      Review
}

// teardown is what Down is to remove.
type teardown struct {
	plan              *Plan
	survey            *survey
	machines, staying []*machine
	// strays are volumes of the project whose domain is gone.
	strays  []libvirt.Volume
	uploads []unfinishedUpload
	network *libvirt.Network
}

// Down removes workspaces with their disks, and the network once nothing is on
// it. It needs no manifest. Kept disks, images and the pool stay.
func (c *Client) Down(ctx context.Context, project Project, options DownOptions) error {
	t, err := c.planDown(ctx, project, options)
	if err != nil {
		return err
	}
	if err := options.Review.of(t.plan); err != nil || len(t.plan.Steps) == 0 {
		return err
	}
	reviewed := t.plan
	return c.locked(ctx, projectLock(project.Name), func(ctx context.Context) error {
		if t, err = c.planDown(ctx, project, options); err != nil {
			return err
		}
		if err := withinReviewed(t.plan, reviewed); err != nil {
			return err
		}
		return c.tearDown(ctx, t, options)
	})
}

func (c *Client) planDown(ctx context.Context, project Project, options DownOptions) (*teardown, error) {
	names := options.Names
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	all, err := s.machinesOf(project)
	if err := cmp.Or(err, s.requireNativeProject(project.Name)); err != nil {
		return nil, err
	}
	if err := c.wakePools(ctx, s, all); err != nil {
		return nil, err
	}
	t := &teardown{plan: &Plan{Project: project.Name, Steps: []Step{}}, survey: s}
	if options.IgnoreMissing && len(names) > 0 {
		t.machines = named(all, names)
	} else if t.machines, err = pick(all, names, project); err != nil {
		return nil, err
	}
	t.staying = filter(all, func(m *machine) bool { return !slices.Contains(t.machines, m) })
	for _, m := range t.machines {
		t.plan.Steps = append(t.plan.Steps, Step{Resource: ResourceWorkspace, Name: m.Name, Action: ActionDelete, Destroys: s.lostWith(m)})
	}
	if len(names) == 0 || options.IgnoreMissing {
		used, err := c.usedBesides(ctx, s, t.machines)
		if err != nil {
			return nil, err
		}
		for _, volume := range s.strays(project.Name, used) {
			if len(names) == 0 || slices.Contains(names, volume.name.Machine) {
				t.strays, t.plan.Steps = append(t.strays, volume.Volume), append(t.plan.Steps, strayStep(volume))
			}
		}
	}
	if len(names) == 0 {
		if err := c.planLeftovers(ctx, t); err != nil {
			return nil, err
		}
	}
	for _, volume := range s.owned[project.Name] {
		if volume.kept && (len(names) == 0 || slices.ContainsFunc(t.machines, func(m *machine) bool { return m.Name == volume.name.Machine })) {
			t.plan.Notes = append(t.plan.Notes, fmt.Sprintf("disk %s/%s is kept; `virtspace disk rm` deletes it", volume.name.Machine, volume.name.Disk))
		}
	}
	t.planNetwork(project.Name)
	return t, nil
}

// planLeftovers covers what an interrupted `up` leaves under no project's name:
// half an upload, and locks that outlived a crash of the daemon.
func (c *Client) planLeftovers(ctx context.Context, t *teardown) error {
	locks, err := c.host.HeldLocks(ctx)
	if err != nil {
		return err
	}
	t.uploads, err = c.unfinishedUploads(ctx, t.survey, locks)
	for _, upload := range t.uploads {
		t.plan.Steps = append(t.plan.Steps, upload.step())
	}
	return err
}

func (t *teardown) planNetwork(project string) {
	network := t.survey.ownNetwork(project)
	if network == nil || len(t.staying) > 0 {
		return
	}
	for _, domain := range t.survey.domainsOn(network.Config.Name) {
		if !slices.ContainsFunc(t.machines, func(m *machine) bool { return m.domain == domain }) {
			t.plan.Notes = append(t.plan.Notes, fmt.Sprintf("network %s stays, since domain %s is on it", network.Config.Name, domain.Config.Name))
			return
		}
	}
	t.network = network
	t.plan.Steps = append(t.plan.Steps, Step{Resource: ResourceNetwork, Name: network.Config.Name, Action: ActionDelete})
}

// wakePools starts the pools that volumes may be in, since libvirt cannot list or delete them otherwise.
func (c *Client) wakePools(ctx context.Context, s *survey, machines []*machine) error {
	var pools []layout.Pool
	if pool := s.pool(c.config.Pool); pool != nil {
		pools = append(pools, layout.Pool{Name: pool.Name, Path: pool.Path})
	}
	for _, m := range machines {
		pools = append(pools, m.Build.Pool)
	}
	for _, pool := range pools {
		if existing := s.poolAt(pool.Path); existing != nil && existing.Active {
			continue
		}
		if err := c.ensurePool(ctx, s, pool); err != nil {
			return err
		}
		if err := s.readPools(ctx, c.host); err != nil {
			return err
		}
	}
	return nil
}

// strays lists a project's volumes that no domain owns or uses, kept disks apart.
func (s *survey) strays(project string, used users) []ownedVolume {
	defined := map[string]bool{}
	for _, m := range s.machines {
		defined[m.ID] = defined[m.ID] || m.Project == project
	}
	return slices.DeleteFunc(slices.Clone(s.owned[project]), func(v ownedVolume) bool {
		return defined[v.name.ID] && v.name.Role != layout.RoleScratch || !s.disposable(v) || len(used[v.Path]) > 0
	})
}

func strayStep(volume ownedVolume) Step {
	step := Step{Resource: ResourceVolume, Name: volume.Name, Action: ActionDelete, Detail: "its domain is gone"}
	if volume.isDisk() {
		step.Destroys = []string{volume.Name}
	}
	return step
}

func (c *Client) tearDown(ctx context.Context, t *teardown, options DownOptions) error {
	if err := c.withdraw(ctx, t); err != nil {
		return err
	}
	if err := c.removeMachines(ctx, t.survey, t.machines, WaitOptions{StopTimeout: options.StopTimeout}, nil); err != nil {
		return err
	}
	for _, upload := range t.uploads {
		if err := c.removeUnfinished(ctx, upload); err != nil {
			return err
		}
	}
	if err := c.deleteVolumes(ctx, t.strays); err != nil || t.network == nil {
		return err
	}
	return c.host.DeleteNetwork(ctx, t.network.Config.Name)
}

// withdraw removes the machines' DHCP and DNS entries while their records still name them.
func (c *Client) withdraw(ctx context.Context, t *teardown) error {
	var leaving, staying []layout.Entry
	for _, m := range t.machines {
		leaving = append(leaving, m.Entries...)
	}
	for _, m := range t.staying {
		staying = append(staying, m.Entries...)
	}
	if err := c.setRegistered(ctx, layout.Without(leaving, staying), false); err != nil {
		return err
	}
	own := t.survey.ownNetwork(t.plan.Project)
	if own == nil || t.network != nil {
		return nil
	}
	return c.editEntries(ctx, own.Config.Name, func(entries []layout.Entry) []layout.Entry {
		for _, m := range t.machines {
			entries = layout.WithoutMachine(entries, m.Record)
		}
		return entries
	})
}
