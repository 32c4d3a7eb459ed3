// Package rescue gets a root shell in a guest that SSH cannot reach, or at the disks of one that does not boot.
package rescue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

// Command is what to run as root.
type Command struct {
	// Args is empty for a shell. Terminal is its TERM, and empty for none.
	Args     []string
	Terminal string
	// Size returns the terminal's, and may be nil.
	Size           func() (columns, rows int)
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Begin, if set, is called before the first byte passes. What it returns is called after the last.
	Begin func() (end func())
}

// Shell runs a command through a workspace's agent, and returns its exit status.
func Shell(ctx context.Context, c *connection.Conn, project state.Project, name string, command Command) (int, error) {
	m, err := state.FindMachine(ctx, c.Host, project, name)
	if err != nil {
		return 0, err
	}
	status := 0
	if err = m.RequireAgent(); err == nil {
		status, err = run(ctx, c.Host, m.UUID(), command)
	}
	if errors.Is(err, client.ErrTooOld) {
		err = errors.New("its agent is too old to give a shell")
	} else if !errors.Is(err, errNoAgent) && m.RequireAgent() == nil {
		return status, err
	}
	return 0, fault.NotReady(fmt.Errorf("%w\nfix: `virtspace rescue %s --from IMAGE` boots a sound system with its disks", err, name))
}

var errNoAgent = errors.New("its agent does not answer")

// exchange is one command's traffic, which outlasts any one turn on the channel.
type exchange struct {
	Command
	request protocol.Request
	// typed is closed at the end of the input.
	typed  chan []byte
	exited *int
}

func run(ctx context.Context, host *libvirt.Host, id string, command Command) (int, error) {
	e := &exchange{Command: command, typed: make(chan []byte), request: protocol.Request{
		Op: protocol.OpShell, Session: rand.Text(), Shell: &protocol.ShellInput{Command: command.Args, Terminal: command.Terminal},
	}}
	if err := channel.Converse(ctx, host, id, func(session *client.Session) error {
		response, err := session.Call(ctx, protocol.Request{Op: protocol.OpStatus}, 3*channel.AnswerPatience)
		if err == nil {
			e.request.Shell.BootID = response.Status.BootID
		}
		return err
	}); errors.Is(err, client.ErrSilent) {
		return 0, errNoAgent
	} else if err != nil {
		return 0, err
	}
	if command.Begin != nil {
		defer command.Begin()()
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	go e.read(reading)
	for {
		err := channel.Converse(ctx, host, id, func(session *client.Session) error { return e.takeTurn(ctx, session) })
		switch {
		case e.exited != nil:
			return *e.exited, nil
		case errors.Is(err, client.ErrSilent):
			return 0, errors.New("the agent has stopped answering: the guest may be rebooting or off")
		case err != nil:
			return 0, err
		}
		if err := deadline.Sleep(ctx, channel.TurnPause); err != nil {
			return 0, err
		}
	}
}

func (e *exchange) read(ctx context.Context) {
	for {
		data := make([]byte, protocol.ShellChunk)
		n, err := e.Stdin.Read(data)
		if n > 0 {
			select {
			case e.typed <- data[:n]:
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			close(e.typed)
			return
		}
	}
}

// takeTurn keeps the channel until the command has been quiet for a while, and then lets other clients in.
func (e *exchange) takeTurn(ctx context.Context, session *client.Session) error {
	for quietSince := time.Now(); e.exited == nil && time.Since(quietSince) < channel.TurnLength; {
		busy, err := e.step(ctx, session)
		if err != nil && !errors.Is(err, client.ErrSilent) {
			e.hangUp(ctx, session)
		}
		if err != nil {
			return err
		}
		if busy {
			quietSince = time.Now()
		}
	}
	return nil
}

func (e *exchange) hangUp(ctx context.Context, session *client.Session) {
	input := *e.request.Shell
	input.HangUp, input.Started = true, true
	// Without this, the agent waits for protocol.ShellPatience.
	_, _ = session.Call(context.WithoutCancel(ctx), protocol.Request{Op: protocol.OpShell, Session: e.request.Session, Shell: &input}, time.Second)
}

// step makes one request. A key that is pressed meanwhile ends the wait for output.
func (e *exchange) step(ctx context.Context, session *client.Session) (busy bool, err error) {
	input := e.request.Shell
	if e.Size != nil {
		columns, rows := e.Size()
		input.Columns, input.Rows = uint16(columns), uint16(rows)
	}
	request := e.request
	request.Shell, request.WaitMillis = new(*input), 1000
	typed := e.typed
	if len(input.Data) > 0 {
		request.WaitMillis = 10
	}
	if len(input.Data) > 0 || input.End || !input.Started {
		typed = nil
	}
	waiting, stop := context.WithCancel(ctx)
	interrupted := make(chan bool)
	go func() {
		select {
		case data, more := <-typed:
			input.Data, input.End = data, !more
			stop()
			interrupted <- true
		case <-waiting.Done():
			interrupted <- false
		}
	}()
	response, err := session.Call(waiting, request, channel.WritePatience)
	stop()
	if <-interrupted && errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return e.accept(response.Shell, len(request.Shell.Data))
}

func (e *exchange) accept(output *protocol.ShellOutput, sent int) (busy bool, err error) {
	input := e.request.Shell
	if input.Started = true; sent > 0 && output.Taken == input.Offset+uint64(sent) {
		input.Offset, input.Data, busy = output.Taken, nil, true
	}
	if output.Exited {
		e.exited = &output.Status
	}
	out := e.Stdout
	if output.Stderr {
		out = e.Stderr
	}
	if len(output.Data) > 0 {
		e.request.Cursor += uint64(len(output.Data))
		_, err = out.Write(output.Data)
		return true, err
	}
	return busy, nil
}
