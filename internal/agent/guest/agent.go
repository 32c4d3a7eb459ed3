//go:build linux

package guest

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// pace is how often the agent looks, and how long it waits.
type pace struct {
	poll, probeRetry, probeInterval, commandTimeout, networkWait, sshWait, sshRetry, shutdownWait, diskWait, recheck time.Duration
}

var defaultPace = pace{
	poll:           200 * time.Millisecond,
	probeRetry:     250 * time.Millisecond,
	probeInterval:  3 * time.Second,
	commandTimeout: 30 * time.Second,
	networkWait:    90 * time.Second, // NetworkManager gives up after 60 s
	sshWait:        30 * time.Second,
	sshRetry:       10 * time.Second,
	shutdownWait:   2 * time.Minute, // from the command to our SIGTERM, which only systemd sends early
	diskWait:       5 * time.Second,
	recheck:        10 * time.Second,
}

// agent decides when to make a pass through the stages (see converge). Each
// stage remembers what it has done, so a new pass is how any change is applied.
type agent struct {
	lifetime context.Context
	machine  *machine
	pace     pace
	sshPort  int
	bootID   string
	log      *bootLog
	progress *progress
	hostKeys *hostKeys
	login    *login
	grower   *grower
	script   *scriptRunner
	freezer  *freezer
	shells   *shells
	// shellUsed is when the host last spoke to one of those, in Unix milliseconds.
	shellUsed atomic.Int64
	inbox     inbox
	start     func() // reads the settings for the first time; others wait for that
	// hostReady is closed once the host has set the clock, or asked a clone to read its settings.
	hostReady     chan struct{}
	noteHostReady func()

	mu        sync.Mutex
	settings  protocol.Settings
	bootHash  string          // of this boot's first settings
	cloudInit *cloudInitWatch // nil until settings were read
	endPass   context.CancelFunc
	passEnded chan struct{}

	waitedForNetwork bool // passes only, which never overlap
	// fullAt is the size of the root disk when a pass had to wait for room on it.
	fullAt uint64
}

func newAgent(lifetime context.Context, m *machine) (*agent, error) {
	log := &bootLog{}
	script, err := newScriptRunner(lifetime, m, log)
	if err != nil {
		return nil, err
	}
	progress := newProgress(log)
	a := &agent{
		lifetime:  lifetime,
		machine:   m,
		pace:      defaultPace,
		sshPort:   sshPort,
		bootID:    m.text("/proc/sys/kernel/random/boot_id"),
		log:       log,
		progress:  progress,
		hostKeys:  &hostKeys{machine: m},
		login:     &login{machine: m, progress: progress},
		grower:    &grower{machine: m, progress: progress},
		script:    script,
		freezer:   newFreezer(m.storage, protocol.FreezeLimit),
		shells:    &shells{system: m.system, open: map[string]*shell{}},
		endPass:   func() {},
		passEnded: make(chan struct{}),
		hostReady: make(chan struct{}),
	}
	a.noteHostReady = sync.OnceFunc(func() { close(a.hostReady) })
	close(a.passEnded)
	a.start = sync.OnceFunc(func() {
		if !m.exists(protocol.SeedSettingsFile) {
			m.waitForDisk(lifetime, protocol.SerialSettings, a.pace.diskWait)
		}
		a.reload()
	})
	return a, nil
}

// run works until the agent's lifetime ends.
func (a *agent) run() {
	context.AfterFunc(a.lifetime, a.freezer.release) // a shutdown needs its disks
	a.start()
	for sleep(a.lifetime, a.pace.recheck) {
		if a.progress.failedStage() == protocol.StageSettings {
			a.reload()
		}
		go a.grower.recheck()
		a.mu.Lock()
		settings := a.settings
		a.mu.Unlock()
		if len(settings.Cards) > 0 && !settings.Seal {
			a.wire(settings)
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cloudInit != nil {
		<-a.cloudInit.stopped
	}
	a.progress.report(context.Background(), step{stage: protocol.StageStopping})
}

func (a *agent) sync() {
	a.start()
	a.reload()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.settings.Clone != nil {
		a.noteHostReady()
	}
}

// reload reads the settings, and starts a pass if there is work.
func (a *agent) reload() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.settings.Seal || a.lifetime.Err() != nil {
		return
	}
	settings, err := a.machine.settings.read()
	if err == nil && settings.Seal && a.cloudInit != nil {
		err = errors.New("a guest can be sealed only as it boots")
	}
	if err != nil {
		a.endPass()
		a.progress.report(a.lifetime, failedAt(protocol.StageSettings, err))
		return
	}

	previous := a.settings
	a.settings = settings
	if settings.Seal {
		a.progress.reset(settings, step{stage: protocol.StageSettings, detail: "removing the machine's identity"})
		go a.seal(settings.KeepsDeleted)
		return
	}
	if settings.Token != "" && settings.Hash == "" {
		a.endPass()
		a.progress.reset(settings, step{stage: protocol.StageSettings, detail: "waiting for the host to deliver them"})
		return
	}
	first := a.cloudInit == nil
	if first {
		a.bootHash = a.machine.shares.hashAtBoot(settings)
		a.cloudInit = watchCloudInit(a.lifetime, a.machine, a.progress, settings, a.bootID, a.pace)
	}
	a.login.configure(settings)
	_ = a.login.refresh() // the user may not exist yet; setup reports anything else

	failedStage := a.progress.failedStage()
	if first || !reflect.DeepEqual(settings, previous) ||
		failedStage == protocol.StageSettings || failedStage == protocol.StageSetup || failedStage == protocol.StageDisk || a.grower.pending() {
		a.beginPass()
	}
}

func (a *agent) accept() error {
	a.start()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cloudInit == nil {
		return errors.New("the agent has no settings: run `virtspace up` to write them again")
	}
	forgiven, err := a.cloudInit.accept()
	if forgiven && a.progress.failedStage() != protocol.StageSettings {
		a.beginPass()
	}
	return err
}

// beginPass leaves the status not ready before it returns. The caller holds mu.
func (a *agent) beginPass() {
	a.endPass()
	next := step{stage: protocol.StageSetup}
	switch state, _ := a.cloudInit.state(); {
	case a.machine.cloning.awaitsIdentity(a.settings):
		next = step{stage: protocol.StageIdentity}
	case state.failure != nil && a.progress.failedStage() == protocol.StageCloudInit:
		next = failed(state.failure)
	case state.failure != nil || !state.finished:
		next = step{stage: protocol.StageCloudInit, detail: state.detail}
	}
	a.progress.reset(a.settings, next)

	ctx, cancel := context.WithCancel(a.lifetime)
	settings, previousEnded, ended := a.settings, a.passEnded, make(chan struct{})
	a.endPass, a.passEnded = cancel, ended
	go func() {
		defer close(ended)
		<-previousEnded
		if ctx.Err() == nil {
			a.converge(ctx, settings)
		}
	}()
}

func (a *agent) seal(keepDeleted bool) {
	outcome := step{stage: protocol.StageSealed}
	if err := a.machine.cloning.seal(keepDeleted); err != nil {
		outcome = failedAt(protocol.StageSealed, err)
	}
	a.progress.report(a.lifetime, outcome)
}
