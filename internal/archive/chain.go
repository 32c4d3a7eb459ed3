package archive

import (
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
)

// Layer is one disk's file in one archive.
type Layer struct {
	*File
	Machine string
	Disk    layout.PortraitDisk
}

// Latest is a workspace as the newest of some archives has it.
type Latest struct {
	Machine
	From *File
	// Layers has, for each of its disks, the whole one and then the changes in their order.
	Layers [][]Layer
}

// Combine takes verified archives in any order. It refuses changes without what they were made from.
func Combine(files []*File) (all []Latest, err error) {
	files = slices.SortedStableFunc(slices.Values(files), func(a, b *File) int { return b.Created.Compare(a.Created) })
	for _, file := range files {
		for _, machine := range file.Machines {
			if slices.ContainsFunc(all, func(newer Latest) bool {
				return newer.Name == machine.Name || newer.Identity.UUID == machine.Identity.UUID
			}) {
				continue
			}
			latest := Latest{Machine: machine, From: file}
			for _, disk := range machine.Disks {
				layers, err := layersUnder(Layer{file, machine.Name, disk}, machine.Identity.UUID, files)
				if err != nil {
					return nil, err
				}
				latest.Layers = append(latest.Layers, layers)
			}
			all = append(all, latest)
		}
	}
	return all, nil
}

func layersUnder(top Layer, uuid string, files []*File) ([]Layer, error) {
	layers := []Layer{top}
	for top.Disk.Since != "" {
		below, found := findLayer(files, top.Disk.Since, uuid, top.Disk.Target)
		if !found || len(layers) == len(files) {
			return nil, fmt.Errorf("%s has only the changes to %s since backup %.12q, which is not among the files: name that one too, and any that it was made from", top.Name, top.Machine, top.Disk.Since)
		}
		top, layers = below, slices.Insert(layers, 0, below)
	}
	return layers, nil
}

// findLayer goes by the machine's UUID and the disk's target, which a renaming leaves as they are.
func findLayer(files []*File, id, uuid, target string) (Layer, bool) {
	for _, file := range files {
		for _, machine := range file.Machines {
			at := slices.IndexFunc(machine.Disks, func(d layout.PortraitDisk) bool { return d.Target == target })
			if file.ID == id && machine.Identity.UUID == uuid && at >= 0 {
				return Layer{file, machine.Name, machine.Disks[at]}, true
			}
		}
	}
	return Layer{}, false
}
