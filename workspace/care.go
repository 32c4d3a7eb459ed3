package workspace

import (
	"context"
	"io"
	"time"

	"github.com/virtspace/virtspace/internal/adopt"
	"github.com/virtspace/virtspace/internal/carry"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/inspect"
	"github.com/virtspace/virtspace/internal/rescue"
	"github.com/virtspace/virtspace/spec"
)

type (
	// Archive is a backup to read.
	Archive = carry.Source
	// BackedUp is a workspace that some archives can bring back.
	BackedUp = carry.Content
	// Arrived is a workspace that has been restored, cloned or moved.
	Arrived = carry.Arrived
	// CopyOptions are those of Clone, and a part of RestoreOptions and MoveOptions.
	CopyOptions = carry.Options
	// RestoreOptions are those of Restore.
	RestoreOptions = carry.RestoreOptions
	// MoveOptions are those of Move.
	MoveOptions = carry.MoveOptions
	// AdoptOptions are those of Adopt.
	AdoptOptions = adopt.Options
	// Adopted is a VM that has been taken in.
	Adopted = adopt.Adopted
	// RootCommand is what Rescue runs.
	RootCommand = rescue.Command
	// Info describes a workspace in full.
	Info = inspect.Info
	// Usage is what a workspace has used over an interval.
	Usage = inspect.Usage
)

// HowToAddAgent is what to tell the owner of an adopted VM.
const HowToAddAgent = adopt.HowToAddAgent

// Care has the verbs of whoever keeps a VM for years.
type Care struct{ conn *connection.Conn }

// Backup writes one archive of the named workspaces, or of all, which go on running.
// With since, it holds only what has changed from that backup on.
func (c Care) Backup(ctx context.Context, project Project, names []string, out io.Writer, since *Archive) error {
	return carry.Backup(ctx, c.conn, project, names, out, since)
}

// CheckBackups verifies archives, and that they hold all that their changes were made from.
func CheckBackups(ctx context.Context, archives []Archive) ([]BackedUp, error) {
	return carry.Check(ctx, archives)
}

// Restore brings back the workspaces of some archives, each as the newest has it, and waits until they are ready.
// It changes nothing until all are verified, and needs no image.
func (c Care) Restore(ctx context.Context, project Project, archives []Archive, options RestoreOptions) ([]Arrived, error) {
	return carry.Restore(ctx, c.conn, project, archives, options)
}

// Clone makes an independent copy of a workspace, with an identity and addresses of its own.
func (c Care) Clone(ctx context.Context, project Project, name, as string, options CopyOptions) (Arrived, error) {
	return carry.Clone(ctx, c.conn, project, name, as, options)
}

// Move takes a workspace, with its disks, to the host at uri. It leaves this host only once it is ready there.
func (c Care) Move(ctx context.Context, project Project, name, uri string, options MoveOptions) (Arrived, error) {
	return carry.Move(ctx, c.conn, project, name, uri, options)
}

// Adopt makes a workspace of a domain that another tool has made. It only writes a record into its metadata.
func (c Care) Adopt(ctx context.Context, project Project, domain string, options AdoptOptions) (Adopted, error) {
	return adopt.Adopt(ctx, c.conn, project, domain, options)
}

// Release undoes Adopt, and returns the domain's name.
func (c Care) Release(ctx context.Context, project Project, name string) (domain string, err error) {
	return adopt.Release(ctx, c.conn, project, name)
}

// Rescue runs a command as root through the agent, without the network, and returns its exit status.
func (c Care) Rescue(ctx context.Context, project Project, name string, command RootCommand) (int, error) {
	return rescue.Shell(ctx, c.conn, project, name, command)
}

// RescueFrom shuts a workspace down, boots an image with its disks attached, and runs the command there. One that ran is started again.
func (c Care) RescueFrom(ctx context.Context, project Project, name string, image spec.Source, command RootCommand, options WaitOptions) (int, error) {
	return rescue.FromImage(ctx, c.conn, project, name, image, command, options)
}

// Info describes one workspace.
func (c Care) Info(ctx context.Context, project Project, name string) (*Info, error) {
	return inspect.Describe(ctx, c.conn, project, name)
}

// Watch gives show the usage of the named workspaces after each interval, until that returns false. A project without a name stands for all.
func (c Care) Watch(ctx context.Context, project Project, names []string, interval time.Duration, show func([]Usage) bool) error {
	return inspect.Watch(ctx, c.conn.Host, project, names, interval, show)
}
