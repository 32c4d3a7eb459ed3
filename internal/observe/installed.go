package observe

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

// blankDisk is more than an overlay takes that nothing has written to.
const blankDisk = 2 << 20

// Installed names those of some discovery workers that are. Of one that says nothing, as when it is stopped, its disk tells.
// One whose live system answers is not, but is among installing if it has written to its disk.
func Installed(ctx context.Context, host *libvirt.Host, s *state.Survey, workers []*state.Machine) (installed, installing map[string]bool, err error) {
	var mu sync.Mutex
	installed, installing = map[string]bool{}, map[string]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, m := range workers {
		group.Go(func() error {
			live, written, err := readInstall(ctx, host, s, m)
			mu.Lock()
			defer mu.Unlock()
			installed[m.Name], installing[m.Name] = written && !live, written && live
			return err
		})
	}
	return installed, installing, group.Wait()
}

// readInstall takes a disk that it cannot measure for a written one.
func readInstall(ctx context.Context, host *libvirt.Host, s *state.Survey, m *state.Machine) (live, written bool, err error) {
	status, answer, err := ready.Describe(ctx, host, m)
	root, listed := s.Volumes[m.Root().Path()]
	if err != nil || status.Stage == ready.StageInstalled || !listed {
		return answer != nil, true, err
	}
	info, err := host.Volumes.Info(ctx, root)
	return answer != nil, info.Allocation > blankDisk, err
}

// readProbed counts a node that has stopped answering too, so that a roll does not pass over it.
func (p *Project) readProbed(ctx context.Context, scope *plan.Scope, found *plan.Findings) error {
	if !scope.Restart {
		return nil
	}
	found.Probed = map[string]bool{}
	for g := range scope.Manifest.Workspaces {
		group := &scope.Manifest.Workspaces[g]
		staying, _ := scope.Members(group)
		nodes := state.Filter(staying, func(m *state.Machine) bool { return !m.Build.Agent && m.Build.Kind.StartsEmpty() })
		if len(nodes) < 2 {
			continue
		}
		statuses, err := ready.DescribeAll(ctx, p.conn.Host, nodes)
		if err == nil && slices.ContainsFunc(statuses, func(status ready.Status) bool { return status.Stage == ready.StageInstalled }) {
			var installed map[string]bool
			installed, _, err = Installed(ctx, p.conn.Host, scope.Survey, nodes)
			maps.Copy(found.Probed, installed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
