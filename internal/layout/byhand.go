package layout

import (
	"cmp"
	"slices"

	"libvirt.org/go/libvirtxml"
)

// addedByHand finds the disks and NICs that a domain has beyond those that want gives it.
func addedByHand(have, want *libvirtxml.Domain) (disks []libvirtxml.DomainDisk, nics []libvirtxml.DomainInterface) {
	record := recordIn(have)
	for _, disk := range have.Devices.Disks {
		name, _ := ParseVolumeName(DiskPath(disk))
		hasMedium := disk.Source != nil && (disk.Device != "cdrom" || DiskPath(disk) != "")
		if hasMedium && !managed(disk.Alias) && matchingDisk(want, disk) == nil && (name.ID != record.ID || name.Project != record.StoredAs().Project) {
			disks = append(disks, disk)
		}
	}
	// Those from domain_xml come first, and may have no MAC to tell them by.
	isOurs := ourNICs(recordIn(want))
	fromUserXML := len(slices.DeleteFunc(slices.Clone(want.Devices.Interfaces), isOurs))
	nics = slices.DeleteFunc(slices.DeleteFunc(slices.Clone(have.Devices.Interfaces), isOurs), ourNICs(record))
	return disks, nics[min(fromUserXML, len(nics)):]
}

// Unmanaged describes the disks and NICs that were added to a domain by hand.
func Unmanaged(have, want *libvirtxml.Domain) (extras []string) {
	if recordIn(have).Build.Kind == KindAdopted {
		return nil
	}
	disks, nics := addedByHand(have, want)
	for _, disk := range disks {
		extras = append(extras, "disk "+cmp.Or(DiskPath(disk), disk.Target.Dev))
	}
	for _, nic := range nics {
		extras = append(extras, "NIC "+describeNIC(nic))
	}
	return extras
}

// carryOver gives a rebuilt machine what was added to the old one by hand, and describes that.
func carryOver(old, rebuilt *libvirtxml.Domain) []string {
	described := Unmanaged(old, rebuilt)
	disks, nics := addedByHand(clone(old), rebuilt)
	for _, disk := range disks {
		if disk.Address = nil; slices.ContainsFunc(rebuilt.Devices.Disks, func(d libvirtxml.DomainDisk) bool { return d.Target.Dev == disk.Target.Dev }) {
			disk = withFreeTarget(disk, rebuilt)
		}
		if disk.Target.Bus == "usb" {
			adoptUSB(rebuilt, old)
		}
		rebuilt.Devices.Disks = append(rebuilt.Devices.Disks, disk)
	}
	for _, nic := range nics {
		nic.Address = nil
		rebuilt.Devices.Interfaces = append(rebuilt.Devices.Interfaces, nic)
	}
	return described
}
