package workspace

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

type (
	// Hardware is what a discovery worker's live system found.
	Hardware = protocol.Hardware
	// Interface is one of a guest's NICs.
	Interface = protocol.Interface
)

// Status describes a workspace as it is now.
type Status struct {
	Name    string `json:"name"`
	Project string `json:"project"`
	Domain  string `json:"domain"`
	// Group is its entry under `workspaces:`.
	Group string `json:"group"`
	// State is the power state: running, stopped, paused, suspended, crashed or disk-error.
	State string `json:"state"`
	// Ready says that this boot succeeded, and that the probes pass now.
	Ready bool `json:"ready"`
	// Stage is empty unless the workspace runs with an agent, is installed, or is incomplete.
	Stage   string   `json:"stage"`
	Detail  string   `json:"detail,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	IP      string   `json:"ip"`
	MAC     string   `json:"mac"`
	// Pending names the changed fields that wait for a restart.
	Pending     []string    `json:"pending"`
	Image       string      `json:"image"`
	User        string      `json:"user"`
	CPUs        uint        `json:"cpus"`
	MemoryBytes uint64      `json:"memory_bytes"`
	Autostart   bool        `json:"autostart"`
	Hostname    string      `json:"hostname,omitempty"`
	Interfaces  []Interface `json:"interfaces,omitempty"`
	Hardware    *Hardware   `json:"hardware,omitempty"`
}

// StageIncomplete is a workspace that a command is still working on, or was interrupted on.
const StageIncomplete = "incomplete"

// List describes a project's workspaces, or those named. It asks each running guest.
func (c *Client) List(ctx context.Context, project Project, names []string) ([]Status, error) {
	all, err := c.allMachines(ctx, project)
	if err != nil {
		return nil, err
	}
	machines, err := pick(all, names, project)
	if err != nil {
		return nil, err
	}
	return c.describeAll(ctx, machines)
}

// ListAll describes the workspaces of every project.
func (c *Client) ListAll(ctx context.Context) ([]Status, error) {
	s := new(survey)
	if err := s.readDomains(ctx, c.host); err != nil {
		return nil, err
	}
	for _, newer := range s.newer {
		c.warn("", newer.Error())
	}
	return c.describeAll(ctx, s.machines)
}

// Names lists a project's workspaces without asking any guest.
func (c *Client) Names(ctx context.Context, project Project) ([]string, error) {
	machines, err := c.allMachines(ctx, project)
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return names, err
}

func (c *Client) describeAll(ctx context.Context, machines []*machine) ([]Status, error) {
	statuses := make([]Status, len(machines))
	group, ctx := errgroup.WithContext(ctx)
	for i, m := range machines {
		group.Go(func() (err error) {
			statuses[i], _, err = c.describe(ctx, m)
			return err
		})
	}
	return statuses, group.Wait()
}

func (c *Client) describe(ctx context.Context, m *machine) (status Status, answer *protocol.Status, err error) {
	definition := m.domain.Config
	if m.active() {
		definition = m.domain.Live
	}
	status = Status{
		Name: m.Name, Project: m.Project, Domain: definition.Name, Group: m.Group, State: string(m.domain.State),
		MAC: m.primaryNIC().MAC, Pending: []string{}, Image: m.Build.Image.Source, User: m.User,
		CPUs: definition.VCPU.Value, MemoryBytes: uint64(layout.MemoryOf(definition)), Autostart: m.domain.Autostart,
	}
	for _, change := range m.pending() {
		status.Pending = append(status.Pending, change.Field)
	}
	if m.Phase != layout.PhaseComplete {
		status.Stage, status.Detail = StageIncomplete, string(m.Phase)
	} else if m.domain.State == libvirt.Running {
		if answer, err = c.askStage(ctx, m, &status); err != nil {
			return status, nil, err
		}
	}
	status.Ready = slices.Contains([]string{StageReady, StageDiscovered, StageInstalled}, status.Stage)
	status.IP = addressText(c.findAddress(ctx, m, answer))
	return status, answer, nil
}

func (c *Client) askStage(ctx context.Context, m *machine, status *Status) (answer *protocol.Status, err error) {
	if m.Build.Agent {
		status.Stage = StageBooting
		answer, err = c.ask(ctx, m, protocol.Request{Op: protocol.OpStatus})
	}
	switch {
	case errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil:
		return nil, err
	case err != nil && !errors.Is(err, client.ErrSilent):
		status.Stage, status.Detail = "unknown", err.Error()
	case answer == nil:
		if m.Build.Kind == layout.KindDiscovery && c.installed(ctx, m) {
			status.Stage = StageInstalled
		}
	default:
		status.Stage, status.Detail = m.stageOf(answer), answer.Detail
		status.Hostname, status.Interfaces, status.Hardware = answer.Hostname, answer.Interfaces, answer.Hardware
		if answer.Failure != nil {
			status.Failure = m.failureOf(answer.Failure)
			status.Detail = status.Failure.Stage + ": " + status.Failure.Message
		}
	}
	return answer, nil
}

// primaryNIC is the one to reach the guest by: the first that virtspace
// reserves an address for, else the first with a known address.
func (m *machine) primaryNIC() layout.NIC {
	nics := m.currentNICs()
	for _, fits := range []func(layout.NIC) bool{
		func(nic layout.NIC) bool { return nic.Subnet.IsValid() },
		func(nic layout.NIC) bool { return nic.IP.IsValid() },
		func(layout.NIC) bool { return true },
	} {
		if at := slices.IndexFunc(nics, fits); at >= 0 {
			return nics[at]
		}
	}
	return layout.NIC{}
}

// address is the recorded one, else the one that the agent reports for the NIC's MAC.
func (m *machine) address(answer *protocol.Status) netip.Addr {
	nic := m.primaryNIC()
	if nic.IP.IsValid() || answer == nil {
		return nic.IP
	}
	for _, reported := range answer.Interfaces {
		for _, text := range reported.Addresses {
			address, err := netip.ParsePrefix(text)
			if err == nil && strings.EqualFold(reported.MAC, nic.MAC) && address.Addr().Is4() && address.Addr().IsGlobalUnicast() {
				return address.Addr()
			}
		}
	}
	return netip.Addr{}
}

// findAddress falls back on the newest lease, which only tells where a guest may be.
func (c *Client) findAddress(ctx context.Context, m *machine, answer *protocol.Status) netip.Addr {
	address, nic := m.address(answer), m.primaryNIC()
	if address.IsValid() || nic.Network == "" || !m.active() {
		return address
	}
	leases, _ := c.host.Leases(ctx, nic.Network) // a network without DHCP has none
	slices.SortFunc(leases, func(a, b libvirt.Lease) int { return b.Expires.Compare(a.Expires) })
	if at := slices.IndexFunc(leases, func(lease libvirt.Lease) bool { return lease.MAC == nic.MAC }); at >= 0 {
		return leases[at].IP
	}
	return address
}

func addressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}
