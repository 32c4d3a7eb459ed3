// Package ready waits until a machine works, and says why it does not.
package ready

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/login"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/ssh"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// Wait returns once the workspaces have reached a stage in their current boot.
// A timeout of zero stands for each workspace's agent.timeout.
func Wait(ctx context.Context, c *connection.Conn, project state.Project, names []string, stage string, timeout time.Duration) error {
	machines, err := state.FindMachines(ctx, c.Host, project, names)
	if err != nil {
		return err
	}
	switch stage {
	case StageReady, StageBooting:
	case StageDiscovered, StageInstalled:
		workers := state.Filter(machines, func(m *state.Machine) bool {
			return m.Build.Kind.Installs() || stage == StageInstalled && m.Build.Kind.StartsEmpty()
		})
		if len(workers) == 0 || len(names) > 0 && len(workers) < len(machines) {
			return fmt.Errorf("only workspaces with a discovery_iso are ever %s, and blank ones installed: wait for ready instead", stage)
		}
		machines = workers
	default:
		return fmt.Errorf("cannot wait for %q: the stages are ready, booting, discovered and installed", stage)
	}
	return schedule.EachMachine(ctx, machines, schedule.SideBySide, len(machines), func(ctx context.Context, m *state.Machine) error {
		m, err := state.Reload(ctx, c.Host, m) // that waits for a start that is under way
		if err != nil {
			return err
		}
		if err := cmp.Or(m.RequireWhole(), m.RequireRunning()); err != nil {
			return err
		}
		w := NewWaiter(c, m, timeout)
		w.Goal = stage
		return w.Wait(ctx)
	})
}

// Outsider stands in for what a waiter does only with virtspace's own machines.
type Outsider interface {
	Reload(context.Context) (*state.Machine, error)
	Call(context.Context, *client.Session, protocol.Request) (protocol.Response, error)
}

// Waiter follows one machine until it reaches its goal or fails.
type Waiter struct {
	*connection.Conn
	M       *state.Machine
	Goal    string
	timeout time.Duration
	// SetClock and Accept are requests to make once the agent answers.
	SetClock, Accept bool
	JustStarted      bool
	// ReadsSettings spares the first sync: a new clone is doing that work already.
	ReadsSettings bool
	// Outsider is nil unless another tool manages the domain.
	Outsider Outsider
	// Opened, if set, is the channel for the first turn.
	Opened *client.Session
	// Observe, if set, sees each answer before it is judged.
	Observe func(*protocol.Status)

	// Status is the last answer, and Silent says that the last turn had none.
	Status *protocol.Status
	Silent bool
	loop   loopWatch
	// syncedBoot is the boot in which the agent was last told to read its settings.
	syncedBoot string
	warned     []string
	shown      progress.Event
}

// NewWaiter waits for StageReady. A timeout of zero stands for the machine's own.
func NewWaiter(c *connection.Conn, m *state.Machine, timeout time.Duration) *Waiter {
	return &Waiter{Conn: c, M: m, Goal: StageReady, timeout: cmp.Or(timeout, time.Duration(m.TimeoutSeconds)*time.Second)}
}

var errTimedOut = errors.New("timed out")

// Wait returns a *Failure if the guest is to blame.
func (w *Waiter) Wait(ctx context.Context) error {
	if w.Goal == StageBooting || !w.M.Build.Agent && w.Goal != StageInstalled {
		progress.Done(ctx, w.M.Name, "running")
		return nil
	}
	limited, cancel := context.WithTimeoutCause(ctx, w.timeout, errTimedOut)
	defer cancel()
	reached, err := w.follow(limited)
	switch {
	case err == nil && reached == string(protocol.StageTemplate):
		return nil
	case err == nil:
		progress.Report(ctx, progress.Event{Kind: progress.EventDone, Subject: w.M.Name, Text: reached, Detail: state.AddressText(w.M.Address(w.Status))})
		return nil
	case ctx.Err() == nil && errors.Is(err, errTimedOut):
		err = w.timedOut(ctx)
	}
	if failure, failed := errors.AsType[*Failure](err); failed && w.Outsider == nil && w.M.Backend == "" && !w.M.Job {
		_ = w.Host.Domains.SetMetadata(ctx, w.M.UUID(), layout.FailureNamespace, layout.FailureElement(failure.Stage, time.Now())) // only `info` shows it
	}
	return err
}

func (w *Waiter) follow(ctx context.Context) (reached string, err error) {
	for first := true; ; first = false {
		if w.M, err = w.reloaded(ctx); err != nil {
			return "", err
		}
		if w.M.Domain.State != libvirt.Running {
			return "", w.halted(ctx)
		}
		if first && w.JustStarted {
			w.show(ctx, StageBooting, "")
		}
		err = client.ErrSilent
		if w.M.Build.Agent {
			reached, err = w.nextTurn(ctx)
		} else if err := deadline.Sleep(ctx, time.Second); err != nil {
			return "", err
		}
		if w.Silent = errors.Is(err, client.ErrSilent); w.Silent {
			reached, err = w.judgeSilence(ctx)
		} else if reached == "" && err == nil && w.Status.Stage == protocol.StageCloudInit {
			err = w.judgeConsole(ctx, EmergencyFailure)
		}
		if reached != "" || err != nil {
			return reached, err
		}
		if err := deadline.Sleep(ctx, channel.TurnPause); err != nil {
			return "", err
		}
	}
}

func (w *Waiter) nextTurn(ctx context.Context) (reached string, err error) {
	if w.Opened != nil {
		defer w.CloseOpened()
		return w.takeTurn(ctx, w.Opened, channel.LongTurn)
	}
	err = channel.Converse(ctx, w.Host, w.M.UUID(), func(session *client.Session) (err error) {
		reached, err = w.takeTurn(ctx, session, channel.TurnLength)
		return err
	})
	return reached, err
}

// CloseOpened closes Opened, unless the first turn has.
func (w *Waiter) CloseOpened() {
	if w.Opened != nil {
		w.Opened.Close()
		w.Opened = nil
	}
}

func (w *Waiter) reloaded(ctx context.Context) (m *state.Machine, err error) {
	if w.Outsider != nil {
		m, err = w.Outsider.Reload(ctx)
	} else {
		m, err = state.Reload(ctx, w.Host, w.M)
	}
	return cmp.Or(m, w.M), err
}

func (w *Waiter) call(ctx context.Context, session *client.Session, request protocol.Request) (protocol.Response, error) {
	if w.Outsider != nil {
		return w.Outsider.Call(ctx, session, request)
	}
	if request.Op == protocol.OpAuthorize {
		return session.Call(ctx, request, channel.WritePatience)
	}
	return session.Call(ctx, request, channel.AnswerPatience)
}

// takeTurn follows the agent for a while. It returns the stage that was reached, if one was.
func (w *Waiter) takeTurn(ctx context.Context, session *client.Session, length time.Duration) (string, error) {
	turnEnds := time.Now().Add(length)
	call := func(request protocol.Request) error {
		response, err := w.call(ctx, session, request)
		if err == nil {
			w.Status, w.Silent, w.loop = response.Status, false, loopWatch{}
		}
		return err
	}
	if !w.SetClock { // that is answered with a status too
		if err := call(protocol.Request{Op: protocol.OpStatus}); err != nil {
			return "", err
		}
	}
	if err := w.makeRequests(call); err != nil {
		return "", err
	}
	for {
		if reached, failure := w.judge(ctx); reached != "" || failure != nil {
			return reached, cmp.Or(failure, w.admit(ctx, call, failure != nil))
		}
		left := time.Until(turnEnds)
		if left <= 0 {
			return "", nil
		}
		if err := call(protocol.Request{Op: protocol.OpStatus, Revision: w.Status.Revision, WaitMillis: int(left.Milliseconds()) + 1}); err != nil {
			return "", err
		}
	}
}

// makeRequests brings the guest up to date, which also covers an `up` that was killed before it could.
func (w *Waiter) makeRequests(call func(protocol.Request) error) error {
	if w.SetClock {
		if err := call(protocol.Request{Op: protocol.OpSetClock}); err != nil {
			return err
		}
		w.SetClock = false
	}
	if w.ReadsSettings {
		w.ReadsSettings, w.syncedBoot = false, w.Status.BootID
	} else if w.syncedBoot != w.Status.BootID || w.Status.SettingsHash != w.M.SettingsHash() {
		if err := call(protocol.Request{Op: protocol.OpSync}); err != nil {
			return err
		}
		w.syncedBoot = w.Status.BootID
	}
	if w.Accept {
		if err := call(protocol.Request{Op: protocol.OpAccept}); err != nil {
			return err
		}
		w.Accept = false
	}
	return nil
}

// Nudge passes live changes on without waiting for their outcome.
func (w *Waiter) Nudge(ctx context.Context) {
	if w.M.Build.Agent && (!w.JustStarted || w.SetClock) {
		_ = channel.Converse(ctx, w.Host, w.M.UUID(), func(session *client.Session) error { // the next wait or boot makes up for a failure
			w.Status = new(protocol.Status)
			return w.makeRequests(func(request protocol.Request) error {
				_, err := session.Call(ctx, request, channel.AnswerPatience)
				return err
			})
		})
	}
}

func (w *Waiter) judge(ctx context.Context) (reached string, failure error) {
	status := w.Status
	if w.Observe != nil {
		w.Observe(status)
	}
	for _, warning := range status.Warnings {
		if !slices.Contains(w.warned, warning) && len(w.warned) < 20 {
			w.warned = append(w.warned, warning)
			progress.Warn(ctx, w.M.Name, warning)
		}
	}
	stage := StageOf(w.M, status)
	switch {
	case stage == string(protocol.StageFailed) && status.Failure != nil:
		return "", failureOf(w.M, status.Failure)
	case stage == w.Goal, stage == StageReady, stage == StageDiscovered && w.Goal != StageInstalled:
		return stage, nil
	}
	w.show(ctx, stage, detailOf(w.M, status))
	return "", nil
}

func (w *Waiter) show(ctx context.Context, stage, detail string) {
	if event := (progress.Event{Kind: progress.EventStage, Subject: w.M.Name, Text: stage, Detail: detail}); event != w.shown {
		w.shown = event
		progress.Report(ctx, event)
	}
}

// admit pins the host keys and lets this client in, so that `ssh` needs no
// channel. Only the first key goes in, to keep starts quick: a guest that refuses
// it gets the rest at the first login. A failed guest is there to be inspected,
// as far as it can be.
func (w *Waiter) admit(ctx context.Context, call func(protocol.Request) error, failed bool) error {
	if w.Outsider != nil || w.Goal == string(protocol.StageTemplate) {
		return nil
	}
	_, err := login.PinReported(ctx, w.Host, w.M, w.Status, false)
	if identity, keyErr := w.Identity(); err == nil && keyErr == nil { // without a key, `ssh` says what is wrong
		err = call(protocol.Request{Op: protocol.OpAuthorize, PublicKey: ssh.KeyText(identity.PublicKey())})
	}
	if errors.Is(err, libvirt.ErrDisconnected) {
		return err
	}
	if err != nil && !failed && ctx.Err() == nil {
		progress.Warn(ctx, w.M.Name, "the login is not prepared yet: "+err.Error())
	}
	return nil
}

// judgeSilence looks for what an agent cannot tell: an installed node, or a boot that is stuck for good.
func (w *Waiter) judgeSilence(ctx context.Context) (reached string, err error) {
	if w.M.Build.Kind.StartsEmpty() && installed(ctx, w.Host, w.M) {
		w.Status = nil
		return StageInstalled, nil
	}
	if w.Status != nil {
		w.show(ctx, StageBooting, "the agent has stopped answering")
	} else {
		w.show(ctx, StageBooting, "")
	}
	return "", w.judgeConsole(ctx, func(console string) *Failure { return cmp.Or(BootFailure(console), w.loop.failure(console)) })
}

func (w *Waiter) judgeConsole(ctx context.Context, judge func(console string) *Failure) error {
	console, err := store.ConsoleTail(ctx, w.Conn, w.M)
	if errors.Is(err, libvirt.ErrDisconnected) {
		return err
	}
	if err == nil { // a console that cannot be read is no reason to stop waiting
		if failure := judge(console); failure != nil {
			return failure
		}
	}
	return nil
}
