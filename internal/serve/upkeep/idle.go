package upkeep

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/serve/ports"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/sockets"
	"github.com/virtspace/virtspace/internal/state"
)

const (
	idleEvery = 2 * time.Second
	// lookEvery is well within the time for which the host or the guest lists a closed connection, so that none is missed.
	lookEvery = sockets.Memory / 3
)

var errOldAgent = errors.New("its agent is too old to tell when it is idle, so it runs on: rebuild it with `virtspace up --replace`")

// Wake starts sleeping machines, after what they depend on. It does not wait.
func (k *Keeper) Wake(ctx context.Context, project string, machines []string) {
	k.once(ctx, chore{"waking", project, strings.Join(machines, ",")}, func(ctx context.Context) error {
		return boot.Wake(ctx, k.conn, state.Project{Name: project, AnyOrigin: true}, machines)
	})
}

func sleeping(m watch.Machine) chore { return chore{"stopping the idle", m.Project, m.Name} }

// idlers stops the machines whose idle_stop has run out. The time counts from this process's start at the earliest.
type idlers struct {
	*Keeper
	proxy *ports.Proxy
	known map[string]*idler
}

type idler struct {
	used, looked time.Time
	warned       bool
}

func (i *idler) usedAt(then time.Time) {
	if then.After(i.used) {
		i.used = then
	}
}

func (s *idlers) stop(ctx context.Context, view *watch.View) {
	known, due := map[string]*idler{}, []watch.Machine{}
	projects, stats := view.ByProject(), s.proxy.Stats()
	for _, m := range view.Machines {
		if m.Serves && !m.Leaving && !s.isBusy(sleeping(m)) && layout.SignAsleep.In(m.Domain.Config) != "" {
			s.once(ctx, chore{"noting the start of", m.Project, m.Name}, func(ctx context.Context) error { return boot.NoteAwake(ctx, s.conn.Host, m.Machine) })
		}
		settled := m.Serves || m.Status.Failure != nil || m.Status.Stage == string(protocol.StageUnhealthy)
		if m.IdleSeconds == 0 || m.Domain.State != libvirt.Running || m.Leaving || !settled || neededBy(m.Machine, projects[m.Project]) {
			continue
		}
		i := s.known[m.UUID()]
		if i == nil {
			i = &idler{used: time.Now()}
		}
		known[m.UUID()] = i
		i.usedAt(lastOnPorts(m, stats))
		if time.Since(i.looked) > lookEvery || time.Since(i.used) > m.IdleStop() {
			due = append(due, m)
		}
	}
	if s.known = known; len(due) > 0 {
		s.look(ctx, due)
	}
}

// neededBy reports a running machine that depends on it.
func neededBy(m *state.Machine, project []*state.Machine) bool {
	return slices.ContainsFunc(project, func(other *state.Machine) bool { return other.Active() && slices.Contains(other.DependsOn, m.Group) })
}

// lastOnPorts counts a connection for all the machines that share the port, since any could have got it.
func lastOnPorts(m watch.Machine, stats []ports.Stats) (last time.Time) {
	for _, port := range stats {
		if port.Project == m.Project && port.LastUsed.After(last) && slices.ContainsFunc(m.Ports, func(own layout.Port) bool { return own.Endpoint == port.Endpoint }) {
			last = port.LastUsed
		}
	}
	return last
}

func (s *idlers) look(ctx context.Context, machines []watch.Machine) {
	host := s.conn.Host
	fromHost, tableErr := s.hostSockets(ctx)
	locks, lockErr := host.Locks.Held(ctx)
	var asking errgroup.Group
	asking.SetLimit(8)
	for _, m := range machines {
		i := s.known[m.UUID()]
		asking.Go(func() error {
			used, err := s.lastUse(ctx, m, fromHost)
			if errors.Is(err, errOldAgent) && !i.warned {
				i.warned = true
				progress.Warn(ctx, m.Project+"."+m.Name, err.Error())
			}
			if errors.Join(err, tableErr, lockErr) != nil { // whatever cannot be found out counts as use
				used = time.Now()
			}
			i.usedAt(used)
			if i.looked = time.Now(); time.Since(i.used) > m.IdleStop() && !state.Locks(locks).HasProject(m.Project) {
				i.used = i.looked // should the guest not shut down, it gets its time again
				s.once(ctx, sleeping(m), func(ctx context.Context) error { return s.putToSleep(ctx, m) })
			}
			return nil
		})
	}
	_ = asking.Wait() // none fails
}

func (s *idlers) putToSleep(ctx context.Context, m watch.Machine) error {
	return boot.PutToSleep(ctx, s.conn.Host, m.Machine, func(ctx context.Context) bool {
		fromHost, tableErr := s.hostSockets(ctx)
		used, err := s.lastUse(ctx, m, fromHost)
		return tableErr != nil || err != nil || time.Since(used) < m.IdleStop()
	})
}

func (s *idlers) hostSockets(ctx context.Context) ([]sockets.Socket, error) {
	tables, err := s.conn.Host.Pools.ReadFiles(ctx, "/proc/net", "tcp")
	more, _ := s.conn.Host.Pools.ReadFiles(ctx, "/proc/net", "tcp6") // IPv6 may be turned off
	return sockets.Parse(strings.Join(append(tables, more...), "")), err
}

// lastUse is the latest that the guest, the host or the ports know of. It is zero if they know of none.
func (s *idlers) lastUse(ctx context.Context, m watch.Machine, fromHost []sockets.Socket) (time.Time, error) {
	quiet, err := askQuiet(ctx, s.conn.Host, m.Machine)
	address, _ := netip.ParseAddr(m.Status.IP) // no socket leads to a zero one
	quiet = min(quiet, sockets.QuietFor(fromHost, func(socket sockets.Socket) bool {
		return socket.Remote.Addr() == address || socket.Remote.Addr() == m.Address6()
	}))
	last := lastOnPorts(m, s.proxy.Stats())
	if seen := time.Now().Add(-quiet); quiet < sockets.Memory && seen.After(last) {
		last = seen
	}
	return last, err
}

func askQuiet(ctx context.Context, host *libvirt.Host, m *state.Machine) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, channel.LongTurn)
	defer cancel()
	answer, err := channel.Ask(ctx, host, m, protocol.Request{Op: protocol.OpStatus, Quiet: true})
	if err != nil {
		return 0, err
	}
	if answer.QuietMillis == nil {
		return 0, errOldAgent
	}
	return time.Duration(min(max(*answer.QuietMillis, 0), sockets.Memory.Milliseconds())) * time.Millisecond, nil
}
