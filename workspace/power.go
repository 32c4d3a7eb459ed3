package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/libvirt"
)

// DefaultStopTimeout is how long a guest may take to shut down before its power is cut.
const DefaultStopTimeout = 2 * time.Minute

// Start starts workspaces, after what they depend on, and waits until they are ready.
func (c *Client) Start(ctx context.Context, project Project, names []string, options WaitOptions) error {
	return c.cycle(ctx, project, names, options, false)
}

// Restart shuts workspaces down and starts them, which applies their pending changes.
func (c *Client) Restart(ctx context.Context, project Project, names []string, options WaitOptions) error {
	return c.cycle(ctx, project, names, options, true)
}

func (c *Client) cycle(ctx context.Context, project Project, names []string, options WaitOptions, stopFirst bool) error {
	all, err := c.machines(ctx, project, nil)
	if err != nil {
		return err
	}
	chosen, err := pick(all, names, project)
	if err := cmp.Or(err, requireNative(all...)); err != nil {
		return err
	}
	if stopFirst {
		if err := c.shutDownAll(ctx, chosen, options, ""); err != nil {
			return err
		}
	}
	needed := withDependencies(chosen, all)
	if err := c.startNetworks(ctx, needed); err != nil {
		return err
	}
	if err := c.requireEntries(ctx, project, needed); err != nil {
		return err
	}
	return c.bringUpAll(ctx, needed, options)
}

func (c *Client) startNetworks(ctx context.Context, machines []*machine) error {
	started := map[string]bool{"": true}
	for _, m := range machines {
		for _, nic := range m.NICs {
			if started[nic.Network] {
				continue
			}
			started[nic.Network] = true
			if err := c.host.StartNetwork(ctx, nic.Network); err != nil {
				return fmt.Errorf("%w\nfix: `virtspace up` makes what is missing", err)
			}
		}
	}
	return nil
}

// Stop shuts workspaces down, dependents first. Power is cut only after options.StopTimeout.
func (c *Client) Stop(ctx context.Context, project Project, names []string, options WaitOptions) error {
	machines, err := c.machines(ctx, project, names)
	if err := cmp.Or(err, requireNative(machines...)); err != nil {
		return err
	}
	return c.shutDownAll(ctx, machines, options, "stopped")
}

// shutDownAll reports each machine as done with result, unless that is empty.
func (c *Client) shutDownAll(ctx context.Context, machines []*machine, options WaitOptions, result string) error {
	return c.eachMachine(ctx, machines, dependentsFirst, cmp.Or(options.Parallel, DefaultParallel), func(ctx context.Context, m *machine) error {
		if !m.domain.Persistent { // it would vanish
			if err := c.markPhase(ctx, m, m.Phase); err != nil {
				return err
			}
		}
		err := c.shutDown(ctx, m, options.StopTimeout)
		if err == nil && result != "" {
			c.done(m.Name, result)
		}
		return err
	})
}

func (c *Client) shutDown(ctx context.Context, m *machine, timeout time.Duration) error {
	id := m.UUID()
	state, err := c.host.State(ctx, id)
	if err != nil {
		return err
	}
	if state == libvirt.Stopped {
		// Saved memory holds writes that the disk lacks, and would come back at the next start.
		if saved, err := c.host.HasSavedState(ctx, id); err != nil || !saved {
			return err
		}
	}
	c.stage(m.Name, "shutting down")
	if state == libvirt.Crashed || state == libvirt.DiskError || timeout < 0 {
		return errors.Join(c.host.CutPower(ctx, id), c.host.DropSavedState(ctx, id))
	}
	if state != libvirt.Running {
		if err := c.host.Start(ctx, id); err != nil {
			return err
		}
	}
	timeout = cmp.Or(timeout, DefaultStopTimeout)
	var pressed time.Time
	for began := time.Now(); time.Since(began) < timeout; {
		// A guest that is still booting misses the button.
		if time.Since(pressed) > 2*time.Second {
			if err := c.host.PressPowerButton(ctx, id); err != nil {
				return err
			}
			pressed = time.Now()
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		if state, err := c.host.State(ctx, id); err != nil || state == libvirt.Stopped {
			return err
		}
	}
	c.warn(m.Name, fmt.Sprintf("the guest did not shut down in %s, so its power is forced off", timeout))
	return c.host.CutPower(ctx, id)
}

// bringUpAll starts each machine once those that it depends on are ready.
func (c *Client) bringUpAll(ctx context.Context, machines []*machine, options WaitOptions) error {
	return c.bringUpRest(ctx, machines, options, nil)
}

// bringUpRest counts those in failed as having failed with that error.
func (c *Client) bringUpRest(ctx context.Context, machines []*machine, options WaitOptions, failed map[string]error) error {
	dependedOn := map[string]bool{}
	for _, m := range machines {
		for _, group := range m.DependsOn {
			dependedOn[group] = true
		}
	}
	return c.eachMachine(ctx, machines, dependenciesFirst, cmp.Or(options.Parallel, DefaultParallel), func(ctx context.Context, m *machine) error {
		if err := failed[m.Name]; err != nil {
			return reportedError{err}
		}
		m, err := c.reload(ctx, m)
		if err != nil {
			return err
		}
		own := options
		own.NoWait = options.NoWait && !dependedOn[m.Group]
		if options.warmer != nil {
			return options.warmer.bringUp(ctx, m, own)
		}
		return c.bringUp(ctx, m, own, false)
	})
}

// bringUp starts a machine and waits for it. restored says that its clock is behind.
func (c *Client) bringUp(ctx context.Context, m *machine, options WaitOptions, restored bool) error {
	resumed, err := c.start(ctx, m)
	if err != nil {
		return err
	}
	w := c.newWaiter(m, options.Timeout)
	w.setClock, w.accept = resumed || restored, slices.Contains(options.Accept, m.Name) || slices.Contains(options.Accept, m.Group)
	if w.justStarted = m.domain.State != libvirt.Running || m.Name == options.launched; !options.NoWait {
		return w.wait(ctx)
	}
	w.nudge(ctx)
	c.done(m.Name, "started")
	return nil
}

// start reports whether the guest carries on where it was, with a clock that stood still.
func (c *Client) start(ctx context.Context, m *machine) (resumed bool, err error) {
	if err := m.requireWhole(); err != nil || m.domain.State == libvirt.Running {
		return false, err
	}
	resumed = m.domain.State != libvirt.Stopped && m.domain.State != libvirt.Crashed
	if !resumed {
		if resumed, err = c.host.HasSavedState(ctx, m.UUID()); err != nil {
			return false, err
		}
	}
	c.stage(m.Name, "starting")
	return resumed, c.host.Start(ctx, m.UUID())
}
