package layout

import (
	"cmp"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// DiskPath is the file or device behind a disk, or POOL/VOLUME. It is empty for an empty drive.
func DiskPath(disk libvirtxml.DomainDisk) string { return sourcePath(disk.Source) }

func sourcePath(source *libvirtxml.DomainDiskSource) string {
	switch {
	case source == nil:
	case source.File != nil:
		return source.File.File
	case source.Block != nil:
		return source.Block.Dev
	case source.Volume != nil:
		return source.Volume.Pool + "/" + source.Volume.Volume
	}
	return ""
}

// PathsOf lists what a domain's disks read or write, as DiskPath does, with
// the bases that its XML names.
func PathsOf(domain *libvirtxml.Domain) []string {
	if domain == nil || domain.Devices == nil {
		return nil
	}
	var paths []string
	for _, disk := range domain.Devices.Disks {
		paths = append(paths, DiskPath(disk))
		for base := disk.BackingStore; base != nil; base = base.BackingStore {
			paths = append(paths, sourcePath(base.Source))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// DiskOf finds the disk that holds a root or data volume, even under an external snapshot.
func DiskOf(domain *libvirtxml.Domain, volume Volume) *libvirtxml.DomainDisk {
	name := rootAlias
	if volume.Name.Role != RoleRoot {
		name = dataAliasPrefix + volume.Name.Disk
	}
	return matchingDisk(domain, writableDisk(volume.Path(), "", name))
}

func matchingDisk(domain *libvirtxml.Domain, disk libvirtxml.DomainDisk) *libvirtxml.DomainDisk {
	if domain == nil {
		return nil
	}
	for i, other := range domain.Devices.Disks {
		if managed(disk.Alias) && aliasName(other.Alias) == aliasName(disk.Alias) || DiskPath(disk) != "" && DiskPath(other) == DiskPath(disk) {
			return &domain.Devices.Disks[i]
		}
	}
	return nil
}

func managedDisks(domain *libvirtxml.Domain) []libvirtxml.DomainDisk {
	return slices.DeleteFunc(slices.Clone(domain.Devices.Disks), func(disk libvirtxml.DomainDisk) bool { return !managed(disk.Alias) })
}

func isData(disk libvirtxml.DomainDisk) bool {
	return strings.HasPrefix(aliasName(disk.Alias), dataAliasPrefix)
}

// hasAttachment reports a disk whose serial, bus and WWN the manifest decides.
func hasAttachment(disk libvirtxml.DomainDisk, record Record) bool {
	return isData(disk) || aliasName(disk.Alias) == rootAlias && record.Build.Kind.StartsEmpty()
}

func wwnOf(disk libvirtxml.DomainDisk) string {
	return strings.TrimPrefix(strings.ToLower(disk.WWN), "0x")
}

// ensureSCSI keeps libvirt from adding a controller that few guests have a driver for.
func ensureSCSI(devices *libvirtxml.DomainDeviceList) {
	if slices.ContainsFunc(devices.Disks, func(d libvirtxml.DomainDisk) bool { return managed(d.Alias) && d.Target.Bus == string(spec.BusSCSI) }) &&
		!slices.ContainsFunc(devices.Controllers, func(c libvirtxml.DomainController) bool { return c.Type == "scsi" }) {
		devices.Controllers = append(devices.Controllers, libvirtxml.DomainController{Type: "scsi", Model: "virtio-scsi"})
	}
}

func diskField(disk libvirtxml.DomainDisk) string {
	if name, data := strings.CutPrefix(aliasName(disk.Alias), dataAliasPrefix); data {
		return "disks." + name
	}
	return strings.TrimPrefix(aliasName(disk.Alias), aliasPrefix) + " disk"
}

// withFreeTarget also leaves the disk's PCI address to libvirt.
func withFreeTarget(disk libvirtxml.DomainDisk, domain *libvirtxml.Domain) libvirtxml.DomainDisk {
	disk.Address = nil
	disk.Target = &libvirtxml.DomainDiskTarget{Bus: disk.Target.Bus, Dev: freeTarget(domain.Devices.Disks, disk.Target.Bus)}
	return disk
}

// DataDiskNames lists a domain's data disks in the order in which its guest sees them.
func DataDiskNames(domain *libvirtxml.Domain) (names []string) {
	for _, disk := range domain.Devices.Disks {
		if name, data := strings.CutPrefix(aliasName(disk.Alias), dataAliasPrefix); data {
			names = append(names, name)
		}
	}
	return names
}

// PossibleOverlays lists a domain's disks in a format that can have a base, as DiskPath does.
func PossibleOverlays(domain *libvirtxml.Domain) (paths []string) {
	for _, disk := range cmp.Or(domain.Devices, new(libvirtxml.DomainDeviceList)).Disks {
		if path := DiskPath(disk); path != "" && (disk.Driver == nil || disk.Driver.Type != FormatRaw) {
			paths = append(paths, path)
		}
	}
	return paths
}
