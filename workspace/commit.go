package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// committed is an image that was made from a workspace. Its volume's key is NAME_ARCH_FIRMWARE_TIME.
type committed struct {
	*content
	title, made string
	arch        spec.Arch
	uefi        bool
}

func committedOf(stored *content) *committed {
	parts := strings.Split(stored.name.Key, "_")
	if !stored.complete() || stored.name.Kind != layout.SharedImage || len(parts) != 4 {
		return nil
	}
	return &committed{stored, parts[0], parts[3], spec.Arch(parts[1]), parts[2] == string(spec.UEFI)}
}

func newestCommitted(s *survey, title string, arch spec.Arch) (newest *committed) {
	for _, pool := range s.pools {
		for _, stored := range contentsOf(pool) {
			if found := committedOf(stored); found != nil && found.title == title && found.arch == arch && (newest == nil || found.made > newest.made) {
				newest = found
			}
		}
	}
	return newest
}

// Commit makes a reusable image of a workspace's root disk, without its
// machine-id, host keys, cloud-init state and virtspace's keys. The workspace's
// own disk is not changed; if it runs, it is shut down meanwhile. A name that is
// taken leads to the new image from now on.
func (c *Client) Commit(ctx context.Context, project Project, workspace, title string, options WaitOptions) error {
	if err := spec.CheckName(title); err != nil {
		return fmt.Errorf("image name: %w", err)
	}
	if _, taken := c.catalogue[title]; taken {
		return fmt.Errorf("%s is a name in the catalogue: choose another", title)
	}
	m, err := c.machine(ctx, project, workspace)
	if err != nil {
		return err
	}
	if !m.Build.Agent || m.Build.Kind != layout.KindCloudInit {
		return fmt.Errorf("only a cloud-init workspace with the agent can be cleaned for an image, and %s is not one", m.Name)
	}
	if err := cmp.Or(m.requireWhole(), requireNative(m)); err != nil {
		return err
	}
	stopped := false
	err = c.locked(ctx, projectLock(project.Name), func(ctx context.Context) error {
		if err := c.shutDownAll(ctx, []*machine{m}, options, ""); err != nil {
			return err
		}
		stopped = true
		return c.commitStopped(ctx, m, title)
	})
	if m.active() && stopped && ctx.Err() == nil {
		err = errors.Join(err, c.bringUpAll(ctx, []*machine{m}, options))
	}
	return err
}

func (c *Client) commitStopped(ctx context.Context, m *machine, title string) error {
	root := hostVolume(m.Root())
	info, err := c.host.VolumeInfo(ctx, root)
	if err != nil {
		return err
	}
	sealer, err := layout.NewSealer(m.domain.Config, m.Record, info.Capacity)
	if err != nil {
		return err
	}
	overlay := hostVolume(sealer.Overlay)
	scratch := []libvirt.Volume{overlay, hostVolume(sealer.Settings), hostVolume(sealer.Console)}
	if err := c.deleteVolumes(ctx, scratch); err != nil { // an interrupted commit may have left them
		return err
	}
	defer func() {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		_ = c.deleteVolumes(ctx, scratch) // gc finds what stays
	}()
	c.stage(m.Name, "cleaning a copy")
	if err := c.seal(ctx, m, sealer); err != nil {
		return err
	}
	c.stage(m.Name, "writing image "+title)
	key := strings.Join([]string{title, string(m.Build.Arch), string(m.Build.Firmware), time.Now().UTC().Format("20060102t150405")}, "_")
	err = c.ensureShared(ctx, m.Build.Pool, sharedVolume{
		name: layout.SharedName{Kind: layout.SharedImage, Key: key, Extension: layout.FormatQCOW2}, size: info.Capacity, needs: info.Allocation,
		create: func(ctx context.Context, volume libvirt.Volume) error {
			return c.host.CopyVolume(ctx, volume.Pool, layout.VolumeXML(volume.Name, layout.FormatQCOW2, info.Capacity), overlay)
		},
	})
	if err == nil {
		c.done(m.Name, "committed as "+title)
	}
	return err
}

// removeFirmwareVariables deletes the file that libvirt made for the twin, which
// only undefining does. Where the definition names one, it is the workspace's own.
func (c *Client) removeFirmwareVariables(ctx context.Context, sealer *layout.Sealer) {
	if firmware := sealer.Domain.OS; firmware.Firmware != "efi" || firmware.NVRam != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if c.host.DefineDomain(ctx, sealer.Domain) == nil {
		_ = c.host.UndefineDomain(ctx, sealer.Domain.UUID) // the image does not depend on it
	}
}

// seal boots the twin until its agent has cleaned and frozen the scratch overlay.
func (c *Client) seal(ctx context.Context, m *machine, sealer *layout.Sealer) error {
	for _, volume := range []layout.Volume{sealer.Overlay, sealer.Console} {
		if err := c.host.CreateVolume(ctx, volume.Pool.Name, volume.XML()); err != nil {
			return err
		}
	}
	if err := c.createWith(ctx, hostVolume(sealer.Settings), sealer.SettingsContent, sealer.Settings.Size); err != nil {
		return err
	}
	stop, err := c.host.RunTransient(ctx, sealer.Domain)
	if err != nil {
		return err
	}
	defer c.removeFirmwareVariables(ctx, sealer)
	defer stop()
	timeout := max(time.Duration(m.TimeoutSeconds)*time.Second, 5*time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the copy of %s was not cleaned in %s: check that the workspace itself gets ready", m.Name, timeout))
	defer cancel()
	for {
		var status *protocol.Status
		err := c.converse(ctx, sealer.Domain.UUID, func(session *client.Session) error {
			response, err := session.Call(ctx, protocol.Request{Op: protocol.OpStatus}, answerPatience)
			status = response.Status
			return err
		})
		switch {
		case errors.Is(err, libvirt.ErrNotFound):
			return fmt.Errorf("the copy of %s powered off before it was cleaned", m.Name)
		case errors.Is(err, client.ErrSilent):
		case err != nil:
			return err
		case status.Stage == protocol.StageSealed:
			return c.host.CutPower(ctx, sealer.Domain.UUID)
		case status.Failure != nil:
			return fmt.Errorf("cannot clean the copy of %s: %s", m.Name, status.Failure.Message)
		}
		if err := sleep(ctx, turnPause); err != nil {
			return err
		}
	}
}
