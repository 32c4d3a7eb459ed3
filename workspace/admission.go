package workspace

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// DefaultMemoryReserve is the memory that jobs leave to the host.
const DefaultMemoryReserve spec.Size = 1 << 30

// A job queues for memory with a lock of its own, named memory-BYTES-PROJECT.
// libvirt numbers domains as they start, which makes the queue fair.
const ticketPrefix = "memory-"

// admit waits until the host has memory for a job beside all that runs or has
// queued earlier. The place in the queue counts until release, or until the job's machine runs.
func (c *Client) admit(ctx context.Context, project string, memory spec.Size, options JobOptions) (release func(), err error) {
	ticket := fmt.Sprintf("%s%d-%s", ticketPrefix, uint64(memory), project)
	_, release, err = c.host.Lock(ctx, ticket, func(holder string) { c.note("waiting for " + holder) })
	if err != nil {
		return nil, err
	}
	for announced := false; ; announced = true {
		room, err := c.memoryRoom(ctx, ticket, memory, options)
		if err == nil && room >= int64(memory) {
			return release, nil
		}
		if err == nil && !announced {
			c.note(fmt.Sprintf("waiting for free memory: this job needs %s, and the host has %d MiB to spare", memory, max(room, 0)>>20))
		}
		if err == nil {
			err = sleep(ctx, time.Second)
		}
		if err != nil {
			release()
			return nil, err
		}
	}
}

// memoryRoom counts what guests have yet to touch as taken.
func (c *Client) memoryRoom(ctx context.Context, ticket string, wanted spec.Size, options JobOptions) (int64, error) {
	// The queue is read first, so that a job that starts meanwhile counts twice rather than not at all.
	queue, err := c.host.HeldLocks(ctx)
	if err != nil {
		return 0, err
	}
	s := new(survey)
	if err := s.readDomains(ctx, c.host); err != nil {
		return 0, err
	}
	var promised, resident int64
	for _, domain := range s.domains {
		if domain.Live != nil {
			size := uint64(layout.MemoryOf(domain.Live))
			promised, resident = promised+int64(size), resident+int64(min(size, c.host.ResidentMemory(ctx, domain.Live.UUID)))
		}
	}
	for _, name := range queue {
		if name == ticket {
			break
		}
		if rest, ok := strings.CutPrefix(name, ticketPrefix); ok {
			digits, project, _ := strings.Cut(rest, "-")
			if len(filter(s.machines, func(m *machine) bool { return m.Project == project && m.active() })) == 0 {
				size, _ := strconv.ParseInt(digits, 10, 64) // a lock of another kind asks for nothing
				promised += size
			}
		}
	}
	total, available, err := c.host.Memory(ctx)
	if err != nil {
		return 0, err
	}
	reserve := int64(cmp.Or(options.MemoryReserve, DefaultMemoryReserve))
	most := int64(total) - reserve
	if options.MemoryLimit > 0 {
		most = min(most, int64(options.MemoryLimit))
	}
	if int64(wanted) > most {
		return 0, fmt.Errorf("the job needs %s of memory, and the host can never spare more than %d MiB: ask for less, or change the runner settings", wanted, max(most, 0)>>20)
	}
	return min(most-promised, int64(available)-reserve-(promised-resident)), nil
}
