package workspace

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// The agent's channel takes one client at a time, so each holds it briefly.
const (
	// turnLength is how long a client that has more to ask keeps the channel.
	turnLength = 3 * time.Second
	// turnPause lets a waiting client in.
	turnPause = 200 * time.Millisecond
	// takeOverAfter is when a holder counts as stalled.
	takeOverAfter = 8 * time.Second
	// answerPatience covers QEMU noticing the new client, which takes up to a second.
	answerPatience = 3 * time.Second
)

// converse runs talk with the channel of a domain, and again if another client cut it off.
func (c *Client) converse(ctx context.Context, id string, talk func(*client.Session) error) error {
	const mostTries = 5
	for try := 1; ; try++ {
		if err := c.holdChannel(ctx, id, talk); !errors.Is(err, client.ErrCutOff) || try == mostTries {
			return err
		}
	}
}

func (c *Client) holdChannel(ctx context.Context, id string, talk func(*client.Session) error) error {
	// The jitter keeps several waiting clients from cutting each other off.
	forceAt := time.Now().Add(takeOverAfter + rand.N(takeOverAfter/2))
	for {
		console, err := c.host.OpenConsole(ctx, id, layout.AgentConsole, time.Now().After(forceAt))
		if err == nil {
			session := client.New(console)
			defer session.Close()
			return talk(session)
		}
		if errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil {
			return err
		}
		if !errors.Is(err, libvirt.ErrConsoleBusy) {
			return fmt.Errorf("%w: %w", client.ErrSilent, err) // the domain is starting or has stopped
		}
		if err := sleep(ctx, 20*time.Millisecond+rand.N(60*time.Millisecond)); err != nil {
			return err
		}
	}
}

// ask makes one request that is answered with a status.
func (c *Client) ask(ctx context.Context, m *machine, request protocol.Request) (status *protocol.Status, err error) {
	if err := m.requireAgent(); err != nil {
		return nil, err
	}
	err = c.converse(ctx, m.UUID(), func(session *client.Session) error {
		response, err := session.Call(ctx, request, answerPatience)
		status = response.Status
		return err
	})
	return status, err
}

func (m *machine) requireAgent() error {
	if !m.Build.Agent {
		return fmt.Errorf("workspace %s has no agent (agent.enabled is false): see `virtspace logs --console %[1]s`", m.Name)
	}
	return m.requireRunning()
}

func (m *machine) explainSilence(err error) error {
	switch {
	case !errors.Is(err, client.ErrSilent):
		return err
	case m.Build.Kind == layout.KindDiscovery:
		return fmt.Errorf("%s: %w: the live system is still booting, or the node is installed and has no agent; see `virtspace ls`", m.Name, err)
	}
	return fmt.Errorf("%s: %w: the guest may still be booting; see `virtspace wait %[1]s` and `virtspace logs --console %[1]s`", m.Name, err)
}

// Ping makes count round trips to a workspace's agent, and tells reply of each.
func (c *Client) Ping(ctx context.Context, project Project, name string, count int, reply func(time.Duration, error)) error {
	m, err := c.machine(ctx, project, name)
	if err != nil {
		return err
	}
	if err := m.requireAgent(); err != nil {
		return err
	}
	ping := protocol.Request{Op: protocol.OpPing}
	var lost error
	for sent := 0; sent < count; {
		began := time.Now()
		err := c.converse(ctx, m.UUID(), func(session *client.Session) error {
			// The first answer waits for QEMU to notice the client, which says nothing about the guest.
			_, err := session.Call(ctx, ping, answerPatience)
			for turnEnds := time.Now().Add(turnLength); err == nil && sent < count && time.Now().Before(turnEnds); {
				began = time.Now()
				if _, err = session.Call(ctx, ping, answerPatience); err == nil {
					sent++
					reply(time.Since(began), nil)
				}
			}
			return err
		})
		if errors.Is(err, client.ErrSilent) {
			sent, lost = sent+1, m.explainSilence(err)
			reply(time.Since(began), err)
		} else if err != nil {
			return err
		}
	}
	return lost
}
