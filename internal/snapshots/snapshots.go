// Package snapshots saves workspaces and puts them back.
package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/lease"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Snapshot is a saved state of a workspace's disks, and of its memory if it was running.
type Snapshot struct {
	Name      string    `json:"name"`
	Workspace string    `json:"workspace"`
	Created   time.Time `json:"created"`
	Running   bool      `json:"running"`
	// Current marks the one that the workspace has gone on from.
	Current bool `json:"current"`
}

// List lists those of the named workspaces, or of all, oldest first.
func List(ctx context.Context, host *libvirt.Host, project state.Project, names []string) ([]Snapshot, error) {
	machines, err := state.FindMachines(ctx, host, project, names)
	if err != nil {
		return nil, err
	}
	all := []Snapshot{}
	for _, m := range machines {
		snapshots, err := Of(ctx, host, m)
		if err != nil {
			return nil, err
		}
		all = append(all, snapshots...)
	}
	return all, nil
}

// Of lists one machine's, oldest first.
func Of(ctx context.Context, host *libvirt.Host, m *state.Machine) ([]Snapshot, error) {
	found, err := host.Snapshots.List(ctx, m.UUID())
	snapshots := []Snapshot{}
	for _, snapshot := range found {
		running := snapshot.State == "running" || snapshot.State == "paused"
		snapshots = append(snapshots, Snapshot{snapshot.Name, m.Name, snapshot.Created(), running, snapshot.Current})
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int {
		return cmp.Or(a.Created.Compare(b.Created), state.CompareNames(a.Name, b.Name))
	})
	return snapshots, err
}

// onSnapshot runs work under the project's lock, if the snapshot exists or not, as wanted.
func onSnapshot(ctx context.Context, host *libvirt.Host, project state.Project, workspace, name string, review plan.Review, step plan.Step, work func(context.Context, *state.Machine) error) error {
	find := func(ctx context.Context) (*state.Machine, error) {
		m, err := state.FindMachine(ctx, host, project, workspace)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(state.ReadSnapshots(ctx, host, m), m.RequireWhole(), state.RequireNative(m)); err != nil {
			return nil, err
		}
		switch found := m.HasSnapshot(name); {
		case step.Action == plan.ActionCreate && found:
			return nil, fmt.Errorf("workspace %s has a snapshot %q already: choose another name, or remove that one first", m.Name, name)
		case step.Action == plan.ActionCreate:
			return m, nil
		case !found:
			return nil, fault.NotFound(fmt.Errorf("workspace %s has no snapshot %q: see `virtspace snapshot ls %[1]s`", m.Name, name))
		}
		return m, plan.MayDestroy(state.CallerOf(project), m)
	}
	if err := lock.AwaitTurn(ctx, host, project); err != nil {
		return err
	}
	reviewed, err := find(ctx)
	if err != nil {
		return err
	}
	step.Resource, step.Name = plan.ResourceSnapshot, reviewed.Name+"@"+name
	if err := review.Of(&plan.Plan{Project: project.Name, Steps: []plan.Step{step}}); err != nil {
		return err
	}
	return lock.With(ctx, host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		m, err := find(ctx)
		if err != nil {
			return err
		}
		return work(ctx, m)
	})
}

// QEMU would read a name of digits alone as a snapshot's id.
var snapshotName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

var allDigits = regexp.MustCompile(`^[0-9]+$`)

// NameFor is the name of a snapshot that was given none.
func NameFor(taken time.Time) string { return taken.Format("20060102-150405") }

// Create saves a workspace. A running one pauses while its memory is written.
func Create(ctx context.Context, host *libvirt.Host, project state.Project, workspace, name string) error {
	if !snapshotName.MatchString(name) || allDigits.MatchString(name) {
		return fmt.Errorf("%q cannot name a snapshot: use up to 63 letters, digits, dots, hyphens and underscores, and not digits alone", name)
	}
	return onSnapshot(ctx, host, project, workspace, name, nil, plan.Step{Action: plan.ActionCreate}, func(ctx context.Context, m *state.Machine) error {
		return save(ctx, host, m, name)
	})
}

func save(ctx context.Context, host *libvirt.Host, m *state.Machine, name string) error {
	if live := m.Domain.Live; live != nil && len(live.Devices.Filesystems)+len(live.Devices.Hostdevs) > 0 {
		return fmt.Errorf("QEMU cannot save the memory of a guest with mounts or host devices: run `virtspace stop %s` first", m.Name)
	}
	progress.Stage(ctx, m.Name, "saving")
	if !m.Active() { // libvirt takes no snapshot of a stopped domain that has any
		if err := dropCheckpoints(ctx, host, m); err != nil {
			return err
		}
	} else if err := hold.EndStrayBackup(ctx, host, m.UUID()); err != nil {
		return err
	}
	err := host.Snapshots.Create(ctx, m.UUID(), name, "")
	if err == nil {
		progress.Done(ctx, m.Name, "saved as "+name)
		return lease.Renew(ctx, host, m.Record) // one that a snapshot holds too never ends
	}
	if m.Build.Firmware == spec.UEFI && !errors.Is(err, libvirt.ErrDisconnected) {
		err = fmt.Errorf("%w\nfix: libvirt refuses most snapshots of UEFI guests; stop the workspace and try again, or use `virtspace image commit`, or `firmware: bios`", err)
	}
	return err
}

func dropCheckpoints(ctx context.Context, host *libvirt.Host, m *state.Machine) error {
	dropped, err := hold.DropCheckpoints(ctx, host, m.UUID())
	if dropped {
		progress.Note(ctx, "the next backup of "+m.Name+" will be a full one")
	}
	return err
}

// Remove deletes a snapshot, and leaves the workspace as it is.
func Remove(ctx context.Context, host *libvirt.Host, project state.Project, workspace, name string, review plan.Review) error {
	step := plan.Step{Action: plan.ActionDelete, Destroys: []string{"snapshot " + name}}
	return onSnapshot(ctx, host, project, workspace, name, review, step, func(ctx context.Context, m *state.Machine) error {
		return host.Snapshots.Delete(ctx, m.UUID(), name)
	})
}
