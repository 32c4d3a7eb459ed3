package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

const (
	rootAlias       = aliasPrefix + "root"
	dataAliasPrefix = aliasPrefix + "disk-"
	// installerAlias is the CD-ROM with the discovery ISO.
	installerAlias = aliasPrefix + "installer"
)

func alias(name string) *libvirtxml.DomainAlias { return &libvirtxml.DomainAlias{Name: name} }

func aliasName(alias *libvirtxml.DomainAlias) string {
	if alias == nil {
		return ""
	}
	return alias.Name
}

func managed(alias *libvirtxml.DomainAlias) bool {
	return strings.HasPrefix(aliasName(alias), aliasPrefix)
}

func (m *Machine) devices(facts Facts) (*libvirtxml.DomainDeviceList, error) {
	arm := m.Record.Build.Arch == spec.ARM64
	devices := &libvirtxml.DomainDeviceList{
		Disks:      m.disks(),
		Interfaces: interfaces(m.Record.NICs),
		Hostdevs:   hostDevices(m.Spec),
		MemBalloon: &libvirtxml.DomainMemBalloon{Model: "virtio"},
		RNGs: []libvirtxml.DomainRNG{{Model: "virtio", Backend: &libvirtxml.DomainRNGBackend{
			Random: &libvirtxml.DomainRNGBackendRandom{Device: "/dev/urandom"},
		}}},
	}
	addConsoles(devices, &libvirtxml.DomainChardevLog{File: m.Console.Path(), Append: "off"}, m.Record.Build.Agent)
	ensureSCSI(devices)
	for _, mount := range m.Spec.Mounts {
		devices.Filesystems = append(devices.Filesystems, libvirtxml.DomainFilesystem{
			ReadOnly:   map[bool]*libvirtxml.DomainFilesystemReadOnly{true: {}}[mount.ReadOnly],
			AccessMode: "passthrough",
			Driver:     &libvirtxml.DomainFilesystemDriver{Type: "virtiofs"},
			Source:     &libvirtxml.DomainFilesystemSource{Mount: &libvirtxml.DomainFilesystemSourceMount{Dir: mount.Source}},
			Target:     &libvirtxml.DomainFilesystemTarget{Dir: mountTag(mount)},
			Alias:      alias(aliasPrefix + mountTag(mount)),
		})
	}
	if m.Spec.TPM {
		model := map[bool]string{false: "tpm-crb", true: "tpm-tis"}[arm]
		devices.TPMs = []libvirtxml.DomainTPM{{Model: model, Backend: &libvirtxml.DomainTPMBackend{
			Emulator: &libvirtxml.DomainTPMBackendEmulator{Version: "2.0"},
		}}}
	}
	if err := addDisplay(devices, m.Spec.Graphics, arm, facts); err != nil {
		return nil, err
	}
	usb := libvirtxml.DomainController{Type: "usb", Model: "none"} // probing one costs boot time
	if len(m.Spec.USB) > 0 || m.Spec.Graphics != nil || m.Spec.DomainXML != "" {
		usb.Model = "qemu-xhci"
	}
	devices.Controllers = append(devices.Controllers, usb)
	if !arm && m.Spec.DomainXML == "" { // that may name addresses of its own
		putOnRootBus(devices, m.Record.Build.Agent)
	}
	return devices, nil
}

func (m *Machine) disks() []libvirtxml.DomainDisk {
	built := m.Record.Build
	var disks []libvirtxml.DomainDisk
	add := func(disk libvirtxml.DomainDisk) {
		disk.Target.Dev = freeTarget(disks, disk.Target.Bus)
		disks = append(disks, disk)
	}
	root := attached(writableDisk(m.Root.Path(), cmp.Or(m.Spec.RootDisk.Serial, protocol.SerialRoot), rootAlias), m.Spec.RootDisk.Attachment)
	root.Boot = &libvirtxml.DomainDeviceBoot{Order: 1}
	add(root)
	for _, volume := range m.Data {
		add(attached(writableDisk(volume.Path(), m.serialOf(volume), dataAliasPrefix+volume.Name.Disk), m.DiskSpec(volume).Attachment))
	}
	if traitsOf[built.Kind].seedIsDisk {
		add(readOnlyDisk(m.Seed.Path(), protocol.SerialSeed))
	}
	if built.Agent {
		add(readOnlyDisk(built.Tools, protocol.SerialTools))
		add(readOnlyDisk(m.Settings.Path(), protocol.SerialSettings))
	}
	for _, extra := range m.Extras {
		disk := writableDisk(extra.Path(), extra.Serial, "")
		disk.Alias = nil
		add(disk)
	}
	if built.Kind.Installs() && (built.Image.Path != "" || m.awaitsISO) {
		// The firmware passes over the blank disk, and boots it once it is installed.
		installer := cdrom(built.Image.Path, installerAlias, built.Arch)
		installer.Boot = &libvirtxml.DomainDeviceBoot{Order: 2}
		add(installer)
	}
	if m.Record.BMC != nil {
		add(WithMedia(cdrom("", mediaAlias, built.Arch), ""))
	}
	return disks
}

func cdrom(path, aliasName string, arch spec.Arch) libvirtxml.DomainDisk {
	drive := readOnlyDisk(path, "")
	drive.Device, drive.Alias = "cdrom", alias(aliasName)
	drive.Target.Bus = string(map[spec.Arch]spec.Bus{spec.AMD64: spec.BusSATA, spec.ARM64: spec.BusSCSI}[arch])
	return drive
}

func attached(disk libvirtxml.DomainDisk, as spec.Attachment) libvirtxml.DomainDisk {
	disk.Target.Bus, disk.WWN = string(cmp.Or(as.Bus, spec.BusVirtio)), as.WWN
	return disk
}

// fileDisk names a file and not a volume, whose backing chain AppArmor would miss.
func fileDisk(path, format, serial, aliasName string) libvirtxml.DomainDisk {
	return libvirtxml.DomainDisk{
		Device: "disk",
		Driver: &libvirtxml.DomainDiskDriver{Name: "qemu", Type: format},
		Source: &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: path}},
		Target: &libvirtxml.DomainDiskTarget{Bus: "virtio"},
		Serial: serial,
		Alias:  alias(aliasName),
	}
}

// writableDisk pauses the guest when the host's disk is full, so that nothing is lost.
func writableDisk(path, serial, aliasName string) libvirtxml.DomainDisk {
	disk := fileDisk(path, FormatQCOW2, serial, aliasName)
	disk.Driver.Discard, disk.Driver.ErrorPolicy = "unmap", "enospace"
	return disk
}

func readOnlyDisk(path, serial string) libvirtxml.DomainDisk {
	disk := fileDisk(path, FormatRaw, serial, aliasPrefix+strings.TrimPrefix(serial, "vs-"))
	disk.ReadOnly = &libvirtxml.DomainDiskReadOnly{}
	return disk
}

// freeTarget returns the first of vda…vdz, vdaa… that no disk has.
func freeTarget(disks []libvirtxml.DomainDisk, bus string) string {
	prefix := "sd"
	if bus == "virtio" {
		prefix = "vd"
	}
	for index := 0; ; index++ {
		suffix := ""
		for rest := index; rest >= 0; rest = rest/26 - 1 {
			suffix = string(rune('a'+rest%26)) + suffix
		}
		name := prefix + suffix
		if bus == string(spec.BusNVMe) { // the serial is the controller's, so each disk gets one
			name = fmt.Sprintf("nvme%dn1", index)
		}
		if !slices.ContainsFunc(disks, func(d libvirtxml.DomainDisk) bool { return d.Target != nil && d.Target.Dev == name }) {
			return name
		}
	}
}

func interfaces(nics []NIC) []libvirtxml.DomainInterface {
	var result []libvirtxml.DomainInterface
	for i, nic := range nics {
		device := libvirtxml.DomainInterface{
			MAC:    &libvirtxml.DomainInterfaceMAC{Address: nic.MAC},
			Source: &libvirtxml.DomainInterfaceSource{Network: &libvirtxml.DomainInterfaceSourceNetwork{Network: nic.Network}},
			Model:  &libvirtxml.DomainInterfaceModel{Type: "virtio"},
			// The ROM is a package that a host may lack, so only a NIC that boots has it.
			ROM:   &libvirtxml.DomainROM{Enabled: "no"},
			Alias: alias(fmt.Sprintf("%snic-%d", aliasPrefix, i)),
		}
		if nic.Bridge != "" {
			device.Source = &libvirtxml.DomainInterfaceSource{Bridge: &libvirtxml.DomainInterfaceSourceBridge{Bridge: nic.Bridge}}
		}
		// A port with a lower MTU would lower the whole bridge's.
		if nic.MTU > 1500 || nic.LinkMTU != 0 {
			device.MTU = &libvirtxml.DomainInterfaceMTU{Size: uint(cmp.Or(nic.LinkMTU, nic.MTU))}
		}
		result = append(result, device)
	}
	return result
}

// addConsoles gives the agent the second virtio console: systemd runs a getty on the first.
func addConsoles(devices *libvirtxml.DomainDeviceList, log *libvirtxml.DomainChardevLog, agent bool) {
	pty := func() *libvirtxml.DomainChardevSource {
		return &libvirtxml.DomainChardevSource{Pty: &libvirtxml.DomainChardevSourcePty{}}
	}
	devices.Serials = []libvirtxml.DomainSerial{{Source: pty(), Log: log}}
	devices.Consoles = []libvirtxml.DomainConsole{{Source: pty(), Log: log, Target: &libvirtxml.DomainConsoleTarget{Type: "serial"}}}
	if agent {
		devices.Consoles = append(devices.Consoles,
			libvirtxml.DomainConsole{Source: pty(), Target: &libvirtxml.DomainConsoleTarget{Type: "virtio"}},
			libvirtxml.DomainConsole{Source: pty(), Target: &libvirtxml.DomainConsoleTarget{Type: "virtio"}, Alias: alias(AgentConsole)})
	}
}

func hostDevices(workspace *spec.Workspace) []libvirtxml.DomainHostdev {
	var devices []libvirtxml.DomainHostdev
	for i, pci := range workspace.PCI {
		devices = append(devices, libvirtxml.DomainHostdev{
			Managed: "yes", Alias: alias(fmt.Sprintf("%spci-%d", aliasPrefix, i)),
			SubsysPCI: &libvirtxml.DomainHostdevSubsysPCI{Source: &libvirtxml.DomainHostdevSubsysPCISource{
				Address: &libvirtxml.DomainAddressPCI{Domain: &pci.Domain, Bus: &pci.Bus, Slot: &pci.Slot, Function: &pci.Function},
			}},
		})
	}
	for i, usb := range workspace.USB {
		devices = append(devices, libvirtxml.DomainHostdev{
			Managed: "yes", Alias: alias(fmt.Sprintf("%susb-%d", aliasPrefix, i)),
			SubsysUSB: &libvirtxml.DomainHostdevSubsysUSB{Source: &libvirtxml.DomainHostdevSubsysUSBSource{
				Vendor:  &libvirtxml.DomainHostDevProductVendorID{ID: fmt.Sprintf("0x%04x", usb.Vendor)},
				Product: &libvirtxml.DomainHostDevProductVendorID{ID: fmt.Sprintf("0x%04x", usb.Product)},
			}},
		})
	}
	return devices
}

func addDisplay(devices *libvirtxml.DomainDeviceList, graphics *spec.Graphics, arm bool, facts Facts) (err error) {
	if graphics == nil {
		return nil
	}
	var password string
	if graphics.Password != nil {
		if password, err = facts.Resolve(*graphics.Password); err != nil {
			return fmt.Errorf("graphics.password: %w", err)
		}
		if password == "" || graphics.Type == "vnc" && len(password) > 8 {
			return fmt.Errorf("graphics.password must not be empty, and VNC takes 8 characters at most")
		}
	}
	autoPort := map[bool]string{true: "yes", false: "no"}[graphics.Port == 0]
	display := libvirtxml.DomainGraphic{VNC: &libvirtxml.DomainGraphicVNC{Port: graphics.Port, AutoPort: autoPort, Listen: graphics.Listen.String(), Passwd: password}}
	if graphics.Type == "spice" {
		display = libvirtxml.DomainGraphic{Spice: &libvirtxml.DomainGraphicSpice{Port: graphics.Port, AutoPort: autoPort, Listen: graphics.Listen.String(), Passwd: password}}
	}
	devices.Graphics = []libvirtxml.DomainGraphic{display}
	devices.Inputs = []libvirtxml.DomainInput{{Type: "tablet", Bus: "usb"}}
	if arm {
		devices.Inputs = append(devices.Inputs, libvirtxml.DomainInput{Type: "keyboard", Bus: "usb"})
	}
	return nil
}
