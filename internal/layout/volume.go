package layout

import (
	"path"

	"libvirt.org/go/libvirtxml"
)

// The formats of disks.
const (
	FormatQCOW2 = "qcow2"
	FormatRaw   = "raw"
)

// Volume is a volume of one machine.
type Volume struct {
	Name VolumeName
	Pool Pool
	// Size is zero for a volume that is as large as its content.
	Size uint64
	// Backing is the base of an overlay.
	Backing *Image
	// ClusterSize is zero for qcow2's usual one.
	ClusterSize uint64
	// Keep marks a data disk that outlives its machine.
	Keep bool
}

// Path is where the volume's file is on the host.
func (v Volume) Path() string { return v.Pool.PathOf(v.Name.String()) }

// PathOf is where the pool keeps the volume of that name.
func (p Pool) PathOf(name string) string { return path.Join(p.Path, name) }

// XML describes the volume to libvirt.
func (v Volume) XML() *libvirtxml.StorageVolume {
	format := FormatRaw
	if v.Name.Extension == FormatQCOW2 {
		format = FormatQCOW2
	}
	volume := VolumeXML(v.Name.String(), format, v.Size)
	if v.ClusterSize != 0 {
		volume.Target.ClusterSize = &libvirtxml.StorageVolumeTargetClusterSize{Unit: "bytes", Value: v.ClusterSize}
	}
	if v.Backing != nil {
		volume.BackingStore = &libvirtxml.StorageVolumeBackingStore{
			Path:   v.Backing.Path,
			Format: &libvirtxml.StorageVolumeTargetFormat{Type: v.Backing.Format},
		}
	}
	return volume
}

// VolumeXML describes an empty, sparse volume that only its owner can read.
func VolumeXML(name, format string, size uint64) *libvirtxml.StorageVolume {
	volume := &libvirtxml.StorageVolume{
		Name:       name,
		Capacity:   &libvirtxml.StorageVolumeSize{Unit: "bytes", Value: size},
		Allocation: &libvirtxml.StorageVolumeSize{Unit: "bytes"},
		Target: &libvirtxml.StorageVolumeTarget{
			Format:      &libvirtxml.StorageVolumeTargetFormat{Type: format},
			Permissions: &libvirtxml.StorageVolumeTargetPermissions{Mode: "0600"},
		},
	}
	if format == FormatQCOW2 {
		volume.Target.Compat = "1.1" // the older format cannot grow once it has snapshots
	}
	return volume
}

// DiskSize rounds up to what libvirt makes of a size: whole KiB.
func DiskSize(size uint64) uint64 { return roundUp(size, 1<<10) }

func roundUp(size, unit uint64) uint64 { return (size + unit - 1) / unit * unit }
