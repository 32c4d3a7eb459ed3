package layout

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// Machine is what one workspace should look like.
type Machine struct {
	Spec   *spec.Workspace
	Record Record
	Domain *libvirtxml.Domain

	Root, Console Volume
	// Seed is nil for a discovery worker, and Settings without the agent.
	Seed, Settings *Volume
	// Data are in the order in which the guest sees them.
	Data []Volume

	// Arrival is nil unless the machine comes with its disks. Extras are those of them that are no entry of `disks:`.
	Arrival *Arrival
	Extras  []Extra
	// FQDN and NetworkConfig go in the seed; either may be empty.
	FQDN          string
	NetworkConfig []byte
	// Hostname is empty unless it differs from the machine's name.
	Hostname string
	// Gateway is that of the first NIC, if the project's network reserves its address.
	Gateway netip.Addr
	// SettingsContent goes on the settings volume. It holds secrets.
	SettingsContent []byte

	// Deferred are the manifest's wishes that only a rebuild can meet. The other
	// fields describe the machine without them.
	Deferred []Change
	// NewMACs are those that it gets only together with a restart.
	NewMACs []Change
	// Unchangeable marks a machine of another kind than the manifest's: until it
	// is rebuilt, only Record and Deferred are set.
	Unchangeable bool
	// Carried describes what was added by hand to the machine that this one replaces.
	Carried []string

	key   HashKey
	cards []protocol.Card
	// awaitsISO says that it gets another discovery ISO, which may be yet to be read.
	awaitsISO bool
}

func hashOf(id, field string, parts ...string) Hash {
	return Hash{field, Digest(append([]string{id, field}, parts...)...)}
}

func buildMachine(seat *seat, facts Facts, networks projectNetworks) (*Machine, error) {
	group := seat.group
	m := &Machine{Spec: group, NewMACs: seat.newMACs, Record: Record{
		Version: RecordVersion, Project: facts.Project, Name: seat.host.Name, Group: group.Name,
		Backend: facts.Backend, Job: facts.Job, Origin: facts.Origin, NICs: networks.withLinkMTUs(seat.nics), DependsOn: group.DependsOn,
		Stopped: group.Stopped, User: group.User, TTLSeconds: int64(group.TTL.Seconds()), TimeoutSeconds: int64(group.Agent.Timeout.Seconds()),
		InstalledTCP: group.InstalledProbe.TCP, InstalledHTTP: group.InstalledProbe.HTTP,
		IdleSeconds: int64(group.IdleStop.Seconds()), StartsInOrder: group.Autostart && len(group.DependsOn) > 0 && facts.Backend == "",
		Role: group.Role, Boot: group.Boot, BootMAC: networks.bootMAC(group, seat.nics),
	}}
	var err error
	if m.Record.Ports, err = networks.homeOf(group).portsOf(group); err != nil {
		return nil, err
	}
	if m.Record.BMC, err = networks.bmcOf(group); err != nil {
		return nil, err
	}
	if kindOf(group).StartsEmpty() {
		m.Record.Statics = seat.statics(facts, networks)
	}
	if facts.Job {
		m.Record.JobInfo = &facts.JobInfo
	}
	if seat.record != nil && !facts.TakeOver {
		m.Record.Origin = seat.record.Origin
	}
	if seat.record != nil && facts.Backend != "" {
		m.Record.BackendKey = seat.record.BackendKey
	}
	if seat.existing() {
		m.Record.ID, m.Record.Identity, m.key = seat.record.ID, seat.record.Identity, facts.HashKeys[seat.record.Build.Pool.Path]
	} else {
		m.Record.ID, m.key = facts.NewID(seat.host.Name), facts.HashKeys[facts.Pool.Path]
	}
	if facts.Revived[seat.host.Name] {
		m.Record.Identity = seat.record.Identity
	}
	if facts.Arrival.Of(seat.host.Name) {
		m.Arrival, m.Record.Identity = facts.Arrival, facts.Arrival.identity()
	}
	if group.Adopted && (!seat.existing() || seat.record.Build.Kind == KindAdopted) {
		return m, m.decideAdopted(seat, facts)
	}
	if group.DomainXML != "" {
		m.Record.DomainXML = m.key.Protect(hashOf(m.Record.ID, "domain_xml", group.DomainXML).Value)
	}
	if home := networks.homeOf(group); home.reserves() && home.domain != "" {
		m.FQDN = home.qualify(seat.host.Name)
	}
	if first := networks.holding(seat.nics[0]); first != nil && first.own() && seat.nics[0].Subnet.IsValid() {
		m.Gateway = first.gateway
	}
	if err := m.decideBuild(seat, facts, networks); err != nil || m.Unchangeable {
		return m, err
	}
	if m.Record.Build.AgentWires {
		m.cards = networks.cardsOf(seat.nics)
	}
	for _, network := range networks {
		entries, err := network.entriesToRegister(seat, facts.Registered)
		if err != nil {
			return nil, err
		}
		m.Record.Entries = append(m.Record.Entries, entries...)
	}
	if err := m.decideVolumes(seat, facts); err != nil {
		return nil, err
	}
	if err := m.decideSettings(facts); err != nil {
		return nil, err
	}
	if m.Domain, err = m.domainXML(facts); err != nil {
		return nil, err
	}
	m.restrictEgress(networks, facts.Fence)
	if previous := facts.Previous[seat.host.Name]; previous != nil {
		m.Carried = carryOver(previous, m.Domain)
	}
	return m, nil
}

func (m *Machine) decideBuild(seat *seat, facts Facts, networks projectNetworks) error {
	group, id, image := m.Spec, m.Record.ID, facts.Images[m.Spec.Name]
	built := Built{
		Kind: kindOf(group), Agent: !group.Agent.Disabled, AgentWires: !group.Agent.Disabled, Arch: cmp.Or(group.Arch, facts.Arch),
		Firmware: cmp.Or(group.Firmware, spec.BIOS), SecureBoot: group.SecureBoot,
		Pool: facts.Pool, Image: image, Base: image.Path,
		FirstBoot: []Hash{hashOf(id, "user_data", string(group.UserData)), hashOf(id, "ignition", string(group.Ignition))},
	}
	if group.Firmware == "" && image.UEFI || built.Arch == spec.ARM64 {
		built.Firmware = spec.UEFI
	}
	if built.Agent {
		built.Tools = facts.Pool.PathOf(facts.Tools)
	} else if traitsOf[built.Kind].seedExtension != "" {
		built.FirstBoot = append(built.FirstBoot, hashOf(id, "user", group.User), hashOf(id, "ssh_authorized_keys", group.SSHAuthorizedKeys...))
	}
	if built.Kind.Installs() {
		built.Base = facts.Pool.PathOf(BlankName(DiskSize(uint64(group.Disk))).String())
	}
	nics := Hash{Field: fieldNICs}
	if !seat.frozen {
		var err error
		if m.NetworkConfig, err = seat.networkConfig(facts, networks); err != nil {
			return err
		}
		nics, _ = seat.nicsHash(id, facts, networks) // it fails only as networkConfig does
	}
	built.FirstBoot = append(built.FirstBoot, nics)
	built = built.protected(m.key)
	m.Record.Build = built
	if m.Arrival != nil {
		if m.Record.Build = m.Arrival.built(built); m.Record.BMC != nil { // it keeps its firmware as the BMC's choice, which is no drift
			m.Record.Build.Firmware, m.Record.Build.SecureBoot = built.Firmware, built.SecureBoot
		}
	}
	if !seat.existing() {
		return nil
	}
	recorded := seat.record.Build.comparableWith(built, m.key)
	if recorded.Kind.Installs() && built.Kind.Installs() { // no ISO is a reason to rebuild
		if m.awaitsISO = !sameImage(recorded, built) && recorded.Base != "" && !facts.Installed[seat.host.Name]; m.awaitsISO {
			recorded.Image = built.Image
		}
		built.Image = recorded.Image
	}
	m.Record.Build, m.Deferred = recorded, compareBuilds(recorded, built)
	for i, change := range m.Deferred {
		if from, to := macsText(seat.nics), macsText(seat.refused); change.Field == fieldNICs && seat.frozen && from != to {
			m.Deferred[i].From, m.Deferred[i].To = from, to
		}
	}
	if !recorded.Agent && traitsOf[recorded.Kind].seedExtension != "" {
		m.Record.User = seat.record.User
	}
	if m.Unchangeable = recorded.Kind != built.Kind || recorded.Agent != built.Agent; m.Unchangeable {
		m.Record = *seat.record
	}
	return nil
}

func (m *Machine) decideVolumes(seat *seat, facts Facts) error {
	record, built := m.Record, m.Record.Build
	m.Root, m.Console = record.Root(), record.ConsoleLog(facts.Logs)
	m.Root.Size, m.Root.Backing = DiskSize(uint64(m.Spec.Disk)), &Image{Path: built.Base, Format: built.Image.Format}
	switch {
	case m.Arrival != nil:
		m.Root.Backing, m.Root.Size, m.Extras = nil, m.Arrival.rootSize(), m.Arrival.extras(record)
	case built.Kind == KindBlank:
		m.Root.Backing = nil
	case built.Kind.Installs():
		m.Root.Backing.Format = FormatQCOW2
	case seat.existing() && !facts.Job: // a size of zero leaves the disk as it is
	case m.Root.Size == 0:
		m.Root.Size = DiskSize(max(uint64(spec.DefaultDisk), built.Image.Size))
	default:
		if err := CheckDiskSize(m.Spec, built.Image); err != nil {
			return err
		}
	}
	if extension := traitsOf[built.Kind].seedExtension; extension != "" {
		m.Seed = new(record.Volume(RoleSeed, "", extension))
	}
	if built.Agent {
		m.Settings = new(record.Volume(RoleSettings, "", FormatRaw))
		m.Settings.Size = protocol.SettingsCapacity
	}
	for _, disk := range inKnownOrder(m.Spec.Disks, facts.DiskOrder[record.Name]) {
		volume := record.Volume(RoleData, disk.Name, FormatQCOW2)
		if disk.Keep && m.Arrival == nil { // one that is half filled must not outlive its machine
			volume.Name.Role = RoleKept
		}
		for _, stored := range facts.DataDisks {
			// This machine's own disk outranks one that an earlier machine left.
			if name := stored.Name; m.Arrival == nil && name.Machine == record.Name && name.Disk == disk.Name && (stored.Keep || name.ID == record.ID) {
				if volume = stored; name.ID == record.ID {
					break
				}
			}
		}
		volume.Size, volume.Keep = DiskSize(uint64(disk.Size)), volume.Keep || disk.Keep
		m.Data = append(m.Data, volume)
	}
	return nil
}

// inKnownOrder keeps vdb and vdc from changing places. New disks come last.
func inKnownOrder(disks []spec.Disk, known []string) []spec.Disk {
	place := func(disk spec.Disk) uint { return uint(slices.Index(known, disk.Name)) } // -1 wraps around
	return slices.SortedStableFunc(slices.Values(disks), func(a, b spec.Disk) int { return cmp.Compare(place(a), place(b)) })
}

// DiskSpec is the manifest's entry for one of Data.
func (m *Machine) DiskSpec(volume Volume) spec.Disk {
	return m.Spec.Disks[slices.IndexFunc(m.Spec.Disks, func(disk spec.Disk) bool { return disk.Name == volume.Name.Disk })]
}

// CheckDiskSize refuses an overlay that would cut its base short.
func CheckDiskSize(workspace *spec.Workspace, image Image) error {
	if workspace.Image == nil || workspace.Disk == 0 || DiskSize(uint64(workspace.Disk)) >= image.Size {
		return nil
	}
	return fmt.Errorf("disk is %s, smaller than image %s, which would corrupt the guest: set disk to %s or more, or leave it out",
		workspace.Disk, image.Source, spec.Size(roundUp(image.Size, 1<<20)))
}

func mountTag(mount spec.Mount) string { return "vs-" + Digest(mount.Target)[:12] }

func (m *Machine) decideSettings(facts Facts) error {
	if !m.Record.Build.Agent {
		return nil
	}
	agent, id := m.Spec.Agent, m.Record.ID
	settings := protocol.Settings{
		InstanceID: m.Record.InstanceID(), Hostname: m.Record.Name, Live: m.Record.Build.Kind.Installs(),
		Nested: m.Spec.Nested, User: m.Spec.User, AuthorizedKeys: m.Spec.SSHAuthorizedKeys, StartupScript: agent.StartupScript, Env: map[string]string{},
		Cards: m.cards,
	}
	var env, probes, mounts []string
	for _, name := range slices.Sorted(maps.Keys(agent.Env)) {
		value, err := facts.Resolve(agent.Env[name])
		if err != nil {
			return fmt.Errorf("agent.env.%s: %w", name, err)
		}
		if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			return fmt.Errorf("agent.env.%s is not UTF-8 text: encode it first, say as base64", name)
		}
		settings.Env[name], env = value, append(env, name, value)
	}
	for _, probe := range agent.Ready {
		settings.Probes, probes = append(settings.Probes, protocol.Probe(probe)), append(probes, probe.TCP, probe.HTTP, probe.Command)
	}
	for _, mount := range m.Spec.Mounts {
		settings.Mounts = append(settings.Mounts, protocol.Mount{Tag: mountTag(mount), Target: mount.Target, ReadOnly: mount.ReadOnly})
		mounts = append(mounts, mount.Target, strconv.FormatBool(mount.ReadOnly))
	}
	m.Record.Settings = m.key.protectAll([]Hash{
		hashOf(id, "user", settings.User),
		hashOf(id, "ssh_authorized_keys", strings.Join(settings.AuthorizedKeys, "\n")),
		hashOf(id, "agent.env", env...),
		hashOf(id, "agent.startup_script", settings.StartupScript),
		hashOf(id, "agent.ready", probes...),
		hashOf(id, "mounts", mounts...),
		hashOf(id, "nested", strconv.FormatBool(settings.Nested)),
	})
	if len(m.cards) > 0 {
		m.Record.Settings = append(m.Record.Settings, m.key.protectAll([]Hash{hashOf(id, "the guest's network", fmt.Sprint(m.cards))})...)
	}
	if m.Record.Build.Kind == KindAdopted {
		settings.Hostname = ""
	} else if settings.FormerHostnames = m.Record.formerHostnames(); settings.FormerHostnames != nil {
		m.Record.Settings = append(m.Record.Settings, m.key.protectAll([]Hash{hashOf(id, "hostname", settings.Hostname)})...)
	}
	settings.Hash = m.Record.SettingsHash()
	var err error
	m.SettingsContent, err = protocol.EncodeSettings(settings)
	return err
}
