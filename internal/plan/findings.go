package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Findings are what a plan for `up` needs beyond a survey.
type Findings struct {
	state.Answers
	Caps libvirt.Capabilities
	// LeakyUpdates says that the host loses firewall rules at each update of a running network's DNS hosts.
	LeakyUpdates bool
	// Served says that `virtspace serve` sees to the autostart. It is known only if that may have taken a machine's over.
	Served bool
	// HashKeys has the key of each of the scope's DiskPools, by path. Those of Keyless are not stored yet.
	HashKeys map[string]layout.HashKey
	Keyless  []layout.Pool
	// Unkeyed names the machines whose stored records have plain hashes. Those in the survey are keyed.
	Unkeyed map[string]bool
	// Images has the image of each entry under `workspaces:` that has a selected machine.
	Images map[string]Image
	// Installed has those of the discovery workers that are, among the ones for which another ISO is named. Installing has those that may be at it.
	Installed, Installing map[string]bool
	// Probed has the installed machines without an agent, of each entry in which some installed_probe passes. It is read only for restarts.
	Probed map[string]bool
	// Tools is zero unless the scope NeedsTools for some entry.
	Tools layout.SharedName

	// The rest are as in layout.Facts.
	Links, Avoid []netip.Prefix
	Fence        layout.Fence
	Leases       map[netip.Addr]string
	Now          time.Time
	NewID        func() string
	Resolve      func(spec.Value) (string, error)
}

// Image is what is known of an entry's image or ISO.
type Image struct {
	layout.Image
	// Same is the first entry with the same source.
	Same string
	// Stored says that the host has it, and Unreferenced that it has it only under another name.
	Stored, Unreferenced bool
	// Gone says that its source cannot be found, which only machines that exist can do without.
	Gone bool
	// Way says how it would get there.
	Way string
}

// HostArch is the architecture that the host runs natively.
func (f Findings) HostArch() spec.Arch { return cmp.Or(layout.ArchOf(f.Caps.Arch), spec.AMD64) }

// BuiltFrom reports whether a machine was made from an image's source.
func (f Findings) BuiltFrom(m *state.Machine, image layout.Image) bool {
	key := f.HashKeys[m.Build.Pool.Path]
	return m.Build.Image.SourceKey == key.Protect(image.SourceKey)
}

// OnOtherISO lists those of an entry's machines that stay, and have a discovery ISO from another source than image.
func (s *Scope) OnOtherISO(group *spec.Workspace, image layout.Image, found Findings) []*state.Machine {
	staying, _ := s.Members(group)
	return state.Filter(staying, func(m *state.Machine) bool {
		return group.DiscoveryISO != nil && m.Build.Kind.Installs() && m.Build.Base != "" && !found.BuiltFrom(m, image)
	})
}

// NeedsImage reports that a machine of the entry is to be made, is to boot this ISO, or has lost the base that this image would bring back.
func (s *Scope) NeedsImage(group *spec.Workspace, image layout.Image, found Findings) bool {
	staying, makes := s.Members(group)
	boots := slices.ContainsFunc(s.OnOtherISO(group, image, found), func(m *state.Machine) bool { return !found.Installed[m.Name] })
	return s.TakesImage(group) &&
		(makes || boots || slices.ContainsFunc(staying, func(m *state.Machine) bool { return found.BuiltFrom(m, image) && s.Survey.Lacks(m.Build.Image.Path) }))
}

// NeedsTools is NeedsImage for the agent.
func (s *Scope) NeedsTools(group *spec.Workspace) bool {
	staying, makes := s.Members(group)
	return !group.Agent.Disabled && (makes || s.reuses() || slices.ContainsFunc(staying, func(m *state.Machine) bool {
		return s.Survey.Lacks(m.Build.Tools) || m.IsAdopted() && !m.Build.Agent
	}))
}

// Questions are those that Up may need the answers to.
func (s *Scope) Questions() state.Questions {
	q := state.Questions{Snapshots: slices.Clone(s.Leaving), ForeignOverlays: len(s.Leaving) > 0 || s.Arrival != nil}
	sized := map[string]bool{}
	for g := range s.Manifest.Workspaces {
		group := &s.Manifest.Workspaces[g]
		for _, host := range group.Hosts {
			sized[host.Name] = group.For(host).Disk != 0 || s.Makes(host.Name) || s.reuses()
		}
		staying, _ := s.Members(group)
		for _, m := range staying {
			s.askAbout(m, group, &q)
		}
	}
	for _, volume := range s.Survey.Owned[s.Name] {
		name := volume.Parsed.Machine
		if !volume.IsDisk() || !s.Selected[name] {
			continue
		}
		if volume.IsDataDisk() || sized[name] {
			q.Sizes = append(q.Sizes, volume.Volume)
		}
		if isOthers(s.Caller, volume) || volume.IsDataDisk() && !s.showsDiskOrder(name) || s.adopted[name].Volume == volume.Volume {
			q.Farewells = append(q.Farewells, volume)
		}
	}
	for _, disk := range s.namesakeDisks() {
		if user := userOf(s.Survey, disk); user != nil {
			q.Folders = append(q.Folders, user.Origin.Folder)
		} else {
			q.Farewells = append(q.Farewells, disk)
		}
	}
	return q
}

// DiskOrder finds the order that each guest knows its data disks in: from its domain, or else from what that left with a kept disk.
func (s *Scope) DiskOrder(found Findings) (map[string][]string, error) {
	order, told := map[string][]string{}, map[string]bool{}
	for _, m := range s.Existing {
		order[m.Name] = layout.DataDiskNames(m.Domain.Config)
	}
	for _, disk := range s.Survey.DataDisks(s.Name) {
		if name := disk.Parsed.Machine; s.Selected[name] && order[name] == nil && !told[name] {
			farewell := found.Farewells[disk.Set()]
			if farewell.Err != nil {
				return nil, farewell.Err
			}
			order[name], told[name] = farewell.Disks, true
		}
	}
	return order, nil
}

// showsDiskOrder reports that a machine's domain tells the order of its data disks, so that no farewell has to.
func (s *Scope) showsDiskOrder(name string) bool {
	have := s.Have(name)
	return have != nil && layout.DataDiskNames(have.Domain.Config) != nil
}

// askAbout adds the questions about a machine that stays.
func (s *Scope) askAbout(m *state.Machine, group *spec.Workspace, q *state.Questions) {
	q.SavedState = q.SavedState || !m.Active()
	if slices.ContainsFunc(s.Survey.VolumesOf(m.Record), func(v state.Volume) bool { return v.IsDataDisk() && !hasDisk(group, v.Parsed.Disk) }) {
		q.Snapshots = append(q.Snapshots, m)
	}
	for _, disk := range m.Domain.Config.Devices.Disks { // it may have been moved by hand
		volume, listed := s.Survey.Volumes[layout.DiskPath(disk)]
		if listed && disk.ReadOnly == nil && !slices.ContainsFunc(s.Survey.Owned[s.Name], func(v state.Volume) bool { return v.Volume == volume && v.Parsed.Machine == m.Name }) {
			q.Sizes = append(q.Sizes, volume)
		}
	}
}

func hasDisk(group *spec.Workspace, name string) bool {
	return slices.ContainsFunc(group.Disks, func(disk spec.Disk) bool { return disk.Name == name })
}

// Facts are what the layout is made from.
func (s *Scope) Facts(found Findings) layout.Facts {
	facts := layout.Facts{
		Project: s.Name, Origin: s.Origin, TakeOver: s.TakeOver, Job: s.Job != nil, HashKeys: found.HashKeys,
		Arch: found.HostArch(), KVM: found.Caps.NoKVM == "", Pool: s.Pool, Logs: s.Logs,
		Networks: s.Survey.NetworkDefinitions(), Links: found.Links, Avoid: found.Avoid, Fence: found.Fence, Leases: found.Leases,
		Records: map[string]layout.Record{}, Previous: map[string]*libvirtxml.Domain{}, Rebuilt: s.Rebuilt, Selected: s.Selected,
		Definitions: map[string]*libvirtxml.Domain{}, Arrival: s.Arrival, Revived: map[string]bool{},
		Images: map[string]layout.Image{}, Installed: found.Installed, Now: found.Now, Resolve: found.Resolve,
		NewID: func(name string) string { return cmp.Or(s.adopted[name].Parsed.ID, found.NewID()) },
	}
	if s.Job != nil {
		facts.JobInfo = s.Job.JobInfo
	}
	if found.Tools.Kind != "" {
		facts.Tools = found.Tools.String()
	}
	for group, image := range found.Images {
		facts.Images[group] = image.Image
	}
	for _, m := range s.Existing {
		facts.Registered = append(facts.Registered, m.Entries...)
		if s.Rebuilt[m.Name] || !slices.Contains(s.Leaving, m) {
			facts.Records[m.Name], facts.Definitions[m.Name] = m.Record, m.Domain.Config
		}
		if s.Rebuilt[m.Name] && m.Backend == "" && s.Arrival == nil {
			facts.Previous[m.Name] = m.Domain.Config
		}
		// Starting a guest may itself turn tracking on, which is no reason to call for its restart.
		if !s.Restart && layout.LoginPortsOf(m.Domain.Config).First != 0 {
			facts.Fence.Tracked = false
		}
	}
	for name, root := range s.adopted {
		if record := found.Farewells[root.Set()].Revived(root.Parsed); record != nil && s.Selected[name] {
			record.Origin = s.Origin
			facts.Records[name], facts.Revived[name] = *record, true
		}
	}
	if s.Arrival != nil {
		facts.Records[s.Arrival.As] = s.Arrival.Addresses(s.Name, s.Origin)
	}
	for _, volume := range s.Survey.DataDisks(s.Name) {
		pool := layout.Pool{Name: volume.Pool, Path: s.Survey.Pool(volume.Pool).Path}
		facts.DataDisks = append(facts.DataDisks, layout.Volume{Name: volume.Parsed, Pool: pool, Keep: volume.Kept})
	}
	return facts
}
