package upkeep

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/serve/watch"
	"github.com/virtspace/virtspace/internal/state"
)

// FollowHost starts and stops workspaces with the host, in the order of their dependencies. It returns once ctx has ended.
//
// libvirt starts all of its autostart domains at once. So while this runs, those with dependencies have that turned off.
func (k *Keeper) FollowHost(ctx context.Context) error {
	view := k.watcher.Loaded(ctx)
	if view == nil {
		return nil
	}
	sign, err := net.ListenPacket("unixgram", layout.AutostartSocket)
	if err != nil {
		return err
	}
	defer sign.Close()
	var starting sync.WaitGroup
	starting.Go(func() { k.startOncePerBoot(ctx, view) })
	k.every(ctx, time.Second, k.takeOverAutostart)
	starting.Wait()

	ctx = context.WithoutCancel(ctx)
	if hostShutsDown(ctx) {
		progress.Note(ctx, "the host shuts down")
		k.stopInReverse(ctx)
		return nil
	}
	// The service may not come back. The view could lack the last changes of autostart.
	s := new(state.Survey)
	problems := []error{s.ReadDomains(ctx, k.conn.Host)}
	for _, m := range state.Filter(s.Machines, handedOver) {
		problems = append(problems, libvirt.IgnoreNotFound(k.conn.Host.Domains.SetAutostart(ctx, m.UUID(), true)))
	}
	return errors.Join(problems...)
}

func handedOver(m *state.Machine) bool { return m.StartsInOrder && !m.Domain.Autostart }

func (k *Keeper) takeOverAutostart(ctx context.Context, view *watch.View) {
	for _, m := range view.Machines {
		if m.StartsInOrder && m.Domain.Autostart {
			err := k.conn.Host.Domains.SetAutostart(ctx, m.UUID(), false)
			warn(ctx, "taking over the autostart of "+m.Project+"."+m.Name, libvirt.IgnoreNotFound(err))
			k.watcher.Reread(m.UUID())
		}
	}
}

// startOncePerBoot leaves marks in /run, so that a restart of this process finishes the work, and then starts nothing that somebody has stopped.
func (k *Keeper) startOncePerBoot(ctx context.Context, view *watch.View) {
	folder := cmp.Or(os.Getenv("RUNTIME_DIRECTORY"), "/run/virtspace")
	begun, done := filepath.Join(folder, "autostarting"), filepath.Join(folder, "autostarted")
	if _, err := os.Stat(done); err == nil {
		return
	}
	_, notBegun := os.Stat(begun)
	warn(ctx, "noting this boot's autostart", cmp.Or(os.MkdirAll(folder, 0o700), os.WriteFile(begun, nil, 0o600)))
	var projects sync.WaitGroup
	for project, machines := range view.ByProject() {
		var names []string
		for _, m := range machines {
			if !m.Active() && (handedOver(m) || m.StartsInOrder && notBegun == nil) {
				names = append(names, m.Name)
			}
		}
		if len(names) > 0 {
			projects.Go(func() { k.startInOrder(ctx, project, names) })
		}
	}
	if projects.Wait(); ctx.Err() == nil {
		warn(ctx, "noting this boot's autostart", os.Rename(begun, done))
	}
}

func (k *Keeper) startInOrder(ctx context.Context, project string, names []string) {
	progress.Note(ctx, "starting project "+project+" in the order of its dependencies")
	for {
		err := boot.Start(progress.Muted(ctx), k.conn, state.Project{Name: project, AnyOrigin: true}, names, boot.Options{})
		if !errors.Is(err, libvirt.ErrDisconnected) || deadline.Sleep(ctx, 2*time.Second) != nil {
			warn(ctx, "starting project "+project, err)
			return
		}
	}
}

func hostShutsDown(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	answer, _ := exec.CommandContext(ctx, "systemctl", "is-system-running").Output() // it exits with 1 for all but "running"
	return strings.TrimSpace(string(answer)) == "stopping"
}

// stopInReverse takes no lock: that is a new QEMU, for which systemd would now make no scope.
func (k *Keeper) stopInReverse(ctx context.Context) {
	var projects sync.WaitGroup
	for project, machines := range k.watcher.View().ByProject() {
		projects.Go(func() {
			warn(ctx, "stopping project "+project, boot.ShutDownAll(progress.Muted(ctx), k.conn.Host, goingWithHost(machines), boot.Options{}, ""))
		})
	}
	projects.Wait()
}

// goingWithHost are a project's running machines that start with the host, or that depend on such a one. libvirt decides about the rest.
func goingWithHost(project []*state.Machine) []*state.Machine {
	started := state.WithDependencies(state.Filter(project, (*state.Machine).Autostarts), project)
	return state.Filter(state.WithDependents(started, project), func(m *state.Machine) bool { return m.Domain.State == libvirt.Running })
}
