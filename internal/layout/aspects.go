package layout

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// aspect is a part of a domain that the manifest decides. libvirt fills in
// much that nobody asked for, so domains are compared by these descriptions.
type aspect struct {
	field    string
	describe func(ownedDomain) string
	// adopt copies the aspect, and leaves what was added by hand.
	adopt func(into, from *libvirtxml.Domain)
}

// ownedDomain is a domain with its record, which is costly to read.
type ownedDomain struct {
	*libvirtxml.Domain
	record Record
}

func withRecord(domain *libvirtxml.Domain) ownedDomain { return ownedDomain{domain, recordIn(domain)} }

var aspects = []aspect{
	{"cpus", describeCPUs, func(into, from *libvirtxml.Domain) {
		into.VCPU, into.VCPUs = from.VCPU, from.VCPUs
		if into.CPU != nil {
			into.CPU.Topology = from.CPU.Topology
		}
	}},
	{"memory", describeMemory, func(into, from *libvirtxml.Domain) { into.Memory, into.CurrentMemory = from.Memory, from.CurrentMemory }},
	{"accel", describeAccel, func(into, from *libvirtxml.Domain) { into.Type, into.CPU = from.Type, from.CPU }},
	{"nics", describeNICs, adoptNICs},
	{FieldEgress, describeEgress, adoptNICs},
	{"ip", describeAddresses, adoptNothing},
	{"mtu", describeLinkMTUs, adoptNICs},
	{"boot", describeBoot, adoptNothing}, // Patch sees to the order last of all
	{FieldISO, describeISO, adoptISO},
	{"mounts", describeMounts, func(into, from *libvirtxml.Domain) {
		into.MemoryBacking = cmp.Or(from.MemoryBacking, into.MemoryBacking)
		swapManaged(&into.Devices.Filesystems, from.Devices.Filesystems, func(f libvirtxml.DomainFilesystem) bool { return managed(f.Alias) })
	}},
	{"pci and usb", describeHostDevices, func(into, from *libvirtxml.Domain) {
		swapManaged(&into.Devices.Hostdevs, from.Devices.Hostdevs, func(h libvirtxml.DomainHostdev) bool { return managed(h.Alias) })
		adoptUSB(into, from)
	}},
	{"tpm", func(d ownedDomain) string { return strconv.FormatBool(len(d.Devices.TPMs) > 0) },
		func(into, from *libvirtxml.Domain) { into.Devices.TPMs = from.Devices.TPMs }},
	{"video", describeVideo, func(into, _ *libvirtxml.Domain) { ensureVideo(into) }},
	{"graphics", describeGraphics, adoptGraphics},
	{"graphics.password", func(d ownedDomain) string { return hidden + displayPassword(d.Domain) }, adoptGraphics},
	{"consoles", describeConsoles, func(into, from *libvirtxml.Domain) {
		into.Devices.Serials, into.Devices.Consoles = from.Devices.Serials, from.Devices.Consoles
	}},
	{"domain_xml", func(d ownedDomain) string { return hidden + d.record.DomainXML }, adoptEverything},
}

// hidden starts a description that is compared and never shown.
const hidden = "\x00"

func recordIn(domain *libvirtxml.Domain) Record {
	if record, _ := RecordOf(domain); record != nil {
		return *record
	}
	return Record{}
}

// adoptNothing is for what lives in the record alone.
func adoptNothing(_, _ *libvirtxml.Domain) {}

func swapManaged[T libvirtxml.DomainFilesystem | libvirtxml.DomainHostdev | libvirtxml.DomainInterface](into *[]T, from []T, isManaged func(T) bool) {
	ours := slices.DeleteFunc(slices.Clone(from), func(device T) bool { return !isManaged(device) })
	*into = slices.Concat(ours, slices.DeleteFunc(*into, isManaged))
}

func describeCPUs(d ownedDomain) string {
	if d.VCPU == nil {
		return "1"
	}
	if d.VCPU.Current != 0 && d.VCPU.Current != d.VCPU.Value {
		return fmt.Sprintf("%d of %d", d.VCPU.Current, d.VCPU.Value)
	}
	return fmt.Sprint(d.VCPU.Value)
}

// MemoryOf is the most memory that a domain can use.
func MemoryOf(d *libvirtxml.Domain) spec.Size {
	if d.Memory == nil {
		return 0
	}
	return memorySize(d.Memory.Value, d.Memory.Unit)
}

func memorySize(value uint, unit string) spec.Size {
	unit = strings.ToLower(cmp.Or(unit, "k"))
	size, base := uint64(value), uint64(1024)
	if len(unit) == 2 {
		base = 1000
	}
	for range strings.IndexByte("bkmgtpe", unit[0]) {
		size *= base
	}
	return spec.Size(roundUp(size, 1<<20))
}

func describeMemory(d ownedDomain) string {
	if d.CurrentMemory != nil {
		if current := memorySize(d.CurrentMemory.Value, d.CurrentMemory.Unit); current != MemoryOf(d.Domain) {
			return fmt.Sprintf("%s of %s", current, MemoryOf(d.Domain))
		}
	}
	return MemoryOf(d.Domain).String()
}

func describeAccel(d ownedDomain) string {
	if d.Type != TypeKVM {
		return string(spec.AccelTCG)
	}
	if d.CPU == nil || d.CPU.Mode != "host-passthrough" {
		return "kvm without host-passthrough"
	}
	return string(spec.AccelKVM)
}

// NetworkOf is the libvirt network that an interface is on, if any.
func NetworkOf(nic libvirtxml.DomainInterface) string {
	switch source := nic.Source; {
	case source == nil:
	case source.Network != nil:
		return unparked(source.Network.Network)
	}
	return ""
}

func describeNIC(nic libvirtxml.DomainInterface) string {
	text := "a NIC"
	if nic.MAC != nil {
		text = nic.MAC.Address
	}
	if network := NetworkOf(nic); network != "" {
		text += " on " + network
	} else if nic.Source != nil && nic.Source.Bridge != nil {
		text += " on bridge " + nic.Source.Bridge.Bridge
	}
	if nic.Link != nil && nic.Link.State == "down" {
		text += " (link down)"
	}
	return text
}

// ourNICs finds NICs by MAC as well, since one that was detached and attached by hand has no alias.
func ourNICs(record Record) func(libvirtxml.DomainInterface) bool {
	return func(device libvirtxml.DomainInterface) bool {
		return managed(device.Alias) || device.MAC != nil && slices.ContainsFunc(record.NICs, func(nic NIC) bool { return nic.MAC == device.MAC.Address })
	}
}

func describeNICs(d ownedDomain) string {
	record := d.record
	isOurs := ourNICs(record)
	var nics []string
	for _, nic := range d.Devices.Interfaces {
		if !isOurs(nic) {
			continue
		}
		// A running domain shows a network that only names a host bridge as that bridge.
		at := slices.IndexFunc(record.NICs, func(n NIC) bool { return nic.MAC != nil && n.MAC == nic.MAC.Address })
		if d.ID != nil && at >= 0 && record.NICs[at].Network != "" && NetworkOf(nic) == "" {
			nic.Source = interfaces(record.NICs)[at].Source
		}
		nics = append(nics, describeNIC(nic))
	}
	slices.Sort(nics)
	return strings.Join(nics, ", ")
}

// adoptNICs keeps each NIC in its slot, which its name in the guest comes from.
func adoptNICs(into, from *libvirtxml.Domain) {
	wanted := slices.Clone(from.Devices.Interfaces)
	for i, nic := range wanted {
		for _, old := range into.Devices.Interfaces {
			if managed(nic.Alias) && aliasName(old.Alias) == aliasName(nic.Alias) {
				wanted[i].Address = old.Address
			}
		}
	}
	swapManaged(&into.Devices.Interfaces, wanted, ourNICs(recordIn(from)))
}

func describeAddresses(d ownedDomain) string { return strings.Join(d.record.Addresses(), ", ") }

// describeLinkMTUs goes by the record, since a running domain also shows the MTU of somebody else's network.
func describeLinkMTUs(d ownedDomain) string {
	var sizes []string
	for i, nic := range d.record.NICs {
		if nic.LinkMTU != 0 {
			sizes = append(sizes, fmt.Sprintf("%d on NIC %d", nic.LinkMTU, i))
		}
	}
	return strings.Join(sizes, ", ")
}

// FieldISO is the field of a Change to a worker's discovery ISO.
const FieldISO = "discovery_iso"

func describeISO(d ownedDomain) string {
	built := d.record.Build
	if shared, stored := ParseSharedName(built.Image.Path); stored && built.Kind.Installs() {
		return fmt.Sprintf("%s (%.8s)", built.Image.Source, shared.Key)
	}
	return map[bool]string{true: strings.TrimSuffix(built.Image.Source+" ("+path.Base(built.Image.Path)+")", " (.)")}[built.Kind.Installs()]
}

func adoptISO(into, from *libvirtxml.Domain) {
	if drive, wanted := diskByAlias(into, installerAlias), diskByAlias(from, installerAlias); drive != nil && wanted != nil {
		drive.Source, drive.BackingStore = wanted.Source, nil
	}
}

func describeMounts(d ownedDomain) string {
	var mounts []string
	for _, mount := range d.Devices.Filesystems {
		if managed(mount.Alias) && mount.Source != nil && mount.Source.Mount != nil && mount.Target != nil {
			mounts = append(mounts, fmt.Sprintf("%s (%s)", mount.Source.Mount.Dir, mount.Target.Dir)+map[bool]string{true: " read-only"}[mount.ReadOnly != nil])
		}
	}
	return strings.Join(mounts, ", ")
}

func describeHostDevices(d ownedDomain) string {
	number := func(n *uint) uint { return *cmp.Or(n, new(uint)) }
	var devices []string
	for _, device := range d.Devices.Hostdevs {
		switch pci, usb := device.SubsysPCI, device.SubsysUSB; {
		case !managed(device.Alias):
		case pci != nil && pci.Source != nil && pci.Source.Address != nil:
			a := pci.Source.Address
			devices = append(devices, fmt.Sprintf("%04x:%02x:%02x.%x", number(a.Domain), number(a.Bus), number(a.Slot), number(a.Function)))
		case usb != nil && usb.Source != nil && usb.Source.Vendor != nil && usb.Source.Product != nil:
			devices = append(devices, strings.ReplaceAll(usb.Source.Vendor.ID+":"+usb.Source.Product.ID, "0x", ""))
		}
	}
	return strings.Join(devices, ", ")
}

// adoptUSB adds a USB controller where one is now needed. It removes none: other devices may use it.
func adoptUSB(into, from *libvirtxml.Domain) {
	absent := func(c libvirtxml.DomainController) bool { return c.Type == "usb" && c.Model == "none" }
	if at := slices.IndexFunc(into.Devices.Controllers, absent); at >= 0 && !slices.ContainsFunc(from.Devices.Controllers, absent) {
		into.Devices.Controllers[at] = libvirtxml.DomainController{Type: "usb", Model: "qemu-xhci"}
	}
}

func describeGraphics(d ownedDomain) string {
	var displays []string
	add := func(kind, listen, autoPort string, port int) {
		text := kind + " on " + cmp.Or(listen, "127.0.0.1")
		if autoPort != "yes" && port > 0 {
			text += fmt.Sprintf(" port %d", port)
		}
		displays = append(displays, text)
	}
	for _, display := range d.Devices.Graphics {
		if vnc := display.VNC; vnc != nil {
			add("vnc", vnc.Listen, vnc.AutoPort, vnc.Port)
		} else if spice := display.Spice; spice != nil {
			add("spice", spice.Listen, spice.AutoPort, spice.Port)
		}
	}
	return strings.Join(displays, ", ")
}

func displayPassword(d *libvirtxml.Domain) (password string) {
	for _, display := range d.Devices.Graphics {
		if display.VNC != nil {
			password += display.VNC.Passwd
		} else if display.Spice != nil {
			password += display.Spice.Passwd
		}
	}
	return password
}

func adoptGraphics(into, from *libvirtxml.Domain) {
	into.Devices.Graphics = from.Devices.Graphics
	into.Devices.Inputs, into.Devices.Audios = from.Devices.Inputs, from.Devices.Audios
	adoptUSB(into, from)
}

func describeConsoles(d ownedDomain) string {
	var consoles []string
	if log := ConsoleLogOf(d.Domain); log != "" {
		consoles = append(consoles, "serial port logged in "+path.Dir(log))
	}
	if slices.ContainsFunc(d.Devices.Consoles, func(c libvirtxml.DomainConsole) bool { return aliasName(c.Alias) == AgentConsole }) {
		consoles = append(consoles, "agent")
	}
	return strings.Join(consoles, ", ")
}

// adoptEverything starts from the generated definition, since what an earlier
// `domain_xml:` added cannot be told from the rest. What the guest's data
// depends on stays.
func adoptEverything(into, from *libvirtxml.Domain) {
	old := *into
	*into = *clone(from)
	into.Name, into.Metadata = old.Name, old.Metadata
	into.OS.Type, into.OS.Loader, into.OS.NVRam, into.OS.VarStore = old.OS.Type, old.OS.Loader, old.OS.NVRam, old.OS.VarStore
	if old.OS.Loader != nil {
		into.OS.Firmware, into.OS.FirmwareInfo = old.OS.Firmware, old.OS.FirmwareInfo
	}
	for i, disk := range into.Devices.Disks {
		if current := matchingDisk(&old, disk); current != nil && managed(disk.Alias) {
			kept := &into.Devices.Disks[i]
			kept.Source, kept.Driver, kept.BackingStore = current.Source, current.Driver, current.BackingStore
		}
	}
}
