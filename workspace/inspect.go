package workspace

import (
	"context"
	"errors"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Inspection is what Inspect finds.
type Inspection struct {
	Status
	// HostKeys are the pinned ones, each "TYPE BASE64".
	HostKeys []string
	// Silence is the likely cause, should an agent that has not answered never do so.
	Silence string
}

// Inspect describes one workspace for a caller that polls instead of waiting:
// it pins the host keys, and finds a boot that cannot succeed. It returns nil
// if the host has no such workspace.
func (c *Client) Inspect(ctx context.Context, project Project, name string) (*Inspection, error) {
	domain, err := c.host.Domain(ctx, layout.DomainName(project.Name, name))
	if err != nil {
		return nil, libvirt.IgnoreNotFound(err)
	}
	m, err := machineOf(domain)
	if m == nil || m.Project != project.Name || m.Name != name {
		return nil, err
	}
	status, answer, err := c.describe(ctx, m)
	if err != nil {
		return nil, err
	}
	found := &Inspection{Status: status}
	if status.Stage == StageBooting {
		console, err := c.consoleTail(ctx, m)
		if errors.Is(err, libvirt.ErrDisconnected) {
			return nil, err
		}
		found.Failure, found.Silence = bootFailure(console), likelyCause(m.Build.Kind, console)
	}
	// A clone has the template's keys until it has its own identity.
	if !status.Ready && status.Failure == nil {
		answer = nil
	}
	found.HostKeys, err = c.pinReported(ctx, m, answer, false)
	return found, err
}
