package layout

import (
	"fmt"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// Sealer is a short-lived twin of a stopped machine. It boots a scratch overlay
// of the machine's disk, without a network, for the agent to clean.
type Sealer struct {
	Domain            *libvirtxml.Domain
	Overlay, Settings Volume
	SettingsContent   []byte
	// Needs is the most space that the overlay takes.
	Needs uint64
}

const (
	// QEMU discards only whole clusters, so larger ones would keep deleted files that lie between others.
	sealClusterSize = 4 << 10
	// Trimming gives each free cluster an entry in qcow2's tables, which can describe no more than largestSealed.
	clusterEntrySize = 8
	largestSealed    = 8 << 40
	bootWrites       = 64 << 20
)

// NewSealer lays out the twin of the machine that config defines. size is that of its root disk.
func NewSealer(config *libvirtxml.Domain, record Record, size uint64) (*Sealer, error) {
	s := &Sealer{
		Overlay:  record.Volume(RoleScratch, "root", FormatQCOW2),
		Settings: record.Volume(RoleScratch, "settings", FormatRaw),
	}
	s.Overlay.Size, s.Overlay.Backing = size, &Image{Path: record.Root().Path(), Format: FormatQCOW2}
	if root := DiskOf(config, record.Root()); root != nil {
		s.Overlay.Backing.Path = DiskPath(*root)
	}
	if size > largestSealed {
		return nil, fmt.Errorf("the disk is %s, and deleted files can be left out of an image only up to %s: commit a workspace with a smaller `disk`", spec.Size(size), spec.Size(largestSealed))
	}
	s.Overlay.ClusterSize, s.Needs = sealClusterSize, size/(sealClusterSize/clusterEntrySize)+bootWrites
	return s, s.layOut(config, record, protocol.Settings{})
}

func (s *Sealer) layOut(config *libvirtxml.Domain, record Record, settings protocol.Settings) (err error) {
	s.Settings.Size = protocol.SettingsCapacity

	own := clone(config)
	s.Domain = &libvirtxml.Domain{
		Type: own.Type, Name: own.Name + ".commit", UUID: derivedUUID("commit", record.ID),
		Memory: own.Memory, VCPU: own.VCPU, CPU: own.CPU, Features: own.Features, SysInfo: own.SysInfo, OS: own.OS,
		Devices: &libvirtxml.DomainDeviceList{RNGs: own.Devices.RNGs, Controllers: []libvirtxml.DomainController{{Type: "usb", Model: "none"}}},
	}
	devices := s.Domain.Devices
	for i := range devices.RNGs {
		devices.RNGs[i].Address = nil
	}
	ensureVideo(s.Domain)
	addConsoles(devices, nil, true)
	disks := []libvirtxml.DomainDisk{
		writableDisk(s.Overlay.Path(), protocol.SerialRoot, rootAlias),
		readOnlyDisk(record.Volume(RoleSeed, "", "iso").Path(), protocol.SerialSeed),
		readOnlyDisk(record.Build.Tools, protocol.SerialTools),
		readOnlyDisk(s.Settings.Path(), protocol.SerialSettings),
	}
	disks[0].Boot = &libvirtxml.DomainDeviceBoot{Order: 1}
	for _, disk := range disks {
		devices.Disks = append(devices.Disks, withFreeTarget(disk, s.Domain))
	}
	settings.InstanceID, settings.Hostname, settings.User, settings.Seal = record.InstanceID(), record.Name, record.User, true
	s.SettingsContent, err = protocol.EncodeSettings(settings)
	return err
}
