package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// lostWith names the disks whose data goes with a machine. One that was never
// finished, or whose removal was confirmed already, has none.
func (s *survey) lostWith(m *machine) []string {
	if m.disposable() {
		return nil
	}
	// The root disk counts even where its pool cannot be listed.
	lost := []string{m.Root().Name.String()}
	for _, volume := range s.volumesOf(m.Record) {
		if volume.name.Role == layout.RoleData && !volume.kept && volume.name.Extension == layout.FormatQCOW2 {
			lost = append(lost, volume.Name)
		}
	}
	for _, path := range layout.PathsOf(m.domain.Config) {
		if name, ok := layout.ParseVolumeName(path); ok && name.ID == m.ID && name.Role == layout.RoleData && !s.lacks(path) && s.volumes[path].Name == "" {
			lost = append(lost, name.String())
		}
	}
	return lost
}

// disposable reports whether a volume goes when its machine does.
func (s *survey) disposable(volume ownedVolume) bool {
	if volume.name.Role == layout.RoleKeepMarker {
		return !slices.ContainsFunc(s.owned[volume.name.Project], func(v ownedVolume) bool { return v.kept && v.name.KeepMarker() == volume.name })
	}
	return !volume.kept
}

// usedBesides finds what domains other than these machines, and volumes that
// are not virtspace's, still need.
func (c *Client) usedBesides(ctx context.Context, s *survey, machines []*machine) (users, error) {
	leaving := map[*libvirt.Domain]bool{}
	for _, m := range machines {
		leaving[m.domain] = true
	}
	used := s.attachments(leaving)
	return used, c.addOverlays(ctx, s, used, func(v libvirt.Volume) bool { return !layout.IsOurs(v.Name) })
}

// removeMachines takes dependents first. Those in quiet are about to be made anew.
func (c *Client) removeMachines(ctx context.Context, s *survey, machines []*machine, options WaitOptions, quiet map[string]bool) error {
	if len(machines) == 0 {
		return nil
	}
	if err := c.refreshPools(ctx, s); err != nil {
		return err
	}
	used, err := c.usedBesides(ctx, s, machines)
	if err != nil {
		return err
	}
	err = c.eachMachine(ctx, machines, dependentsFirst, apiWorkers, func(ctx context.Context, m *machine) error {
		c.stage(m.Name, "removing")
		err := c.removeMachine(ctx, s, m, used, options)
		if err == nil && !quiet[m.Name] {
			c.done(m.Name, "removed")
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.readPools(ctx, c.host)
}

// removeMachine undefines the domain last, so that its record leads a later command to whatever is left.
func (c *Client) removeMachine(ctx context.Context, s *survey, m *machine, used users, options WaitOptions) error {
	if err := libvirt.IgnoreNotFound(c.markPhase(ctx, m, layout.PhaseDeleting)); err != nil {
		return err
	}
	var doomed []libvirt.Volume
	for _, volume := range s.volumesOf(m.Record) {
		if others := used[volume.Path]; len(others) > 0 && !volume.kept {
			c.warn(m.Name, fmt.Sprintf("volume %s stays, since %s uses it", volume.Name, others[0]))
		} else if s.disposable(volume) {
			doomed = append(doomed, volume.Volume)
		}
	}
	if outlivedBy(m, doomed) {
		if err := c.releaseDisks(ctx, m, options); err != nil {
			return err
		}
	}
	if err := c.host.CutPower(ctx, m.UUID()); err != nil {
		return err
	}
	if err := c.deleteVolumes(ctx, doomed); err != nil {
		return err
	}
	if err := c.host.UndefineDomain(ctx, m.UUID()); err != nil {
		return err
	}
	return c.host.CutPower(ctx, m.UUID()) // in case that it was started meanwhile
}

// outlivedBy reports whether the guest writes to something that stays.
func outlivedBy(m *machine, doomed []libvirt.Volume) bool {
	definition := m.domain.Config
	if m.active() {
		definition = m.domain.Live
	}
	for _, disk := range definition.Devices.Disks {
		name, ours := layout.ParseVolumeName(layout.DiskPath(disk))
		isDoomed := slices.ContainsFunc(doomed, func(v libvirt.Volume) bool { return v.Path == layout.DiskPath(disk) })
		if disk.ReadOnly == nil && !isDoomed && (!ours || name.Role != layout.RoleRoot) {
			return true
		}
	}
	return len(definition.Devices.Filesystems) > 0
}

// releaseDisks has the guest write out what it holds, and takes its snapshots
// out of the disks that stay. A machine that is too broken for that is removed all the same.
func (c *Client) releaseDisks(ctx context.Context, m *machine, options WaitOptions) error {
	fatal := func(err error) bool { return errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil }
	if err := c.shutDown(ctx, m, options.StopTimeout); fatal(err) {
		return err
	}
	snapshots, err := c.host.Snapshots(ctx, m.UUID())
	for _, snapshot := range snapshots {
		if err = c.host.DeleteSnapshot(ctx, m.UUID(), snapshot.Name); fatal(err) {
			break
		}
	}
	if fatal(err) {
		return err
	}
	return nil
}
