// Package watch keeps a picture of a host's machines up to date, from libvirt's events and the agents' answers.
package watch

import (
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/inspect"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

// View is the host as it was last seen. Nothing in it is changed afterwards.
type View struct {
	// Machines are in the order of their projects and names.
	Machines []Machine
	Host     Host
	// Loaded is false until the host has been read once.
	Loaded bool
	// Err says why libvirt cannot be followed just now. The rest is then from before.
	Err error
	// Outdated is closed once there is a newer view.
	Outdated <-chan struct{}
}

// Machine is one with what is known of its guest. A job's agent is never asked.
type Machine struct {
	*state.Machine
	Status ready.Status
	// Serves says that it has been ready in this boot, and has not said otherwise since. An agent that is slow to answer does not end that.
	Serves bool
	// Leaving says that a command is about to shut it down.
	Leaving bool
	// Reset is when its guest last began to boot again in the same QEMU, if that was seen.
	Reset time.Time
	// Usage has the last readings of this run, oldest first.
	Usage []inspect.Usage
}

// Host is what the machines share.
type Host struct {
	Memory, FreeMemory uint64
	// Pools are those that virtspace uses, without their volumes.
	Pools       []libvirt.Pool
	WaitingJobs int
	// Serving is read only while a machine has ports.
	Serving state.Serving
}

// Find is false if the project has no machine of that name.
func (v *View) Find(project, name string) (Machine, bool) {
	at := slices.IndexFunc(v.Machines, func(m Machine) bool { return m.Project == project && m.Name == name })
	if at < 0 {
		return Machine{}, false
	}
	return v.Machines[at], true
}

// ByProject has the machines that virtspace itself manages, without the jobs.
func (v *View) ByProject() map[string][]*state.Machine {
	projects := map[string][]*state.Machine{}
	for _, m := range v.Machines {
		if !m.Job && m.Backend == "" {
			projects[m.Project] = append(projects[m.Project], m.Machine)
		}
	}
	return projects
}
