package carry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/state"
)

// MoveOptions are those of Move.
type MoveOptions struct {
	Options
	// Live keeps the guest running. Its memory and disks then go from host to host unencrypted.
	Live bool
}

// mover takes one workspace from one host to another.
type mover struct {
	MoveOptions
	from, to *connection.Conn
	project  state.Project
	machine  *state.Machine
	portrait *layout.Portrait

	// stopped says that the first host's guest was shut down, and migration is set once it may be paused.
	stopped   bool
	migration *libvirt.Migration
}

// Move takes a workspace, with its disks, to the host at uri. It leaves this host only once it is ready there.
func Move(ctx context.Context, c *connection.Conn, project state.Project, name, uri string, o MoveOptions) (Arrived, error) {
	config := c.Config
	config.URI, config.Jump = uri, ""
	to, err := connection.Open(ctx, config)
	if err != nil {
		return Arrived{}, err
	}
	defer to.Close()
	v := &mover{MoveOptions: o, from: c, to: to, project: project}
	consented, err := v.consent(ctx, name)
	if err != nil {
		return Arrived{}, err
	}
	arrived, err := v.transfer(ctx)
	if err != nil {
		return Arrived{}, err
	}
	if err := v.remove(progress.Muted(ctx), c, func(p *plan.Plan) error { return o.Review.Again(p, consented) }); err != nil {
		return arrived, fmt.Errorf("%s is ready on the other host, but could not be removed from this one: %w", name, err)
	}
	for _, disk := range v.machine.ForeignDisks() {
		progress.Note(ctx, "the first host keeps "+layout.DiskPath(disk)+", which is not virtspace's to delete")
	}
	progress.Done(ctx, name, "moved")
	return arrived, nil
}

func (v *mover) remove(ctx context.Context, c *connection.Conn, review plan.Review) error {
	wish := plan.Down{Caller: state.CallerOf(v.project), Names: []string{v.machine.Name}, Moved: true}
	return converge.Down(ctx, c, wish, review, boot.Options{StopTimeout: -1, Force: true})
}

// consent asks about all that will not be on the other host. It returns the plan for removing the workspace from this one.
func (v *mover) consent(ctx context.Context, name string) (removal *plan.Plan, err error) {
	if v.machine, err = state.FindMachine(ctx, v.from.Host, v.project, name); err != nil {
		return nil, err
	}
	errSeen := errors.New("seen")
	if err := v.remove(ctx, v.from, func(p *plan.Plan) error { removal = p; return errSeen }); !errors.Is(err, errSeen) {
		return nil, err
	}
	if err := v.look(ctx); err != nil {
		return nil, err
	}
	step := plan.Step{Resource: plan.ResourceWorkspace, Name: v.machine.Name, Action: plan.ActionMove, Detail: "to " + redact.URL(v.to.Config.URI)}
	for _, snapshot := range v.machine.Snapshots {
		step.Destroys = append(step.Destroys, v.machine.SnapshotTitle(snapshot.Name))
	}
	for _, what := range v.portrait.LeftOut {
		step.Asks = append(step.Asks, "it leaves behind "+what)
	}
	if v.Live {
		step.Asks = append(step.Asks, "its memory and disks cross the network between the hosts unencrypted")
	}
	return removal, v.Review.Of(&plan.Plan{Project: v.project.Name, Steps: []plan.Step{step}})
}

// look reads the machine as it is now, and refuses what cannot be moved as asked.
func (v *mover) look(ctx context.Context) (err error) {
	if v.machine, err = state.Reload(ctx, v.from.Host, v.machine); err != nil {
		return err
	}
	m := v.machine
	if m.BMC != nil {
		return fault.Refused(fmt.Errorf("a client of its BMC could start %s while its disks are copied: take `bmc` out of its entry and run `virtspace up` first", m.Name))
	}
	if there, err := v.to.Host.Domains.ByUUID(ctx, m.UUID()); libvirt.IgnoreNotFound(err) != nil {
		return err
	} else if there != nil {
		if copied, _ := state.MachineOf(there); copied == nil || copied.ID == m.ID || copied.Phase != layout.PhaseCreating {
			return fault.Refused(fmt.Errorf("that host has %s already: it is this very host, or an earlier move got that far\n"+
				"fix: after such a move, see which one has the newer data, and take the other away with `virtspace down %[1]s`", m.Name))
		}
	}
	if err := state.ReadSnapshots(ctx, v.from.Host, m); err != nil {
		return err
	}
	if v.portrait, err = portray(ctx, v.from, m); err != nil || !v.Live {
		return err
	}
	var obstacle string
	switch {
	case m.Domain.State != libvirt.Running:
		obstacle = "it is " + string(m.Domain.State)
	case len(m.Snapshots) > 0:
		obstacle = "libvirt migrates no guest that has snapshots"
	case len(m.Domain.Live.Devices.Filesystems)+len(m.Domain.Live.Devices.Hostdevs) > 0:
		obstacle = "QEMU migrates no guest with mounts or host devices"
	case len(layout.OwnDisks(m.Domain.Live)) != len(v.portrait.Disks):
		obstacle = "it has a disk only until its next start"
	default:
		return nil
	}
	return fault.Refused(fmt.Errorf("%s cannot move live, since %s: leave out --live", m.Name, obstacle))
}

// transfer returns once the workspace is ready on the other host. If it fails, the workspace is on this host as it was.
func (v *mover) transfer(ctx context.Context) (arrived Arrived, err error) {
	made := false
	err = lock.With(ctx, v.from.Host, state.ProjectLock(v.project.Name), func(ctx context.Context) error {
		if err := v.look(ctx); err != nil {
			return err
		}
		o, unload := v.Options, v.copyStopped
		if v.Live {
			unload = v.migrate
		}
		o.Review = refusingReplacement(o.Review, fmt.Errorf("that host has another workspace called %s in this project: rename one of them first", v.machine.Name))
		arrived, err = arrive(ctx, v.to, v.project, &layout.Arrival{Portrait: v.portrait, As: v.machine.Name}, o, unload)
		if made = err == nil; v.migration != nil {
			if concludeErr := v.migration.Conclude(ctx, made); concludeErr != nil && made { // the copy is whole, and must not be left paused
				progress.Warn(ctx, v.machine.Name, concludeErr.Error())
			} else {
				err = errors.Join(err, concludeErr)
			}
		}
		if err != nil {
			return err
		}
		if err := v.prove(ctx, arrived); err != nil {
			return err
		}
		// No connection may wake this one before it is removed.
		if err := boot.EndSleep(ctx, v.from.Host, v.machine); err != nil {
			progress.Warn(ctx, v.machine.Name, err.Error())
		}
		return nil
	})
	if err == nil {
		return arrived, nil
	}
	if made && v.Live {
		return arrived, fmt.Errorf("%w\n%s now runs on the other host, but is not ready there; this host keeps it, stopped and with older data, until `virtspace down`", err, v.machine.Name)
	}
	return arrived, errors.Join(err, v.goBack(ctx, made))
}

// prove boots the copy even if it is to stay stopped: nothing else shows that it works.
func (v *mover) prove(ctx context.Context, arrived Arrived) error {
	options := v.Options.Options
	if options.NoWait = false; v.Live {
		ctx = context.WithoutCancel(ctx) // the guest is paused until this resumes it
	}
	names := []string{arrived.Name}
	if err := boot.Start(ctx, v.to, v.project, names, options); err != nil || v.machine.Active() && !arrived.stopped {
		return err
	}
	return boot.Stop(ctx, v.to.Host, v.project, names, options)
}

func (v *mover) goBack(ctx context.Context, made bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if made {
		if err := v.remove(progress.Muted(ctx), v.to, func(*plan.Plan) error { return nil }); err != nil {
			return fmt.Errorf("the copy on the other host could not be removed, so this one stays stopped: %w", err)
		}
	}
	if v.stopped {
		progress.Note(ctx, v.machine.Name+" stays on this host, and starts again")
		return v.from.Host.Power.Start(ctx, v.machine.UUID())
	}
	return nil
}

func (v *mover) copyStopped(ctx context.Context, want *layout.Machine) error {
	id := v.machine.UUID()
	saved, err := v.from.Host.Power.HasSavedState(ctx, id)
	if err != nil {
		return err
	}
	if v.machine.Active() || saved {
		if err := boot.ShutDownAll(ctx, v.from.Host, []*state.Machine{v.machine}, v.Options.Options, ""); err != nil {
			return err
		}
		v.stopped = true
	}
	stopped, err := state.Reload(ctx, v.from.Host, v.machine)
	if err != nil {
		return err
	}
	// A disk that was plugged in has another target now.
	portrait, err := portray(ctx, v.from, stopped)
	if err != nil {
		return err
	}
	k := newCapture(v.from, stopped, portrait)
	defer k.discard(ctx)
	if err := k.run(ctx); err != nil {
		return err
	}
	if len(k.missing) > 0 {
		return fault.Refused(errors.New("it would lose " + strings.Join(k.missing, " and ")))
	}
	for i, disk := range portrait.Disks {
		if err := v.pipe(ctx, k, i, want.VolumeFor(disk)); err != nil {
			return err
		}
	}
	return settle(ctx, v.to, want, k.Machine)
}

// pipe passes one disk through this client.
func (v *mover) pipe(ctx context.Context, k *capture, i int, into layout.Volume) error {
	size, err := k.length(ctx, i)
	if err = cmp.Or(err, requireRoom(ctx, v.to.Host, into.Pool.Name, uint64(size))); err != nil {
		return err
	}
	received, sent := io.Pipe()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { received.Close() })()
	group.Go(func() error {
		defer sent.Close()
		return k.send(ctx, i, sent, size)
	})
	group.Go(func() error { return upload(ctx, v.to.Host, into, k.Disks[i].Label(), received, size) })
	return group.Wait()
}

func (v *mover) migrate(ctx context.Context, want *layout.Machine) error {
	m := v.machine
	if !want.Arrival.KeepsAddresses(want.Record) {
		return fault.Refused(errors.New("a running guest cannot take another address, and its own is not free on that host: leave out --live"))
	}
	var targets []string
	var needs uint64
	for _, disk := range v.portrait.Disks {
		size, err := state.ChainSize(ctx, v.from.Host, layout.DiskPath(diskAt(m.Domain.Live, disk.Target)))
		volume := want.VolumeFor(disk)
		if err = cmp.Or(err, v.to.Host.Volumes.Create(ctx, volume.Pool.Name, volume.XML())); err != nil {
			return err
		}
		targets, needs = append(targets, disk.Target), needs+min(size, disk.Size)
	}
	if err := requireRoom(ctx, v.to.Host, want.Record.Build.Pool.Name, needs); err != nil {
		return err
	}
	// The other host would get their bitmaps without knowing of them.
	if _, err := hold.DropCheckpoints(ctx, v.from.Host, m.UUID()); err != nil {
		return err
	}
	if err := networks.StartFor(ctx, v.to.Host, []*state.Machine{{Record: want.Record}}); err != nil {
		return err
	}
	report := progress.Transfer(ctx, m.Name)
	progress.Stage(ctx, m.Name, "migrating")
	v.migration = &libvirt.Migration{
		From: v.from.Host, To: v.to.Host, ID: m.UUID(), Name: want.Domain.Name, Disks: targets, Relocate: want.Migrated,
		Report: func(done, total int64) { report("migrating", done, total) },
	}
	return v.migration.Run(ctx)
}
