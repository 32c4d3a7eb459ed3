package plan

import (
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

func (p *planner) planDisks(setup *Setup) error {
	want := setup.Want
	if want.Record.Build.Kind == layout.KindAdopted { // its disks are not the manifest's
		p.planDroppedAgent(setup)
		return nil
	}
	for _, volume := range want.Disks() {
		field, stored := "disk", volume.Path()
		if volume.Name.Disk != "" {
			field = "disks." + volume.Name.Disk
		}
		var attached *libvirtxml.DomainDisk
		if !setup.Create {
			if attached = layout.DiskOf(setup.Have.Domain.Config, volume); attached != nil {
				stored = layout.DiskPath(*attached)
			}
		}
		current, exists := p.Survey.Volumes[stored]
		switch {
		case exists && attached == nil && p.isCalledOtherwise(current, volume):
			return fmt.Errorf("%s: another of its disks had that name first, and its file still has it: choose another name", field)
		case exists:
			if err := p.planExistingDisk(setup, field, volume, current); err != nil {
				return err
			}
		case setup.Create, attached == nil && volume.Name.Role != layout.RoleRoot:
			setup.NewVolumes = append(setup.NewVolumes, volume)
		case stored != volume.Path() || !p.Survey.Lacks(stored): // it was moved by hand, or its pool is not active
		case volume.Name.Role == layout.RoleRoot:
			setup.changes = append(setup.changes, Change{layout.Change{Field: field, From: "missing", To: "made anew", Effect: layout.EffectReplace}, "--replace " + want.Record.Name})
		default:
			setup.NewVolumes = append(setup.NewVolumes, volume)
			setup.change(field, "missing", "made anew, empty")
		}
	}
	if !setup.Create || setup.Adopt {
		p.planDroppedDisks(setup)
		p.planDroppedMedia(setup)
		setup.Drop = append(setup.Drop, p.outdatedMarkers(setup.NewVolumes)...)
	}
	return nil
}

// planDroppedAgent deletes the settings, with their secrets, of an adopted machine that has let go of them.
func (p *planner) planDroppedAgent(setup *Setup) {
	for _, volume := range p.Survey.VolumesOf(setup.Have.Record) {
		if volume.Parsed.Role == layout.RoleSettings && setup.Want.Settings == nil && !slices.Contains(layout.PathsOf(setup.Have.Domain.Live), volume.Path) {
			setup.Drop = append(setup.Drop, volume.Volume)
		}
	}
}

// planDroppedMedia deletes the virtual media of a machine that no longer has a BMC, once it has let go of them.
func (p *planner) planDroppedMedia(setup *Setup) {
	for _, volume := range p.Survey.VolumesOf(setup.Want.Record) {
		if volume.Parsed.Role == layout.RoleMedia && (setup.Create || setup.Want.Record.BMC == nil && (p.Restart || !setup.Have.Active())) {
			setup.Drop = append(setup.Drop, volume.Volume)
			setup.change("virtual media", "inserted", "deleted")
		}
	}
}

func (p *planner) planExistingDisk(setup *Setup, field string, volume layout.Volume, current libvirt.Volume) error {
	isMarked := slices.ContainsFunc(p.Survey.Owned[p.Name], func(v state.Volume) bool { return v.Kept && v.Parsed == volume.Name })
	if volume.Keep && !isMarked {
		setup.MarkKept = append(setup.MarkKept, volume)
		setup.change(field+".keep", "false", "true")
	}
	if setup.Create && volume.Name.Disk != "" {
		setup.change(field, "kept", "attached")
	}
	if volume.Size == 0 {
		return nil
	}
	info, err := p.found.SizeOf(current)
	switch from, to := spec.Size(info.Capacity), spec.Size(volume.Size); {
	case err != nil:
		return err
	case to < from && setup.Adopt && setup.Want.Spec.Disk == 0 && volume.Name.Disk == "": // the default size is no wish to shrink
	case to < from:
		remedy := fmt.Sprintf("rebuild it with `up --replace %s`", volume.Name.Machine)
		if volume.Keep {
			remedy = "give the new disk another name"
		}
		return fmt.Errorf("%s is %s, and a disk cannot shrink to %s: keep it at %[2]s or more, or %[4]s", field, from, to, remedy)
	case to > from:
		growth := Growth{Volume: current, Size: volume.Size}
		if !setup.Create {
			if disk := layout.DiskOf(setup.Have.Domain.Live, volume); disk != nil {
				growth.Device = disk.Target.Dev
			}
		}
		setup.Grow = append(setup.Grow, growth)
		setup.change(field, from.String(), to.String())
	}
	return nil
}

// planDroppedDisks deletes a data disk that the manifest no longer has, once the guest has let go of it.
func (p *planner) planDroppedDisks(setup *Setup) {
	own := new(libvirt.Domain) // one that comes back has none
	if !setup.Create {
		own = setup.Have.Domain
	}
	for _, volume := range p.Survey.VolumesOf(setup.Want.Record) {
		wanted := slices.ContainsFunc(setup.Want.Data, func(v layout.Volume) bool { return v.Name.Disk == volume.Parsed.Disk })
		if volume.Parsed.Role != layout.RoleData || volume.Kept || wanted {
			continue
		}
		if len(p.Survey.Attachments(map[*libvirt.Domain]bool{own: true})[volume.Path]) > 0 {
			continue // another domain has it
		}
		change := Change{Change: layout.Change{Field: "disks." + volume.Parsed.Disk, From: "its data", To: "deleted", Effect: layout.EffectReplace}}
		if slices.Contains(layout.PathsOf(own.Live), volume.Path) && !p.Restart && !setup.Restart {
			change.WaitsFor = "--restart"
		} else {
			setup.Drop, setup.Lost = append(setup.Drop, volume.Volume), append(setup.Lost, volume.Name)
		}
		setup.changes = append(setup.changes, change)
	}
}
