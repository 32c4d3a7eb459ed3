package hypervisor

import (
	"context"
	"errors"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/login"
	"github.com/virtspace/virtspace/internal/networks"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// Inspection is what Inspect finds.
type Inspection struct {
	ready.Status
	// ID differs for each machine that is made, and ImageID stands for the content that it was made from.
	ID, ImageID string
	// HostKeys are the pinned ones, each "TYPE BASE64".
	HostKeys []string
	// Silence is the likely cause, should an agent that has not answered never do so.
	Silence string
	// NetworkMode is what the project's own network runs with, if the workspace is on that.
	NetworkMode spec.NetworkMode
}

// Inspect describes one workspace for a caller that polls instead of waiting:
// it pins the host keys, and finds a boot that cannot succeed. It returns nil
// if the host has no such workspace.
func (h *Host) Inspect(ctx context.Context, project state.Project, name string) (*Inspection, error) {
	c := h.Conn
	domain, err := c.Host.Domains.Named(ctx, layout.DomainName(project.Name, name))
	if err != nil {
		return nil, libvirt.IgnoreNotFound(err)
	}
	m, err := state.MachineOf(domain)
	if m == nil || m.Project != project.Name || m.Name != name {
		return nil, err
	}
	status, answer, err := ready.Describe(ctx, c.Host, m)
	if err != nil {
		return nil, err
	}
	found := &Inspection{Status: status, ID: m.ID}
	if base, stored := layout.ParseSharedName(m.Build.Image.Path); stored {
		found.ImageID = base.Content()
	}
	if found.NetworkMode, err = networks.ModeFor(ctx, c.Host, m); err != nil {
		return nil, err
	}
	if status.Stage == ready.StageBooting || status.Stage == string(protocol.StageCloudInit) {
		console, err := store.ConsoleTail(ctx, c, m)
		if errors.Is(err, libvirt.ErrDisconnected) {
			return nil, err
		}
		if status.Stage == ready.StageBooting {
			found.Failure, found.Silence = ready.BootFailure(console), ready.LikelyCause(m.Build.Kind, console)
		} else {
			found.Failure = ready.EmergencyFailure(console)
		}
	}
	// A clone has the template's keys until it has its own identity.
	if !status.Ready && status.Failure == nil {
		answer = nil
	}
	found.HostKeys, err = login.PinReported(ctx, c.Host, m, answer, false)
	return found, err
}
