package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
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

// Snapshots lists those of the named workspaces, or of all, oldest first.
func (c *Client) Snapshots(ctx context.Context, project Project, names []string) ([]Snapshot, error) {
	machines, err := c.machines(ctx, project, names)
	if err != nil {
		return nil, err
	}
	all := []Snapshot{}
	for _, m := range machines {
		snapshots, err := c.snapshotsOf(ctx, m)
		if err != nil {
			return nil, err
		}
		all = append(all, snapshots...)
	}
	return all, nil
}

func (c *Client) snapshotsOf(ctx context.Context, m *machine) ([]Snapshot, error) {
	found, err := c.host.Snapshots(ctx, m.UUID())
	var snapshots []Snapshot
	for _, snapshot := range found {
		seconds, _ := strconv.ParseInt(snapshot.CreationTime, 10, 64) // libvirt writes it
		running := snapshot.State == "running" || snapshot.State == "paused"
		snapshots = append(snapshots, Snapshot{snapshot.Name, m.Name, time.Unix(seconds, 0), running, snapshot.Current})
	}
	slices.SortFunc(snapshots, func(a, b Snapshot) int { return cmp.Or(a.Created.Compare(b.Created), compareNames(a.Name, b.Name)) })
	return snapshots, err
}

// onSnapshot runs work under the project's lock, if the snapshot exists or not, as wanted.
func (c *Client) onSnapshot(ctx context.Context, project Project, workspace, name string, exists bool, review Review, step Step, work func(context.Context, *machine) error) (*machine, error) {
	m, err := c.machine(ctx, project, workspace)
	if err != nil {
		return nil, err
	}
	snapshots, err := c.snapshotsOf(ctx, m)
	if err := cmp.Or(err, m.requireWhole(), requireNative(m)); err != nil {
		return nil, err
	}
	switch found := slices.ContainsFunc(snapshots, func(s Snapshot) bool { return s.Name == name }); {
	case exists && !found:
		return nil, fmt.Errorf("workspace %s has no snapshot %q: see `virtspace snapshot ls %[1]s`", m.Name, name)
	case found && !exists:
		return nil, fmt.Errorf("workspace %s has a snapshot %q already: choose another name, or remove that one first", m.Name, name)
	}
	step.Resource, step.Name = ResourceSnapshot, m.Name+"@"+name
	if err := review.of(&Plan{Project: project.Name, Steps: []Step{step}}); err != nil {
		return nil, err
	}
	return m, c.locked(ctx, projectLock(project.Name), func(ctx context.Context) error {
		fresh, err := c.reload(ctx, m)
		if err != nil {
			return err
		}
		return work(ctx, fresh)
	})
}

// QEMU would read a name of digits alone as a snapshot's id.
var snapshotName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)
var allDigits = regexp.MustCompile(`^[0-9]+$`)

// CreateSnapshot saves a workspace. A running one pauses while its memory is written.
func (c *Client) CreateSnapshot(ctx context.Context, project Project, workspace, name string) error {
	if !snapshotName.MatchString(name) || allDigits.MatchString(name) {
		return fmt.Errorf("%q cannot name a snapshot: use up to 63 letters, digits, dots, hyphens and underscores, and not digits alone", name)
	}
	_, err := c.onSnapshot(ctx, project, workspace, name, false, nil, Step{Action: ActionCreate}, func(ctx context.Context, m *machine) error {
		if live := m.domain.Live; live != nil && len(live.Devices.Filesystems)+len(live.Devices.Hostdevs) > 0 {
			return fmt.Errorf("QEMU cannot save the memory of a guest with mounts or host devices: run `virtspace stop %s` first", m.Name)
		}
		c.stage(m.Name, "saving")
		err := c.host.CreateSnapshot(ctx, m.UUID(), name, "")
		if err == nil {
			c.done(m.Name, "saved as "+name)
		} else if m.Build.Firmware == spec.UEFI && !errors.Is(err, libvirt.ErrDisconnected) {
			err = fmt.Errorf("%w\nfix: libvirt refuses most snapshots of UEFI guests; stop the workspace and try again, or use `virtspace image commit`, or `firmware: bios`", err)
		}
		return err
	})
	return err
}

// RestoreSnapshot puts a workspace back, kept disks included, and waits for it
// if the snapshot was of a running one. The agent's settings stay the current ones.
func (c *Client) RestoreSnapshot(ctx context.Context, project Project, workspace, name string, review Review, options WaitOptions) error {
	step := Step{Action: ActionRestore, Destroys: []string{"all that " + workspace + " has written to its disks since"}}
	m, err := c.onSnapshot(ctx, project, workspace, name, true, review, step, func(ctx context.Context, m *machine) error {
		if err := c.requireDisksOf(ctx, m, name); err != nil {
			return err
		}
		if err := c.startNetworks(ctx, []*machine{m}); err != nil {
			return err
		}
		c.stage(m.Name, "restoring")
		if err := c.host.RevertToSnapshot(ctx, m.UUID(), name); err != nil {
			return err
		}
		// The record went back too, but the settings volume and the networks' entries did not.
		restored, err := c.reload(ctx, m)
		if err != nil {
			return err
		}
		record := m.Record
		record.DomainXML = restored.DomainXML
		return errors.Join(c.saveRecord(ctx, record), c.renew(ctx, record), c.host.DropSavedState(ctx, m.UUID()))
	})
	if err != nil {
		return err
	}
	return c.eachMachine(ctx, []*machine{m}, sideBySide, 1, func(ctx context.Context, m *machine) error {
		m, err := c.reload(ctx, m)
		if err != nil {
			return err
		}
		if !m.active() {
			c.done(m.Name, "restored, and stopped as it was")
			return nil
		}
		return c.bringUp(ctx, m, options, true)
	})
}

// requireDisksOf refuses a restore that libvirt would give up halfway, with the guest off and some disks put back.
func (c *Client) requireDisksOf(ctx context.Context, m *machine, name string) error {
	snapshots, err := c.host.Snapshots(ctx, m.UUID())
	s := new(survey)
	if err := cmp.Or(err, s.readPools(ctx, c.host)); err != nil {
		return err
	}
	for _, snapshot := range snapshots {
		paths := layout.PathsOf(snapshot.Domain)
		if at := slices.IndexFunc(paths, s.lacks); at >= 0 && snapshot.Name == name {
			return fmt.Errorf("snapshot %s cannot be restored, since its disk %s has been deleted; nothing was changed", name, path.Base(paths[at]))
		}
	}
	return nil
}

// RemoveSnapshot deletes a snapshot, and leaves the workspace as it is.
func (c *Client) RemoveSnapshot(ctx context.Context, project Project, workspace, name string, review Review) error {
	step := Step{Action: ActionDelete, Destroys: []string{"snapshot " + name}}
	_, err := c.onSnapshot(ctx, project, workspace, name, true, review, step, func(ctx context.Context, m *machine) error {
		return c.host.DeleteSnapshot(ctx, m.UUID(), name)
	})
	return err
}
