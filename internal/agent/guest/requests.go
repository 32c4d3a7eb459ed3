//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/version"
)

// domainUUIDFile is where the firmware's tables show libvirt's UUID.
const domainUUIDFile = "/sys/class/dmi/id/product_uuid"

func (a *agent) serveRequest(waiting context.Context, request protocol.Request) protocol.Response {
	if request.Version > protocol.Version {
		return protocol.Response{Error: fmt.Sprintf(
			"the request has protocol version %d, and agent %s speaks up to %d: rebuild the workspace with `virtspace up --replace`",
			request.Version, version.Version, protocol.Version)}
	}
	if request.Challenge != "" {
		a.start() // the token comes with the settings
	}
	var err error
	switch request.Op {
	case protocol.OpPing:
		return protocol.Response{}
	case protocol.OpLogs:
		page := a.log.page(waiting, request.Cursor)
		page.BootID = a.bootID
		return protocol.Response{Logs: &page}
	case protocol.OpShell:
		a.shellUsed.Store(time.Now().UnixMilli())
		output, err := a.shells.exchange(waiting, request, a.bootID)
		if err != nil {
			return protocol.Response{Error: err.Error()}
		}
		return protocol.Response{Shell: &output}
	case protocol.OpFreeze:
		err = a.freezer.freeze(request.Session)
	case protocol.OpThaw:
		err = a.freezer.thaw(request.Session)
	case protocol.OpStatus:
		a.progress.waitForChange(waiting, request.Revision)
	case protocol.OpSync:
		a.sync()
	case protocol.OpAuthorize:
		err = a.authorize(request.PublicKey)
	case protocol.OpSetClock:
		err = a.setClock(request.UnixMillis)
	case protocol.OpAccept:
		err = a.accept()
	case protocol.OpDeliver:
		err = a.deliver(request.Part)
	default:
		err = fmt.Errorf("agent %s does not know the op %q: rebuild the workspace with `virtspace up --replace`", version.Version, request.Op)
	}
	if err != nil {
		return protocol.Response{Error: err.Error()}
	}
	return a.answer(request)
}

func (a *agent) answer(request protocol.Request) protocol.Response {
	// The stage is read first, so that keys and addresses are at least as new as it is.
	status, settings := a.progress.snapshot()
	if status.Stage == protocol.StageReady && settings.User != "" {
		if err := a.checkListener(); err != nil {
			a.progress.correct(status.Revision, step{stage: protocol.StageUnhealthy, detail: err.Error()})
			status, settings = a.progress.snapshot()
		}
	}
	status.AgentVersion, status.BootID = version.Version, a.bootID
	now := a.machine.identity.get(func() identity {
		return identity{a.machine.hostname(), a.hostKeys.list(), a.machine.network.interfaces()}
	})
	status.Hostname, status.HostKeys, status.Interfaces = now.hostname, now.hostKeys, now.interfaces
	if settings.Live {
		status.Hardware = a.machine.hardware()
	}
	if status.Stage == protocol.StageSealed {
		status.UsedBytes = a.machine.storage.usedBytes()
	}
	if request.Quiet {
		status.QuietMillis = new(a.quietMillis())
	}
	response := protocol.Response{Status: new(shortenToBudget(status))}
	if request.Challenge != "" && settings.Token != "" {
		response.Proof = protocol.Prove(settings.Token, request.Challenge, a.machine.text(domainUUIDFile), status)
	}
	return response
}

func (a *agent) authorize(publicKey string) error {
	a.start()
	return a.login.authorize(publicKey)
}

func (a *agent) setClock(unixMillis int64) error {
	if unixMillis <= 0 {
		return errors.New("the request has no time to set the clock to")
	}
	defer a.noteHostReady()
	if err := a.machine.kernel.setClock(time.UnixMilli(unixMillis)); err != nil {
		return fmt.Errorf("cannot set the clock: %w", err)
	}
	return nil
}
