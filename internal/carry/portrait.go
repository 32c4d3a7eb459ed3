// Package carry takes workspaces, with their disks, out of a host and into one: backup, restore, clone and move.
package carry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/archive"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// portray reads all of a machine but its disks' content and its firmware's state.
func portray(ctx context.Context, c *connection.Conn, m *state.Machine) (*layout.Portrait, error) {
	if err := m.RequireWhole(); err != nil {
		return nil, err
	}
	s, err := state.ReadProjectFresh(ctx, c, m.Project)
	if err != nil {
		return nil, err
	}
	p, err := layout.PortraitOf(m.Domain.Config, (&state.Survey{Networks: s.OwnNetworks(m.Project)}).NetworkDefinitions())
	if err != nil {
		return nil, err
	}
	if p.Autostart = m.Autostarts(); m.Active() {
		if err := followLive(p, m); err != nil {
			return nil, err
		}
	}
	for i, disk := range p.Disks {
		if p.Disks[i].Size, _, err = c.Host.Backups.DiskSizes(ctx, m.UUID(), disk.Target); err != nil {
			return nil, err
		}
		p.Disks[i].Keep = disk.Keep || slices.ContainsFunc(s.DataDisks(m.Project), func(v state.Volume) bool {
			return v.Kept && v.Path == layout.DiskPath(diskAt(m.Current(), disk.Target))
		})
	}
	if err := cmp.Or(p.Check(), readSmallVolumes(ctx, c.Host, s, m, p)); err != nil {
		return nil, fmt.Errorf("workspace %s cannot be copied: %w", m.Name, err)
	}
	return p, nil
}

// followLive gives each disk the target that it has now. One that was plugged in may get another at the next start.
func followLive(p *layout.Portrait, m *state.Machine) error {
	for i, disk := range p.Disks {
		defined := diskAt(m.Domain.Config, disk.Target)
		at := slices.IndexFunc(m.Domain.Live.Devices.Disks, func(d libvirtxml.DomainDisk) bool {
			return layout.DiskPath(d) == layout.DiskPath(defined) && (layout.DiskPath(d) != "" || d.Target.Dev == disk.Target)
		})
		if at < 0 {
			return fmt.Errorf("the disk %s of %s waits for a restart, and cannot be copied before: run `virtspace restart %[2]s`", disk.Label(), m.Name)
		}
		p.Disks[i].Target = m.Domain.Live.Devices.Disks[at].Target.Dev
	}
	for _, disk := range layout.OwnDisks(m.Domain.Live) {
		if !slices.ContainsFunc(p.Disks, func(d layout.PortraitDisk) bool { return d.Target == disk.Target.Dev }) {
			p.LeftOut = append(p.LeftOut, "the disk "+layout.DiskPath(disk)+", which it has only until its next start")
		}
	}
	return nil
}

func diskAt(domain *libvirtxml.Domain, target string) libvirtxml.DomainDisk {
	for _, disk := range domain.Devices.Disks {
		if disk.Target != nil && disk.Target.Dev == target {
			return disk
		}
	}
	return libvirtxml.DomainDisk{}
}

func readSmallVolumes(ctx context.Context, host *libvirt.Host, s *state.Survey, m *state.Machine, p *layout.Portrait) error {
	const largest = 16 << 20
	read := func(role layout.Role, extensions ...string) ([]byte, error) {
		for _, extension := range extensions {
			if volume, exists := s.Volumes[m.Volume(role, "", extension).Path()]; exists {
				return host.Volumes.Download(ctx, volume, 0, largest)
			}
		}
		return nil, nil // `up` makes what is missing
	}
	settings, err := read(layout.RoleSettings, layout.FormatRaw)
	if settings != nil {
		p.Settings = new(protocol.Settings)
		*p.Settings, err = protocol.DecodeSettings(bytes.NewReader(settings))
		p.Settings.Clone, p.Settings.Token = nil, ""
	}
	if err == nil {
		p.Seed, err = read(layout.RoleSeed, "iso", "ign")
	}
	return err
}

// readFirmware adds the UEFI variables and the TPM's state. It returns what of those the host does not give.
func readFirmware(ctx context.Context, host *libvirt.Host, m *archive.Machine, live *libvirtxml.Domain) (missing []string, err error) {
	for _, part := range []struct {
		has        bool
		what, file string
		into       *[]byte
	}{
		{hold.VariablesOf(live) != "", "the UEFI variables", hold.VariablesOf(live), &m.Variables},
		{m.Portrait.TPM, "the TPM's state", hold.TPMStateOf(m.Definition), &m.TPM},
	} {
		if !part.has {
			continue
		}
		if *part.into, err = hold.Read(ctx, host, part.file); errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
			return nil, err
		} else if err != nil {
			missing = append(missing, fmt.Sprintf("%s (%v)", part.what, err))
		}
	}
	return missing, nil
}
