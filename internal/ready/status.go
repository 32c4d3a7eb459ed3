package ready

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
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
	Role  string `json:"role,omitempty"`
	// State is the power state: running, stopped, paused, suspended, crashed or disk-error, or for a moment starting or stopping.
	State string `json:"state"`
	// Ready says that this boot succeeded, and that the probes pass now.
	Ready bool `json:"ready"`
	// Stage is empty unless the workspace runs with an agent, is installed, or is incomplete.
	Stage   string   `json:"stage"`
	Detail  string   `json:"detail,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
	// IP is the address to reach it by: IPv4, unless it has only IPv6.
	IP  string `json:"ip"`
	IP6 string `json:"ip6"`
	MAC string `json:"mac"`
	// Pending names the changed fields that wait for a restart.
	Pending     []string `json:"pending"`
	Image       string   `json:"image"`
	User        string   `json:"user"`
	CPUs        uint     `json:"cpus"`
	MemoryBytes uint64   `json:"memory_bytes"`
	Autostart   bool     `json:"autostart"`
	Ports       []Port   `json:"ports"`
	// Asleep says that idle_stop has stopped it.
	Asleep     bool        `json:"asleep,omitempty"`
	Hostname   string      `json:"hostname,omitempty"`
	Interfaces []Interface `json:"interfaces,omitempty"`
	Hardware   *Hardware   `json:"hardware,omitempty"`
}

// List describes a project's workspaces, or those named. It asks each running guest.
func List(ctx context.Context, host *libvirt.Host, project state.Project, names []string) ([]Status, error) {
	all, err := state.AllMachines(ctx, host, project)
	if err != nil {
		return nil, err
	}
	machines, err := state.Pick(all, names, project)
	if err != nil {
		return nil, err
	}
	return DescribeAll(ctx, host, machines)
}

// ListAll describes the workspaces of every project.
func ListAll(ctx context.Context, host *libvirt.Host) ([]Status, error) {
	s := new(state.Survey)
	if err := s.ReadDomains(ctx, host); err != nil {
		return nil, err
	}
	for _, newer := range s.Newer {
		progress.Warn(ctx, "", newer.Error())
	}
	return DescribeAll(ctx, host, s.Machines)
}

// Names lists a project's workspaces without asking any guest.
func Names(ctx context.Context, host *libvirt.Host, project state.Project) ([]string, error) {
	machines, err := state.AllMachines(ctx, host, project)
	var names []string
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return names, err
}

// DescribeAll adds the ports.
func DescribeAll(ctx context.Context, host *libvirt.Host, machines []*state.Machine) ([]Status, error) {
	serving, err := ServingOf(ctx, host, machines...)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(machines))
	group, ctx := errgroup.WithContext(ctx)
	for i, m := range machines {
		group.Go(func() (err error) {
			statuses[i], _, err = Describe(ctx, host, m)
			statuses[i].Ports = PortsOf(m, serving)
			return err
		})
	}
	return statuses, group.Wait()
}

// Outline has what a machine's domain tells by itself. Its ports count as closed.
func Outline(m *state.Machine) Status {
	definition := m.Current()
	status := Status{
		Name: m.Name, Project: m.Project, Domain: definition.Name, Group: m.Group, Role: m.Role, State: string(m.Domain.State),
		MAC: m.PrimaryNIC().MAC, Pending: []string{}, Image: m.Build.Image.Source, User: m.User,
		CPUs: definition.VCPU.Value, MemoryBytes: uint64(layout.MemoryOf(definition)), Autostart: m.Autostarts(),
		IP: state.AddressText(m.Address(nil)), IP6: state.AddressText(m.Address6()), Ports: PortsOf(m, state.Serving{}), Asleep: m.Asleep(),
	}
	for _, change := range m.Pending() {
		status.Pending = append(status.Pending, change.Field)
	}
	if m.Phase != layout.PhaseComplete {
		status.Stage, status.Detail = StageIncomplete, string(m.Phase)
	}
	return status
}

// Describe adds what the agent of a machine that runs says. answer is nil if that gave none.
func Describe(ctx context.Context, host *libvirt.Host, m *state.Machine) (status Status, answer *protocol.Status, err error) {
	if status = Outline(m); m.Phase == layout.PhaseComplete && m.Domain.State == libvirt.Running {
		if answer, err = askStage(ctx, host, m, &status); err != nil {
			return status, nil, err
		}
	}
	status.Ready = slices.Contains([]string{StageReady, StageDiscovered, StageInstalled}, status.Stage)
	status.IP = state.AddressText(state.FindAddress(ctx, host, m, answer))
	return status, answer, nil
}

func askStage(ctx context.Context, host *libvirt.Host, m *state.Machine, status *Status) (answer *protocol.Status, err error) {
	if m.Build.Agent {
		status.Stage = StageBooting
		answer, err = channel.Ask(ctx, host, m, protocol.Request{Op: protocol.OpStatus})
	}
	switch {
	case errors.Is(err, libvirt.ErrDisconnected) || ctx.Err() != nil:
		return nil, err
	case err != nil && !errors.Is(err, client.ErrSilent):
		status.Stage, status.Detail = StageUnknown, err.Error()
	case answer == nil:
		if m.Build.Kind.StartsEmpty() && installed(ctx, host, m) {
			status.Stage = StageInstalled
		}
	default:
		status.Stage, status.Detail = StageOf(m, answer), detailOf(m, answer)
		status.Hostname, status.Interfaces, status.Hardware = answer.Hostname, answer.Interfaces, answer.Hardware
		if answer.Failure != nil {
			status.Failure = failureOf(m, answer.Failure)
			status.Detail = status.Failure.Stage + ": " + status.Failure.Message
		}
	}
	return answer, nil
}
