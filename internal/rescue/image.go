package rescue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/plaintext"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// session is one use of a rescuer. The broken machine's definition is never changed, so a kill leaves nothing to put back.
type session struct {
	*connection.Conn
	broken  *state.Machine
	rescuer *layout.Rescuer
	// stop ends the rescuer, as this process's death does.
	stop func()
}

// FromImage shuts a workspace down, boots an image with its disks attached, and runs a command there. A workspace that ran is started again.
func FromImage(ctx context.Context, c *connection.Conn, project state.Project, name string, from spec.Source, command Command, options boot.Options) (status int, err error) {
	s := &session{Conn: c}
	stopped := false
	// The lock ends once the rescuer has the disks. QEMU then keeps the workspace from starting.
	err = lock.With(ctx, c.Host, state.ProjectLock(project.Name), func(ctx context.Context) (err error) {
		if s.broken, err = state.FindMachine(ctx, c.Host, project, name); err != nil {
			return err
		}
		if err := s.prepare(ctx, from); err != nil {
			return err
		}
		if err := boot.ShutDownAll(ctx, c.Host, []*state.Machine{s.broken}, options, ""); err != nil {
			return err
		}
		stopped = true
		return s.boot(ctx, options.Timeout)
	})
	if err == nil {
		status, err = run(ctx, c.Host, s.rescuer.Domain.UUID, command)
	}
	err = errors.Join(err, s.end(ctx))
	if stopped && s.broken.Active() && ctx.Err() == nil {
		options.NoWait = true // the repair may be a first try
		err = errors.Join(err, boot.Start(ctx, c, project, []string{name}, options))
	}
	return status, err
}

// prepare makes all that the rescuer needs, so that a bad image stops nothing.
func (s *session) prepare(ctx context.Context, from spec.Source) error {
	m, pool := s.broken, s.broken.Build.Pool
	if _, err := s.Host.Domains.Named(ctx, m.Domain.Config.Name+".rescue"); err == nil {
		return fault.Refused(fmt.Errorf("somebody is rescuing %s already", m.Name))
	}
	tools, err := s.Tools()
	if err = cmp.Or(err, state.RequireNative(m)); err != nil {
		return err
	}
	image, err := store.Ensure(ctx, s.Conn, store.SourceID{Source: from, Arch: m.Build.Arch}, pool)
	if err = cmp.Or(err, tools.Require(m.Build.Arch)); err != nil {
		return err
	}
	survey := new(state.Survey)
	if err := cmp.Or(store.PutTools(ctx, s.Conn, pool), survey.ReadPools(ctx, s.Host), networks.StartFor(ctx, s.Host, []*state.Machine{m})); err != nil {
		return err
	}
	s.rescuer, err = layout.NewRescuer(m.Domain.Config, image, layout.Facts{
		Pool: pool, Logs: state.LogPool(s.Conn, survey), Tools: tools.Name.String(), KVM: true, Arch: m.Build.Arch, NewID: func(string) string { return state.NewID() },
	})
	if err != nil {
		return err
	}
	return store.RewriteVolumes(ctx, s.Conn, s.rescuer.Machine, nil)
}

func (s *session) boot(ctx context.Context, timeout time.Duration) (err error) {
	progress.Stage(ctx, s.broken.Name, "starting the rescue system")
	if s.stop, err = s.Host.Domains.RunTransient(ctx, s.rescuer.Domain); err != nil {
		return err
	}
	m, err := s.Reload(ctx)
	if err != nil {
		return err
	}
	waiter := ready.NewWaiter(s.Conn, m, timeout)
	waiter.Outsider, waiter.JustStarted = s, true
	if err := waiter.Wait(ctx); err != nil {
		return fmt.Errorf("the rescue system did not get ready; it must be an image with cloud-init: %w", err)
	}
	var paths []string
	for _, disk := range s.rescuer.Plugs(m.Domain.Live) {
		if err := s.Host.Domains.AttachDisk(ctx, m.UUID(), disk); err != nil {
			return err
		}
		paths = append(paths, disk.Serial)
	}
	return s.awaitDisks(ctx, paths)
}

// linkDisks waits until the guest has seen each disk, and gives it a name also where there is no udev.
const linkDisks = `mkdir -p /dev/disk/by-id
for serial; do
	for try in $(seq 120); do
		for block in /sys/block/vd*; do
			[ "$(cat "$block/serial" 2>/dev/null)" = "$serial" ] && [ -b "/dev/${block##*/}" ] && break 2
		done
		[ "$try" -lt 120 ] && sleep 0.5 || exit 1
	done
	ln -sf "../../${block##*/}" "/dev/disk/by-id/virtio-$serial"
	echo "/dev/${block##*/} (${serial#broken-})"
done
! command -v udevadm >/dev/null || udevadm settle || true`

func (s *session) awaitDisks(ctx context.Context, serials []string) error {
	var found strings.Builder
	status, err := run(ctx, s.Host, s.rescuer.Domain.UUID, Command{
		Args: append([]string{"sh", "-c", linkDisks, "sh"}, serials...), Stdin: strings.NewReader(""), Stdout: &found, Stderr: new(strings.Builder),
	})
	if err == nil && status != 0 {
		err = errors.New("the rescue system does not see the disks that were plugged in: choose an image whose kernel has PCI hot-plug")
	}
	if err == nil {
		progress.Note(ctx, "The disks of "+s.broken.Name+" are attached, and not mounted: "+plaintext.Line(strings.ReplaceAll(strings.TrimSpace(found.String()), "\n", ", ")))
	}
	return err
}

// Reload implements ready.Outsider.
func (s *session) Reload(ctx context.Context) (*state.Machine, error) {
	domain, err := s.Host.Domains.ByUUID(ctx, s.rescuer.Domain.UUID)
	if err != nil {
		return nil, fmt.Errorf("the rescue system has stopped: %w", err)
	}
	return &state.Machine{Record: s.rescuer.Record, Domain: domain}, nil
}

// Call implements ready.Outsider.
func (s *session) Call(ctx context.Context, talk *client.Session, request protocol.Request) (protocol.Response, error) {
	return talk.Call(ctx, request, channel.AnswerPatience)
}

// end has the rescuer write out and unmount what it has of the disks, also after an interruption.
func (s *session) end(ctx context.Context) (err error) {
	if s.rescuer == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*boot.DefaultStopTimeout)
	defer cancel()
	if s.stop != nil {
		m := &state.Machine{Record: s.rescuer.Record}
		err = libvirt.IgnoreNotFound(boot.ShutDown(ctx, s.Host, m, boot.Options{Force: true}))
		s.stop()
		boot.RemoveFirmwareVariables(ctx, s.Host, s.rescuer.Domain)
	}
	scratch := []layout.Volume{s.rescuer.Root, *s.rescuer.Seed, *s.rescuer.Settings, s.rescuer.Console}
	_ = s.Host.Pools.Refresh(ctx, s.rescuer.Console.Pool.Name, time.Second) // gc finds what stays
	for _, volume := range scratch {
		_ = s.Host.Volumes.Delete(ctx, state.LibvirtVolume(volume))
	}
	return err
}
