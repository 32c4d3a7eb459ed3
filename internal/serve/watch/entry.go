package watch

import (
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/state"
)

// leavingLasts is when the sign counts as left by a killed command.
const leavingLasts = 30 * time.Second

// entry is what the watcher knows of one machine.
type entry struct {
	Machine
	// boot changes whenever an answer that is on its way can no longer be believed.
	boot int
	// booted is zero unless the start of this boot was seen, and it has yet to be ready.
	booted time.Time
	// due is when to ask its agent next.
	due    time.Time
	asking bool

	leavingSign  string
	leavingSince time.Time
}

func runOf(m *state.Machine) int {
	if m == nil || !m.Active() || m.Domain.Live.ID == nil {
		return -1
	}
	return *m.Domain.Live.ID
}

// update takes a new reading of the domain. heard says that an event has led to it.
func (e *entry) update(m *state.Machine, heard bool, now time.Time) {
	before, said := e.Machine.Machine, e.Status
	e.Machine.Machine, e.Status = m, ready.Outline(m)
	switch {
	case runOf(before) != runOf(m):
		e.Usage = nil
		if e.beginBoot(now); !heard || !m.Active() {
			e.booted = time.Time{}
		}
	case m.Domain.State != libvirt.Running:
		e.forget()
	case m.Phase == layout.PhaseComplete && said.Stage != ready.StageIncomplete:
		e.show(said)
	case e.Status.IP == "":
		e.Status.IP = said.IP
	}
	if heard {
		e.due = now
	}
	if sign := layout.SignLeaving.In(m.Domain.Live); sign != e.leavingSign {
		e.leavingSign, e.leavingSince, e.Leaving = sign, now, sign != ""
	}
}

func (e *entry) forget() {
	e.boot++
	e.Status, e.Serves, e.due = ready.Outline(e.Machine.Machine), false, time.Time{}
}

func (e *entry) beginBoot(now time.Time) {
	e.forget()
	e.booted = now
}

// show takes the part of a status that only the guest can tell.
func (e *entry) show(said ready.Status) {
	e.Status.Ready, e.Status.Stage, e.Status.Detail, e.Status.Failure = said.Ready, said.Stage, said.Detail, said.Failure
	if said.IP != "" {
		e.Status.IP = said.IP
	}
}

func (e *entry) wantsAsking(now time.Time) bool {
	return !e.asking && !e.Job && e.Domain.State == libvirt.Running && e.Phase == layout.PhaseComplete && !now.Before(e.due)
}

// answered takes in what the guest has said. It returns how long the boot took, the first time that it is ready.
func (e *entry) answered(said ready.Status, now time.Time) (took time.Duration) {
	e.show(said)
	silent := slices.Contains([]string{ready.StageBooting, ready.StageUnknown}, said.Stage)
	works := said.Ready || !e.Build.Agent
	if e.Serves = works || e.Serves && silent; works && now.Sub(e.leavingSince) > leavingLasts {
		e.Leaving = false
	}
	if said.Ready && !e.booted.IsZero() {
		took, e.booted = now.Sub(e.booted), time.Time{}
	}
	return took
}

// pause is short while a change is likely, and where connections depend on it.
func (e *entry) pause(now time.Time) time.Duration {
	settled := e.Serves || e.Status.Stage == string(protocol.StageFailed)
	switch {
	case !settled && (len(e.Ports) > 0 || now.Sub(e.booted) < 15*time.Minute):
		return time.Second
	case len(e.Ports) > 0 || !e.Serves:
		return 5 * time.Second
	}
	return 30 * time.Second
}
