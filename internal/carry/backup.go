package carry

import (
	"context"
	"io"
	"time"

	"github.com/virtspace/virtspace/internal/archive"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
)

// Source is an archive to read.
type Source struct {
	// Name is for messages.
	Name    string
	Content io.ReaderAt
	Size    int64
}

// Backup writes one archive of the named workspaces, or of all. With since, it holds only what has changed from that backup on.
func Backup(ctx context.Context, c *connection.Conn, project state.Project, names []string, out io.Writer, since *Source) error {
	var earlier archive.Index
	if since != nil {
		file, err := archive.Open(since.Name, since.Content, since.Size)
		if err != nil {
			return err
		}
		earlier = file.Index
	}
	return lock.With(ctx, c.Host, state.ProjectLock(project.Name), func(ctx context.Context) error {
		machines, err := state.FindMachines(ctx, c.Host, project, names)
		if err != nil {
			return err
		}
		index := archive.Index{ID: state.NewID(), Created: time.Now().UTC()}
		for _, m := range machines {
			if err := m.RequireWhole(); err != nil {
				return err
			}
			index.Workspaces = append(index.Workspaces, m.Name)
		}
		writer, err := archive.NewWriter(out, index)
		for _, m := range machines {
			if err == nil {
				err = backUp(ctx, c, m, writer, index.ID, earlier.ID)
			}
		}
		if err != nil {
			return err
		}
		return writer.Close()
	})
}

func backUp(ctx context.Context, c *connection.Conn, m *state.Machine, writer *archive.Writer, id, since string) error {
	progress.Stage(ctx, m.Name, "backing up")
	m, err := state.Reload(ctx, c.Host, m) // the others' turn may have taken long
	if err != nil {
		return err
	}
	portrait, err := portray(ctx, c, m)
	if err != nil {
		return err
	}
	k := newCapture(c, m, portrait)
	if m.Backend == "" { // another tool could not undefine a domain that has checkpoints
		k.backup, k.since = id, since
	}
	defer k.discard(ctx)
	if err := k.run(ctx); err != nil {
		return err
	}
	portrait.LeftOut = append(portrait.LeftOut, k.missing...)
	if err := state.ReadSnapshots(ctx, c.Host, m); err != nil {
		return err
	}
	if len(m.Snapshots) > 0 {
		portrait.LeftOut = append(portrait.LeftOut, "its snapshots")
	}
	if err := writer.AddMachine(*k.Machine); err != nil {
		return err
	}
	result := "backed up"
	for i, disk := range portrait.Disks {
		size, err := k.length(ctx, i)
		if err == nil {
			err = writer.AddDisk(m.Name, disk, size, func(out io.Writer) error {
				return k.send(ctx, i, io.MultiWriter(out, progress.NewMeter(ctx, m.Name, "writing "+disk.Label(), size)), size)
			})
		}
		if err != nil {
			return err
		}
		if disk.Since != "" {
			result = "backed up, as changes"
		}
	}
	warnOfLeftOut(ctx, m.Name, "the backup lacks ", portrait.LeftOut)
	progress.Done(ctx, m.Name, result)
	return nil
}

func warnOfLeftOut(ctx context.Context, name, lead string, leftOut []string) {
	for _, what := range leftOut {
		progress.Warn(ctx, name, lead+what)
	}
}
