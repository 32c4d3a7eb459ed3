package attach

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/channel"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

const defaultDomainTimeout = 10 * time.Minute

// DomainWait says what WaitForDomain waits for.
type DomainWait struct {
	// Domain is a name or a UUID.
	Domain string
	// Agent is zero for a workspace, whose metadata says which answers count.
	Agent Agent
	// Stage is StageReady by default; StageDiscovered and StageInstalled are for discovery workers.
	Stage string
	// Timeout is by default a workspace's agent.timeout, or else ten minutes.
	Timeout time.Duration
}

// ReadyDomain is what a wait has learned. All but UUID may be empty.
type ReadyDomain struct {
	UUID, Hostname     string
	IP                 netip.Addr
	HostKeys, Warnings []string
}

// DomainUUID finds a domain by name or UUID. It returns "" if there is none.
func DomainUUID(ctx context.Context, host *libvirt.Host, nameOrUUID string) (string, error) {
	domain, err := findDomain(ctx, host, nameOrUUID)
	if domain == nil {
		return "", err
	}
	return domain.Config.UUID, nil
}

func findDomain(ctx context.Context, host *libvirt.Host, nameOrUUID string) (domain *libvirt.Domain, err error) {
	if uuid.Validate(nameOrUUID) == nil {
		if domain, err = host.Domains.ByUUID(ctx, nameOrUUID); !errors.Is(err, libvirt.ErrNotFound) {
			return domain, err
		}
	}
	domain, err = host.Domains.Named(ctx, nameOrUUID)
	return domain, libvirt.IgnoreNotFound(err)
}

// WaitForDomain is Wait for one domain that another tool manages. It changes
// nothing of the domain, and lets nobody log in. An agent that proves to hold the
// token, and has other settings, is given these.
func WaitForDomain(ctx context.Context, c *connection.Conn, request DomainWait) (ReadyDomain, error) {
	domain, err := findDomain(ctx, c.Host, request.Domain)
	if domain == nil {
		return ReadyDomain{}, cmp.Or(err, fmt.Errorf("no domain has the name or UUID %q", request.Domain))
	}
	visit := &domainVisit{Conn: c, agent: request.Agent}
	if err := visit.begin(domain); err != nil {
		return ReadyDomain{}, err
	}
	w := ready.NewWaiter(c, visit.m, request.Timeout)
	w.Goal, w.Outsider = cmp.Or(request.Stage, ready.StageReady), visit
	worker := visit.m.Build.Kind.Installs()
	if w.Goal != ready.StageReady && (!worker || w.Goal != ready.StageDiscovered && w.Goal != ready.StageInstalled) {
		return ReadyDomain{}, fmt.Errorf("domain %s is never %q: wait for ready, or for a discovery worker to be discovered or installed", domain.Config.Name, w.Goal)
	}
	if err := w.Wait(ctx); err != nil {
		if failure, ok := errors.AsType[*ready.Failure](err); ok {
			visit.explain(ctx, failure, w)
		}
		return ReadyDomain{}, err
	}
	found := ReadyDomain{UUID: domain.Config.UUID, IP: state.FindAddress(ctx, c.Host, w.M, w.Status)}
	if w.Status != nil {
		found.Hostname, found.HostKeys, found.Warnings = w.Status.Hostname, w.Status.HostKeys, w.Status.Warnings
	}
	return found, nil
}

// domainVisit is the ready.Outsider of WaitForDomain.
type domainVisit struct {
	*connection.Conn
	agent Agent
	m     *state.Machine
	parts []protocol.Part
}

func (v *domainVisit) begin(domain *libvirt.Domain) (err error) {
	name := domain.Config.Name
	if domain.State != libvirt.Running {
		return fmt.Errorf("domain %s is %s: start it first (in a libvirt_domain, `running = true`)", name, domain.State)
	}
	if v.agent == (Agent{}) {
		if v.m, err = state.MachineOf(domain); v.m == nil {
			return cmp.Or(err, fmt.Errorf("domain %s is not a virtspace workspace: give its agent's token and settings", name))
		}
		return v.m.RequireWhole()
	}
	if v.agent.Settings == "" {
		return errors.New("the agent's token needs its settings too")
	}
	settings, err := v.agent.settings()
	if err != nil {
		return err
	}
	if v.parts, err = protocol.Parts(settings); err != nil {
		return err
	}
	v.m = &state.Machine{Record: v.agent.record(), Domain: domain}
	v.m.Name, v.m.DomainUUID, v.m.TimeoutSeconds = name, domain.Config.UUID, int64(defaultDomainTimeout.Seconds())
	v.m.Build, v.m.NICs = layout.Built{Kind: layout.KindCloudInit, Agent: true}, state.StandIn(domain).NICs
	return checkAgentDevices(name, cmp.Or(domain.Live.Devices, new(libvirtxml.DomainDeviceList)))
}

// checkAgentDevices tells at once what would otherwise end in a time-out.
func checkAgentDevices(name string, devices *libvirtxml.DomainDeviceList) error {
	var errs []error
	virtio := slices.DeleteFunc(slices.Clone(devices.Consoles), func(c libvirtxml.DomainConsole) bool { return c.Target == nil || c.Target.Type != "virtio" })
	if len(virtio) < 2 || virtio[1].Alias == nil || virtio[1].Alias.Name != layout.AgentConsole {
		errs = append(errs, fmt.Errorf("domain %s has no channel for the agent: its second virtio console must have the alias %s", name, layout.AgentConsole))
	}
	if !slices.ContainsFunc(devices.Disks, func(d libvirtxml.DomainDisk) bool {
		return d.Serial == protocol.SerialTools && d.Target != nil && d.Target.Bus == "virtio"
	}) {
		errs = append(errs, fmt.Errorf("domain %s has no tools volume: attach it as a virtio disk with the serial %s", name, protocol.SerialTools))
	}
	return errors.Join(errs...)
}

func (v *domainVisit) Reload(ctx context.Context) (*state.Machine, error) {
	domain, err := v.Host.Domains.ByUUID(ctx, v.m.UUID())
	switch {
	case errors.Is(err, libvirt.ErrNotFound):
		return nil, fmt.Errorf("domain %s was removed or rebuilt meanwhile", v.m.Domain.Config.Name)
	case err != nil:
		return nil, err
	case v.agent.Token == "":
		return state.Reload(ctx, v.Host, v.m)
	}
	return &state.Machine{Record: v.m.Record, Domain: domain}, nil
}

// call lets no answer count that does not prove the token. The waiter asks for
// OpSync only after such an answer, so settings reach no other agent.
func (v *domainVisit) Call(ctx context.Context, session *client.Session, request protocol.Request) (protocol.Response, error) {
	if v.agent.Token == "" {
		return session.Call(ctx, request, channel.AnswerPatience)
	}
	response, err := v.challenge(ctx, session, request)
	if err != nil || request.Op != protocol.OpSync || response.Status.SettingsHash == v.m.SettingsHash() {
		return response, err
	}
	for _, part := range v.parts {
		if response, err = v.challenge(ctx, session, protocol.Request{Op: protocol.OpDeliver, Part: &part}); err != nil {
			break
		}
	}
	return response, err
}

func (v *domainVisit) challenge(ctx context.Context, session *client.Session, request protocol.Request) (protocol.Response, error) {
	request.Challenge = rand.Text()
	response, err := session.Call(ctx, request, channel.AnswerPatience)
	if err != nil || response.Proves(v.agent.Token, request.Challenge, v.m.UUID()) {
		return response, err
	}
	message := "the agent in domain " + v.m.Name + " does not hold this token"
	if failure := response.Status.Failure; response.Proof == "" && failure != nil {
		message += ": " + failure.Message
	}
	return protocol.Response{}, errors.New(message + "\nthe domain must have booted with this agent's script: after a new token, restart it with the new script")
}

// explain adds the agent's log, since the caller has no other way to it, and
// replaces advice that fits only workspaces.
func (v *domainVisit) explain(ctx context.Context, failure *ready.Failure, w *ready.Waiter) {
	answered := w.Status != nil && !w.Silent
	remembered := answered && w.Status.Failure != nil && w.Status.Failure.FirstBoot
	if answered && (!remembered || len(failure.Output) == 0) {
		if lines := v.agentLog(ctx); len(lines) > 0 {
			failure.Output = lines
		}
	}
	switch {
	case v.agent.Token == "":
	case remembered:
		failure.Hint = "a failed first boot stays failed: replace the domain's disk"
	case w.Status == nil && w.M.Domain.State == libvirt.Running && !strings.HasPrefix(failure.Message, ready.CannotBoot) && failure.Message != ready.NoAgentToStart:
		failure.Hint = "likely cause: the guest is slow to boot, or does not run the agent script on every boot, as a cloud-init boothook"
	case strings.Contains(failure.Hint, "`virtspace "):
		failure.Hint = ""
	}
}

func (v *domainVisit) agentLog(ctx context.Context) []string {
	const mostLines = 30
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	reader := new(channel.LogReader)
	for !reader.Finished {
		if channel.Converse(ctx, v.Host, v.m.UUID(), func(session *client.Session) error { return reader.TakeTurn(ctx, session) }) != nil {
			return nil // the failure is worth telling without it
		}
	}
	var lines []string
	for _, line := range reader.Lines[max(0, len(reader.Lines)-mostLines):] {
		lines = append(lines, line.Text)
	}
	return lines
}
