package redfish

import (
	"slices"
	"strconv"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

func numbered(prefix string, count int) (ids []string) {
	for i := range count {
		ids = append(ids, prefix+strconv.Itoa(i))
	}
	return ids
}

func (c call) processors() []string { return numbered("CPU", int(c.node.Current().VCPU.Value)) }

func listProcessors(c call) (document, error) {
	return collectionOf("Processor", c.URL.Path, c.processors()...), nil
}

func readProcessor(c call) (document, error) {
	id := c.PathValue("part")
	if !slices.Contains(c.processors(), id) {
		return nil, errMissing
	}
	architecture := map[spec.Arch][2]string{spec.AMD64: {"x86", "x86-64"}, spec.ARM64: {"ARM", "ARM-A64"}}[c.node.Build.Arch]
	return struct {
		head
		Socket, ProcessorType, ProcessorArchitecture, InstructionSet string
		TotalCores, TotalThreads                                     int
		Status                                                       status
	}{headOf("Processor", c.URL.Path, "Processor"), id, "CPU", architecture[0], architecture[1], 1, 1, healthy}, nil
}

func listMemory(c call) (document, error) { return collectionOf("Memory", c.URL.Path, "DIMM0"), nil }

func readMemory(c call) (document, error) {
	return struct {
		head
		MemoryType  string
		CapacityMiB uint64
		Status      status
	}{headOf("Memory", c.URL.Path, "Memory"), "DRAM", uint64(layout.MemoryOf(c.node.Current()) >> 20), healthy}, nil
}

func listNICs(c call) (document, error) {
	return collectionOf("EthernetInterface", c.URL.Path, numbered("NIC", len(c.node.NICs))...), nil
}

func readNIC(c call) (document, error) {
	at := slices.Index(numbered("NIC", len(c.node.NICs)), c.PathValue("part"))
	if at < 0 {
		return nil, errMissing
	}
	mac := c.node.NICs[at].MAC
	return struct {
		head
		MACAddress, PermanentMACAddress string
		InterfaceEnabled                bool
		Status                          status
	}{headOf("EthernetInterface", c.URL.Path, "Ethernet Interface"), mac, mac, true, healthy}, nil
}

func listStorage(c call) (document, error) { return collectionOf("Storage", c.URL.Path, "0"), nil }

func readStorage(c call) (document, error) {
	drives := []link{}
	for _, disk := range layout.OwnDisks(c.node.Current()) {
		drives = append(drives, link{c.URL.Path + "/Drives/" + disk.Target.Dev})
	}
	return struct {
		head
		Drives []link
		Count  int `json:"Drives@odata.count"`
		Status status
	}{headOf("Storage", c.URL.Path, "Storage"), drives, len(drives), healthy}, nil
}

func readDrive(c call) (document, error) {
	disks := layout.OwnDisks(c.node.Current())
	at := slices.IndexFunc(disks, func(disk libvirtxml.DomainDisk) bool { return disk.Target.Dev == c.PathValue("part") })
	if at < 0 {
		return nil, errMissing
	}
	disk := disks[at]
	size, _, err := c.conn.Host.Backups.DiskSizes(c.Context(), c.node.UUID(), disk.Target.Dev)
	type identifier struct{ DurableName, DurableNameFormat string }
	drive := struct {
		head
		CapacityBytes uint64
		SerialNumber  string
		Protocol      string       `json:",omitempty"`
		Identifiers   []identifier `json:",omitempty"`
		Status        status
	}{headOf("Drive", c.URL.Path, "Drive"), size, disk.Serial, map[string]string{"scsi": "SAS", "sata": "SATA", "nvme": "NVMe"}[disk.Target.Bus], nil, healthy}
	if disk.WWN != "" {
		drive.Identifiers = []identifier{{disk.WWN, "NAA"}}
	}
	return drive, err
}
