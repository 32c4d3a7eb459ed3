package page

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/inspect"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// row is a machine, in the words that the page has for it.
type row struct {
	ID, Name, Link string
	// Tone is good, busy, bad or off.
	State, Tone, Detail string
	Address, Lease      string
	Ports               []portLink
	CPU, Memory         graph
}

type portLink struct {
	Text, Title string
	// URL is empty unless this browser could open the port.
	URL  string
	Open bool
}

// graph is a line in a box of graphWidth by graphHeight.
type graph struct{ Text, Line, Area string }

const graphWidth, graphHeight = 60, 20

// viewer is what a row depends on, apart from its machine.
type viewer struct {
	root string
	// host is the name by which the browser knows the libvirt host, and near says that it is on that host, or tunnelled to it.
	host    string
	near    bool
	serving state.Serving
	now     time.Time
}

func (v viewer) row(m watch.Machine, hide func(string) string) row {
	r := row{
		ID: m.UUID(), Name: m.Name, Link: v.root + "/w/" + url.PathEscape(m.Project) + "/" + url.PathEscape(m.Name),
		Address: m.Status.IP, Lease: leaseText(layout.LeaseOf(m.Domain.Config), v.now),
	}
	if r.State, r.Tone = stateOf(m); m.Status.Detail != "" {
		r.Detail = hide(m.Status.Detail)
	} else if len(m.Status.Pending) > 0 {
		r.Detail = "waits for a restart: " + strings.Join(m.Status.Pending, ", ")
	}
	for _, port := range ready.PortsOf(m.Machine, v.serving) {
		r.Ports = append(r.Ports, v.portLink(port))
	}
	if count := len(m.Usage); count > 0 {
		r.CPU = graphOf(m.Usage, cpuShare, fmt.Sprintf("%.0f%%", 100*cpuShare(m.Usage[count-1])))
		r.Memory = graphOf(m.Usage, memoryShare, spec.Size(m.Usage[count-1].ResidentBytes).Rounded())
	}
	return r
}

func stateOf(m watch.Machine) (word, tone string) {
	switch status := m.Status; {
	case status.Stage == ready.StageIncomplete:
		return status.Stage, "busy"
	case m.Leaving:
		return "stopping", "busy"
	case status.Asleep:
		return "asleep", "off"
	case m.Domain.State == libvirt.Crashed || m.Domain.State == libvirt.DiskError:
		return status.State, "bad"
	case m.Domain.State.Passing():
		return status.State, "busy"
	case m.Domain.State != libvirt.Running:
		return status.State, "off"
	case m.StandsBy():
		return "standby", "good"
	case status.Ready || m.Job || !m.Build.Agent:
		return cmp.Or(status.Stage, status.State), "good"
	case status.Stage == string(protocol.StageFailed) || status.Stage == string(protocol.StageUnhealthy):
		return status.Stage, "bad"
	default:
		return cmp.Or(status.Stage, status.State), "busy"
	}
}

func leaseText(ends, now time.Time) string {
	switch left := ends.Sub(now); {
	case ends.IsZero():
		return ""
	case left <= 0:
		return "ended"
	case left < time.Minute:
		return "under a minute"
	case left < time.Hour:
		return fmt.Sprintf("%d min", left/time.Minute)
	case left < 48*time.Hour:
		return fmt.Sprintf("%d h %d min", left/time.Hour, left%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%d days", left/(24*time.Hour))
	}
}

func (v viewer) portLink(port ready.Port) portLink {
	address := port.Listen.Addr()
	link := portLink{Text: fmt.Sprintf("%d → %d", port.Listen.Port(), port.Guest), Title: port.String(), Open: port.Open}
	if port.Protocol == "udp" {
		link.Text += "/udp"
	}
	if !port.Open || port.Protocol != "tcp" || address.IsLoopback() && !v.near {
		return link
	}
	host, scheme := address.String(), "http"
	if address.IsUnspecified() {
		host = v.host
	}
	if slices.Contains([]uint16{443, 6443, 8443}, port.Guest) {
		scheme = "https"
	}
	link.URL = (&url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(int(port.Listen.Port()))), Path: "/"}).String()
	return link
}

func cpuShare(u inspect.Usage) float64 { return min(u.CPUPercent/100/float64(max(u.CPUs, 1)), 1) }

func memoryShare(u inspect.Usage) float64 {
	return min(float64(u.ResidentBytes)/float64(max(u.MemoryBytes, 1)), 1)
}

// graphOf spreads the readings over the box's width.
func graphOf(usage []inspect.Usage, share func(inspect.Usage) float64, text string) graph {
	points := make([]string, max(len(usage), 2))
	for i := range points {
		x := graphWidth * float64(i) / float64(len(points)-1)
		points[i] = fmt.Sprintf("%.1f,%.1f", x, graphHeight-1-(graphHeight-2)*share(usage[min(i, len(usage)-1)]))
	}
	line := strings.Join(points, " ")
	return graph{text, line, fmt.Sprintf("0,%d %s %d,%[1]d", graphHeight, line, graphWidth)}
}
