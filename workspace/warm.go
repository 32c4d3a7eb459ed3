package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/spec"
)

// identityTimeout is how long a clone may take to get its identity before it is booted cold instead.
const identityTimeout = 2 * time.Minute

// warmer starts new machines from templates. Each was made as for a cold boot,
// which is what it gets if anything here fails. The project's lock must be held.
type warmer struct {
	*Client
	machines map[string]*layout.Machine
	// scope is the project that a template with user-data serves.
	scope string
	// required makes it a failure if a machine cannot start warm.
	required bool
	hostKey  func() (string, error)
	// addEntries must return before any guest uses the network. libvirt rebuilds the
	// firewall for each DHCP entry, which is best done while a restore is under way.
	addEntries func() error

	mu        sync.Mutex
	templates map[string]*pendingTemplate
}

// allStartWarm reports that every machine to work on is new, and will be restored.
func (p *planner) allStartWarm(w *work) bool {
	return len(w.jobs) > 0 && !p.options.NoStart && !slices.ContainsFunc(w.jobs, func(j *job) bool {
		return !j.create || j.adopt || j.want.Spec.Warm == spec.WarmOff || j.want.ColdReason() != ""
	})
}

// newWarmer returns nil if no machine is to start warm.
func (p *planner) newWarmer(ctx context.Context, w *work) (*warmer, error) {
	machines := map[string]*layout.Machine{}
	for _, j := range w.jobs {
		if !j.create || j.adopt || j.want.Spec.Warm == spec.WarmOff {
			continue
		}
		reason := j.want.ColdReason()
		if p.options.NoStart {
			reason = "only `up` restores one, as it starts it"
		}
		switch {
		case reason == "":
			machines[j.want.Record.Name] = j.want
		case p.options.requireWarm:
			return nil, fmt.Errorf("workspace %s cannot have a template: %s", j.want.Record.Name, reason)
		default:
			p.bootsCold(j.want.Record.Name, reason)
		}
	}
	if len(machines) == 0 {
		return nil, nil
	}
	return &warmer{
		Client: p.Client, required: p.options.requireWarm, machines: machines, scope: cmp.Or(p.options.templateScope, p.project.Name), templates: map[string]*pendingTemplate{},
		hostKey: sync.OnceValues(func() (string, error) {
			versions, err := p.host.Versions(ctx)
			return versions + ", " + p.caps.CPU, err
		}),
		addEntries: sync.OnceValue(func() error {
			if !w.entriesWait {
				return nil
			}
			return p.addLiveEntries(ctx, w)
		}),
	}, nil
}

func (c *Client) bootsCold(name, reason string) {
	c.warn(name, "not restored from a template, but booted cold: "+reason)
}

// bringUp is Client.bringUp for any machine of the same Up.
func (w *warmer) bringUp(ctx context.Context, m *machine, options WaitOptions) error {
	want := w.machines[m.Name]
	if want == nil || m.active() {
		return w.bootCold(ctx, m, options)
	}
	if err := w.markPhase(ctx, m, layout.PhaseWarming); err != nil {
		return err
	}
	identified, err := w.startClone(ctx, m, want, options)
	if identified || w.required || ctx.Err() != nil || errors.Is(err, libvirt.ErrDisconnected) || w.addEntries() != nil {
		return err
	}
	reason, _, _ := strings.Cut(err.Error(), "\n")
	w.bootsCold(m.Name, reason)
	if err := errors.Join(w.markPhase(ctx, m, layout.PhaseWarming), w.host.CutPower(ctx, m.UUID())); err != nil {
		return err
	}
	if err := w.rewriteVolumes(ctx, want, true); err != nil {
		return err
	}
	if err := w.saveRecord(ctx, want.Record); err != nil {
		return err
	}
	return w.bootCold(ctx, m, options)
}

func (w *warmer) bootCold(ctx context.Context, m *machine, options WaitOptions) error {
	if err := w.addEntries(); err != nil {
		return err
	}
	return w.Client.bringUp(ctx, m, options, false)
}

// rewriteVolumes gives a machine that has not run yet its seed and settings anew, and its root disk with root.
func (c *Client) rewriteVolumes(ctx context.Context, m *layout.Machine, root bool) error {
	seed, err := c.seedOf(m)
	if err != nil {
		return err
	}
	replace := func(volume layout.Volume, create func() error) func() error {
		return func() error {
			if err := c.host.DeleteVolume(ctx, hostVolume(volume)); err != nil {
				return err
			}
			return create()
		}
	}
	var group errgroup.Group
	group.Go(replace(*m.Seed, func() error { return c.createWith(ctx, hostVolume(*m.Seed), seed, 0) }))
	group.Go(replace(*m.Settings, func() error { return c.createWith(ctx, hostVolume(*m.Settings), m.SettingsContent, m.Settings.Size) }))
	if root {
		group.Go(replace(m.Root, func() error { return c.host.CreateVolume(ctx, m.Root.Pool.Name, m.Root.XML()) }))
	}
	return group.Wait()
}

// startClone reports whether the machine got its identity. If so, the error is the workspace's own.
func (w *warmer) startClone(ctx context.Context, m *machine, want *layout.Machine, options WaitOptions) (identified bool, err error) {
	template, err := w.templateFor(ctx, m, want, options)
	if err != nil {
		return false, err
	}
	w.stage(m.Name, "restoring")
	entropy := make([]byte, protocol.EntropyBytes)
	_, _ = rand.Read(entropy) // it never fails
	cloned, err := want.AsClone(template.volume.Path, entropy, time.Now())
	if err == nil {
		err = w.rewriteVolumes(ctx, cloned, true)
	}
	if err == nil {
		err = w.restore(ctx, m, cloned, template)
	}
	if err == nil {
		identified, err = w.runClone(ctx, m, cloned.Record, options)
	}
	if err := w.addEntries(); err != nil {
		return false, err
	}
	if !identified && ctx.Err() == nil && !errors.Is(err, libvirt.ErrDisconnected) {
		_ = w.deleteVolumes(ctx, template.parts) // without its memory, it is made again next time
		err = fmt.Errorf("the template did not work, and is discarded: %w", err)
	}
	return identified, err
}

// restore writes the machine's name into the one save image that all clones
// share. That takes no lock: if another process writes its own first, libvirt
// finds that the image is not of this domain, and this one tries again.
func (w *warmer) restore(ctx context.Context, m *machine, cloned *layout.Machine, template *template) error {
	definition := *m.domain.Config
	layout.SetRecord(&definition, cloned.Record)
	head, domainXML, err := layout.CloneHead(template.head, &definition)
	if err != nil {
		return err
	}
	const mostTries = 50
	for try := 1; ; try++ {
		err := w.tryRestore(ctx, m, template, head, domainXML)
		if err == nil || ctx.Err() != nil || try == mostTries {
			return err
		}
		if current, readErr := w.host.Download(ctx, template.memory, 0, int64(len(head))); readErr != nil || bytes.Equal(current, head) && try > 1 {
			return err
		}
		if err := sleep(ctx, mathrand.N(time.Duration(try)*50*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (w *warmer) tryRestore(ctx context.Context, m *machine, template *template, head []byte, domainXML string) error {
	template.writing.Lock()
	release := sync.OnceFunc(template.writing.Unlock)
	defer release()
	if err := w.write(ctx, template.memory, head); err != nil {
		return err
	}
	return w.whileStarting(ctx, m.UUID(), func() error { return w.host.Restore(ctx, template.memory.Path, domainXML) }, func() {
		release()
		go func() { _ = w.addEntries() }() // its error is seen again before the guest is told to go on
	})
}

// runClone resumes a clone, and waits as for any machine, but not long for the identity.
func (w *warmer) runClone(ctx context.Context, m *machine, record layout.Record, options WaitOptions) (identified bool, err error) {
	// A clone leaves its card down until it is told the time, but does not wait as long as many entries take.
	if len(w.machines) > 1 {
		if err := w.addEntries(); err != nil {
			return false, err
		}
	}
	waiter := w.newWaiter(m, options.Timeout)
	// QEMU looks for a client as it resumes, and after that only once a second.
	if console, err := w.host.OpenConsole(ctx, m.UUID(), layout.AgentConsole, false); err == nil {
		waiter.opened = client.New(console)
		defer waiter.closeOpened()
	}
	if err := w.host.Start(ctx, m.UUID()); err != nil {
		return false, err
	}
	if err := w.addEntries(); err != nil {
		return false, err
	}
	// From here on the guest needs no host to finish.
	if err := w.saveRecord(ctx, record); err != nil {
		return false, err
	}
	errStarted := errors.New("started")
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	giveUp := time.AfterFunc(identityTimeout, func() { stop(fmt.Errorf("the clone had no identity after %s", identityTimeout)) })
	defer giveUp.Stop()
	waiter.setClock, waiter.readsSettings = true, true
	waiter.observe = func(status *protocol.Status) {
		stage := status.Stage
		if status.Failure != nil {
			stage = status.Failure.Stage
		}
		if status.InstanceID == m.InstanceID() && !slices.Contains([]protocol.Stage{protocol.StageSettings, protocol.StageTemplate, protocol.StageIdentity}, stage) {
			identified = true
			if giveUp.Stop(); options.NoWait && stage != protocol.StageReady {
				stop(errStarted)
			}
		}
	}
	if err = waiter.wait(waiting); errors.Is(err, errStarted) {
		w.done(m.Name, "started")
		err = nil
	}
	return identified, err
}
