package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ssh"
)

// The stages that a workspace can be waited for. Between them lie the agent's
// own: settings, cloud-init, setup, startup-script and probes.
const (
	// StageBooting is a guest that runs and whose agent has not answered.
	StageBooting = "booting"
	// StageReady is met by a discovery worker that is discovered or installed.
	StageReady = "ready"
	// StageDiscovered is a discovery worker whose live system is up.
	StageDiscovered = "discovered"
	// StageInstalled is a discovery worker that runs from its disk.
	StageInstalled = "installed"
)

// Wait returns once the workspaces have reached a stage in their current boot.
// A timeout of zero stands for each workspace's agent.timeout.
func (c *Client) Wait(ctx context.Context, project Project, names []string, stage string, timeout time.Duration) error {
	machines, err := c.machines(ctx, project, names)
	if err != nil {
		return err
	}
	switch stage {
	case StageReady, StageBooting:
	case StageDiscovered, StageInstalled:
		workers := filter(machines, func(m *machine) bool { return m.Build.Kind == layout.KindDiscovery })
		if len(workers) == 0 || len(names) > 0 && len(workers) < len(machines) {
			return fmt.Errorf("only workspaces with a discovery_iso are ever %s: wait for ready instead", stage)
		}
		machines = workers
	default:
		return fmt.Errorf("cannot wait for %q: the stages are ready, booting, discovered and installed", stage)
	}
	return c.eachMachine(ctx, machines, sideBySide, len(machines), func(ctx context.Context, m *machine) error {
		if err := cmp.Or(m.requireWhole(), m.requireRunning()); err != nil {
			return err
		}
		w := c.newWaiter(m, timeout)
		w.goal = stage
		return w.wait(ctx)
	})
}

// outsider stands in for what a waiter does only with virtspace's own machines.
type outsider interface {
	reload(context.Context) (*machine, error)
	call(context.Context, *client.Session, protocol.Request) (protocol.Response, error)
	consoleTail(context.Context) (string, error)
}

// waiter follows one machine until it reaches its goal or fails.
type waiter struct {
	*Client
	m       *machine
	goal    string
	timeout time.Duration
	// setClock and accept are requests to make once the agent answers.
	setClock, accept bool
	justStarted      bool
	// readsSettings spares the first sync: a new clone is doing that work already.
	readsSettings bool
	// outsider is nil unless another tool manages the domain.
	outsider outsider
	// opened, if set, is the channel for the first turn.
	opened *client.Session
	// observe, if set, sees each answer before it is judged.
	observe func(*protocol.Status)

	// status is the last answer, and silent says that the last turn had none.
	status *protocol.Status
	silent bool
	// syncedBoot is the boot in which the agent was last told to read its settings.
	syncedBoot string
	warned     []string
	shown      Event
}

func (c *Client) newWaiter(m *machine, timeout time.Duration) *waiter {
	return &waiter{Client: c, m: m, goal: StageReady, timeout: cmp.Or(timeout, time.Duration(m.TimeoutSeconds)*time.Second)}
}

var errTimedOut = errors.New("timed out")

func (w *waiter) wait(ctx context.Context) error {
	if w.goal == StageBooting || !w.m.Build.Agent && w.goal != StageInstalled {
		w.done(w.m.Name, "running")
		return nil
	}
	limited, cancel := context.WithTimeoutCause(ctx, w.timeout, errTimedOut)
	defer cancel()
	reached, err := w.follow(limited)
	switch {
	case err == nil && reached == string(protocol.StageTemplate):
		return nil
	case err == nil:
		w.report(Event{Kind: EventDone, Subject: w.m.Name, Text: reached, Detail: addressText(w.m.address(w.status))})
		return nil
	case ctx.Err() == nil && errors.Is(err, errTimedOut):
		return w.timedOut(ctx)
	}
	return err
}

func (w *waiter) follow(ctx context.Context) (reached string, err error) {
	for first := true; ; first = false {
		if w.m, err = w.reloaded(ctx); err != nil {
			return "", err
		}
		if w.m.domain.State != libvirt.Running {
			return "", w.halted(ctx)
		}
		if first && w.justStarted {
			w.show(StageBooting, "")
		}
		err = client.ErrSilent
		if w.m.Build.Agent {
			reached, err = w.nextTurn(ctx)
		} else if err := sleep(ctx, time.Second); err != nil {
			return "", err
		}
		if w.silent = errors.Is(err, client.ErrSilent); w.silent {
			reached, err = w.judgeSilence(ctx)
		}
		if reached != "" || err != nil {
			return reached, err
		}
		if err := sleep(ctx, turnPause); err != nil {
			return "", err
		}
	}
}

func (w *waiter) nextTurn(ctx context.Context) (reached string, err error) {
	if w.opened != nil {
		defer w.closeOpened()
		return w.takeTurn(ctx, w.opened)
	}
	err = w.converse(ctx, w.m.UUID(), func(session *client.Session) (err error) {
		reached, err = w.takeTurn(ctx, session)
		return err
	})
	return reached, err
}

func (w *waiter) closeOpened() {
	if w.opened != nil {
		w.opened.Close()
		w.opened = nil
	}
}

func (w *waiter) reloaded(ctx context.Context) (m *machine, err error) {
	if w.outsider != nil {
		m, err = w.outsider.reload(ctx)
	} else {
		m, err = w.reload(ctx, w.m)
	}
	return cmp.Or(m, w.m), err
}

func (w *waiter) call(ctx context.Context, session *client.Session, request protocol.Request) (protocol.Response, error) {
	if w.outsider != nil {
		return w.outsider.call(ctx, session, request)
	}
	return session.Call(ctx, request, answerPatience)
}

func (w *waiter) console(ctx context.Context) (string, error) {
	if w.outsider != nil {
		return w.outsider.consoleTail(ctx)
	}
	return w.consoleTail(ctx, w.m)
}

// takeTurn follows the agent for a while. It returns the stage that was reached, if one was.
func (w *waiter) takeTurn(ctx context.Context, session *client.Session) (string, error) {
	turnEnds := time.Now().Add(turnLength)
	call := func(request protocol.Request) error {
		response, err := w.call(ctx, session, request)
		if err == nil {
			w.status, w.silent = response.Status, false
		}
		return err
	}
	if !w.setClock { // that is answered with a status too
		if err := call(protocol.Request{Op: protocol.OpStatus}); err != nil {
			return "", err
		}
	}
	if err := w.makeRequests(call); err != nil {
		return "", err
	}
	for {
		if reached, failure := w.judge(); reached != "" || failure != nil {
			return reached, cmp.Or(failure, w.admit(ctx, call, failure != nil))
		}
		left := time.Until(turnEnds)
		if left <= 0 {
			return "", nil
		}
		if err := call(protocol.Request{Op: protocol.OpStatus, Revision: w.status.Revision, WaitMillis: int(left.Milliseconds()) + 1}); err != nil {
			return "", err
		}
	}
}

// makeRequests brings the guest up to date, which also covers an `up` that was killed before it could.
func (w *waiter) makeRequests(call func(protocol.Request) error) error {
	if w.setClock {
		if err := call(protocol.Request{Op: protocol.OpSetClock}); err != nil {
			return err
		}
		w.setClock = false
	}
	if w.readsSettings {
		w.readsSettings, w.syncedBoot = false, w.status.BootID
	} else if w.syncedBoot != w.status.BootID || w.status.SettingsHash != w.m.SettingsHash() {
		if err := call(protocol.Request{Op: protocol.OpSync}); err != nil {
			return err
		}
		w.syncedBoot = w.status.BootID
	}
	if w.accept {
		if err := call(protocol.Request{Op: protocol.OpAccept}); err != nil {
			return err
		}
		w.accept = false
	}
	return nil
}

// nudge passes live changes on without waiting for their outcome.
func (w *waiter) nudge(ctx context.Context) {
	if w.m.Build.Agent && (!w.justStarted || w.setClock) {
		_ = w.converse(ctx, w.m.UUID(), func(session *client.Session) error { // the next wait or boot makes up for a failure
			w.status = new(protocol.Status)
			return w.makeRequests(func(request protocol.Request) error {
				_, err := session.Call(ctx, request, answerPatience)
				return err
			})
		})
	}
}

func (w *waiter) judge() (reached string, failure error) {
	status := w.status
	if w.observe != nil {
		w.observe(status)
	}
	for _, warning := range status.Warnings {
		if !slices.Contains(w.warned, warning) && len(w.warned) < 20 {
			w.warned = append(w.warned, warning)
			w.warn(w.m.Name, warning)
		}
	}
	stage := w.m.stageOf(status)
	switch {
	case stage == string(protocol.StageFailed) && status.Failure != nil:
		return "", w.m.failureOf(status.Failure)
	case stage == w.goal, stage == StageReady, stage == StageDiscovered && w.goal != StageInstalled:
		return stage, nil
	}
	w.show(stage, status.Detail)
	return "", nil
}

// stageOf names an answer's stage. One that is about older settings, or another machine, is never ready.
func (m *machine) stageOf(status *protocol.Status) string {
	current := status.SettingsHash == m.SettingsHash() && status.InstanceID == m.InstanceID()
	failedToRead := status.Failure != nil && status.Failure.Stage == protocol.StageSettings
	switch {
	case !current && !failedToRead:
		return string(protocol.StageSettings)
	case status.Stage == protocol.StageReady && m.Build.Kind == layout.KindDiscovery:
		return StageDiscovered
	}
	return string(status.Stage)
}

func (w *waiter) show(stage, detail string) {
	if event := (Event{Kind: EventStage, Subject: w.m.Name, Text: stage, Detail: detail}); event != w.shown {
		w.shown = event
		w.report(event)
	}
}

// admit pins the host keys and lets this client in, so that `ssh` needs no
// channel. A failed guest is there to be inspected, as far as it can be.
func (w *waiter) admit(ctx context.Context, call func(protocol.Request) error, failed bool) error {
	if w.outsider != nil || w.goal == string(protocol.StageTemplate) {
		return nil
	}
	_, err := w.pinReported(ctx, w.m, w.status, false)
	if identity, keyErr := w.identity(); err == nil && keyErr == nil { // without a key, `ssh` says what is wrong
		err = call(protocol.Request{Op: protocol.OpAuthorize, PublicKey: ssh.KeyText(identity.PublicKey())})
	}
	if errors.Is(err, libvirt.ErrDisconnected) {
		return err
	}
	if err != nil && !failed && ctx.Err() == nil {
		w.warn(w.m.Name, "the login is not prepared yet: "+err.Error())
	}
	return nil
}

// judgeSilence looks for what an agent cannot tell: an installed node, or a boot that is stuck for good.
func (w *waiter) judgeSilence(ctx context.Context) (reached string, err error) {
	if w.m.Build.Kind == layout.KindDiscovery && w.installed(ctx, w.m) {
		w.status = nil
		return StageInstalled, nil
	}
	if w.status != nil {
		w.show(StageBooting, "the agent has stopped answering")
	} else {
		w.show(StageBooting, "")
	}
	console, err := w.console(ctx)
	if failure := bootFailure(console); failure != nil {
		return "", failure
	}
	if errors.Is(err, libvirt.ErrDisconnected) {
		return "", err
	}
	return "", nil
}
