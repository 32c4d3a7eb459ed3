package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Setup is the work on one machine of the manifest.
type Setup struct {
	Want *layout.Machine
	// Have is nil if there is no domain. With Create, it has been removed by then.
	Have *state.Machine
	// Create makes the domain, and its OwnerMark; with Adopt, it makes only the domain, around volumes that exist.
	Create, Adopt bool
	OwnerMark     libvirt.Volume
	// Rekey says that the running domain has plain hashes.
	Rekey bool

	// Restart shuts it down first. It then stays stopped if the manifest says so.
	Define, Restart, SetAutostart bool
	// WriteSeed and WriteSettings replace the volumes that HasSeed and HasSettings tell of, and else make them.
	WriteSeed, WriteSettings, HasSeed, HasSettings bool
	// NewVolumes are made empty.
	NewVolumes, MarkKept []layout.Volume
	Grow                 []Growth
	Hotplug              []libvirtxml.DomainDisk
	// Refilter are NICs of the running domain, with another filter.
	Refilter []libvirtxml.DomainInterface
	// Drop are data disks to delete, and Lost names them and the snapshots that need them.
	Drop []libvirt.Volume
	Lost []string

	changes []Change
	asks    []string
	// stopped says that it is not to run. urgent says that its restart cannot wait, and wave which turn that has.
	stopped, urgent bool
	wave            int
}

// Growth gives a disk a larger size.
type Growth struct {
	Volume libvirt.Volume
	// Device is its name in the running domain, if that has it.
	Device string
	Size   uint64
}

func (setup *Setup) idle() bool {
	return !setup.Create && !setup.Define && !setup.Restart && !setup.SetAutostart && !setup.WriteSeed && !setup.WriteSettings &&
		len(setup.NewVolumes)+len(setup.MarkKept)+len(setup.Grow)+len(setup.Hotplug)+len(setup.Refilter)+len(setup.Drop) == 0
}

func (setup *Setup) change(field, from, to string) {
	setup.changes = append(setup.changes, Change{Change: layout.Change{Field: field, From: from, To: to, Effect: layout.EffectLive}})
}

func (p *planner) planMachines() error {
	var problems []error
	for _, want := range p.layout.Machines {
		name := want.Record.Name
		setup := &Setup{Want: want, Have: p.Have(name), Create: p.Makes(name), stopped: want.Spec.Stopped}
		if !setup.Create && want.Record.BMC != nil && setup.Have.BMCHoldsPower() {
			setup.stopped = !setup.Have.Active()
		}
		p.setups = append(p.setups, setup)
		plan := p.planUpdate
		if setup.Create {
			plan = p.planCreate
		}
		if err := plan(setup); err != nil {
			problems = append(problems, fmt.Errorf("workspace %s: %w", name, err))
		}
		setup.HasSeed, setup.HasSettings = p.exists(want.Seed), p.exists(want.Settings)
	}
	return errors.Join(problems...)
}

func (p *planner) exists(volume *layout.Volume) bool {
	return volume != nil && p.Survey.Volumes[volume.Path()].Name != ""
}

func (p *planner) planCreate(setup *Setup) error {
	want := setup.Want
	if at := slices.IndexFunc(p.Existing, func(m *state.Machine) bool {
		return m.Domain.Config.Name == want.Domain.Name && m.Name != want.Record.Name
	}); at >= 0 {
		return fmt.Errorf("its domain's name is still that of %s: run `virtspace restart %[1]s` first", p.Existing[at].Name)
	}
	setup.OwnerMark = p.Survey.OwnerMarkOf(want.Record)
	for _, extra := range want.Carried {
		p.note(fmt.Sprintf("%s has %s, which the manifest lacks; the rebuilt workspace gets it too", want.Record.Name, extra))
	}
	if root, orphaned := p.adopted[want.Record.Name]; orphaned {
		info, err := p.found.SizeOf(root.Volume)
		if err != nil {
			return err
		}
		setup.Adopt = true
		if built := &want.Record.Build; built.Base != info.Backing {
			base, _ := layout.ParseSharedName(info.Backing)
			if built.Base = info.Backing; info.Backing == "" { // it was restored, cloned or moved
				built.Image = layout.Image{Source: built.Image.Source}
			} else if !built.Kind.Installs() && base.Kind != layout.SharedWarm {
				built.Image = layout.Image{Source: path.Base(info.Backing), Path: info.Backing}
			}
			layout.SetRecord(want.Domain, want.Record)
		}
	}
	setup.WriteSeed, setup.WriteSettings, setup.SetAutostart = want.Seed != nil, want.Settings != nil, want.Spec.Autostart
	if want.Arrival != nil {
		return p.planArrival(setup)
	}
	return p.planDisks(setup)
}

func (p *planner) planUpdate(setup *Setup) error {
	have, want := setup.Have, setup.Want
	setup.Restart = setup.stopped && have.Active()
	for _, change := range want.Deferred {
		setup.changes = append(setup.changes, Change{change, "--replace " + have.Name})
	}
	if want.Unchangeable {
		return nil
	}
	for _, change := range want.NewMACs {
		setup.changes = append(setup.changes, Change{change, "--restart"})
	}
	if p.midInstall[have.Name] {
		iso := layout.Change{Field: layout.FieldISO, From: have.Build.Image.Source, To: p.found.Images[want.Spec.Name].Source, Effect: layout.EffectRestart}
		setup.changes = append(setup.changes, Change{iso, "--restart"})
	}
	for _, change := range layout.CompareRecords(have.Record, want.Record) {
		setup.changes, setup.Define = append(setup.changes, Change{Change: change}), true
	}
	setup.Define = setup.Define || have.Build.Settles(want.Record.Build)
	p.planSmallVolumes(setup)
	if !have.Domain.Persistent {
		setup.Define = true
		setup.change("definition", "undefined", "defined")
	}
	handedOver := p.found.Served && have.StartsInOrder && want.Record.StartsInOrder
	if setup.SetAutostart = have.Domain.Autostart != want.Spec.Autostart && !handedOver; setup.SetAutostart {
		setup.changes = append(setup.changes, AutostartChange(want.Spec.Autostart))
	}
	// A live system that has written nothing has nothing to lose, and on the old ISO it reports to the old cluster.
	if have.Build.Image.Path != want.Record.Build.Image.Path && want.Record.Build.Kind.Installs() && have.Active() && !p.found.Installing[have.Name] {
		setup.Restart, setup.urgent = true, true
	}
	if err := p.planDisks(setup); err != nil {
		return err
	}
	p.planDefinition(setup)
	p.planSavedState(setup)
	p.planDomainName(setup)
	setup.Lost = append(setup.Lost, have.SnapshotsNeeding(setup.Drop)...)
	for _, extra := range layout.Unmanaged(have.Domain.Config, want.Domain) {
		p.note(fmt.Sprintf("%s has %s, which the manifest lacks; it is left as it is", have.Name, extra))
	}
	return nil
}

// planSmallVolumes covers the seed and the settings. libvirt makes the console log at each start.
func (p *planner) planSmallVolumes(setup *Setup) {
	have, want := setup.Have, setup.Want
	switch have.Phase {
	case layout.PhaseComplete:
	case layout.PhaseDeleting:
		setup.change("interrupted removal", "", "undone; it comes back with its disk")
	default:
		setup.change("interrupted update", "", "finished")
	}
	if setup.Rekey = p.found.Unkeyed[have.Name]; setup.Rekey {
		setup.change("hashes", "plain", "keyed")
	}
	missing := func(volume *layout.Volume) bool {
		if volume == nil || !p.Survey.Lacks(volume.Path()) {
			return false
		}
		setup.change(string(volume.Name.Role)+" volume", "missing", "made anew")
		return true
	}
	setup.WriteSeed = missing(want.Seed) || have.Phase == layout.PhaseRepairing
	setup.WriteSettings = missing(want.Settings) ||
		want.Settings != nil && (setup.Rekey || have.Phase != layout.PhaseComplete || have.SettingsHash() != want.Record.SettingsHash())
	setup.Define = setup.Define || setup.Rekey || setup.WriteSeed || setup.WriteSettings || have.Phase != layout.PhaseComplete
}

// planDefinition compares both what the next start would use and what runs now.
func (p *planner) planDefinition(setup *Setup) {
	domain, want := setup.Have.Domain, setup.Want.Domain
	saved := layout.CompareDomains(domain.Config, want)
	setup.Define = setup.Define || len(saved) > 0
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
			setup.changes = append(setup.changes, Change{Change: change})
		}
	}
	for _, change := range running {
		waitsFor := ""
		if disk, live := pluggable[change.Field]; live {
			change.Effect, setup.Hotplug = layout.EffectLive, append(setup.Hotplug, disk)
		} else if setup.refilter(change) {
			change.Effect = layout.EffectLive
		} else if setup.Restart = setup.Restart || p.Restart; !setup.Restart {
			waitsFor = "--restart"
		}
		setup.changes = append(setup.changes, Change{change, waitsFor})
	}
}

// refilter gives a running machine other exceptions from the egress filter, and reports whether that is all of the change.
func (setup *Setup) refilter(change layout.Change) bool {
	if change.Field != layout.FieldEgress {
		return false
	}
	setup.Refilter = layout.Refiltered(setup.Have.Domain.Live, setup.Want.Domain)
	return len(setup.Refilter) > 0
}

// planSavedState covers a guest that `virsh managedsave` put aside. It resumes
// with the shape and the disks that it had, so those can change only with a restart.
func (p *planner) planSavedState(setup *Setup) {
	reshapes := slices.ContainsFunc(setup.changes, func(c Change) bool { return c.Effect == layout.EffectRestart })
	if setup.Have.Active() || !reshapes && len(setup.Drop) == 0 || !p.found.SavedState[setup.Have.UUID()] {
		return
	}
	if setup.Restart = p.Restart; setup.Restart {
		return
	}
	for i, change := range setup.changes {
		if change.WaitsFor == "" && change.Effect != layout.EffectLive {
			setup.changes[i].WaitsFor = "--restart"
		}
	}
	setup.Drop, setup.Lost = nil, nil
}

// planDomainName covers a renamed machine, whose domain libvirt renames only while it is stopped.
func (p *planner) planDomainName(setup *Setup) {
	have := setup.Have
	due := have.DueName(have.Domain.Config)
	if due == "" {
		return
	}
	change := Change{Change: layout.Change{Field: "domain name", From: have.Domain.Config.Name, To: due, Effect: layout.EffectRestart}}
	if busy := have.Active() || p.found.SavedState[have.UUID()]; busy && !setup.Restart && !p.Restart {
		change.WaitsFor = "--restart"
	} else {
		setup.Define, setup.Restart = true, busy
	}
	setup.changes = append(setup.changes, change)
}

func (p *planner) describe(setup *Setup) Step {
	step := Step{Resource: ResourceWorkspace, Name: setup.Want.Record.Name, Action: ActionUpdate, Changes: setup.changes, Restart: setup.Restart, Destroys: setup.Lost, Asks: setup.asks}
	switch {
	case setup.Adopt:
		step.Action, step.Detail = ActionCreate, "its domain was undefined; it comes back with its disk"
	case setup.Create && setup.Have != nil && !setup.Have.Disposable():
		step.Action, step.Detail, step.Destroys = ActionReplace, Summarize(setup.Want), append(p.removal.lostWith(setup.Have), setup.Lost...)
	case setup.Create:
		step.Action, step.Detail = ActionCreate, Summarize(setup.Want)
	case setup.Restart && setup.stopped:
		step.Action, step.Restart = ActionStop, false
	case len(setup.changes) == 0 && !setup.Restart:
		step.Action, step.Detail = ActionStart, "it is "+string(setup.Have.Domain.State)
	}
	return step
}

// Summarize describes a machine that is to be made.
func Summarize(m *layout.Machine) string {
	if m.Record.Build.Kind == layout.KindAdopted {
		return fmt.Sprintf("adopted, %d vCPU, %s", m.Domain.VCPU.Value, layout.MemoryOf(m.Domain))
	}
	parts := []string{path.Base(m.Record.Build.Image.Source), fmt.Sprintf("%d vCPU", m.Spec.CPUs), m.Spec.Memory.String(), spec.Size(m.Root.Size).String() + " disk"}
	if m.Spec.Blank {
		parts[0] = "blank"
	}
	if m.Spec.Disk != 0 {
		parts[3] = m.Spec.Disk.String() + " disk"
	}
	parts = append(parts, m.Record.Addresses()...)
	if bmc := m.Record.BMC; bmc != nil {
		parts = append(parts, "BMC on "+bmc.String())
	}
	if ports := m.Record.Ports; len(ports) > 0 {
		parts = append(parts, "ports "+layout.PortsText(ports))
	}
	return strings.Join(parts, ", ")
}
