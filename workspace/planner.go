package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// planner compares a manifest with the host. It may plan several times, and
// remembers what is costly to learn.
type planner struct {
	*Client
	project  Project
	manifest *spec.Manifest
	options  UpOptions

	caps    *libvirt.Capabilities
	sources map[sourceID]*source
	// secrets are read once, so that every plan has the same.
	secrets map[spec.Value]string
	// avoid are subnets that turned out to be taken.
	avoid []netip.Prefix
}

// work is a plan, with all that it takes to carry it out.
type work struct {
	plan     *Plan
	survey   *survey
	existing []*machine
	// selected names the machines to work on, and rebuilt those of them to make anew.
	selected, rebuilt map[string]bool
	// adopted has the root disk of each machine whose domain was undefined.
	adopted map[string]ownedVolume

	pool   layout.Pool
	pools  []layout.Pool // to make or start
	images []*source     // to put on the host
	// unreferenced are on the host under another name; a ref saves hashing them again.
	unreferenced []*source
	shared       []func() (sharedVolume, error)
	layout       *layout.Layout
	network      networkWork
	remove       []*machine
	jobs         []*job
	// markFirst are markers for disks that become kept just as their machine is rebuilt.
	markFirst []libvirt.Volume
	// entriesWait leaves the running network's new entries until a machine is being started.
	entriesWait bool
	// refusal says why the plan can be shown but not carried out.
	refusal error
	// failed is set if some jobs failed; the others' machines are started all the same.
	failed *FleetError
}

func (c *Client) newPlanner(project Project, manifest *spec.Manifest, options UpOptions) *planner {
	return &planner{Client: c, project: project, manifest: manifest, options: options, sources: map[sourceID]*source{}, secrets: map[spec.Value]string{}}
}

func (p *planner) close() {
	for _, src := range p.sources {
		src.close()
	}
}

func (w *work) addStep(step Step) { w.plan.Steps = append(w.plan.Steps, step) }

// idle reports that nothing is to be made, changed or removed.
func (w *work) idle() bool {
	return w.prepared() && w.network.idle() && len(w.remove) == 0 && !slices.ContainsFunc(w.jobs, func(j *job) bool { return !j.idle() })
}

// prepared reports that the pools and shared volumes are there.
func (w *work) prepared() bool { return len(w.pools)+len(w.images)+len(w.shared) == 0 }

func (p *planner) plan(ctx context.Context) (*work, error) {
	w, err := p.layOut(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.checkHost(ctx, w); err != nil {
		return nil, err
	}
	if err := p.planMachines(ctx, w); err != nil {
		return nil, err
	}
	if err := p.planNetwork(ctx, w); err != nil {
		return nil, err
	}
	for _, m := range w.remove {
		if !w.rebuilt[m.Name] {
			w.addStep(Step{Resource: ResourceWorkspace, Name: m.Name, Action: ActionDelete, Detail: "no longer in the manifest", Destroys: w.survey.lostWith(m)})
		}
	}
	for _, job := range w.jobs {
		if step, shown := job.describe(p.options); shown {
			w.addStep(step)
		}
	}
	return w, nil
}

// layOut surveys the host, and decides what the selected machines should look like.
func (p *planner) layOut(ctx context.Context) (w *work, err error) {
	w = &work{plan: &Plan{Project: p.project.Name, Steps: []Step{}}}
	if err := p.lookAround(ctx, w); err != nil {
		return nil, err
	}
	if err := w.survey.requireNativeProject(p.project.Name); err != nil {
		return nil, err
	}
	p.findOrphanedRoots(w)
	p.keepThroughRebuild(w)
	facts, err := p.facts(ctx, w)
	if err != nil {
		return nil, err
	}
	p.planPools(w)
	if err := p.planShared(ctx, w, &facts); err != nil {
		return nil, err
	}
	w.layout, err = layout.Build(p.manifest, facts)
	return w, err
}

func (p *planner) lookAround(ctx context.Context, w *work) (err error) {
	if w.survey, err = p.surveyWithCapabilities(ctx); err != nil {
		return err
	}
	if w.existing, err = w.survey.machinesOf(p.project); err != nil {
		return err
	}
	if err := p.selectMachines(w); err != nil {
		return err
	}
	w.pool, err = p.choosePool(w.survey, cmp.Or(p.manifest.Pool, p.config.Pool))
	return err
}

func (p *planner) surveyWithCapabilities(ctx context.Context) (s *survey, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s, err = p.survey(ctx)
		return err
	})
	if p.caps == nil {
		group.Go(func() error {
			caps, err := p.host.Capabilities(ctx)
			p.caps = &caps
			return err
		})
	}
	err = group.Wait()
	return s, err
}

func (p *planner) hostArch() spec.Arch { return cmp.Or(layout.ArchOf(p.caps.Arch), spec.AMD64) }

func (p *planner) selectMachines(w *work) (err error) {
	// Stand-ins for the manifest's machines let the names be resolved as for existing ones.
	var all []*machine
	inManifest := map[string]bool{}
	for _, group := range p.manifest.Workspaces {
		for _, host := range group.Hosts {
			inManifest[host.Name] = true
			all = append(all, &machine{Record: layout.Record{Name: host.Name, Group: group.Name, DependsOn: group.DependsOn}})
		}
	}
	var replaced []*machine
	if len(p.options.Replace) > 0 {
		if replaced, err = pick(all, p.options.Replace, p.project); err != nil {
			return err
		}
	}
	if _, err := pick(all, p.options.Accept, p.project); err != nil {
		return err
	}
	all = append(all, filter(w.existing, func(m *machine) bool { return !inManifest[m.Name] })...)
	chosen, err := pick(all, p.options.Names, p.project)
	if err != nil {
		return err
	}
	w.selected, w.rebuilt = map[string]bool{}, map[string]bool{}
	for _, m := range withDependencies(append(chosen, replaced...), all) {
		w.selected[m.Name] = true
	}
	for _, m := range replaced {
		w.rebuilt[m.Name] = true
	}
	for _, m := range w.existing {
		if w.selected[m.Name] && inManifest[m.Name] && (m.Phase == layout.PhaseCreating || m.disposable()) {
			w.rebuilt[m.Name] = true
		}
		if w.rebuilt[m.Name] || w.selected[m.Name] && !inManifest[m.Name] {
			w.remove = append(w.remove, m)
		}
	}
	return nil
}

// findOrphanedRoots lets a machine that `virsh undefine` removed come back with its disk.
func (p *planner) findOrphanedRoots(w *work) {
	w.adopted = map[string]ownedVolume{}
	defined := map[string]bool{}
	for _, m := range w.existing {
		defined[m.Name] = true
	}
	var attached users
	for _, volume := range w.survey.owned[p.project.Name] {
		name := volume.name
		if name.Role != layout.RoleRoot || name.Extension != layout.FormatQCOW2 || defined[name.Machine] || w.rebuilt[name.Machine] || volume.Pool != w.pool.Name {
			continue
		}
		if attached == nil {
			attached = w.survey.attachments(nil)
		}
		if len(attached[volume.Path]) == 0 {
			w.adopted[name.Machine] = volume
		}
	}
}

// keepThroughRebuild honours a `keep: true` that no earlier run has recorded.
func (p *planner) keepThroughRebuild(w *work) {
	owned := w.survey.owned[p.project.Name]
	for _, m := range w.remove {
		for _, group := range p.manifest.Workspaces {
			if !slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return host.Name == m.Name }) {
				continue
			}
			for i, volume := range owned {
				wished := slices.ContainsFunc(group.Disks, func(disk spec.Disk) bool { return disk.Keep && disk.Name == volume.name.Disk })
				if wished && volume.name.ID == m.ID && volume.name.Role == layout.RoleData && volume.name.Extension == layout.FormatQCOW2 && !volume.kept {
					owned[i].kept = true
					w.markFirst = append(w.markFirst, libvirt.Volume{Pool: volume.Pool, Name: volume.name.KeepMarker().String()})
				}
			}
		}
	}
}

// factsOf has what the survey tells.
func (p *planner) factsOf(w *work) layout.Facts {
	facts := layout.Facts{
		Project: p.project.Name, Origin: p.project.origin(), Arch: p.hostArch(), KVM: p.caps.NoKVM == "", Pool: w.pool,
		Networks: w.survey.networkDefinitions(), Avoid: p.avoid,
		Records: map[string]layout.Record{}, Rebuilt: w.rebuilt, Selected: w.selected, Images: map[string]layout.Image{},
		Now: time.Now(), Resolve: p.resolve,
		NewID: func(name string) string {
			return cmp.Or(w.adopted[name].name.ID, newID())
		},
	}
	for _, m := range w.existing {
		facts.Registered = append(facts.Registered, m.Entries...)
		if w.rebuilt[m.Name] || !slices.Contains(w.remove, m) {
			facts.Records[m.Name] = m.Record
		}
	}
	for _, volume := range w.survey.dataDisks(p.project.Name) {
		pool := layout.Pool{Name: volume.Pool, Path: w.survey.pool(volume.Pool).Path}
		facts.DataDisks = append(facts.DataDisks, layout.Volume{Name: volume.name, Pool: pool, Keep: volume.kept})
	}
	return facts
}

func (p *planner) facts(ctx context.Context, w *work) (layout.Facts, error) {
	facts := p.factsOf(w)
	if p.host.Local() {
		var ownBridge string
		if own := w.survey.ownNetwork(p.project.Name); own != nil && own.Config.Bridge != nil {
			ownBridge = own.Config.Bridge.Name
		}
		links, routed := localRoutes(ownBridge)
		facts.Links, facts.Avoid = links, slices.Concat(routed, p.avoid)
	}
	if used := w.survey.network(p.manifest.Network.Use); used != nil && used.Live != nil && p.manifest.Network.Register {
		leases, err := p.host.Leases(ctx, used.Config.Name)
		if err != nil {
			return facts, err
		}
		facts.Leases = map[netip.Addr]string{}
		for _, lease := range leases {
			facts.Leases[lease.IP] = lease.MAC
		}
	}
	return facts, nil
}

func newID() string {
	id := make([]byte, 6)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}

func (p *planner) resolve(value spec.Value) (text string, err error) {
	text, known := p.secrets[value]
	if !known {
		if text, err = value.Resolve(); err == nil {
			p.secrets[value] = text
		}
	}
	return text, err
}

// planPools covers the pool for new volumes, and those that existing machines are in.
func (p *planner) planPools(w *work) {
	var pools []layout.Pool
	if len(w.selected) > len(w.remove) || len(w.rebuilt) > 0 {
		pools = append(pools, w.pool)
	}
	for _, m := range w.existing {
		if w.selected[m.Name] && !slices.ContainsFunc(pools, func(pool layout.Pool) bool { return pool.Path == m.Build.Pool.Path }) {
			pools = append(pools, m.Build.Pool)
		}
	}
	for _, pool := range pools {
		step := Step{Resource: ResourcePool, Name: pool.Name, Detail: pool.Path}
		switch existing := w.survey.poolAt(pool.Path); {
		case existing == nil:
			step.Action = ActionCreate
		case !existing.Active:
			step.Action = ActionStart
		case !existing.Autostart && ownPool(existing):
			step.Action, step.Changes = ActionUpdate, []Change{autostartChange(true)}
		default:
			continue
		}
		w.pools = append(w.pools, pool)
		w.addStep(step)
	}
}

func autostartChange(to bool) Change {
	return Change{Change: layout.Change{Field: "autostart", From: fmt.Sprint(!to), To: fmt.Sprint(to), Effect: layout.EffectLive}}
}
