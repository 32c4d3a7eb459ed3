package workspace

import (
	"context"
	"io"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/console"
	"github.com/virtspace/virtspace/internal/ready"
)

type (
	// Status describes a workspace as it is now.
	Status = ready.Status
	// Port is one of the host's that leads to a workspace.
	Port = ready.Port
	// Interface is one of a guest's NICs.
	Interface = protocol.Interface
	// Hardware is what a discovery worker's live system found.
	Hardware = protocol.Hardware
	// LogLine is a line of the agent's log.
	LogLine = channel.LogLine
)

// The stages that a workspace can be waited for. Between them lie the agent's
// own: settings, cloud-init, setup, startup-script and probes.
const (
	// StageBooting is a guest that runs and whose agent has not answered.
	StageBooting = ready.StageBooting
	// StageAddress is a guest that would be ready if it had its address.
	StageAddress = ready.StageAddress
	// StageReady is met by a discovery worker that is discovered or installed.
	StageReady = ready.StageReady
	// StageDiscovered is a discovery worker whose live system is up.
	StageDiscovered = ready.StageDiscovered
	// StageInstalled is a discovery worker that runs from its disk.
	StageInstalled = ready.StageInstalled
)

// StageIncomplete is a workspace that a command is still working on, or was interrupted on.
const StageIncomplete = ready.StageIncomplete

// List describes a project's workspaces, or those named. It asks each running guest.
func (c *Client) List(ctx context.Context, project Project, names []string) ([]Status, error) {
	return ready.List(ctx, c.conn.Host, project, names)
}

// ListAll describes the workspaces of every project.
func (c *Client) ListAll(ctx context.Context) ([]Status, error) {
	return ready.ListAll(ctx, c.conn.Host)
}

// Names lists a project's workspaces without asking any guest.
func (c *Client) Names(ctx context.Context, project Project) ([]string, error) {
	return ready.Names(ctx, c.conn.Host, project)
}

// Wait returns once the workspaces have reached a stage in their current boot.
// A timeout of zero stands for each workspace's agent.timeout.
func (c *Client) Wait(ctx context.Context, project Project, names []string, stage string, timeout time.Duration) error {
	return ready.Wait(ctx, c.conn, project, names, stage, timeout)
}

// Ping makes count round trips to a workspace's agent, and tells reply of each.
func (c *Client) Ping(ctx context.Context, project Project, name string, count int, reply func(time.Duration, error)) error {
	return channel.Ping(ctx, c.conn.Host, project, name, count, reply)
}

// Logs passes on the agent's log of this boot. With follow it goes on, through
// reboots, until ctx ends or the workspace stops.
func (c *Client) Logs(ctx context.Context, project Project, name string, follow bool, emit func(LogLine)) error {
	return channel.Logs(ctx, c.conn.Host, project, name, follow, emit)
}

// ConsoleLog writes what the serial console has shown since the workspace last
// started, without control sequences. With follow it goes on until ctx ends.
func (c *Client) ConsoleLog(ctx context.Context, project Project, name string, follow bool, out io.Writer) error {
	return console.WriteLog(ctx, c.conn, project, name, follow, out)
}
