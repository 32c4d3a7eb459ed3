package layout

import (
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// Holder is a stopped machine with only its disks and firmware, for a QEMU that opens those and never runs the guest.
func Holder(definition *libvirtxml.Domain, withTPM bool) *libvirtxml.Domain {
	own := clone(definition)
	own.OS.SMBios, own.OS.BIOS, own.OS.Kernel, own.OS.Initrd, own.OS.Cmdline = nil, nil, "", "", ""
	holder := &libvirtxml.Domain{
		Type: own.Type, Name: own.Name, UUID: own.UUID, Memory: own.Memory, MaximumMemory: own.MaximumMemory, VCPU: own.VCPU, IOThreads: own.IOThreads,
		IOThreadIDs: own.IOThreadIDs, CPU: own.CPU, Features: own.Features, OS: own.OS, SecLabel: own.SecLabel,
		Devices: &libvirtxml.DomainDeviceList{
			Emulator: own.Devices.Emulator, Disks: OwnDisks(own), Controllers: own.Devices.Controllers, MemBalloon: &libvirtxml.DomainMemBalloon{Model: "none"},
		},
	}
	if withTPM {
		holder.Devices.TPMs = slices.DeleteFunc(own.Devices.TPMs, func(tpm libvirtxml.DomainTPM) bool { return !isEmulated(tpm) })
	}
	return holder
}

// NewCleaner lays out a Sealer that works on the disks of a copy themselves, which then get an identity of their own at the next boot.
func NewCleaner(m *Machine) (*Sealer, error) {
	s := &Sealer{Overlay: m.Root, Settings: m.Record.Volume(RoleScratch, "settings", FormatRaw)}
	err := s.layOut(m.Domain, m.Record, protocol.Settings{KeepsDeleted: true})
	for _, disk := range OwnDisks(m.Domain)[1:] { // the boot may wait for them
		s.Domain.Devices.Disks = append(s.Domain.Devices.Disks, withFreeTarget(disk, s.Domain))
	}
	return s, err
}

// Rescuer is a short-lived machine that boots a sound image in a broken one's place on the network.
type Rescuer struct {
	*Machine
	// Broken are plugged in once it has booted, or it might take their file systems, which may have the same labels, for its own.
	Broken []libvirtxml.DomainDisk
}

// NewRescuer lays out the one for the machine that definition is of. Its volumes are scratch ones of that machine.
func NewRescuer(definition *libvirtxml.Domain, image Image, facts Facts) (*Rescuer, error) {
	broken := recordIn(definition)
	scratch := func(name, extension string) Volume { return broken.Volume(RoleScratch, "rescue-"+name, extension) }
	m := &Machine{
		Spec: &spec.Workspace{CPUs: min(definition.VCPU.Value, 2), Memory: min(MemoryOf(definition), 2<<30), Accel: spec.AccelAuto},
		Record: Record{
			Version: RecordVersion, Project: broken.Project, Name: broken.Name, ID: facts.NewID(broken.Name), User: "rescue", TimeoutSeconds: max(broken.TimeoutSeconds, 600),
			Build: Built{Kind: KindCloudInit, Agent: true, Arch: broken.Build.Arch, Firmware: spec.BIOS, Pool: broken.Build.Pool, Tools: facts.Pool.PathOf(facts.Tools)},
		},
		Root: scratch("root", FormatQCOW2), Console: scratch("console", "log"), Seed: new(scratch("seed", "iso")), Settings: new(scratch("settings", FormatRaw)),
		Hostname: "rescue",
	}
	if image.UEFI || broken.Build.Arch == spec.ARM64 {
		m.Record.Build.Firmware = spec.UEFI
	}
	if definition.Type != TypeKVM {
		m.Spec.Accel = spec.AccelTCG
	}
	if facts.Logs.Path != "" {
		m.Console.Pool = facts.Logs
	}
	m.Root.Size, m.Root.Backing, m.Settings.Size = DiskSize(max(image.Size, 4<<30)), &image, protocol.SettingsCapacity
	var err error
	if m.Domain, err = m.domainXML(facts); err != nil {
		return nil, err
	}
	m.Domain.Name, m.Domain.Metadata = definition.Name+".rescue", nil
	if nics := clone(definition).Devices.Interfaces; len(nics) > 0 {
		nics[0].Address, nics[0].Boot, nics[0].Model = nil, nil, &libvirtxml.DomainInterfaceModel{Type: "virtio"}
		m.Domain.Devices.Interfaces = nics[:1]
	}
	r := &Rescuer{Machine: m}
	for _, disk := range OwnDisks(clone(definition)) {
		serial := "broken-" + disk.Target.Dev
		disk = libvirtxml.DomainDisk{Device: "disk", Driver: disk.Driver, Source: disk.Source, BackingStore: disk.BackingStore, Encryption: disk.Encryption, Auth: disk.Auth}
		if disk.Serial, disk.Target = serial, (&libvirtxml.DomainDiskTarget{Bus: "virtio"}); disk.Driver != nil {
			disk.Driver = &libvirtxml.DomainDiskDriver{Name: disk.Driver.Name, Type: disk.Driver.Type, ErrorPolicy: "enospace"}
		}
		r.Broken = append(r.Broken, disk)
	}
	m.SettingsContent, err = protocol.EncodeSettings(protocol.Settings{InstanceID: m.Record.InstanceID(), Hash: m.Record.SettingsHash(), Hostname: m.Hostname})
	return r, err
}

// Plugs returns the broken disks, each with a place in the running rescuer.
func (r *Rescuer) Plugs(live *libvirtxml.Domain) (disks []libvirtxml.DomainDisk) {
	running, free := clone(live), freeSlots(live)
	for i, disk := range r.Broken {
		if disk = withFreeTarget(disk, running); i < len(free) {
			disk.Address = free[i]
		}
		disks, running.Devices.Disks = append(disks, disk), append(running.Devices.Disks, disk)
	}
	return disks
}

// Migrated returns the definition that a running machine has on its way to where m is laid out.
func (m *Machine) Migrated(running *libvirtxml.Domain) *libvirtxml.Domain {
	moved := clone(running)
	for i, disk := range moved.Devices.Disks {
		var path string
		if at := slices.IndexFunc(m.Arrival.Disks, func(d PortraitDisk) bool { return d.Target == disk.Target.Dev }); at >= 0 {
			path = m.VolumeFor(m.Arrival.Disks[at]).Path()
			moved.Devices.Disks[i].Driver.Type = FormatQCOW2
		} else if there := matchingDisk(m.Domain, disk); there != nil && managed(disk.Alias) {
			path = DiskPath(*there)
		} else {
			if disk.Device == "cdrom" { // it is ejected
				moved.Devices.Disks[i].Source, moved.Devices.Disks[i].BackingStore = nil, nil
			}
			continue
		}
		moved.Devices.Disks[i].Source, moved.Devices.Disks[i].BackingStore = fileDisk(path, "", "", "").Source, nil
	}
	for _, serial := range moved.Devices.Serials {
		if serial.Log != nil && m.Console.Pool.Path != "" {
			serial.Log.File = m.Console.Path()
		}
	}
	for _, console := range moved.Devices.Consoles {
		if console.Log != nil && m.Console.Pool.Path != "" {
			console.Log.File = m.Console.Path()
		}
	}
	if m.Record.Build.Kind != KindAdopted {
		moved.SysInfo = m.Domain.SysInfo
		for i, nic := range moved.Devices.Interfaces {
			for _, there := range m.Domain.Devices.Interfaces {
				if nic.MAC.Address == there.MAC.Address {
					moved.Devices.Interfaces[i].Source, moved.Devices.Interfaces[i].FilterRef = there.Source, there.FilterRef
				}
			}
		}
	}
	SetRecord(moved, m.Record)
	return moved
}
