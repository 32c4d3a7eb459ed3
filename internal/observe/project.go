// Package observe reads all that a plan needs into plain values: from the
// host, from the images' files, and from this computer. It changes no workspace.
package observe

import (
	"cmp"
	"context"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/doctor"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// Project observes a host for one wish. A command may plan several times, so it remembers what is costly to learn.
type Project struct {
	conn *connection.Conn
	wish plan.Wish
	caps *libvirt.Capabilities
	// sources has each image once, and byGroup each entry's.
	sources map[store.SourceID]*store.Source
	byGroup map[string]*store.Source
	// secrets are read once, so that every plan has the same.
	secrets map[spec.Value]string
	// newKeys are for pools that have no hash key yet, by path.
	newKeys               map[string]layout.HashKey
	installed, installing map[string]bool
	fence                 *layout.Fence
	taken                 []netip.Prefix
	wide                  bool
}

// NewProject returns an observer that must be closed.
func NewProject(c *connection.Conn, wish plan.Wish) *Project {
	return &Project{
		conn: c, wish: wish, sources: map[store.SourceID]*store.Source{}, byGroup: map[string]*store.Source{},
		secrets: map[spec.Value]string{}, newKeys: map[string]layout.HashKey{}, installed: map[string]bool{}, installing: map[string]bool{},
	}
}

// Close releases the images' files.
func (p *Project) Close() {
	for _, src := range p.sources {
		src.Close()
	}
}

// Sources has the image of each entry under `workspaces:`.
func (p *Project) Sources() map[string]*store.Source { return p.byGroup }

// Taken keeps later plans from choosing a subnet.
func (p *Project) Taken(subnet netip.Prefix) { p.taken = append(p.taken, subnet) }

// Widen has later surveys read the whole host. It reports whether the earlier ones did not.
func (p *Project) Widen() bool {
	was := p.wide
	p.wide = true
	return !was
}

// ForUp returns all that plan.Up takes. Until Widen, its survey is only of the project.
func (p *Project) ForUp(ctx context.Context) (*plan.Scope, plan.Findings, error) {
	only := p.wish.Name
	if p.wide || p.wish.RenamesProject() {
		only = ""
	}
	scope, found, err := p.look(ctx, only, plan.NewScope)
	if err != nil {
		return nil, found, err
	}
	for _, read := range []func(context.Context, *plan.Scope, *plan.Findings) error{p.readHashKeys, p.readNetworks, p.requireFilters, p.readImages, p.readProbed, p.readServed, p.readAnswers} {
		if err := read(ctx, scope, &found); err != nil {
			return nil, found, err
		}
	}
	return scope, found, nil
}

// ForLayout returns what a layout takes, apart from images and hash keys. Without a host, it assumes an empty one like this machine.
func (p *Project) ForLayout(ctx context.Context) (*plan.Scope, plan.Findings, error) {
	if p.conn.Host == nil {
		arch, _ := layout.Platform(spec.Arch(runtime.GOARCH))
		p.caps = &libvirt.Capabilities{Arch: arch}
		s := &state.Survey{Networks: assumedNetworks(p.wish.Manifest)}
		scope, err := plan.Select(p.wish, s, state.DefaultPool(p.poolName()), state.LogPool(p.conn, s))
		return scope, p.findings(), err
	}
	scope, found, err := p.look(ctx, "", plan.Select)
	if err == nil {
		err = p.readNetworks(ctx, scope, &found)
	}
	return scope, found, err
}

// ForHandover adds to ForLayout what plan.HandOver and a roll take, where there is a host.
func (p *Project) ForHandover(ctx context.Context) (*plan.Scope, plan.Findings, error) {
	scope, found, err := p.ForLayout(ctx)
	if err != nil || p.conn.Host == nil {
		return scope, found, err
	}
	if err = p.readProbed(ctx, scope, &found); err == nil {
		err = p.readAnswers(ctx, scope, &found)
	}
	return scope, found, err
}

func (p *Project) poolName() string { return cmp.Or(p.wish.Manifest.Pool, p.conn.Config.Pool) }

func (p *Project) findings() plan.Findings {
	return plan.Findings{Caps: *p.caps, Avoid: p.taken, Now: time.Now(), NewID: state.NewID, Resolve: p.resolve}
}

func (p *Project) look(ctx context.Context, only string, scopeOf func(plan.Wish, *state.Survey, layout.Pool, layout.Pool) (*plan.Scope, error)) (*plan.Scope, plan.Findings, error) {
	s, err := p.survey(ctx, only)
	if err != nil {
		return nil, plan.Findings{}, err
	}
	pool, poolErr := state.ChoosePool(p.conn.Host, s, p.poolName())
	scope, err := scopeOf(p.wish, s, pool, state.LogPool(p.conn, s))
	if err = cmp.Or(err, poolErr); err == nil {
		err = doctor.CheckConfinement(ctx, p.conn.Host, pool)
	}
	return scope, p.findings(), err
}

func (p *Project) survey(ctx context.Context, only string) (s *state.Survey, err error) {
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if p.wish.Job != nil { // it has nothing that a stale list could hide
			s, err = state.ReadProject(reading, p.conn.Host, only)
		} else {
			s, err = state.ReadProjectFresh(reading, p.conn, only, p.wish.Manifest.Pool)
		}
		return err
	})
	if p.caps == nil {
		group.Go(func() error {
			caps, err := p.conn.Host.Node.Capabilities(reading)
			p.caps = &caps
			return err
		})
	}
	err = group.Wait()
	return s, err
}

func (p *Project) resolve(value spec.Value) (text string, err error) {
	text, known := p.secrets[value]
	if !known {
		if text, err = value.Resolve(); err == nil {
			p.secrets[value] = text
		}
	}
	return text, err
}

func (p *Project) readServed(ctx context.Context, scope *plan.Scope, found *plan.Findings) error {
	if slices.ContainsFunc(scope.Existing, func(m *state.Machine) bool { return m.StartsInOrder && !m.Domain.Autostart }) {
		serving, _ := state.ReadServing(ctx, p.conn.Host) // in doubt, libvirt gets the autostart back
		found.Served = serving.Autostarts
	}
	return ctx.Err()
}

func (p *Project) readAnswers(ctx context.Context, scope *plan.Scope, found *plan.Findings) (err error) {
	found.Answers, err = state.Ask(ctx, p.conn.Host, scope.Survey, scope.Questions())
	return err
}

// readHashKeys also keys, in memory, the records that the first release wrote.
func (p *Project) readHashKeys(ctx context.Context, scope *plan.Scope, found *plan.Findings) error {
	found.HashKeys, found.Unkeyed = map[string]layout.HashKey{}, map[string]bool{}
	for _, pool := range scope.DiskPools() {
		key, missing, err := state.ReadHashKey(ctx, p.conn.Host, scope.Survey, pool)
		if err != nil {
			return err
		}
		if missing && scope.KeepsAny() {
			if p.newKeys[pool.Path] == nil {
				p.newKeys[pool.Path] = key
			}
			key, found.Keyless = p.newKeys[pool.Path], append(found.Keyless, pool)
		}
		found.HashKeys[pool.Path] = key
	}
	for _, m := range scope.Existing {
		found.Unkeyed[m.Name] = scope.Selected[m.Name] && m.Protect(found.HashKeys[m.Build.Pool.Path])
	}
	return nil
}
