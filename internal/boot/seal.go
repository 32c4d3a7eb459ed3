package boot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// RemoveFirmwareVariables deletes the file that libvirt made for a transient twin, which
// only undefining does. Where the definition names one, it is the workspace's own.
func RemoveFirmwareVariables(ctx context.Context, host *libvirt.Host, twin *libvirtxml.Domain) {
	if firmware := twin.OS; firmware.Firmware != "efi" || firmware.NVRam != nil || firmware.VarStore != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if host.Domains.Define(ctx, twin) == nil {
		_ = host.Domains.Undefine(ctx, twin.UUID) // nothing depends on it
	}
}

// Seal boots the twin of a machine until its agent has cleaned and frozen its disk.
func Seal(ctx context.Context, host *libvirt.Host, m layout.Record, sealer *layout.Sealer) (usedBytes uint64, err error) {
	if err := store.CreateWith(ctx, host, state.LibvirtVolume(sealer.Settings), sealer.SettingsContent, sealer.Settings.Size); err != nil {
		return 0, err
	}
	stop, err := host.Domains.RunTransient(ctx, sealer.Domain)
	if err != nil {
		return 0, err
	}
	defer RemoveFirmwareVariables(ctx, host, sealer.Domain)
	defer stop()
	timeout := max(time.Duration(m.TimeoutSeconds)*time.Second, 5*time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the copy of %s was not cleaned in %s: check that the workspace itself gets ready", m.Name, timeout))
	defer cancel()
	for {
		var status *protocol.Status
		err := channel.Converse(ctx, host, sealer.Domain.UUID, func(session *client.Session) error {
			response, err := session.Call(ctx, protocol.Request{Op: protocol.OpStatus}, channel.AnswerPatience)
			status = response.Status
			return err
		})
		switch {
		case errors.Is(err, libvirt.ErrNotFound):
			return 0, fmt.Errorf("the copy of %s powered off before it was cleaned", m.Name)
		case errors.Is(err, client.ErrSilent):
		case err != nil:
			return 0, err
		case status.Stage == protocol.StageSealed:
			return status.UsedBytes, host.Power.Cut(ctx, sealer.Domain.UUID)
		case status.Failure != nil:
			return 0, fmt.Errorf("cannot clean the copy of %s: %s", m.Name, status.Failure.Message)
		}
		if err := deadline.Sleep(ctx, channel.TurnPause); err != nil {
			return 0, err
		}
	}
}
