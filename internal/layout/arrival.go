package layout

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// Arrival is a machine that comes with its disks: from an archive, another host or another workspace.
type Arrival struct {
	*Portrait
	// As is the name that it gets.
	As string
	// Copy says that it gets an identity and addresses of its own.
	Copy bool
}

// Extra is a disk that is attached as if by hand, and kept.
type Extra struct {
	Volume
	Serial string
}

// Of is false of a nil Arrival.
func (a *Arrival) Of(machine string) bool { return a != nil && a.As == machine }

// Addresses is a record with those that the machine keeps, if they are to be had on the project's networks.
func (a *Arrival) Addresses(project string, origin Origin) Record {
	record := Record{Name: a.As, Origin: origin}
	for _, nic := range a.NICs {
		if !a.Copy {
			record.NICs = append(record.NICs, NIC{MAC: nic.MAC, Network: cmp.Or(nic.Network, OwnNetworkName(project, nic.Joins)), IP: nic.IP, IP6: nic.IPv6.Addr()})
		}
	}
	return record
}

func (a *Arrival) formerSubnet6(network string) netip.Prefix {
	if at := slices.IndexFunc(a.NICs, func(nic PortraitNIC) bool { return nic.Joins == network && nic.IPv6.IsValid() }); at >= 0 && !a.Copy {
		return a.NICs[at].IPv6.Masked()
	}
	return netip.Prefix{}
}

func (a *Arrival) formerSubnet(network string) netip.Prefix {
	if at := slices.IndexFunc(a.NICs, func(nic PortraitNIC) bool { return nic.Network == "" && nic.Joins == network && nic.Subnet.IsValid() }); at >= 0 && !a.Copy {
		if subnet := a.NICs[at].Subnet.Masked(); subnet.Addr().Is4() && subnet.Bits() >= 16 && subnet.Bits() <= 30 {
			return subnet
		}
	}
	return netip.Prefix{}
}

func (a *Arrival) identity() *Identity {
	var identity Identity
	if !a.Copy {
		identity = Identity{UUID: a.Identity.UUID, InstanceID: a.Identity.InstanceID, SeedID: a.Identity.SeedID, Hostnames: a.Identity.Hostnames}
		if a.As != a.Name {
			identity.Hostnames = append(slices.Clone(identity.Hostnames), a.Name)
		}
	}
	for _, disk := range a.Disks {
		if disk.Use == UseData && disk.Serial != disk.Name && disk.Serial != "" {
			identity.Serials = append(identity.Serials, DiskSerial{disk.Name, disk.Serial})
		}
	}
	return &identity
}

// unknownHash stands for what went into the first boot of a machine that has arrived. The next `up` takes the manifest's word for it.
const unknownHash = "unknown:"

func (a *Arrival) built(planned Built) Built {
	planned.Arch, planned.Firmware, planned.SecureBoot = a.Arch, a.Firmware, a.SecureBoot
	planned.Image, planned.Base = Image{Source: a.Image}, ""
	for i := range planned.FirstBoot {
		planned.FirstBoot[i].Value = unknownHash
	}
	return planned
}

func (a *Arrival) bootMode() BootMode {
	switch {
	case a.SecureBoot:
		return BootSecure
	case a.Firmware == spec.UEFI:
		return BootUEFI
	}
	return BootBIOS
}

// tookNICs reports that the guest was set up for the NICs with that hash.
func (b Built) tookNICs(hash Hash, wanted, recorded []NIC) bool {
	return slices.Contains(b.FirstBoot, hash) ||
		slices.Contains(b.FirstBoot, Hash{fieldNICs, unknownHash}) && slices.EqualFunc(wanted, recorded, func(a, b NIC) bool { return a.firstMAC() == b.firstMAC() })
}

// Settles reports that want knows what went into a first boot, where b does not.
func (b Built) Settles(want Built) bool {
	return slices.ContainsFunc(b.FirstBoot, func(hash Hash) bool { return hash.Value == unknownHash && !slices.Contains(want.FirstBoot, hash) })
}

func (a *Arrival) root() PortraitDisk {
	return a.Disks[slices.IndexFunc(a.Disks, func(d PortraitDisk) bool { return d.Use == UseRoot })]
}

func (a *Arrival) rootSize() uint64 { return DiskSize(a.root().Size) }

func (a *Arrival) extras(record Record) (extras []Extra) {
	for _, disk := range a.Disks {
		if disk.Use == UseExtra {
			volume := record.Volume(RoleData, a.extraName(disk), FormatQCOW2)
			volume.Size, volume.Keep = DiskSize(disk.Size), true
			extras = append(extras, Extra{volume, disk.Serial})
		}
	}
	return extras
}

func (a *Arrival) extraName(extra PortraitDisk) string {
	if slices.ContainsFunc(a.Disks, func(d PortraitDisk) bool { return d.Use == UseData && d.Name == extra.Name }) {
		return extra.Label()
	}
	return extra.Name
}

// Disks lists the volumes that hold the machine's data. The root is first, unless it is adopted.
func (m *Machine) Disks() (volumes []Volume) {
	if m.Record.Build.Kind != KindAdopted {
		volumes = append(volumes, m.Root)
	}
	volumes = append(volumes, m.Data...)
	for _, extra := range m.Extras {
		volumes = append(volumes, extra.Volume)
	}
	return volumes
}

// VolumeFor is where one of its Arrival's disks goes.
func (m *Machine) VolumeFor(disk PortraitDisk) Volume {
	name := disk.Name
	if disk.Use == UseExtra {
		name = m.Arrival.extraName(disk)
	}
	volumes := m.Disks()
	return volumes[slices.IndexFunc(volumes, func(v Volume) bool { return v.Name.Disk == name })]
}

func (a *Arrival) adoptedNICs(project string) (nics []NIC) {
	for i, nic := range a.NICs {
		if a.Copy {
			nic.MAC = derivedMAC(project, a.As, strconv.Itoa(i))
		}
		nics = append(nics, NIC{MAC: nic.MAC, Network: nic.Network, Bridge: nic.Bridge})
	}
	return nics
}

// transplant builds an adopted machine's definition from the hardware that its guest knows.
// It copies nothing that could name a file, a device or a port of the host.
func (a *Arrival) transplant(m *Machine, facts Facts) *libvirtxml.Domain {
	old := clone(a.Definition)
	theirs := cmp.Or(old.Devices, new(libvirtxml.DomainDeviceList))
	domain := &libvirtxml.Domain{
		Name: DomainName(m.Record.Project, m.Record.Name), UUID: m.Record.UUID(), Type: TypeKVM, Title: old.Title, Description: old.Description,
		Memory: &libvirtxml.DomainMemory{Value: uint(a.Memory >> 10), Unit: "KiB"}, VCPU: &libvirtxml.DomainVCPU{Value: a.CPUs},
		CPU: old.CPU, Features: cmp.Or(old.Features, new(libvirtxml.DomainFeatureList)), Clock: old.Clock, PM: old.PM, GenID: old.GenID,
		Devices: &libvirtxml.DomainDeviceList{Controllers: theirs.Controllers, Sounds: theirs.Sounds, MemBalloon: theirs.MemBalloon, Hubs: theirs.Hubs},
	}
	if kvm := facts.KVM && a.Arch == facts.Arch; old.Type != TypeKVM {
		domain.Type = TypeEmulated
	} else if !kvm {
		domain.Type, domain.CPU = processor(false, a.Arch)
	}
	if a.Copy {
		domain.GenID = nil
	}
	setFirmware(domain, m.Record.Build)
	if domain.OS.BIOS = nil; old.OS != nil && old.OS.Type != nil {
		domain.OS.Type.Machine, domain.OS.BootDevices, domain.OS.BootMenu = machineFamily(old.OS.Type.Machine, a.Arch), old.OS.BootDevices, old.OS.BootMenu
	}
	for _, disk := range a.Disks {
		device := writableDisk(m.VolumeFor(disk).Path(), disk.Serial, "")
		device.Alias, device.Target.Dev = nil, disk.Name
		if at := slices.IndexFunc(theirs.Disks, func(d libvirtxml.DomainDisk) bool { return d.Target != nil && d.Target.Dev == disk.Target }); at >= 0 {
			was := theirs.Disks[at]
			device.Target, device.Address, device.Boot, device.WWN, device.BlockIO = was.Target, was.Address, was.Boot, was.WWN, was.BlockIO
		}
		domain.Devices.Disks = append(domain.Devices.Disks, device)
	}
	for i, device := range interfaces(m.Record.NICs) {
		device.Alias = nil
		for _, was := range theirs.Interfaces {
			if was.MAC != nil && was.MAC.Address == a.NICs[i].MAC {
				device.Model, device.Address = was.Model, was.Address
			}
		}
		domain.Devices.Interfaces = append(domain.Devices.Interfaces, device)
	}
	transplantPeripherals(domain.Devices, theirs)
	return domain
}

// machineFamily leaves the version to the host, whose QEMU may be older.
func machineFamily(machine string, arch spec.Arch) string {
	_, usual := Platform(arch)
	if usual == "q35" && !strings.Contains(machine, usual) {
		return "pc"
	}
	return usual
}

func transplantPeripherals(ours, theirs *libvirtxml.DomainDeviceList) {
	addConsoles(ours, nil, false)
	for i := range ours.Controllers {
		ours.Controllers[i].Driver = nil // it may name a thread that is not carried
	}
	for i := range ours.Sounds {
		ours.Sounds[i].Audio = nil
	}
	for _, video := range theirs.Videos {
		ours.Videos = append(ours.Videos, libvirtxml.DomainVideo{Model: libvirtxml.DomainVideoModel{Type: video.Model.Type}, Address: video.Address})
	}
	for _, input := range theirs.Inputs {
		if slices.Contains([]string{"tablet", "mouse", "keyboard"}, input.Type) {
			ours.Inputs = append(ours.Inputs, libvirtxml.DomainInput{Type: input.Type, Bus: input.Bus})
		}
	}
	for _, rng := range theirs.RNGs {
		ours.RNGs = append(ours.RNGs, libvirtxml.DomainRNG{Model: rng.Model, Address: rng.Address, Backend: &libvirtxml.DomainRNGBackend{
			Random: &libvirtxml.DomainRNGBackendRandom{Device: "/dev/urandom"},
		}})
	}
	for _, channel := range theirs.Channels {
		if channel.Source != nil && channel.Source.UNIX != nil && channel.Target != nil && channel.Target.VirtIO != nil {
			ours.Channels = append(ours.Channels, libvirtxml.DomainChannel{
				Source: &libvirtxml.DomainChardevSource{UNIX: new(libvirtxml.DomainChardevSourceUNIX)}, Target: channel.Target,
			})
		}
	}
	for _, tpm := range theirs.TPMs {
		if isEmulated(tpm) {
			ours.TPMs = append(ours.TPMs, libvirtxml.DomainTPM{Model: tpm.Model, Backend: &libvirtxml.DomainTPMBackend{
				Emulator: &libvirtxml.DomainTPMBackendEmulator{Version: tpm.Backend.Emulator.Version},
			}})
		}
	}
	if len(theirs.Graphics) > 0 {
		vnc := &libvirtxml.DomainGraphicVNC{AutoPort: "yes", Listen: "127.0.0.1"}
		if was := theirs.Graphics[0].VNC; was != nil {
			vnc.Passwd = was.Passwd
		}
		ours.Graphics = []libvirtxml.DomainGraphic{{VNC: vnc}}
	}
}
