package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"libvirt.org/go/libvirtxml"
	"pgregory.net/rapid"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

func init() {
	// The command line still wins.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "60"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
}

// TestCommandsOnAModelHost runs random commands of several users, kills some, and changes the host by hand in between.
func TestCommandsOnAModelHost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{modelHost: &modelHost{
			t: t, domains: map[string]*libvirt.Domain{}, networks: map[string]*libvirt.Network{}, volumes: map[string]*modelVolume{},
			leaky: rapid.Bool().Draw(t, "leaky"),
		}, strangers: map[string]bool{}}
		w.manifest = drawManifest(t)
		t.Repeat(map[string]func(*rapid.T){
			"edit": func(t *rapid.T) { w.manifest = drawManifest(t) },
			"up":   w.up, "up again": w.up, "up once more": w.up, "down": w.down, "gc": w.gc, "disk rm": w.removeDisk, "meddle": w.meddle,
		})
	})
}

type world struct {
	*modelHost
	manifest *spec.Manifest
	// strangers are the paths of volumes that others have made or use, and the names of their domains.
	strangers map[string]bool
}

func drawManifest(t *rapid.T) *spec.Manifest {
	text := rapid.SampledFrom([]string{"", "", "network: {domain: other.test}\n"}).Draw(t, "network") + "networks: {back: {cidr6: auto}}\nworkspaces:\n"
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"db", "web"}), 1, 2, rapid.ID).Draw(t, "entries") {
		text += " " + mayRename(t, name+":\n", "new-"+name+":\n  renamed_from: "+name+"\n")
		text += fmt.Sprintf("  image: debian-13\n  cpus: %d\n", rapid.IntRange(1, 2).Draw(t, "cpus"))
		text += rapid.SampledFrom([]string{"  autostart: false\n", "  autostart: true\n", "", "  running: false\n"}).Draw(t, "power")
		text += rapid.SampledFrom([]string{"", "", "  disk: 30GiB\n", "  count: 2\n", "  agent: {startup_script: date}\n"}).Draw(t, "more")
		text += rapid.SampledFrom([]string{"", "", "", "  nics: [{}, {network: back}]\n", "  bmc: true\n"}).Draw(t, "metal")
		var disks []string
		for _, disk := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"data", "logs"}), 0, 2, rapid.ID).Draw(t, "disks") {
			disks = append(disks, fmt.Sprintf("{name: %s, size: %dGiB, keep: %t}", mayRename(t, disk, "new-"+disk+", renamed_from: "+disk),
				rapid.SampledFrom([]int{1, 1, 1, 2}).Draw(t, "size"), rapid.Bool().Draw(t, "keep")))
		}
		text += "  disks: [" + strings.Join(disks, ", ") + "]\n"
	}
	manifest, err := spec.Parse([]byte(text), "/virtspace.yaml")
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	return manifest
}

func mayRename(t *rapid.T, plain, renamed string) string {
	return rapid.SampledFrom([]string{plain, plain, plain, renamed}).Draw(t, "name")
}

func drawCaller(t *rapid.T) state.Caller {
	folder := rapid.SampledFrom([]string{"/mine", "/mine", "/mine", "/yours"}).Draw(t, "folder")
	project := state.Project{Name: rapid.SampledFrom([]string{"lab", "lab", "lab", "other"}).Draw(t, "project"), Folder: folder, AnyOrigin: rapid.IntRange(0, 7).Draw(t, "--project") == 7}
	return state.Caller{Project: project, Origin: layout.Origin{Folder: folder, Client: "0123456789ab", Computer: "laptop"}}
}

func (w *world) drawPatience(t *rapid.T) {
	if w.patience = math.MaxInt; rapid.IntRange(0, 2).Draw(t, "killed") == 2 {
		w.patience = rapid.IntRange(0, 30).Draw(t, "calls")
	}
}

// rights are what a command may do.
type rights struct {
	// caller is zero for one that works on all projects.
	caller   state.Caller
	keptDisk bool
}

// carryOut runs a plan, and fails the test if that did more than the plan said or the command may.
func (w *world) carryOut(work *plan.Work, may rights) (finished bool) {
	listed := work.Plan.Destroys()
	for _, op := range work.Ops {
		if lost := op.Destroys(); slices.ContainsFunc(lost, func(name string) bool { return !slices.Contains(listed, name) }) {
			w.t.Fatalf("a %T destroys %q, and the plan lists %q", op, lost, listed)
		}
	}
	before, volumes := w.survey(), maps.Clone(w.volumes)
	finished = w.run(work.Ops)
	for file, volume := range volumes {
		if w.volumes[file] != volume {
			w.judgeLoss(before, file, volume.written, listed, may)
		}
	}
	for _, domain := range before.Domains {
		m, _ := state.MachineOf(domain)
		now := w.domains[domain.Config.Name]
		if (m == nil || may.caller.Name != "" && m.Project != may.caller.Name) && (now == nil || *now != *domain) {
			w.t.Fatalf("domain %s is not the command's, and was touched", domain.Config.Name)
		}
	}
	return finished
}

func (w *world) judgeLoss(before *state.Survey, file string, written bool, listed []string, may rights) {
	name, ours := layout.ParseVolumeName(path.Base(file))
	if w.strangers[file] || ours && may.caller.Name != "" && name.Project != may.caller.Name {
		w.t.Fatalf("%s is not the command's, and is gone", file)
	}
	for overlay, volume := range w.volumes {
		if volume.Backing == file {
			w.t.Fatalf("%s is gone from under %s", file, overlay)
		}
	}
	at := slices.IndexFunc(before.Owned[name.Project], func(v state.Volume) bool { return v.Path == file && v.IsDisk() })
	if at < 0 {
		return
	}
	switch disk := before.Owned[name.Project][at]; {
	case disk.Kept && !may.keptDisk:
		w.t.Fatalf("the kept disk %s is gone", file)
	case written && !slices.Contains(listed, disk.Name):
		w.t.Fatalf("%s had data and is gone, and the plan lists %q", file, listed)
	case written && may.caller.Name != "" && !may.caller.AnyOrigin && disk.Origin != "" && disk.Origin != may.caller.Origin.Key():
		w.t.Fatalf("%s is another origin's, and is gone", file)
	}
}

// planUp returns nil for a manifest that the host cannot take, as when a disk would shrink.
// It requires that a survey of the project alone gives the same plan, or none.
func (w *world) planUp(wish plan.Wish) *plan.Work {
	ids := w.ids
	planOn := func(s *state.Survey) (*plan.Convergence, error) {
		w.ids = ids
		scope, err := plan.NewScope(wish, s, diskPool, layout.LogPool)
		if err != nil {
			return nil, err
		}
		return plan.Up(scope, w.findings(scope))
	}
	alone, aloneErr := planOn(w.surveyOf(wish.Name))
	work, err := planOn(w.survey())
	if err != nil {
		if !slices.ContainsFunc([]string{"cannot shrink", "cannot be renamed to", "name is still that of"}, func(cause string) bool { return strings.Contains(err.Error(), cause) }) {
			w.t.Fatal(err)
		}
		return nil
	}
	if !errors.Is(aloneErr, plan.ErrNeedsWholeHost) && (aloneErr != nil || !reflect.DeepEqual(alone.Plan, work.Plan) || (alone.Refusal == nil) != (work.Refusal == nil)) {
		w.t.Fatalf("the project's own survey gives %+v (%v), and the whole host's %+v", alone, aloneErr, work.Plan)
	}
	return work.Work
}

func (w *world) up(t *rapid.T) {
	wish := plan.Wish{Caller: drawCaller(t), Manifest: w.manifest, Restart: rapid.Bool().Draw(t, "--restart")}
	switch one := []string{w.manifest.Workspaces[0].Name}; rapid.IntRange(0, 7).Draw(t, "flag") {
	case 4:
		wish.Replace = one
	case 5:
		wish.Names = one
	case 6:
		wish.NoStart = true
	case 7:
		wish.TakeOver, wish.AnyOrigin = true, true
	}
	w.drawPatience(t)
	for round := 0; ; round++ {
		work := w.planUp(wish)
		if work == nil || work.Refusal != nil || !w.carryOut(work, rights{caller: wish.Caller}) {
			return
		}
		if !work.Partial {
			break
		} else if round > 1 {
			t.Fatal("the renames, pools and images are never complete")
		}
	}
	wish.Replace = nil
	again := w.planUp(wish)
	if again == nil {
		t.Fatal("the host cannot take the same wish again")
	} else if again.Refusal != nil || again.Plan.NeedsConsent() {
		t.Fatalf("the same wish is now refused (%v), or needs consent: %+v", again.Refusal, again.Plan.Steps)
	}
	for _, step := range again.Plan.Steps {
		waits := len(step.Changes) > 0 && !slices.ContainsFunc(step.Changes, func(c plan.Change) bool { return c.WaitsFor == "" || c.WaitsFor == "--restart" && wish.Restart })
		if !waits {
			t.Fatalf("a second plan has %+v", step)
		}
	}
}

// planRemoval returns nil for what is refused.
func (w *world) planRemoval(removal plan.Removal) *plan.Work {
	s := w.survey()
	work, err := removal.Plan(s, w.answer(removal.Questions(s)))
	if err != nil && !errors.Is(err, fault.ErrRefused) && !errors.Is(err, fault.ErrNotFound) {
		w.t.Fatal(err)
	}
	return work
}

// removeAll reports whether a removal ran to its end, after which it must have nothing left to do.
func (w *world) removeAll(t *rapid.T, removal plan.Removal, may rights) bool {
	w.drawPatience(t)
	if work := w.planRemoval(removal); work == nil || !w.carryOut(work, may) {
		return false
	}
	if again := w.planRemoval(removal); again != nil && len(again.Plan.Steps) > 0 {
		t.Fatalf("a second plan has %+v", again.Plan.Steps)
	}
	return true
}

func (w *world) down(t *rapid.T) {
	wish := plan.Down{Caller: drawCaller(t)}
	if rapid.Bool().Draw(t, "with the manifest") {
		wish.Manifest = w.manifest
	}
	if rapid.IntRange(0, 3).Draw(t, "by name") == 3 {
		wish.Names = []string{"web"}
	}
	if !w.removeAll(t, wish, rights{caller: wish.Caller}) || len(wish.Names) > 0 {
		return
	}
	s := w.survey()
	if left, _ := s.MachinesOf(wish.Caller); len(left) > 0 || len(s.OwnNetworks(wish.Name)) > 0 {
		t.Fatalf("down has left the network, or %s", state.NamesOf(left))
	}
	for _, volume := range s.Owned[wish.Name] {
		if volume.IsDisk() && !volume.Kept && !w.strangers[volume.Path] {
			t.Fatalf("down has left %s", volume.Name)
		}
	}
}

func (w *world) gc(t *rapid.T) { w.removeAll(t, plan.GC{}, rights{}) }

func (w *world) removeDisk(t *rapid.T) {
	caller := drawCaller(t)
	disks := w.survey().DataDisks(caller.Name)
	if len(disks) == 0 {
		t.Skip("there is no disk to remove")
	}
	w.removeAll(t, plan.RemoveDisks{Caller: caller, Names: []string{rapid.SampledFrom(disks).Draw(t, "disk").Name}}, rights{caller, true})
}

// meddle does what users do with virsh, and what another host does in a shared folder.
func (w *world) meddle(t *rapid.T) {
	machines := state.Filter(w.survey().Machines, func(m *state.Machine) bool { return m.Phase == layout.PhaseComplete })
	if len(machines) == 0 {
		t.Skip("there is nothing to meddle with")
	}
	m := machines[rapid.IntRange(0, len(machines)-1).Draw(t, "machine")]
	w.patience = math.MaxInt
	w.ids++
	switch name, root := m.Domain.Config.Name, m.Root().Path(); rapid.SampledFrom([]string{"stop", "undefine", "lose the seed", "overlay", "borrow", "another host"}).Draw(t, "how") {
	case "stop":
		w.powerOff(name)
	case "undefine":
		delete(w.domains, name)
	case "lose the seed":
		w.powerOff(name)
		delete(w.volumes, m.Volume(layout.RoleSeed, "", "iso").Path())
	case "overlay":
		overlay := diskPool.PathOf(fmt.Sprintf("copy-%d.qcow2", w.ids))
		w.create(overlay, libvirt.VolumeInfo{Backing: root})
		w.strangers[overlay], w.strangers[root] = true, true
	case "borrow": // somebody's own domain gets its last disk
		definition := m.Domain.Config
		disks := slices.DeleteFunc(slices.Clone(definition.Devices.Disks), func(d libvirtxml.DomainDisk) bool { return d.ReadOnly != nil })
		theirs := &libvirtxml.Domain{Name: fmt.Sprint("theirs-", w.ids), Devices: &libvirtxml.DomainDeviceList{Disks: disks[len(disks)-1:]}}
		w.domains[theirs.Name] = &libvirt.Domain{Config: theirs, State: libvirt.Stopped, Persistent: true}
		w.strangers[theirs.Name], w.strangers[layout.DiskPath(theirs.Devices.Disks[0])] = true, true
	case "another host":
		theirs := m.Record
		theirs.Name, theirs.ID = "theirs", fmt.Sprintf("%012x", w.ids)
		for _, volume := range []layout.VolumeName{theirs.Root().Name, theirs.Root().Name.OwnerMark(layout.PlaceOf("another host", diskPool), m.Origin.Key())} {
			w.create(diskPool.PathOf(volume.String()), libvirt.VolumeInfo{})
			w.strangers[diskPool.PathOf(volume.String())] = true
		}
	}
}
