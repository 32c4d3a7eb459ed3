//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// converge is one pass through the stages. It goes on probing until ctx ends.
func (a *agent) converge(ctx context.Context, settings protocol.Settings) {
	if a.machine.cloning.awaitsIdentity(settings) {
		// Newer settings must not stop this halfway.
		if err := a.machine.cloning.becomeClone(a.lifetime, settings, a.hostReady, a.log); err != nil {
			a.progress.report(ctx, failedAt(protocol.StageIdentity, err))
			return
		}
		a.grower.forget()
	}
	a.wire(settings)
	a.script.stopIfOutdated(settings)
	if !a.awaitRoom(ctx, settings) || !a.awaitCloudInit(ctx) {
		return
	}
	if err := a.setUp(ctx, settings); err != nil {
		a.progress.report(ctx, failedAt(protocol.StageSetup, err))
		return
	}
	if settings.Template {
		a.serveAsTemplate(ctx, settings)
		return
	}
	if settings.StartupScript != "" && ctx.Err() == nil {
		a.progress.report(ctx, step{stage: protocol.StageStartupScript})
		if failure := a.script.await(ctx, settings); failure != nil {
			a.progress.report(ctx, failed(failure))
			return
		}
	}
	a.probe(ctx, settings)
}

// wire gives the cards their IPv6 addresses. The host waits until they have them, and then shows this warning.
func (a *agent) wire(settings protocol.Settings) {
	if a.machine.exists(templateFile) {
		return
	}
	a.machine.network.useLinkLayerDUID(settings.Cards)
	if err := a.machine.network.ensureIPv6(settings.Cards); err != nil {
		a.progress.warn("ipv6", err.Error())
	} else {
		a.progress.warn("ipv6")
	}
}

// awaitCloudInit reports whether cloud-init succeeded. A failure is reported
// at once, with the login as far along as it can be, so that people can inspect.
func (a *agent) awaitCloudInit(ctx context.Context) bool {
	for {
		state, changed := a.cloudInit.state()
		switch {
		case state.finished && state.failure == nil:
			return true
		case state.finished:
			if err := a.login.ensure(); err != nil {
				a.progress.warn("login", err.Error())
			}
			a.progress.report(ctx, failed(state.failure))
			return false
		}
		_ = a.login.refresh() // the user may not exist yet
		if state.failure != nil {
			a.progress.report(ctx, failed(state.failure))
		} else {
			a.progress.report(ctx, step{stage: protocol.StageCloudInit, detail: state.detail})
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (a *agent) setUp(ctx context.Context, settings protocol.Settings) error {
	a.progress.report(ctx, step{stage: protocol.StageSetup})
	if !a.cloudInit.running {
		if err := a.machine.ensureHostname(settings.Hostname); err != nil {
			a.progress.warn("hostname", err.Error())
		}
	}
	if old, _, _ := strings.Cut(a.machine.hostname(), "."); old != settings.Hostname && slices.Contains(settings.FormerHostnames, old) {
		if err := a.machine.cloning.rename(old, settings.Hostname, ""); err != nil {
			a.progress.warn("hostname", err.Error())
		}
	}
	if a.cloudInit.running {
		_ = a.machine.addReviveUnit() // it matters only to a later boot, and the next pass tries again
	}
	if err := a.login.holdStill(func() error { return a.machine.shares.dropOutdated(settings) }); err != nil {
		return err
	}
	if err := a.login.ensure(); err != nil {
		return err
	}
	a.progress.warn("login")

	if settings.Nested {
		if err := a.machine.accounts.ensureKVM(settings.User); err != nil {
			return err
		}
	}
	if err := a.mountShares(settings); err != nil {
		return err
	}
	if !settings.Live { // its disks are the installer's
		a.grower.grow(settings.InstanceID)
	}
	if !a.cloudInit.running { // its last stage comes after the network
		a.awaitNetwork(ctx)
	}
	a.wire(settings)
	return nil
}

// mountShares also moves the keys, since a share may now hide them.
func (a *agent) mountShares(settings protocol.Settings) error {
	err := a.login.holdStill(func() error {
		warnings, err := a.machine.shares.mountAll(settings, settings.Hash != a.bootHash)
		a.progress.warn("mounts", warnings...)
		return err
	})
	if len(settings.Mounts) == 0 || settings.User == "" {
		return err
	}
	return errors.Join(err, a.login.ensure())
}

// awaitNetwork waits, once per boot, until systemd calls the network online. Ignition
// starts the agent before that, and nothing else in CoreOS asks for that target.
func (a *agent) awaitNetwork(ctx context.Context) {
	systemctl := a.machine.findTool("systemctl")
	if a.waitedForNetwork || systemctl == "" || !a.machine.exists("/run/systemd/system") {
		return
	}
	a.progress.report(ctx, step{stage: protocol.StageSetup, detail: "waiting for the network"})
	waiting, cancel := context.WithTimeout(ctx, a.pace.networkWait)
	defer cancel()
	output, err := lastLines(a.machine.command(waiting, nil, systemctl, "start", "network-online.target"))
	if ctx.Err() != nil {
		return
	}
	a.waitedForNetwork = true
	if waiting.Err() != nil {
		a.progress.warn("network", fmt.Sprintf("the network is not online after %s: going on without it", a.pace.networkWait))
	} else if err != nil {
		a.progress.warn("network", "cannot wait for the network: "+withLastLine(err, output).Error())
	}
}

func (s *system) ensureHostname(name string) error {
	if name == "" || name == s.hostname() {
		return nil
	}
	if err := s.kernel.setHostname(name); err != nil {
		return fmt.Errorf("cannot set the host name: %w", err)
	}
	// Without a static name, NetworkManager would set one of its own. /etc may be read-only.
	if !s.inShare("/etc/hostname") && os.WriteFile(s.path("/etc/hostname"), []byte(name+"\n"), 0o644) == nil {
		s.relabel("/etc/hostname")
	}
	return nil
}
