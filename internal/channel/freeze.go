package channel

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// freezePatience allows for a guest that has much to write out.
const freezePatience = 5 * time.Minute

// WhileFrozen runs work once, with the guest's file systems frozen if that can be done. If not, unfrozen says why.
func WhileFrozen(ctx context.Context, host *libvirt.Host, m *state.Machine, work func() error) (unfrozen string, err error) {
	switch {
	case !m.Build.Agent:
		return "it has no agent to freeze its file systems", work()
	case m.Domain.State != libvirt.Running:
		return "it is " + string(m.Domain.State), work()
	}
	name, worked := rand.Text(), false
	// An interruption must not keep the thaw from the guest.
	thawing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(AnswerPatience, cancel) })()
	talkErr := Converse(ctx, host, m.UUID(), func(session *client.Session) error {
		var freezeErr error
		if !worked {
			if _, err := session.Call(ctx, protocol.Request{Op: protocol.OpPing}, 3*AnswerPatience); err != nil {
				return err
			}
			if _, freezeErr = session.Call(ctx, protocol.Request{Op: protocol.OpFreeze, Session: name}, freezePatience); errors.Is(freezeErr, client.ErrCutOff) {
				return freezeErr
			}
			if worked = freezeErr == nil; worked {
				err = work()
			}
		}
		_, thawErr := session.Call(thawing, protocol.Request{Op: protocol.OpThaw, Session: name}, WritePatience)
		if freezeErr != nil {
			return freezeErr
		}
		return thawErr
	})
	switch {
	case ctx.Err() != nil || errors.Is(talkErr, libvirt.ErrDisconnected):
		return "", errors.Join(context.Cause(ctx), talkErr)
	case errors.Is(talkErr, client.ErrTooOld):
		unfrozen = "its agent is too old to freeze its file systems"
	case talkErr != nil:
		unfrozen = talkErr.Error()
	}
	if !worked {
		err = work()
	}
	return unfrozen, err
}
