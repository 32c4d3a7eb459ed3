package workspace

import (
	"context"
	"time"

	"github.com/virtspace/virtspace/internal/commit"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/snapshots"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

type (
	// Image is a shared volume on the host, or an entry of the catalogue.
	Image = state.Image
	// Disk is a data disk.
	Disk = state.Disk
	// Snapshot is a saved state of a workspace's disks, and of its memory if it was running.
	Snapshot = snapshots.Snapshot
)

// Images lists what the host has, and then the catalogue's other names.
func (c *Client) Images(ctx context.Context) ([]Image, error) {
	return store.Images(ctx, c.conn)
}

// Pull puts an image in the settings' pool. A download
// is made afresh; machines that use an earlier one keep it.
func (c *Client) Pull(ctx context.Context, from spec.Source, arch spec.Arch) error {
	return store.Pull(ctx, c.conn, from, arch)
}

// Push puts a committed image or a base of the host's in a registry, and returns its reference by digest.
func (c *Client) Push(ctx context.Context, name string, to spec.Source) (string, error) {
	return store.Push(ctx, c.conn, name, to)
}

// Commit makes a reusable image of a workspace's root disk, without its
// machine-id, host keys, cloud-init state and virtspace's keys. The workspace's
// own disk is not changed; if it runs, it is shut down meanwhile. A name that is
// taken leads to the new image from now on.
func (c *Client) Commit(ctx context.Context, project Project, workspace, title string, options WaitOptions) error {
	return commit.Image(ctx, c.conn, project, workspace, title, options)
}

// RemoveImages deletes images by name, source or id. One that is in use is refused.
func (c *Client) RemoveImages(ctx context.Context, names []string, review Review) error {
	return converge.RemoveImages(ctx, c.conn, names, review)
}

// PruneImages deletes the images that nothing uses, committed ones apart, and this client's unfinished downloads.
func (c *Client) PruneImages(ctx context.Context, review Review) error {
	return converge.PruneImages(ctx, c.conn, review)
}

// Disks lists a project's data disks, or those of every project if its name is empty.
func (c *Client) Disks(ctx context.Context, project Project) ([]Disk, error) {
	return state.Disks(ctx, c.conn, project)
}

// RemoveDisks deletes data disks that no domain has. A name is WORKSPACE/DISK,
// a disk's name if only one workspace has it, or a volume's.
func (c *Client) RemoveDisks(ctx context.Context, project Project, names []string, review Review) error {
	return converge.RemoveDisks(ctx, c.conn, project, names, review)
}

// Snapshots lists those of the named workspaces, or of all, oldest first.
func (c *Client) Snapshots(ctx context.Context, project Project, names []string) ([]Snapshot, error) {
	return snapshots.List(ctx, c.conn.Host, project, names)
}

// SnapshotNameFor makes a name for a snapshot from its time.
func SnapshotNameFor(taken time.Time) string { return snapshots.NameFor(taken) }

// CreateSnapshot saves a workspace. A running one pauses while its memory is written.
func (c *Client) CreateSnapshot(ctx context.Context, project Project, workspace, name string) error {
	return snapshots.Create(ctx, c.conn.Host, project, workspace, name)
}

// RestoreSnapshot saves the present as a snapshot named before-restore-TIME, puts the workspace back, kept disks
// included, and waits for it if the snapshot was of a running one. The agent's settings and the addresses stay the current ones.
func (c *Client) RestoreSnapshot(ctx context.Context, project Project, workspace, name string, review Review, options WaitOptions) error {
	return snapshots.Restore(ctx, c.conn, project, workspace, name, review, options)
}

// RemoveSnapshot deletes a snapshot, and leaves the workspace as it is.
func (c *Client) RemoveSnapshot(ctx context.Context, project Project, workspace, name string, review Review) error {
	return snapshots.Remove(ctx, c.conn.Host, project, workspace, name, review)
}
