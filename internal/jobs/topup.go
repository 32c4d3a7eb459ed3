package jobs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/lock"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Stock is one workspace's standby VMs.
type Stock struct {
	// Project and Manifest, a path, say whose jobs they serve.
	Project, Manifest, Workspace string
}

// StockOf finds the stock that a machine was made for, whether it has been taken or not. It is false unless its manifest is on this computer.
func StockOf(m *state.Machine) (Stock, bool) {
	info := m.JobsInfo()
	if info.Manifest == "" || !strings.HasPrefix(m.Project, standbyPrefix) {
		return Stock{}, false
	}
	return Stock{info.For, filepath.Join(m.Origin.Folder, info.Manifest), m.Name}, strings.HasPrefix(m.Project, standbyOf(info.For, m.Origin.Folder))
}

// TopUp makes the standby VMs that a stock lacks, and counts them. It replaces none, since their maker's settings may differ from these.
// A stock without any VM counts as drained, unless it is owed: an earlier try has failed, and its last VMs were reaped since.
func (s Stock) TopUp(ctx context.Context, c *connection.Conn, options Options, owed bool) (made int, err error) {
	if info, err := os.Stat(s.Manifest); err == nil && !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a plain file", s.Manifest)
	}
	manifest, err := spec.Load(s.Manifest)
	if err != nil {
		return 0, err
	}
	options.Origin = s.Project
	for _, workspace := range manifest.Workspaces {
		if workspace.Name == s.Workspace && workspace.Standby > 0 {
			own, err := jobManifest(manifest, withoutWork(workspace), options)
			if err != nil {
				return 0, err
			}
			return topUp(ctx, c, own, options, owed)
		}
	}
	return 0, nil
}

func topUp(ctx context.Context, c *connection.Conn, own *spec.Manifest, options Options, owed bool) (made int, err error) {
	prefix, workspace := standbyOf(options.Origin, own.Dir), own.Workspaces[0]
	lacking := func(ctx context.Context) (int, error) {
		machines, err := readJobs(ctx, c.Host, prefix)
		if machines = state.Named(machines, []string{workspace.Name}); len(machines) == 0 && !owed {
			return 0, err
		}
		return workspace.Standby - len(state.Filter(machines, (*state.Machine).StandsBy)), err
	}
	if count, err := lacking(ctx); count <= 0 {
		return 0, err
	}
	err = lock.With(ctx, c.Host, fillLock(prefix), func(ctx context.Context) error {
		count, err := lacking(ctx)
		for err == nil && made < count {
			if err = addStandby(ctx, c, prefix, own, options); err == nil {
				made++
			}
		}
		return err
	})
	return made, err
}

// Waiting counts the jobs in the queue for memory.
func Waiting(ctx context.Context, host *libvirt.Host) (int, error) {
	queue, err := readLine(ctx, host)
	return queue.waitingBefore(ticket{}), err
}
