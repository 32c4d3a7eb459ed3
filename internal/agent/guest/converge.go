//go:build linux

package guest

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// converge is one pass through the stages. It goes on probing until ctx ends.
func (a *agent) converge(ctx context.Context, settings protocol.Settings) {
	if a.machine.awaitsIdentity(settings) {
		// Newer settings must not stop this halfway.
		if err := a.machine.becomeClone(a.lifetime, settings, a.hostReady); err != nil {
			a.progress.report(ctx, failedAt(protocol.StageIdentity, err))
			return
		}
		a.waitedForSSH = false
		a.grower.forget()
	}
	a.script.stopIfOutdated(settings)
	if !a.awaitCloudInit(ctx) {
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
	if err := a.login.ensure(); err != nil {
		return err
	}
	a.progress.warn("login")

	if settings.Nested {
		if err := a.machine.ensureKVM(settings.User); err != nil {
			return err
		}
	}
	warnings, err := a.machine.ensureMounts(settings, settings.Hash != a.bootHash)
	a.progress.warn("mounts", warnings...)
	if err != nil {
		return err
	}
	if !settings.Live { // its disks are the installer's
		a.grower.grow(settings.InstanceID)
	}
	if settings.User != "" && !a.machine.exists(templateFile) {
		a.awaitSSH(ctx)
	}
	return nil
}

// awaitSSH makes sure that `ssh` works the moment that the guest is ready. It waits once per boot.
func (a *agent) awaitSSH(ctx context.Context) {
	if a.machine.findTool("sshd") == "" && a.machine.findTool("dropbear") == "" {
		return
	}
	waiting, cancel := context.WithTimeout(ctx, a.pace.sshWait)
	defer cancel()
	for {
		var problem string
		switch {
		case !a.machine.listensForSSH():
			problem = "nothing listens on port 22"
		case len(a.hostKeys.list()) == 0:
			problem = "there is no host key"
		default:
			a.waitedForSSH = true
			a.progress.warn("ssh")
			return
		}
		if a.waitedForSSH || waiting.Err() != nil {
			if ctx.Err() == nil {
				a.waitedForSSH = true
				a.progress.warn("ssh", "an SSH server is installed, but "+problem+": ssh, exec and cp will not work")
			}
			return
		}
		a.progress.report(ctx, step{stage: protocol.StageSetup, detail: "waiting for the SSH server"})
		sleep(waiting, a.pace.poll)
	}
}

func (m *machine) listensForSSH() bool {
	const port22, listening = ":0016", "0A"
	for line := range strings.Lines(m.text("/proc/net/tcp") + "\n" + m.text("/proc/net/tcp6")) {
		if fields := strings.Fields(line); len(fields) > 3 && strings.HasSuffix(fields[1], port22) && fields[3] == listening {
			return true
		}
	}
	return false
}

func (m *machine) ensureHostname(name string) error {
	if name == "" || name == m.hostname() {
		return nil
	}
	if err := m.kernel.setHostname(name); err != nil {
		return fmt.Errorf("cannot set the host name: %w", err)
	}
	// Without a static name, NetworkManager would set one of its own. /etc may be read-only.
	if os.WriteFile(m.path("/etc/hostname"), []byte(name+"\n"), 0o644) == nil {
		m.relabel("/etc/hostname")
	}
	return nil
}
