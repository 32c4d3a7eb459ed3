package workspace

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// job is the work on one machine of the manifest.
type job struct {
	want *layout.Machine
	// have is nil if there is no domain. With create, it is removed first.
	have *machine
	// create makes the domain; with adopt, around volumes that exist.
	create, adopt bool

	changes  []Change
	destroys []string
	notes    []string

	define, restart, setAutostart bool
	writeSeed, writeSettings      bool
	// newVolumes are made empty; grow has the size that each is to have.
	newVolumes, markKept, grow []layout.Volume
	hotplug                    []libvirtxml.DomainDisk
	drop                       []libvirt.Volume
}

func (j *job) idle() bool {
	return !j.create && !j.define && !j.restart && !j.setAutostart && !j.writeSeed && !j.writeSettings &&
		len(j.newVolumes)+len(j.markKept)+len(j.grow)+len(j.hotplug)+len(j.drop) == 0
}

func (j *job) change(field, from, to string) {
	j.changes = append(j.changes, Change{Change: layout.Change{Field: field, From: from, To: to, Effect: layout.EffectLive}})
}

func (p *planner) planMachines(ctx context.Context, w *work) error {
	existing := map[string]*machine{}
	for _, m := range w.existing {
		existing[m.Name] = m
	}
	problems := make([]error, len(w.layout.Machines))
	var workers errgroup.Group
	workers.SetLimit(apiWorkers / 2)
	for i, want := range w.layout.Machines {
		name := want.Record.Name
		j := &job{want: want, have: existing[name], create: existing[name] == nil || w.rebuilt[name]}
		w.jobs = append(w.jobs, j)
		workers.Go(func() error {
			plan := p.planUpdate
			if j.create {
				plan = p.planCreate
			}
			err := plan(ctx, w, j)
			if err != nil && !errors.Is(err, libvirt.ErrDisconnected) && ctx.Err() == nil {
				problems[i], err = fmt.Errorf("workspace %s: %w", name, err), nil
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	for _, j := range w.jobs {
		w.plan.Notes = append(w.plan.Notes, j.notes...)
	}
	return errors.Join(problems...)
}

func (p *planner) planCreate(ctx context.Context, w *work, j *job) error {
	want := j.want
	if j.have != nil {
		j.destroys = w.survey.lostWith(j.have)
	}
	if root, orphaned := w.adopted[want.Record.Name]; orphaned {
		info, err := p.host.VolumeInfo(ctx, root.Volume)
		if err != nil {
			return err
		}
		j.adopt = true
		if built := &want.Record.Build; built.Base != info.Backing {
			base, _ := layout.ParseSharedName(info.Backing)
			if built.Base = info.Backing; built.Kind != layout.KindDiscovery && base.Kind != layout.SharedWarm {
				built.Image = layout.Image{Source: path.Base(info.Backing), Path: info.Backing}
			}
			layout.SetRecord(want.Domain, want.Record)
		}
	}
	j.writeSeed, j.writeSettings, j.setAutostart = want.Seed != nil, want.Settings != nil, want.Spec.Autostart
	if _, exists := w.survey.volumes[want.Record.ConsoleLog().Path()]; !exists {
		j.newVolumes = append(j.newVolumes, want.Record.ConsoleLog())
	}
	return p.planDisks(ctx, w, j)
}

func (p *planner) planUpdate(ctx context.Context, w *work, j *job) error {
	have, want := j.have, j.want
	for _, change := range want.Deferred {
		j.changes = append(j.changes, Change{change, "--replace " + have.Name})
	}
	if want.Unchangeable {
		return nil
	}
	for _, change := range layout.CompareRecords(have.Record, want.Record) {
		j.changes, j.define = append(j.changes, Change{Change: change}), true
	}
	p.planSmallVolumes(w, j)
	if !have.domain.Persistent {
		j.define = true
		j.change("definition", "undefined", "defined")
	}
	if j.setAutostart = have.domain.Autostart != want.Spec.Autostart; j.setAutostart {
		j.changes = append(j.changes, autostartChange(want.Spec.Autostart))
	}
	if err := p.planDisks(ctx, w, j); err != nil {
		return err
	}
	p.planDefinition(j)
	if err := p.planSavedState(ctx, j); err != nil {
		return err
	}
	for _, extra := range layout.Unmanaged(have.domain.Config, want.Domain) {
		j.notes = append(j.notes, fmt.Sprintf("%s has %s, which the manifest lacks; it is left as it is", have.Name, extra))
	}
	return nil
}

// planSmallVolumes covers the seed, the settings and the console log.
func (p *planner) planSmallVolumes(w *work, j *job) {
	have, want := j.have, j.want
	if have.Phase != layout.PhaseComplete {
		j.change("interrupted update", "", "finished")
	}
	missing := func(volume *layout.Volume) bool {
		if volume == nil || !w.survey.lacks(volume.Path()) {
			return false
		}
		j.change(string(volume.Name.Role)+" volume", "missing", "made anew")
		return true
	}
	j.writeSeed = missing(want.Seed) || have.Phase == layout.PhaseRepairing
	j.writeSettings = missing(want.Settings) ||
		want.Settings != nil && (have.Phase != layout.PhaseComplete || have.SettingsHash() != want.Record.SettingsHash())
	j.define = j.define || j.writeSeed || j.writeSettings || have.Phase != layout.PhaseComplete
	// libvirt makes the log file anew at each start, so its absence is no change.
}

// planDefinition compares both what the next start would use and what runs now.
func (p *planner) planDefinition(j *job) {
	domain, want := j.have.domain, j.want.Domain
	saved := layout.CompareDomains(domain.Config, want)
	j.define = j.define || len(saved) > 0
	var running []layout.Change
	var pluggable map[string]libvirtxml.DomainDisk
	if domain.Live != nil {
		if running = layout.CompareDomains(domain.Live, want); len(running) > 0 {
			pluggable = layout.Hotplug(domain.Live, want)
		}
	}
	for _, change := range saved {
		if !slices.ContainsFunc(running, func(c layout.Change) bool { return c.Field == change.Field }) {
			if domain.Live != nil {
				change.Effect = layout.EffectLive // the guest has it already
			}
			j.changes = append(j.changes, Change{Change: change})
		}
	}
	for _, change := range running {
		waitsFor := ""
		if disk, live := pluggable[change.Field]; live {
			change.Effect, j.hotplug = layout.EffectLive, append(j.hotplug, disk)
		} else if j.restart = p.options.Restart; !j.restart {
			waitsFor = "--restart"
		}
		j.changes = append(j.changes, Change{change, waitsFor})
	}
}

// planSavedState covers a guest that `virsh managedsave` put aside. It resumes
// with the shape and the disks that it had, so those can change only with a restart.
func (p *planner) planSavedState(ctx context.Context, j *job) error {
	reshapes := slices.ContainsFunc(j.changes, func(c Change) bool { return c.Effect == layout.EffectRestart })
	if j.have.active() || !reshapes && len(j.drop) == 0 {
		return nil
	}
	saved, err := p.host.HasSavedState(ctx, j.have.UUID())
	if j.restart = saved && p.options.Restart; err != nil || !saved || j.restart {
		return err
	}
	for i, change := range j.changes {
		if change.WaitsFor == "" && change.Effect != layout.EffectLive {
			j.changes[i].WaitsFor = "--restart"
		}
	}
	j.drop, j.destroys = nil, nil
	return nil
}

func (p *planner) planDisks(ctx context.Context, w *work, j *job) error {
	want := j.want
	for _, volume := range append([]layout.Volume{want.Root}, want.Data...) {
		field, stored := "disk", volume.Path()
		if volume.Name.Disk != "" {
			field = "disks." + volume.Name.Disk
		}
		var attached *libvirtxml.DomainDisk
		if !j.create {
			if attached = layout.DiskOf(j.have.domain.Config, volume); attached != nil {
				stored = layout.DiskPath(*attached)
			}
		}
		current, exists := w.survey.volumes[stored]
		switch {
		case exists:
			if err := p.planExistingDisk(ctx, w, j, field, volume, current); err != nil {
				return err
			}
		case j.create, attached == nil && volume.Name.Role != layout.RoleRoot:
			j.newVolumes = append(j.newVolumes, volume)
		case stored != volume.Path() || !w.survey.lacks(stored): // it was moved by hand, or its pool is not active
		case volume.Name.Role == layout.RoleRoot:
			j.changes = append(j.changes, Change{layout.Change{Field: field, From: "missing", To: "made anew", Effect: layout.EffectReplace}, "--replace " + want.Record.Name})
		default:
			j.newVolumes = append(j.newVolumes, volume)
			j.change(field, "missing", "made anew, empty")
		}
	}
	if !j.create {
		p.planDroppedDisks(w, j)
	}
	return nil
}

func (p *planner) planExistingDisk(ctx context.Context, w *work, j *job, field string, volume layout.Volume, current libvirt.Volume) error {
	isMarked := slices.ContainsFunc(w.survey.owned[p.project.Name], func(v ownedVolume) bool { return v.kept && v.name == volume.Name })
	if volume.Keep && !isMarked {
		j.markKept = append(j.markKept, volume)
		j.change(field+".keep", "false", "true")
	}
	if j.create && volume.Name.Disk != "" {
		j.change(field, "kept", "attached")
	}
	if volume.Size == 0 {
		return nil
	}
	info, err := p.host.VolumeInfo(ctx, current)
	switch from, to := spec.Size(info.Capacity), spec.Size(volume.Size); {
	case err != nil:
		return err
	case to < from && j.adopt && j.want.Spec.Disk == 0 && volume.Name.Disk == "": // the default size is no wish to shrink
	case to < from:
		remedy := fmt.Sprintf("rebuild it with `up --replace %s`", volume.Name.Machine)
		if volume.Keep {
			remedy = "give the new disk another name"
		}
		return fmt.Errorf("%s is %s, and a disk cannot shrink to %s: keep it at %[2]s or more, or %[4]s", field, from, to, remedy)
	case to > from:
		j.grow = append(j.grow, volume)
		j.change(field, from.String(), to.String())
	}
	return nil
}

// planDroppedDisks deletes a data disk that the manifest no longer has, once the guest has let go of it.
func (p *planner) planDroppedDisks(w *work, j *job) {
	have := j.have
	for _, volume := range w.survey.volumesOf(have.Record) {
		wanted := slices.ContainsFunc(j.want.Data, func(v layout.Volume) bool { return v.Name.Disk == volume.name.Disk })
		if volume.name.Role != layout.RoleData || volume.kept || wanted {
			continue
		}
		if len(w.survey.attachments(map[*libvirt.Domain]bool{have.domain: true})[volume.Path]) > 0 {
			continue // another domain has it
		}
		change := Change{Change: layout.Change{Field: "disks." + volume.name.Disk, From: "its data", To: "deleted", Effect: layout.EffectReplace}}
		if slices.Contains(layout.PathsOf(have.domain.Live), volume.Path) && !p.options.Restart {
			change.WaitsFor = "--restart"
		} else {
			j.drop, j.destroys = append(j.drop, volume.Volume), append(j.destroys, volume.Name)
		}
		j.changes = append(j.changes, change)
	}
}

func (j *job) describe(options UpOptions) (step Step, shown bool) {
	step = Step{Resource: ResourceWorkspace, Name: j.want.Record.Name, Action: ActionUpdate, Changes: j.changes, Restart: j.restart, Destroys: j.destroys}
	switch {
	case j.adopt:
		step.Action, step.Detail = ActionCreate, "its domain was undefined; it comes back with its disk"
	case j.create && j.have != nil && len(j.destroys) > 0:
		step.Action, step.Detail = ActionReplace, summarize(j.want)
	case j.create:
		step.Action, step.Detail = ActionCreate, summarize(j.want)
	case len(j.changes) == 0 && !j.restart:
		step.Action, step.Detail = ActionStart, "it is "+string(j.have.domain.State)
		return step, j.have.domain.State != libvirt.Running && !options.NoStart
	}
	return step, true
}

func summarize(m *layout.Machine) string {
	parts := []string{path.Base(m.Record.Build.Image.Source), fmt.Sprintf("%d vCPU", m.Spec.CPUs), m.Spec.Memory.String(), spec.Size(m.Root.Size).String() + " disk"}
	if m.Spec.Disk != 0 {
		parts[3] = m.Spec.Disk.String() + " disk"
	}
	for _, nic := range m.Record.NICs {
		if nic.IP.IsValid() {
			parts = append(parts, nic.IP.String())
		}
	}
	return strings.Join(parts, ", ")
}
