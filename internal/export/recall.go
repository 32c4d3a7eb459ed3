package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/terraform"
	"github.com/virtspace/virtspace/spec"
)

// recall decides which machines stay as they were built, and which keep only their addresses.
func (e *exporter) recall() (err error) {
	for name, remembered := range e.earlier.Machines {
		record := layout.Record(remembered.Record)
		if !slices.ContainsFunc(e.Existing, func(m *state.Machine) bool { return m.ID == record.ID && m.Name != name }) { // else it has been renamed
			e.prior[name], e.made[name] = record, e.Host == nil || e.hasLeftVolumes(record)
		}
	}
	for _, m := range e.Existing {
		if _, known := e.prior[m.Name]; m.Backend != "" || !known {
			e.prior[m.Name], e.made[m.Name] = m.Record, m.Backend != ""
		}
	}
	e.facts.Records, e.facts.Rebuilt, e.facts.Selected = map[string]layout.Record{}, map[string]bool{}, nil
	e.facts.DiskOrder, e.facts.NewID = map[string][]string{}, e.newID
	if e.orderOnHost, err = e.DiskOrder(e.Found); err != nil {
		return err
	}
	for _, group := range e.Manifest.Workspaces {
		for _, host := range group.Hosts {
			e.facts.DiskOrder[host.Name] = e.diskOrderOf(host.Name)
			if record, known := e.prior[host.Name]; known {
				e.facts.Records[host.Name], e.facts.Rebuilt[host.Name] = record, !e.stays(host.Name)
			}
		}
	}
	e.recallDisks()
	return nil
}

// hasLeftVolumes does not count what a destroy leaves too.
func (e *exporter) hasLeftVolumes(record layout.Record) bool {
	for _, volume := range e.Survey.Volumes {
		if strings.HasPrefix(volume.Name, record.VolumePrefix()+".") {
			if name, _ := layout.ParseVolumeName(volume.Name); name.BackendsAlone() && name.Role != layout.RoleConsole {
				return true
			}
		}
	}
	return slices.ContainsFunc(e.Survey.VolumesOf(record), func(v state.Volume) bool { return v.IsDataDisk() && !v.Kept })
}

// newID follows from what is known, so that exporting again gives the same one. It is none that a renamed machine's volumes have.
func (e *exporter) newID(name string) string {
	id := e.usualID(name)
	for e.isOthersID(id, name) {
		id = layout.Digest(id)[:12]
	}
	return id
}

func (e *exporter) usualID(name string) string {
	switch record := e.prior[name]; {
	case e.made[name]:
		return layout.Digest(record.ID)[:12]
	case record.Backend != "":
		return record.ID
	}
	// In a fresh clone, of a machine that has lost its domain, only the configuration tells whose the disks are.
	if configured, _ := layout.ParseVolumeName(e.configuredOf(name).VolumePrefix + ".root.qcow2"); configured.ID != "" {
		if !e.Rebuilt[name] {
			return configured.ID
		}
		return layout.Digest(configured.ID)[:12]
	}
	return layout.Digest(e.project, name)[:12]
}

func (e *exporter) isOthersID(id, name string) bool {
	for other, record := range e.prior {
		if record.ID == id && other != name {
			return true
		}
	}
	return slices.ContainsFunc(e.facts.DataDisks, func(v layout.Volume) bool { return v.Name.ID == id && v.Name.Machine != name })
}

// configuredOf is zero for a machine that the committed files lack.
func (e *exporter) configuredOf(name string) terraform.ConfiguredMachine {
	if record, known := e.prior[name]; known {
		return e.configured.Machines[record.StateKey()]
	}
	for _, configured := range e.configured.Machines {
		if configured.Name == name {
			return configured
		}
	}
	return terraform.ConfiguredMachine{}
}

// diskOrderOf also knows the order of a machine that has gone, and has left kept disks.
func (e *exporter) diskOrderOf(name string) []string {
	if e.have(name) != nil {
		return e.orderOnHost[name]
	}
	order := slices.Clone(e.configuredOf(name).Disks)
	for _, disk := range e.earlier.DataDisks {
		if disk.Machine == name {
			order = append(order, disk.Name)
		}
	}
	return append(order, e.orderOnHost[name]...)
}

// requireHostFor refuses, where the host cannot be reached, what only that can tell.
func (e *exporter) requireHostFor(manifest *spec.Manifest) error {
	if e.Host != nil {
		return nil
	}
	var need string
	if slices.ContainsFunc(manifest.AllNetworks(), func(n spec.Network) bool { return n.InternetOnly }) {
		need = "network.egress, which names the host's own addresses"
	}
	for name := range e.earlier.Machines {
		if plan.PresentName(manifest, name) != name {
			need = "the renaming of " + name
		}
	}
	for _, group := range manifest.Workspaces {
		for _, disk := range group.Disks {
			for name, remembered := range e.earlier.Machines {
				if remembered.Record.Group == group.Name && disk.RenamedFrom != "" && slices.Contains(e.configured.Machines[layout.Record(remembered.Record).StateKey()].Disks, disk.RenamedFrom) {
					need = "the renaming of disk " + name + "/" + disk.RenamedFrom
				}
			}
		}
	}
	if need == "" {
		return nil
	}
	return fmt.Errorf("nothing was written: libvirt cannot be reached, and is needed for %s\nfix: export again where the host can be reached", need)
}
