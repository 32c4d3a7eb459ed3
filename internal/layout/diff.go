package layout

import (
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"
)

// CompareDomains lists how a definition, or a running domain, differs from another.
func CompareDomains(have, want *libvirtxml.Domain) []Change {
	var c changes
	for _, aspect := range aspects {
		from, to := aspect.describe(have), aspect.describe(want)
		if from != to && strings.HasPrefix(to, hidden) {
			c = append(c, Change{Field: aspect.field, Effect: EffectRestart})
		} else {
			c.compare(aspect.field, from, to, EffectRestart)
		}
	}
	for _, disk := range managedDisks(want) {
		if current := matchingDisk(have, disk); current == nil {
			c.compare(diskField(disk), "", "attached", EffectRestart)
		} else if isData(disk) {
			c.compare(diskField(disk)+".serial", current.Serial, disk.Serial, EffectRestart)
		}
	}
	for _, disk := range managedDisks(have) {
		if matchingDisk(want, disk) == nil {
			c.compare(diskField(disk), "attached", "", EffectRestart)
		}
	}
	return c
}

// Patch returns have with all that CompareDomains found changed to want's,
// and want's record. Whatever else was done to the domain by hand stays.
func Patch(have, want *libvirtxml.Domain) *libvirtxml.Domain {
	patched := clone(have)
	for _, aspect := range aspects {
		if aspect.describe(have) != aspect.describe(want) {
			aspect.adopt(patched, clone(want))
		}
	}
	patched.Devices.Disks = slices.DeleteFunc(patched.Devices.Disks, func(disk libvirtxml.DomainDisk) bool {
		return managed(disk.Alias) && matchingDisk(want, disk) == nil
	})
	for _, disk := range managedDisks(want) {
		// A disk's source is never put back: it may be a snapshot that holds newer data.
		if current := matchingDisk(patched, disk); current == nil {
			patched.Devices.Disks = append(patched.Devices.Disks, withFreeTarget(disk, patched))
		} else if isData(disk) {
			current.Serial = disk.Serial
		}
	}
	SetRecord(patched, recordIn(want))
	return patched
}

// Hotplug returns the data disks that a running domain lacks and has a free
// slot for, by the field that CompareDomains names them with.
func Hotplug(live, want *libvirtxml.Domain) map[string]libvirtxml.DomainDisk {
	disks := map[string]libvirtxml.DomainDisk{}
	running := clone(live)
	free := freeSlots(live)
	for _, disk := range managedDisks(want) {
		if isData(disk) && matchingDisk(live, disk) == nil && len(disks) < free {
			disk = withFreeTarget(disk, running)
			disks[diskField(disk)], running.Devices.Disks = disk, append(running.Devices.Disks, disk)
		}
	}
	return disks
}

// freeSlots counts the PCIe ports with nothing behind them.
func freeSlots(live *libvirtxml.Domain) int {
	text, _ := live.Marshal() // it was parsed from XML
	free := 0
	for _, controller := range live.Devices.Controllers {
		if controller.Model == "pcie-root-port" && controller.Index != nil && !strings.Contains(text, busAttribute(*controller.Index)) {
			free++
		}
	}
	return free
}

// Unmanaged describes the disks and NICs that were added to a domain by hand.
func Unmanaged(have, want *libvirtxml.Domain) []string {
	var extras []string
	for _, disk := range have.Devices.Disks {
		if !managed(disk.Alias) && matchingDisk(want, disk) == nil && DiskPath(disk) != "" {
			extras = append(extras, "disk "+DiskPath(disk))
		}
	}
	isOurs := ourNICs(recordIn(want))
	byHand := slices.DeleteFunc(slices.Clone(have.Devices.Interfaces), isOurs)
	if len(byHand) > len(slices.DeleteFunc(slices.Clone(want.Devices.Interfaces), isOurs)) {
		for _, nic := range byHand {
			extras = append(extras, "NIC "+describeNIC(nic))
		}
	}
	return extras
}

func clone(domain *libvirtxml.Domain) *libvirtxml.Domain {
	copied := new(libvirtxml.Domain)
	text, err := domain.Marshal()
	if err == nil {
		err = copied.Unmarshal(text)
	}
	if err != nil {
		panic(err) // the library reads what it writes
	}
	return copied
}
