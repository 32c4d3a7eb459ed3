package plan_test

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"
	"pgregory.net/rapid"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

var (
	diskPool  = layout.Pool{Name: "virtspace", Path: "/pool"}
	baseName  = layout.SharedName{Kind: layout.SharedBase, Key: "0123456789abcdef", Extension: layout.FormatQCOW2}
	toolsName = layout.SharedName{Kind: layout.SharedTools, Key: "fedcba9876543210", Extension: "iso"}
)

const imageSize = 1 << 30

// modelHost is a libvirt host in memory. Like libvirt, it refuses to make what exists and to use what does not.
type modelHost struct {
	t        *rapid.T
	domains  map[string]*libvirt.Domain
	networks map[string]*libvirt.Network
	pools    []layout.Pool
	volumes  map[string]*modelVolume
	leaky    bool
	ids      int
	// patience counts the calls that are left before the command is killed.
	patience int
}

type modelVolume struct {
	libvirt.VolumeInfo
	farewell layout.Farewell
	// written says that a guest has run with it.
	written bool
}

// killed unwinds a command.
type killed struct{}

// call stands for one change through libvirt, before which the command may be killed.
func (h *modelHost) call() {
	if h.patience--; h.patience < 0 {
		panic(killed{})
	}
}

// run reports whether the operations ran to their end.
func (h *modelHost) run(ops []plan.Op) (finished bool) {
	defer func() {
		if !finished {
			if cause := recover(); cause != (killed{}) {
				panic(cause)
			}
		}
	}()
	h.each(ops)
	return true
}

func (h *modelHost) each(ops []plan.Op) {
	for _, op := range ops {
		if !h.storageOp(op) && !h.networkOp(op) && !h.machineOp(op) {
			h.t.Fatalf("the model has no %T", op)
		}
	}
}

func copyOf[T libvirtxml.Domain | libvirtxml.Network](definition *T) *T {
	if definition == nil {
		return nil
	}
	copied := new(T)
	text, err := xml.Marshal(definition)
	if err = cmp.Or(err, xml.Unmarshal(text, copied)); err != nil {
		panic(err)
	}
	return copied
}

func (h *modelHost) survey() *state.Survey { return h.surveyOf("") }

// surveyOf leaves out every domain that a survey of one project may lack.
func (h *modelHost) surveyOf(only string) *state.Survey {
	var domains []*libvirt.Domain
	for _, name := range slices.Sorted(maps.Keys(h.domains)) {
		if only == "" || strings.HasPrefix(name, only+".") {
			domains = append(domains, new(*h.domains[name]))
		}
	}
	var networks []*libvirt.Network
	for _, name := range slices.Sorted(maps.Keys(h.networks)) {
		networks = append(networks, new(*h.networks[name]))
	}
	var pools []*libvirt.Pool
	for _, pool := range h.pools {
		listed := &libvirt.Pool{Name: pool.Name, Path: pool.Path, UUID: "uuid of " + pool.Name, Type: "dir", Active: true, Autostart: true}
		for _, file := range slices.Sorted(maps.Keys(h.volumes)) {
			if path.Dir(file) == pool.Path {
				listed.Volumes = append(listed.Volumes, state.VolumeIn(pool, path.Base(file)))
			}
		}
		pools = append(pools, listed)
	}
	return state.NewSurvey(only, domains, networks, pools)
}

// answer tells no more than was asked, so a plan that relies on anything else goes wrong.
func (h *modelHost) answer(q state.Questions) state.Answers {
	a := state.Answers{Sizes: map[string]state.Size{}, Farewells: map[state.VolumeSet]state.Farewell{}, ForeignOverlays: state.Users{}, AllOverlays: state.Users{}}
	for _, volume := range q.Sizes {
		a.Sizes[volume.Path] = state.Size{VolumeInfo: h.volumes[volume.Path].VolumeInfo}
	}
	for file, volume := range h.volumes {
		name, _ := layout.ParseVolumeName(path.Base(file))
		for _, asked := range q.Farewells {
			if name.Role == layout.RoleOwner && name.ID == asked.Parsed.ID {
				a.Farewells[asked.Set()] = state.Farewell{Farewell: volume.farewell}
			}
		}
		if volume.Backing != "" && q.AllOverlays {
			a.AllOverlays.With(state.Users{volume.Backing: {path.Base(file)}})
		}
		if volume.Backing != "" && q.ForeignOverlays && !layout.IsOurs(path.Base(file)) {
			a.ForeignOverlays.With(state.Users{volume.Backing: {path.Base(file)}})
		}
	}
	return a
}

func (h *modelHost) findings(scope *plan.Scope) plan.Findings {
	found := plan.Findings{
		Answers: h.answer(scope.Questions()), Caps: libvirt.Capabilities{Arch: "x86_64"}, LeakyUpdates: h.leaky, Tools: toolsName,
		HashKeys: map[string]layout.HashKey{diskPool.Path: make(layout.HashKey, layout.HashKeySize)}, Images: map[string]plan.Image{},
		Resolve: func(spec.Value) (string, error) { return "", nil },
		NewID: func() string {
			h.ids++
			return fmt.Sprintf("%012x", h.ids)
		},
	}
	contents := state.ContentsOf(scope.Survey.Pool(diskPool.Name))
	if !contents[layout.HashKeyName.Content()].Complete() && scope.KeepsAny() {
		found.Keyless = []layout.Pool{diskPool}
	}
	for _, group := range scope.Manifest.Workspaces {
		found.Images[group.Name] = plan.Image{
			Image: layout.Image{Source: "debian-13", SourceKey: "key", Path: diskPool.PathOf(baseName.String()), Format: layout.FormatQCOW2, Size: imageSize},
			Same:  scope.Manifest.Workspaces[0].Name, Stored: contents[baseName.Content()].Complete(),
		}
	}
	return found
}

func (h *modelHost) create(file string, info libvirt.VolumeInfo) {
	h.call()
	if h.volumes[file] != nil || !slices.ContainsFunc(h.pools, func(pool layout.Pool) bool { return pool.Path == path.Dir(file) }) || info.Backing != "" && h.volumes[info.Backing] == nil {
		h.t.Fatalf("%s cannot be made: it exists, or its pool or its base does not", file)
	}
	h.volumes[file] = &modelVolume{VolumeInfo: info}
}

func (h *modelHost) delete(volumes ...libvirt.Volume) {
	for _, volume := range volumes {
		h.call()
		for name, domain := range h.domains {
			if h.volumes[volume.Path] != nil && h.volumes[volume.Path].written && slices.Contains(layout.PathsOf(domain.Live), volume.Path) {
				h.t.Fatalf("%s is deleted while %s runs with it", volume.Name, name)
			}
		}
		delete(h.volumes, volume.Path)
	}
}

func (h *modelHost) putShared(name layout.SharedName, size uint64) {
	for _, part := range []layout.SharedName{name.Claim(h.survey().PlaceOf(diskPool.Name)), name, name.Marker(size)} {
		if file := diskPool.PathOf(part.String()); h.volumes[file] == nil {
			h.create(file, libvirt.VolumeInfo{})
		}
	}
}

func (h *modelHost) mark(marking state.Marking) {
	if !slices.Contains(marking.Had, marking.Mark) {
		h.create(marking.Mark.Path, libvirt.VolumeInfo{})
	}
	h.delete(slices.DeleteFunc(slices.Clone(marking.Had), func(v libvirt.Volume) bool { return v == marking.Mark })...)
}

func (h *modelHost) storageOp(op plan.Op) bool {
	switch op := op.(type) {
	case plan.EnsurePool:
		h.call()
		h.pools = append(h.pools, op.Pool)
	case plan.PutImage:
		h.each(op.Checked)
		h.putShared(baseName, imageSize)
	case plan.PutHashKey:
		h.putShared(layout.HashKeyName, layout.HashKeySize)
	case plan.PutTools:
		h.putShared(toolsName, 1)
	case plan.MarkKept:
		h.create(op.Marker.Path, libvirt.VolumeInfo{})
	case plan.PutMarkers:
		for _, marker := range op.Markers {
			h.create(marker.Path, libvirt.VolumeInfo{})
		}
	case plan.MarkOwner:
		h.mark(op.Marking)
	case plan.DeleteVolumes:
		h.delete(op.Volumes...)
	case plan.DeleteUpload:
		h.delete(op.Volumes()...)
	case plan.Chore:
		h.each(op.Ops)
	case plan.Wave:
		h.each([]plan.Op{op.ShutDown, op.SetUp, op.Start})
	default:
		return false
	}
	return true
}

func (h *modelHost) network(name string) *libvirt.Network {
	if h.call(); h.networks[name] == nil {
		h.t.Fatalf("there is no network %s", name)
	}
	return h.networks[name]
}

func (h *modelHost) unplug(name string) {
	for _, domain := range h.domains {
		if state.UsesNetwork(domain.Live, name) {
			h.t.Fatalf("network %s stops under %s", name, domain.Config.Name)
		}
	}
	h.network(name).Live = nil
}

func (h *modelHost) networkOp(op plan.Op) bool {
	switch op := op.(type) {
	case plan.CreateNetwork:
		h.each([]plan.Op{plan.DefineNetwork{Network: op.Network}, plan.StartNetwork{Name: op.Network.Name}})
	case plan.DefineNetwork:
		h.call()
		h.networks[op.Network.Name] = cmp.Or(h.networks[op.Network.Name], &libvirt.Network{Persistent: true, Autostart: true})
		h.networks[op.Network.Name].Config = copyOf(op.Network)
	case plan.StartNetwork:
		network := h.network(op.Name)
		network.Live = cmp.Or(network.Live, network.Config)
	case plan.RestartNetwork:
		network := h.network(op.Network.Name)
		network.Live = network.Config
	case plan.DeleteNetwork:
		h.unplug(op.Name)
		delete(h.networks, op.Name)
	case plan.EditEntries:
		for _, edit := range op.Edits {
			network := h.network(op.Network)
			entries := layout.Without(layout.EntriesOf(network.Live), []layout.Entry{edit.Entry})
			if !edit.Remove {
				entries = append(entries, edit.Entry)
			}
			network.Live = layout.WithEntries(copyOf(network.Live), entries)
		}
	case plan.WithdrawEntries:
		network := h.network(op.Network)
		for _, record := range op.Records {
			for _, definition := range []**libvirtxml.Network{&network.Config, &network.Live} {
				if *definition != nil {
					*definition = layout.WithEntries(copyOf(*definition), layout.WithoutMachine(layout.EntriesOf(*definition), record))
				}
			}
		}
	case plan.Register, plan.Unregister, plan.FreeAddresses: // its manifests use no network of another's, and it has no leases
	default:
		return false
	}
	return true
}

func (h *modelHost) machineOp(op plan.Op) bool {
	switch op := op.(type) {
	case plan.ShutDown:
		h.powerOff(op.Machine.Domain.Config.Name)
	case plan.ShutDownAll:
		for _, m := range op.Machines {
			h.powerOff(m.Domain.Config.Name)
		}
	case plan.Rename:
		if record, _ := layout.RecordOf(op.Definition); h.volumes[op.Mark.Path] != nil {
			h.volumes[op.Mark.Path].farewell = layout.FarewellOf(*record, op.Definition)
		}
		h.call()
		h.domains[op.Definition.Name].Config = copyOf(op.Definition)
		h.settleName(op.Definition.UUID)
	case plan.SetUp:
		for _, setup := range op.Setups {
			h.setUp(setup)
		}
	case plan.Remove:
		h.remove(op)
	case plan.RemoveAll:
		for _, one := range op {
			h.remove(one)
		}
	case plan.Start:
		h.each(op.Gate)
		for _, m := range op.Machines {
			h.start(h.settleName(m.UUID()))
		}
	default:
		return false
	}
	return true
}

// settleName returns the name that the domain has afterwards.
func (h *modelHost) settleName(uuid string) string {
	for name, domain := range h.domains {
		if domain.Config.UUID != uuid {
			continue
		}
		record, _ := layout.RecordOf(domain.Config)
		due := record.DueName(domain.Config)
		if due == "" || domain.Live != nil {
			return name
		}
		if h.call(); h.domains[due] != nil {
			h.t.Fatalf("%s cannot take the name of %s", name, due)
		}
		delete(h.domains, name)
		h.domains[due], domain.Config = domain, copyOf(domain.Config)
		domain.Config.Name = due
		return due
	}
	h.t.Fatalf("there is no domain %s", uuid)
	return ""
}

func (h *modelHost) powerOff(name string) {
	h.call()
	h.domains[name].Live, h.domains[name].State = nil, libvirt.Stopped
}

func (h *modelHost) define(definition *libvirtxml.Domain, record layout.Record, phase layout.Phase) {
	h.call()
	domain := cmp.Or(h.domains[definition.Name], &libvirt.Domain{Config: definition, Persistent: true, State: libvirt.Stopped})
	if domain.Config.UUID != definition.UUID {
		h.t.Fatalf("another domain has the name %s", definition.Name)
	}
	domain.Config, record.Phase = copyOf(definition), phase
	layout.SetRecord(domain.Config, record)
	h.domains[definition.Name] = domain
}

func (h *modelHost) setUp(setup *plan.Setup) {
	want, definition := setup.Want, setup.Want.Domain
	switch {
	case setup.Create && !setup.Adopt:
		h.define(definition, want.Record, layout.PhaseCreating)
		h.create(setup.OwnerMark.Path, libvirt.VolumeInfo{})
	case setup.Create:
	case setup.WriteSeed:
		h.define(setup.Have.Domain.Config, setup.Have.Record, layout.PhaseRepairing)
	case setup.WriteSettings:
		h.define(setup.Have.Domain.Config, setup.Have.Record, layout.PhaseUpdating)
	}
	h.makeVolumes(setup)
	if !setup.Create {
		definition = layout.Patch(setup.Have.Domain.Config, definition)
	}
	if setup.Create || setup.Define {
		h.define(definition, want.Record, layout.PhaseComplete)
	}
	domain := h.domains[definition.Name]
	if h.call(); len(setup.Hotplug) > 0 && !setup.Restart {
		domain.Live = copyOf(domain.Live)
		domain.Live.Devices.Disks = append(domain.Live.Devices.Disks, setup.Hotplug...)
	}
	if setup.Define && !setup.Create {
		h.settleName(definition.UUID)
	}
	if h.delete(setup.Drop...); setup.SetAutostart {
		domain.Autostart = want.Spec.Autostart
	}
}

func (h *modelHost) makeVolumes(setup *plan.Setup) {
	for _, volume := range setup.NewVolumes {
		if setup.Adopt && volume.Name.Role == layout.RoleRoot {
			h.t.Fatalf("%s comes back with a blank root disk", setup.Want.Record.Name)
		}
		h.create(volume.Path(), libvirt.VolumeInfo{Capacity: volume.Size, Backing: cmp.Or(volume.Backing, new(layout.Image)).Path})
	}
	for _, volume := range setup.MarkKept {
		h.create(volume.Pool.PathOf(volume.Name.KeepMarker().String()), libvirt.VolumeInfo{})
	}
	for _, growth := range setup.Grow {
		h.call()
		h.volumes[growth.Volume.Path].Capacity = growth.Size
	}
	if setup.WriteSeed && setup.HasSeed {
		h.delete(state.LibvirtVolume(*setup.Want.Seed))
	}
	if setup.WriteSeed {
		h.create(setup.Want.Seed.Path(), libvirt.VolumeInfo{})
	}
	if setup.WriteSettings && !setup.HasSettings {
		h.create(setup.Want.Settings.Path(), libvirt.VolumeInfo{})
	}
}

func (h *modelHost) remove(op plan.Remove) {
	m := op.Machine
	if !m.Disposable() {
		h.define(m.Domain.Config, m.Record, layout.PhaseDeleting)
	}
	h.powerOff(m.Domain.Config.Name)
	h.delete(op.Volumes...)
	for _, marking := range op.Marks {
		h.mark(marking)
		h.volumes[marking.Mark.Path].farewell = op.Farewell
	}
	h.call()
	delete(h.domains, m.Domain.Config.Name)
}

// start fails the test unless the guest has its disks, its network and its address.
func (h *modelHost) start(name string) {
	h.call()
	domain := h.domains[name]
	domain.Live, domain.State = cmp.Or(domain.Live, domain.Config), libvirt.Running
	for _, disk := range domain.Live.Devices.Disks {
		volume := h.volumes[layout.DiskPath(disk)]
		if volume == nil && layout.DiskPath(disk) != "" {
			h.t.Fatalf("%s starts without %s", name, layout.DiskPath(disk))
		} else if disk.ReadOnly == nil {
			volume.written = true
		}
	}
	for _, nic := range domain.Live.Devices.Interfaces {
		live := h.network(layout.NetworkOf(nic)).Live
		if live == nil || !slices.ContainsFunc(layout.EntriesOf(live), func(entry layout.Entry) bool { return entry.MAC == nic.MAC.Address }) {
			h.t.Fatalf("%s starts without an address", name)
		}
	}
}
