package workspace

import (
	"context"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ssh"
	"github.com/virtspace/virtspace/isobuilder"
)

func hostVolume(volume layout.Volume) libvirt.Volume {
	return volumeIn(volume.Pool, volume.Name.String())
}

// carryOut makes or changes one machine. Its record says what is under way
// before that begins, and says that it is complete only afterwards.
func (c *Client) carryOut(ctx context.Context, s *survey, j *job) error {
	if !j.create {
		c.stage(j.want.Record.Name, "updating")
		return c.update(ctx, s, j)
	}
	c.stage(j.want.Record.Name, "creating")
	if j.adopt { // its volumes hold data, so it must never look half created
		if err := c.makeVolumes(ctx, s, j); err != nil {
			return err
		}
		if err := c.host.DefineDomain(ctx, j.want.Domain); err != nil {
			return err
		}
		return c.applyAutostart(ctx, j)
	}
	err := c.create(ctx, s, j)
	if err != nil && ctx.Err() == nil {
		c.undoCreate(ctx, j)
	}
	return err
}

func (c *Client) create(ctx context.Context, s *survey, j *job) error {
	intent := *j.want.Domain
	layout.SetRecord(&intent, inPhase(j.want.Record, layout.PhaseCreating))
	if err := c.host.DefineDomain(ctx, &intent); err != nil {
		return err
	}
	if err := c.makeVolumes(ctx, s, j); err != nil {
		return err
	}
	if err := c.saveRecord(ctx, j.want.Record); err != nil {
		return err
	}
	return c.applyAutostart(ctx, j)
}

// undoCreate removes what a failed create made. If it fails too, the record's phase leads the next command here.
func (c *Client) undoCreate(ctx context.Context, j *job) {
	var volumes []libvirt.Volume
	for _, volume := range j.newVolumes {
		volumes = append(volumes, hostVolume(volume))
	}
	for _, volume := range []*layout.Volume{j.want.Seed, j.want.Settings} {
		if volume != nil {
			volumes = append(volumes, hostVolume(*volume))
		}
	}
	if c.saveRecord(ctx, inPhase(j.want.Record, layout.PhaseCreating)) == nil && c.deleteVolumes(ctx, volumes) == nil {
		_ = c.host.UndefineDomain(ctx, j.want.Record.UUID())
	}
}

func (c *Client) update(ctx context.Context, s *survey, j *job) error {
	have := j.have
	if j.writeSeed || j.writeSettings {
		phase := layout.PhaseUpdating
		if j.writeSeed {
			phase = layout.PhaseRepairing
		}
		if err := c.markPhase(ctx, have, phase); err != nil {
			return err
		}
	}
	if err := c.makeVolumes(ctx, s, j); err != nil {
		return err
	}
	if j.define {
		if err := c.host.DefineDomain(ctx, layout.Patch(have.domain.Config, j.want.Domain)); err != nil {
			return err
		}
	}
	if !j.restart {
		for _, disk := range j.hotplug {
			if err := c.host.AttachDisk(ctx, have.UUID(), disk); err != nil {
				return err
			}
		}
	}
	if err := c.deleteVolumes(ctx, j.drop); err != nil {
		return err
	}
	return c.applyAutostart(ctx, j)
}

func (c *Client) applyAutostart(ctx context.Context, j *job) error {
	if !j.setAutostart {
		return nil
	}
	return c.host.SetAutostart(ctx, j.want.Record.UUID(), j.want.Spec.Autostart)
}

func inPhase(record layout.Record, phase layout.Phase) layout.Record {
	record.Phase = phase
	return record
}

func (c *Client) saveRecord(ctx context.Context, record layout.Record) error {
	return c.host.SetMetadata(ctx, record.UUID(), layout.RecordNamespace, record.Element())
}

// markPhase also defines a running domain that was undefined, which has nowhere to keep a record.
func (c *Client) markPhase(ctx context.Context, m *machine, phase layout.Phase) error {
	if m.domain.Persistent {
		return c.saveRecord(ctx, inPhase(m.Record, phase))
	}
	definition := *m.domain.Config
	layout.SetRecord(&definition, inPhase(m.Record, phase))
	return c.host.DefineDomain(ctx, &definition)
}

func (c *Client) makeVolumes(ctx context.Context, s *survey, j *job) error {
	for _, volume := range j.newVolumes {
		if err := c.host.CreateVolume(ctx, volume.Pool.Name, volume.XML()); err != nil {
			return err
		}
	}
	for _, volume := range j.markKept {
		if err := c.createRaw(ctx, volumeIn(volume.Pool, volume.Name.KeepMarker().String()), 0); err != nil {
			return err
		}
	}
	for _, volume := range j.grow {
		if err := c.growDisk(ctx, s, j, volume); err != nil {
			return err
		}
	}
	if j.writeSeed {
		if err := c.writeSeed(ctx, s, j.want); err != nil {
			return err
		}
	}
	if !j.writeSettings {
		return nil
	}
	// The guest has the volume open, so it is written in place.
	settings := hostVolume(*j.want.Settings)
	if _, exists := s.volumes[settings.Path]; exists {
		padded := make([]byte, j.want.Settings.Size) // zeros cover the secrets that were there
		copy(padded, j.want.SettingsContent)
		return c.write(ctx, settings, padded)
	}
	return c.createWith(ctx, settings, j.want.SettingsContent, j.want.Settings.Size)
}

func (c *Client) growDisk(ctx context.Context, s *survey, j *job, volume layout.Volume) error {
	stored := hostVolume(volume)
	if !j.create {
		var disk *libvirtxml.DomainDisk
		if disk = layout.DiskOf(j.have.domain.Live, volume); disk != nil && !j.restart {
			return c.host.GrowDisk(ctx, j.have.UUID(), disk.Target.Dev, volume.Size)
		}
		if disk = layout.DiskOf(j.have.domain.Config, volume); disk != nil {
			stored = s.volumes[layout.DiskPath(*disk)]
		}
	}
	return c.host.GrowVolume(ctx, stored, volume.Size)
}

func (c *Client) writeSeed(ctx context.Context, s *survey, m *layout.Machine) error {
	content, err := c.seedOf(m)
	if err != nil {
		return err
	}
	seed := hostVolume(*m.Seed)
	if _, exists := s.volumes[seed.Path]; exists {
		if err := c.host.DeleteVolume(ctx, seed); err != nil {
			return err
		}
	}
	return c.createWith(ctx, seed, content, 0)
}

// seedOf returns the NoCloud ISO, or the Ignition config.
func (c *Client) seedOf(m *layout.Machine) ([]byte, error) {
	record, keys := m.Record, m.Spec.SSHAuthorizedKeys
	if !record.Build.Agent { // nobody could let this client in later
		identity, err := c.identity()
		if err != nil {
			return nil, err
		}
		keys = append([]string{ssh.KeyText(identity.PublicKey())}, keys...)
	}
	if record.Build.Kind == layout.KindIgnition {
		return isobuilder.Ignition(m.Spec.Ignition, record.Name, record.User, keys, record.Build.Agent)
	}
	return isobuilder.Seed{
		InstanceID: record.SeedID(), Hostname: m.GuestName(), FQDN: m.FQDN, User: record.User, AuthorizedKeys: keys,
		UserData: m.Spec.UserData, NetworkConfig: m.NetworkConfig, NoAgent: !record.Build.Agent,
	}.ISO()
}
