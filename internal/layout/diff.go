package layout

import (
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"
)

// CompareDomains lists how a definition, or a running domain, differs from another.
func CompareDomains(have, want *libvirtxml.Domain) []Change {
	var c changes
	had, wanted := withRecord(have), withRecord(want)
	for _, aspect := range aspectsOf(wanted.record) {
		from, to := aspect.describe(had), aspect.describe(wanted)
		if from != to && strings.HasPrefix(to, hidden) {
			c = append(c, Change{Field: aspect.field, Effect: EffectRestart})
		} else {
			c.compare(aspect.field, from, to, EffectRestart)
		}
	}
	for _, disk := range managedDisks(want) {
		if current := matchingDisk(have, disk); current == nil {
			c.compare(diskField(disk), "", "attached", EffectRestart)
		} else if hasAttachment(disk, wanted.record) {
			c.compare(diskField(disk)+".serial", current.Serial, disk.Serial, EffectRestart)
			c.compare(diskField(disk)+".bus", current.Target.Bus, disk.Target.Bus, EffectRestart)
			c.compare(diskField(disk)+".wwn", wwnOf(*current), wwnOf(disk), EffectRestart)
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
	patched, had, wanted := clone(have), withRecord(have), withRecord(want)
	for _, aspect := range aspectsOf(wanted.record) {
		if aspect.describe(had) != aspect.describe(wanted) {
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
		} else if hasAttachment(disk, wanted.record) {
			if current.Serial, current.WWN = disk.Serial, disk.WWN; current.Target.Bus != disk.Target.Bus {
				current.Target, current.Address = withFreeTarget(disk, patched).Target, nil
			}
		}
	}
	if wanted.record.Build.Kind != KindAdopted {
		ensureSCSI(patched.Devices)
	}
	SetRecord(patched, wanted.record)
	if had.record.decidesBoot() || wanted.record.decidesBoot() {
		settleBoot(patched, wanted.record)
	}
	return patched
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

// WithWiringOf gives a definition that came back from a snapshot the NICs, addresses and
// egress filter of the present one. The network has not gone back with it.
func WithWiringOf(restored, present *libvirtxml.Domain) (definition *libvirtxml.Domain, changed bool) {
	definition = clone(restored)
	then, now := withRecord(restored), withRecord(present)
	for _, describe := range []func(ownedDomain) string{describeNICs, describeEgress, describeAddresses, describeSubnets} {
		changed = changed || describe(then) != describe(now)
	}
	if changed {
		adoptNICs(definition, clone(present))
	}
	return definition, changed
}

// KeepsAddresses reports that a running domain could go on for a while with the addresses that it has, were its networks as for want.
func KeepsAddresses(live *libvirtxml.Domain, want Record) bool {
	for i, has := range recordIn(live).NICs {
		// Nothing is reserved for a NIC without an address of ours. The first one must not lose its network, though.
		unreserved := !has.Address().IsValid()
		if (i == 0 || !unreserved) && !slices.ContainsFunc(want.NICs, func(nic NIC) bool {
			return nic.Network == has.Network && (unreserved || nic.MAC == has.MAC && nic.IP == has.IP && nic.Subnet == has.Subnet && (nic.IP6 == has.IP6 || !has.IP6.IsValid()))
		}) {
			return false
		}
	}
	return true
}

func describeSubnets(d ownedDomain) (text string) {
	for _, nic := range d.record.NICs {
		text += nic.Subnet.String() + " "
	}
	return text
}
