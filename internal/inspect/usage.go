package inspect

import (
	"context"
	"time"

	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// Usage is what a workspace has used over an interval, as its host sees it.
type Usage struct {
	Name    string `json:"name"`
	Project string `json:"project"`
	State   string `json:"state"`
	CPUs    uint   `json:"cpus"`
	// CPUPercent is 100 for each of the host's threads that it keeps busy.
	CPUPercent  float64 `json:"cpu_percent"`
	MemoryBytes uint64  `json:"memory_bytes"`
	// ResidentBytes is what its QEMU holds of the host's memory.
	ResidentBytes uint64 `json:"resident_bytes"`
	// These are in bytes for each second.
	DiskRead    uint64 `json:"disk_read_bps"`
	DiskWritten uint64 `json:"disk_write_bps"`
	Received    uint64 `json:"net_receive_bps"`
	Sent        uint64 `json:"net_send_bps"`
}

// Watch gives show the usage of the named workspaces after each interval, until that returns false. A project without a name stands for all.
func Watch(ctx context.Context, host *libvirt.Host, project state.Project, names []string, interval time.Duration, show func([]Usage) bool) error {
	var before map[string]libvirt.Counters
	for then := time.Now(); ; {
		machines, err := chosen(ctx, host, project, names)
		if err != nil {
			return err
		}
		counters, err := host.Node.Counters(ctx)
		if err != nil {
			return err
		}
		now, usages := time.Now(), []Usage{}
		for _, m := range machines {
			usages = append(usages, UsageOf(m, before[m.UUID()], counters[m.UUID()], now.Sub(then)))
		}
		if before != nil && !show(usages) {
			return nil
		}
		before, then = counters, now
		if err := deadline.Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

func chosen(ctx context.Context, host *libvirt.Host, project state.Project, names []string) ([]*state.Machine, error) {
	if project.Name != "" {
		return state.FindMachines(ctx, host, project, names)
	}
	s := new(state.Survey)
	err := s.ReadDomains(ctx, host)
	return s.Machines, err
}

// UsageOf compares two readings of a machine's counters.
func UsageOf(m *state.Machine, before, after libvirt.Counters, elapsed time.Duration) Usage {
	if after.CPUNanoseconds < before.CPUNanoseconds { // it has been started anew
		before = libvirt.Counters{}
	}
	rate := func(from, to uint64) uint64 { return uint64(float64(to-min(from, to)) / elapsed.Seconds()) }
	return Usage{
		Name: m.Name, Project: m.Project, State: string(m.Domain.State), CPUs: m.Current().VCPU.Value, MemoryBytes: uint64(layout.MemoryOf(m.Current())),
		CPUPercent: float64(rate(before.CPUNanoseconds, after.CPUNanoseconds)/1e6) / 10, ResidentBytes: after.Resident,
		DiskRead: rate(before.DiskRead, after.DiskRead), DiskWritten: rate(before.DiskWritten, after.DiskWritten),
		Received: rate(before.Received, after.Received), Sent: rate(before.Sent, after.Sent),
	}
}
