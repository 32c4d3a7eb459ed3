package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plaintext"
)

// LogLine is a line of the agent's log.
type LogLine struct {
	Time  time.Time `json:"time"`
	Stage string    `json:"stage"`
	Text  string    `json:"text"`
}

// Logs passes on the agent's log of this boot. With follow it goes on, through
// reboots, until ctx ends or the workspace stops.
func (c *Client) Logs(ctx context.Context, project Project, name string, follow bool, emit func(LogLine)) error {
	m, err := c.machine(ctx, project, name)
	if err != nil {
		return err
	}
	if err := m.requireAgent(); err != nil {
		return err
	}
	reader := &logReader{follow: follow}
	for {
		// Lines are passed on after the turn, so that a slow reader does not hold the channel.
		err := c.converse(ctx, m.UUID(), func(session *client.Session) error { return reader.takeTurn(ctx, session) })
		for _, line := range reader.lines {
			emit(line)
		}
		reader.lines = nil
		if errors.Is(err, client.ErrSilent) && follow {
			var state libvirt.State
			if state, err = c.host.State(ctx, m.UUID()); state == libvirt.Stopped {
				return err
			}
		}
		if err != nil || reader.finished {
			return m.explainSilence(err)
		}
		if err := sleep(ctx, turnPause); err != nil {
			return err
		}
	}
}

type logReader struct {
	follow, finished bool
	bootID           string
	// end is where the log ended when it was first asked for.
	cursor, end uint64
	lines       []LogLine
}

func (r *logReader) takeTurn(ctx context.Context, session *client.Session) error {
	const mostPerTurn = 20000
	for turnEnds := time.Now().Add(turnLength); time.Now().Before(turnEnds) && len(r.lines) < mostPerTurn; {
		request := protocol.Request{Op: protocol.OpLogs, Cursor: r.cursor}
		if r.follow && len(r.lines) == 0 {
			request.WaitMillis = int(time.Until(turnEnds).Milliseconds()) + 1
		}
		response, err := session.Call(ctx, request, answerPatience)
		if err != nil {
			return err
		}
		page := response.Logs
		if page.BootID != r.bootID {
			restarted := r.cursor != 0
			if r.bootID, r.end, r.cursor = page.BootID, page.End, 0; restarted {
				continue
			}
		}
		if page.Dropped > 0 {
			r.lines = append(r.lines, LogLine{time.Now(), "log", fmt.Sprintf("(%d lines are no longer held)", page.Dropped)})
		}
		for _, line := range page.Lines {
			r.lines = append(r.lines, LogLine{time.UnixMilli(line.UnixMillis), string(line.Stage), line.Text})
		}
		r.finished = !r.follow && (page.Next >= r.end || page.Next <= r.cursor)
		if r.cursor = page.Next; r.finished || page.Next >= page.End && len(r.lines) > 0 {
			return nil
		}
	}
	return nil
}

// consoleLog finds the log's volume. libvirt makes the file anew at each start, maybe without telling the pool.
func (c *Client) consoleLog(ctx context.Context, m *machine) (libvirt.Volume, int64, error) {
	log := hostVolume(m.ConsoleLog())
	info, err := c.host.VolumeInfo(ctx, log)
	if errors.Is(err, libvirt.ErrNotFound) && c.host.RefreshPool(ctx, log.Pool, time.Second) == nil {
		info, err = c.host.VolumeInfo(ctx, log)
	}
	return log, int64(info.Physical), err
}

// ConsoleLog writes what the serial console has shown since the workspace last
// started, without control sequences. With follow it goes on until ctx ends.
func (c *Client) ConsoleLog(ctx context.Context, project Project, name string, follow bool, out io.Writer) error {
	m, err := c.machine(ctx, project, name)
	if err != nil {
		return err
	}
	const chunk = 1 << 20
	for offset := int64(0); ; {
		log, size, err := c.consoleLog(ctx, m)
		if err != nil {
			return err
		}
		if size < offset { // a new start, or the log was rotated
			offset = 0
		}
		for offset < size {
			data, err := c.host.Download(ctx, log, offset, min(size-offset, chunk))
			if err != nil || len(data) == 0 {
				return err
			}
			// A control sequence that is cut off would leave its end in the text.
			if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 && offset+int64(len(data)) < size {
				data = data[:end]
			}
			if _, err := io.WriteString(out, plaintext.Text(string(data))); err != nil {
				return err
			}
			offset += int64(len(data))
		}
		if !follow {
			return nil
		}
		if err := sleep(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

// Console opens the serial console. With force, whoever has it open is cut off.
func (c *Client) Console(ctx context.Context, project Project, name string, force bool) (io.ReadWriteCloser, error) {
	m, err := c.machine(ctx, project, name)
	if err != nil {
		return nil, err
	}
	if !m.active() {
		return nil, m.requireRunning()
	}
	console, err := c.host.OpenConsole(ctx, m.UUID(), "", force)
	if errors.Is(err, libvirt.ErrConsoleBusy) {
		return nil, fmt.Errorf("%w: take it over with --force", err)
	}
	if err != nil {
		return nil, err
	}
	return console, nil
}
