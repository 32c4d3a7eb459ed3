package layout

import (
	"fmt"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"
)

const (
	bridgeModel = "pcie-to-pci-bridge"
	// A bridge keeps slot 0 for its own hot-plug controller.
	firstBridgeSlot, lastBridgeSlot = 1, 31
)

// addHotplugBridge makes room for disks that come while the guest runs. A PCIe port
// for each would lengthen every boot. It leaves alone a layout of buses that domain_xml has made.
func addHotplugBridge(domain *libvirtxml.Domain) {
	devices := domain.Devices
	text, _ := domain.Marshal()
	if strings.Contains(text, `<controller type="pci"`) {
		return
	}
	// Given any bus, libvirt no longer keeps a spare port for what is plugged in by hand.
	// Another is for the bridge, which libvirt refuses on the root bus.
	ports := portsNeeded(devices) + 2
	add := func(index int, model string, address *libvirtxml.DomainAddress) {
		devices.Controllers = append(devices.Controllers, libvirtxml.DomainController{Type: "pci", Index: new(uint(index)), Model: model, Address: address})
	}
	add(0, "pcie-root", nil)
	for port := range ports {
		add(1+port, "pcie-root-port", nil)
	}
	add(1+ports, bridgeModel, pciAddress(uint(ports), 0))
}

// portsNeeded counts the devices that libvirt gives a PCIe port each. It adds ports for any that this misses.
func portsNeeded(devices *libvirtxml.DomainDeviceList) int {
	wanting := []bool{devices.MemBalloon.Address == nil, devices.RNGs[0].Address == nil, devices.Videos[0].Model.Type == "virtio"}
	for _, disk := range devices.Disks {
		wanting = append(wanting, disk.Address == nil && disk.Target != nil && disk.Target.Bus == "virtio")
	}
	for _, controller := range devices.Controllers {
		wanting = append(wanting, controller.Address == nil && controller.Model != "none")
	}
	for _, device := range devices.Hostdevs {
		wanting = append(wanting, device.SubsysPCI != nil)
	}
	impliedSerial := len(devices.Consoles) > 1 && !slices.ContainsFunc(devices.Controllers, func(c libvirtxml.DomainController) bool { return c.Type == "virtio-serial" })
	return len(slices.DeleteFunc(append(wanting, impliedSerial), func(wants bool) bool { return !wants })) + len(devices.Interfaces) + len(devices.Filesystems)
}

// Hotplug returns the data disks that a running domain lacks and has a free
// slot for, by the field that CompareDomains names them with.
func Hotplug(live, want *libvirtxml.Domain) map[string]libvirtxml.DomainDisk {
	disks := map[string]libvirtxml.DomainDisk{}
	running, free := clone(live), freeSlots(live)
	for _, disk := range managedDisks(want) {
		if isData(disk) && disk.Target.Bus == "virtio" && matchingDisk(live, disk) == nil && len(disks) < len(free) {
			disk = withFreeTarget(disk, running)
			disk.Address = free[len(disks)]
			disks[diskField(disk)], running.Devices.Disks = disk, append(running.Devices.Disks, disk)
		}
	}
	return disks
}

// freeSlots lists the empty PCIe ports, and then the empty slots of bridges.
func freeSlots(live *libvirtxml.Domain) []*libvirtxml.DomainAddress {
	text, _ := live.Marshal() // it was parsed from XML
	var ports, slots []*libvirtxml.DomainAddress
	add := func(to *[]*libvirtxml.DomainAddress, bus, slot uint) {
		if !strings.Contains(text, fmt.Sprintf(`type="pci" domain="0x0000" bus="0x%02x" slot="0x%02x"`, bus, slot)) {
			*to = append(*to, pciAddress(bus, slot))
		}
	}
	for _, controller := range live.Devices.Controllers {
		switch {
		case controller.Index == nil:
		case controller.Model == "pcie-root-port":
			add(&ports, *controller.Index, 0)
		case controller.Model == bridgeModel:
			for slot := uint(firstBridgeSlot); slot <= lastBridgeSlot; slot++ {
				add(&slots, *controller.Index, slot)
			}
		}
	}
	return append(ports, slots...)
}
