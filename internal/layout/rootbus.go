package layout

import "libvirt.org/go/libvirtxml"

// firstFixedSlot is clear of the slots that libvirt gives to ports, video, sound and USB.
const firstFixedSlot = 0x10

// putOnRootBus spares the devices that are never unplugged a PCIe port each. The
// firmware, the kernel and udev work through every port at a boot, and QEMU at a restore.
func putOnRootBus(devices *libvirtxml.DomainDeviceList, agent bool) {
	slot := uint(firstFixedSlot)
	next := func() *libvirtxml.DomainAddress {
		slot++
		return &libvirtxml.DomainAddress{PCI: &libvirtxml.DomainAddressPCI{Domain: new(uint), Bus: new(uint), Slot: new(slot - 1), Function: new(uint)}}
	}
	devices.MemBalloon.Address, devices.RNGs[0].Address = next(), next()
	if agent {
		devices.Controllers = append(devices.Controllers, libvirtxml.DomainController{Type: "virtio-serial", Address: next()})
	}
	for i, disk := range devices.Disks {
		// A guest names the root bus's disks first, so those after a data disk stay behind it.
		if isData(disk) || disk.Target.Bus != "virtio" {
			break
		}
		devices.Disks[i].Address = next()
	}
}
