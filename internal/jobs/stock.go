package jobs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/state"
)

// Standby describes a VM that waits for a job.
type Standby struct {
	// Project is the one whose jobs it serves, and Folder where that one's manifest is.
	Project   string `json:"project"`
	Folder    string `json:"folder"`
	Workspace string `json:"workspace"`
	Domain    string `json:"domain"`
	// Ready is false of one that has stopped, as at the host's reboot. It is never handed out.
	Ready       bool   `json:"ready"`
	Image       string `json:"image"`
	MemoryBytes uint64 `json:"memory_bytes"`
}

// prefixOf is that of a project's standby VMs, or of all if its name is empty.
func prefixOf(project state.Project) string {
	if project.Name == "" {
		return standbyPrefix
	}
	return standbyOf(project.Name, project.Folder)
}

// ListStandby lists a project's standby VMs, or those of all if its name is empty.
func ListStandby(ctx context.Context, c *connection.Conn, project state.Project) ([]Standby, error) {
	machines, err := readStandby(ctx, c.Host, prefixOf(project))
	listed := []Standby{}
	for _, m := range machines {
		listed = append(listed, Standby{
			Project: m.JobsInfo().For, Folder: m.Origin.Folder, Workspace: m.Name, Domain: m.Domain.Config.Name,
			Ready: m.StandsBy(), Image: m.Build.Image.Source, MemoryBytes: uint64(layout.MemoryOf(m.Current())),
		})
	}
	return listed, err
}

// DrainStandby removes a project's standby VMs, or those of all if its name is empty. names limits that to some workspaces.
func DrainStandby(ctx context.Context, c *connection.Conn, project state.Project, names []string) (removed int, err error) {
	removed, err = drainOnce(ctx, c, prefixOf(project), names)
	if removed == 0 || err != nil {
		return removed, err
	}
	// `virtspace serve` may have taken a stock that was half gone for one to top up.
	more, err := drainOnce(ctx, c, prefixOf(project), names)
	return removed + more, err
}

func drainOnce(ctx context.Context, c *connection.Conn, prefix string, names []string) (removed int, err error) {
	if err := callOffFills(ctx, c, prefix); err != nil {
		return 0, err
	}
	machines, err := readStandby(ctx, c.Host, prefix)
	if len(names) > 0 {
		machines = state.Named(machines, names)
	}
	for _, m := range machines {
		gone, discardErr := discard(ctx, c, m)
		if err = errors.Join(err, discardErr); gone && discardErr == nil {
			removed++
		}
	}
	return removed, err
}

func fillLock(prefix string) string { return prefix + "fill" }

// drainFile holds the time of this client's last drain under a prefix.
func drainFile(c *connection.Conn, prefix string) string {
	return filepath.Join(c.Config.StateDir, prefix+"drained")
}

// callOffFills keeps what has been asked for until now from putting back what a drain removes.
func callOffFills(ctx context.Context, c *connection.Conn, prefix string) error {
	if os.MkdirAll(c.Config.StateDir, 0o700) == nil {
		_ = os.WriteFile(drainFile(c, prefix), []byte(time.Now().Format(time.RFC3339Nano)), 0o600) // a client without a state folder runs no jobs
	}
	locks, err := c.Host.Locks.Held(ctx)
	for _, name := range locks {
		if err == nil && strings.HasPrefix(name, prefix) {
			err = lock.Await(ctx, c.Host, name)
		}
	}
	return err
}

func drainedSince(c *connection.Conn, prefix string, asked time.Time) bool {
	return slices.ContainsFunc([]string{prefix, standbyPrefix}, func(prefix string) bool {
		text, _ := os.ReadFile(drainFile(c, prefix)) // without a time there was no drain
		drained, _ := time.Parse(time.RFC3339Nano, string(text))
		return drained.After(asked) && drained.Before(time.Now())
	})
}
