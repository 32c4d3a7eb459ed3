package plan

import (
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Work is a plan, with the operations that carry it out.
type Work struct {
	Plan *Plan
	// Ops run in this order. Cut short between any two, they leave a host that a new plan can go on from.
	Ops []Op
	// Refusal says why the plan can be shown but not carried out.
	Refusal error
	// Partial says that Ops only rename things, or make pools and shared volumes. The rest needs a new plan, which knows them.
	Partial bool
	// Busy is false if Ops only wait for machines that run, which needs no lock.
	Busy bool
}

func newWork(project string) *Work { return &Work{Plan: &Plan{Project: project, Steps: []Step{}}} }

func (w *Work) show(step Step) { w.Plan.Steps = append(w.Plan.Steps, step) }

func (w *Work) note(notes ...string) { w.Plan.Notes = append(w.Plan.Notes, notes...) }

func (w *Work) do(ops ...Op) { w.Ops = append(w.Ops, ops...) }

// Op is one thing to do to a host.
type Op interface {
	// Destroys names the volumes whose data is lost, and the snapshots, as the plan's steps do.
	Destroys() []string
}

// harmless is part of each operation that destroys no data.
type harmless struct{}

func (harmless) Destroys() []string { return nil }

// EnsurePool makes or starts a pool.
type EnsurePool struct {
	harmless
	Pool layout.Pool
}

// PutImage puts the image of an entry under `workspaces:` in a pool.
type PutImage struct {
	harmless
	Group string
	Pool  layout.Pool
	// For are the entries whose disks must be large enough for it.
	For []*spec.Workspace
	// Checked run once the image has proved usable, and before it is stored. So a bad one leaves nothing.
	Checked []Op
}

// RefImage records that an entry's file has the content of an image on the host, which saves hashing it again.
type RefImage struct {
	harmless
	Group string
	Pool  layout.Pool
}

// PutHashKey stores the key of a pool's hashes.
type PutHashKey struct {
	harmless
	Pool layout.Pool
	Key  layout.HashKey
}

// DropHashKey deletes the key of a pool, if that holds nothing else of virtspace's.
type DropHashKey struct {
	harmless
	Pool string
}

// PutBlank makes the empty base of discovery workers' disks.
type PutBlank struct {
	harmless
	Pool layout.Pool
	Size uint64
}

// PutTools stores this installation's agents.
type PutTools struct {
	harmless
	Pool layout.Pool
}

// MarkKept makes a data disk outlive its machine.
type MarkKept struct {
	harmless
	Marker libvirt.Volume
}

// PutMarkers makes empty volumes that say what others are called now.
type PutMarkers struct {
	harmless
	Markers []libvirt.Volume
}

// Rename gives a machine a definition with its new names. Its domain gets its own once it is stopped.
type Rename struct {
	harmless
	Definition *libvirtxml.Domain
	// Mark gets the machine's farewell. It may be missing.
	Mark libvirt.Volume
}

// MarkOwner records which host, pool and origin a machine's volumes belong to.
type MarkOwner struct {
	harmless
	state.Marking
}

// DeleteVolumes deletes them in their order.
type DeleteVolumes struct {
	Volumes []libvirt.Volume
	Lost    []string
}

// Destroys implements Op.
func (d DeleteVolumes) Destroys() []string { return d.Lost }

// DeleteUpload deletes a shared volume unless somebody has finished it meanwhile.
type DeleteUpload struct {
	harmless
	state.Upload
}

// CreateNetwork defines and starts a network whose subnet may yet turn out to be taken.
type CreateNetwork struct {
	harmless
	Network *libvirtxml.Network
	// MayMove says that another subnet would do as well.
	MayMove bool
}

// DefineNetwork sets what a network starts with.
type DefineNetwork struct {
	harmless
	Network *libvirtxml.Network
}

// StartNetwork starts one, unless it runs.
type StartNetwork struct {
	harmless
	Name string
}

// RestartNetwork has a network take up its definition. The guests on it run on.
type RestartNetwork struct {
	harmless
	Network *libvirtxml.Network
}

// DeleteNetwork is passed over if a machine has failed earlier, since that may still be on it.
type DeleteNetwork struct {
	harmless
	Name string
}

// EditEntries changes the DHCP and DNS entries that the project's network runs with.
type EditEntries struct {
	harmless
	Network string
	Edits   []layout.EntryEdit
}

// WithdrawEntries takes machines out of the project's network, both the running one and its definition.
type WithdrawEntries struct {
	harmless
	Network string
	Records []layout.Record
}

// Register adds entries to a network of somebody else's.
type Register struct {
	harmless
	Entries []layout.Entry
	// Records say who needs which. An entry that only failed machines need is left out.
	Records  []layout.Record
	Manifest *spec.Manifest
}

// Unregister takes entries off others' networks.
type Unregister struct {
	harmless
	Entries []layout.Entry
}

// DefineFilter gives the host the filter for `egress: internet-only`.
type DefineFilter struct {
	harmless
	IPv6 bool
}

// FreeAddresses ends the DHCP leases that others hold on these machines' addresses.
type FreeAddresses struct {
	harmless
	Records []layout.Record
}

// ShutDown stops one machine in good order.
type ShutDown struct {
	harmless
	Machine *state.Machine
}

// ShutDownAll stops all the machines in good order. If one does not stop, the others are started again.
type ShutDownAll struct {
	harmless
	Machines []*state.Machine
}

// SetUp makes and changes machines side by side. One that fails holds up no other.
type SetUp struct{ Setups []*Setup }

// Destroys implements Op.
func (s SetUp) Destroys() (lost []string) {
	for _, setup := range s.Setups {
		lost = append(lost, setup.Lost...)
	}
	return lost
}

// Remove takes one machine away.
type Remove struct {
	Machine *state.Machine
	// Outlived says that it writes to something that stays, and so must shut down in good order. Force cuts its power if it does not.
	Outlived, Force bool
	// Volumes are deleted in their order.
	Volumes []libvirt.Volume
	// Marks get Farewell, which tells what only the machine's record knows of the disks that stay.
	Marks    []state.Marking
	Farewell layout.Farewell
	Warnings []string
	// Rebuilt says that it is about to be made anew.
	Rebuilt bool
	Lost    []string
}

// Destroys implements Op.
func (r Remove) Destroys() []string { return r.Lost }

// RemoveAll takes machines away, dependents first.
type RemoveAll []Remove

// Destroys implements Op.
func (all RemoveAll) Destroys() (lost []string) {
	for _, one := range all {
		lost = append(lost, one.Lost...)
	}
	return lost
}

// Start starts machines after what they depend on, and waits until they are ready.
type Start struct {
	harmless
	Machines []*state.Machine
	// Leased have their lease renewed for as long as that takes.
	Leased []layout.Record
	// Gate must be done before any guest uses the network. The QEMU of one of Early may start meanwhile.
	Gate  []Op
	Early []layout.Record
	// Clones are restored from templates. Cold has the reason for each that was to be, and cannot.
	Clones Clones
	Cold   []Remark
	// NoStart says that Machines are only those that were running. Results are for the others.
	NoStart bool
	Results []Remark
	// Awaited says that a Wave follows, so the machines are waited for even if the caller would not.
	Awaited bool
	// Installed names those of a roll that have no agent, and are waited for by their installed_probe.
	Installed map[string]bool
}

// Wave restarts some more machines, if all has gone well so far.
type Wave struct {
	ShutDown ShutDownAll
	SetUp    SetUp
	Start    Start
}

// Destroys implements Op.
func (w Wave) Destroys() []string { return w.SetUp.Destroys() }

// Remark is a line of progress about a machine.
type Remark struct{ Machine, Text string }

// Clones are new machines that start warm.
type Clones struct {
	Machines map[string]*layout.Machine
	// Scope is the project whose templates they may use, and Place where new ones are made.
	Scope string
	Place layout.Place
	// Required makes a cold boot a failure.
	Required bool
	HostCPU  string
}

// Chore is the work of one step of a sweep. If its guest does not shut down, the other chores go on.
type Chore struct {
	Step Step
	Ops  []Op
}

// Destroys implements Op.
func (c Chore) Destroys() (lost []string) {
	for _, op := range c.Ops {
		lost = append(lost, op.Destroys()...)
	}
	return lost
}
