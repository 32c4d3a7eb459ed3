package observe

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

// blankDisk is more than an overlay takes that nothing has written to.
const blankDisk = 2 << 20

// Installed names those of some discovery workers that are. One whose live system answers is not.
// Of one that says nothing, as when it is stopped, its disk tells.
func Installed(ctx context.Context, host *libvirt.Host, s *state.Survey, workers []*state.Machine) (map[string]bool, error) {
	var mu sync.Mutex
	installed := map[string]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, m := range workers {
		group.Go(func() error {
			is, err := isInstalled(ctx, host, s, m)
			mu.Lock()
			defer mu.Unlock()
			installed[m.Name] = is
			return err
		})
	}
	return installed, group.Wait()
}

func isInstalled(ctx context.Context, host *libvirt.Host, s *state.Survey, m *state.Machine) (bool, error) {
	status, answer, err := ready.Describe(ctx, host, m)
	root, listed := s.Volumes[m.Root().Path()]
	if err != nil || answer != nil || status.Stage == ready.StageInstalled || !listed {
		return answer == nil, err
	}
	info, err := host.Volumes.Info(ctx, root)
	return info.Allocation > blankDisk, err
}
