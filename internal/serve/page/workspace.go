package page

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/inspect"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plaintext"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

type workspacePage struct {
	frame
	row
	Project string
	// Manager is empty unless something else decides about the machine, and then says what.
	Manager              string
	Running, Active, Log bool
	Task                 *task
	Trouble              *trouble
	Facts                []fact
	Disks                []meter
	Snapshots            []snapshot
	// Unread says why the disks and snapshots are missing.
	Unread string
}

// trouble is why a machine is not ready.
type trouble struct{ Heading, Message, Output, Hint string }

type fact struct{ Name, Text string }

type snapshot struct {
	Name, Created       string
	WithMemory, Current bool
}

func (s *Site) showWorkspace(w http.ResponseWriter, r *http.Request, m watch.Machine) {
	ctx, view := r.Context(), s.watcher.View()
	hide := s.secrets.hider(ctx, m.Machine)
	page := workspacePage{
		frame: s.frame(view, m.Name), row: s.viewer(r, view).row(m, hide), Project: m.Project, Manager: managerOf(m),
		Running: m.Domain.State == libvirt.Running, Active: m.Active(), Log: m.Build.Agent, Task: s.tasks.of(m.UUID()),
	}
	if page.Task != nil && page.Task.Problem != "" {
		page.Task.Problem = hide(page.Task.Problem)
	}
	if page.Trouble = s.troubleOf(r, m); page.Trouble != nil {
		page.Trouble.Message, page.Trouble.Output = hide(page.Trouble.Message), hide(page.Trouble.Output)
	}
	if info, err := inspect.Complete(ctx, s.conn, m.Machine, m.Status); err != nil {
		page.Unread = err.Error()
	} else {
		page.add(info)
	}
	render(w, http.StatusOK, "workspace", page)
}

func managerOf(m watch.Machine) string {
	switch {
	case m.Job:
		return "It belongs to a job, and goes when that ends."
	case m.Backend != "":
		return "Terraform manages it, and an apply would undo what is done here."
	}
	return ""
}

// troubleOf falls back on the console for a guest whose agent is silent.
func (s *Site) troubleOf(r *http.Request, m watch.Machine) *trouble {
	status := m.Status
	failure, waiting := status.Failure, &trouble{Heading: "Not ready: " + status.Stage, Message: status.Detail}
	if status.Stage == ready.StageBooting {
		console, _ := store.ConsoleTail(r.Context(), s.conn, m.Machine) // the rest is worth showing without it
		failure = ready.BootFailure(console)
		waiting.Message, waiting.Output = "The agent does not answer yet. The console's last lines:", strings.Join(plaintext.Tail(console, 12), "\n")
	}
	switch {
	case failure != nil:
		return &trouble{"Failed at the stage " + failure.Stage, failure.Message, strings.Join(failure.Output, "\n"), failure.Hint}
	case status.Ready || status.Stage == "":
		return nil
	}
	return waiting
}

func (p *workspacePage) add(info *inspect.Info) {
	tell := func(name, text string) {
		if text != "" {
			p.Facts = append(p.Facts, fact{name, text})
		}
	}
	tell("Image", path.Base(cmp.Or(info.Image, info.Kind)))
	tell("Shape", fmt.Sprintf("%d vCPU, %s, %s, %s, %s", info.CPUs, spec.Size(info.MemoryBytes).Rounded(), info.Arch, info.Firmware, info.Accel))
	for _, nic := range info.NICs {
		tell("Address", fmt.Sprintf("%s on %s (%s)", cmp.Or(strings.Join(nic.Addresses, ", "), "none"), cmp.Or(nic.Network, "the host"), nic.MAC))
	}
	tell("Login", info.User)
	tell("Lease", p.Lease)
	tell("Autostart", map[bool]string{true: "with the host"}[info.Autostart])
	tell("Idle stop", strings.TrimPrefix((time.Duration(info.IdleStopSeconds)*time.Second).String(), "0s"))
	tell("Waits for a restart", strings.Join(info.Pending, ", "))
	if last := info.LastFailure; last != nil && !last.Time.IsZero() {
		tell("Last failure", last.Stage+", "+last.Time.Local().Format(time.DateTime))
	}
	for _, disk := range info.Disks {
		p.Disks = append(p.Disks, meterOf(disk.Name+map[bool]string{true: " (kept)"}[disk.Keep], disk.UsedBytes, disk.SizeBytes))
	}
	for _, saved := range info.Snapshots {
		p.Snapshots = append(p.Snapshots, snapshot{saved.Name, saved.Created.Format(time.DateTime), saved.Running, saved.Current})
	}
}
