package libvirt

import (
	"context"
	"errors"
	"fmt"
	"time"

	rpc "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"
)

// Event says that a domain has come, gone, or changed its state or its metadata.
type Event struct {
	UUID string
	// Reset says that its guest boots again, in the same QEMU.
	Reset bool
}

var errEventsEnded = kindError{errors.New("the connection to libvirt was lost"), ErrDisconnected}

// Follow passes on the events of all domains but the locks. The context that it returns ends once it can miss one.
func (d *Domains) Follow(ctx context.Context, events chan<- Event) (following context.Context, err error) {
	conn, err := d.host.borrow(ctx)
	if err != nil {
		return nil, err
	}
	following, end := context.WithCancelCause(ctx)
	context.AfterFunc(following, func() { conn.socket.Close() })
	ask := func(do func(*rpc.Libvirt) error) error {
		ctx, cancel := withDeadline(following, callTimeout)
		defer cancel()
		return conn.run(ctx, do)
	}
	for _, kind := range []rpc.DomainEventID{rpc.DomainEventIDLifecycle, rpc.DomainEventIDReboot, rpc.DomainEventIDMetadataChange} {
		if err := ask(func(l *rpc.Libvirt) error { return subscribe(following, l, kind, events, end) }); err != nil {
			end(err)
			return nil, fmt.Errorf("cannot follow libvirt's events: %w", err)
		}
	}
	go func() {
		// Nothing else shows that a network, or a daemon behind this one, has gone.
		for sleep(following, 5*time.Second) == nil {
			if ask(func(l *rpc.Libvirt) error { _, err := l.ConnectGetLibVersion(); return err }) != nil {
				end(errEventsEnded)
			}
		}
	}()
	return following, nil
}

func subscribe(ctx context.Context, l *rpc.Libvirt, kind rpc.DomainEventID, events chan<- Event, end context.CancelCauseFunc) error {
	messages, err := l.SubscribeEvents(context.WithoutCancel(ctx), kind, nil) // closing the connection ends it
	if err != nil {
		return err
	}
	go func() {
		defer end(errEventsEnded)
		for message := range messages {
			var ref rpc.Domain
			switch message := message.(type) {
			case *rpc.DomainEventCallbackLifecycleMsg:
				ref = message.Msg.Dom
			case *rpc.DomainEventCallbackRebootMsg:
				ref = message.Msg.Dom
			case *rpc.DomainEventCallbackMetadataChangeMsg:
				ref = message.Dom
			}
			if !isLock(ref) {
				select {
				case events <- Event{uuid.UUID(ref.UUID).String(), kind == rpc.DomainEventIDReboot}:
				case <-ctx.Done():
				}
			}
		}
	}()
	return nil
}
