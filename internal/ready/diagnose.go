package ready

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/family"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plaintext"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

const evidenceLines = 15

func lastLines(text string) []string { return plaintext.Tail(text, evidenceLines) }

func failureOf(m *state.Machine, failure *protocol.Failure) *Failure {
	hint := fmt.Sprintf("the VM is left running: see `virtspace logs %s`, or `virtspace ssh %[1]s`", m.Name)
	if failure.Stage == protocol.StageDisk {
		hint = fmt.Sprintf("the VM is left running: `virtspace rescue %s` gives a root shell in it", m.Name)
	}
	if failure.FirstBoot {
		hint += fmt.Sprintf("\na failed first boot stays failed: rebuild with `virtspace up --replace %s`, or go on with `virtspace up --accept %[1]s`", m.Name)
	}
	return &Failure{Stage: string(failure.Stage), Message: failure.Message, Output: lastLines(strings.Join(failure.Output, "\n")), Hint: hint}
}

// LikelyCause explains an agent that never answered.
func LikelyCause(kind layout.Kind, console string) string {
	lower := strings.ToLower(console)
	switch {
	case strings.TrimSpace(console) == "":
		return "the guest printed nothing, so it may not have run at all; under nested virtualization, try `accel: tcg`"
	case strings.Contains(lower, "emergency mode") || strings.Contains(lower, "emergency shell"):
		return "the guest fell into its emergency shell; `virtspace rescue NAME --from IMAGE` gets at its disks"
	case strings.Contains(lower, "no space left on device") || strings.Contains(lower, "read-only file system"):
		return "the guest's root is full or read-only, and its agent is too old to start then; `virtspace rescue NAME --from IMAGE` gets at its disks"
	}
	return family.Of(kind).SilenceCause(console)
}

func (w *Waiter) timedOut(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	console, _ := store.ConsoleTail(ctx, w.Conn, w.M) // the failure is worth telling without it
	failure := &Failure{Stage: StageBooting, Message: fmt.Sprintf("timed out after %s, not %s", w.timeout, w.Goal), Output: lastLines(console), TimedOut: true}
	if len(failure.Output) > 0 {
		failure.Output = append([]string{"(the end of the console)"}, failure.Output...)
	}
	switch stuck := BootFailure(console); {
	case stuck != nil && (w.Status == nil || w.Silent):
		return stuck
	case w.Status == nil:
		failure.Hint = "likely cause: " + LikelyCause(w.M.Build.Kind, console)
	case w.Silent:
		failure.Hint = "likely cause: the guest hung or rebooted after stage " + StageOf(w.M, w.Status) + ", since its agent stopped answering"
	case w.Goal == StageInstalled && w.Status.Stage == protocol.StageReady:
		failure.Stage, failure.Hint = StageDiscovered, "likely cause: the install has not been started, or has not finished; wait with a longer --timeout"
	default:
		failure.Stage = StageOf(w.M, w.Status)
		failure.Hint = fmt.Sprintf("likely cause: this stage hangs or is slow; see `virtspace logs %s`, or raise agent.timeout", w.M.Name)
		if detail := detailOf(w.M, w.Status); detail != "" {
			failure.Message += ": " + detail
		}
	}
	return failure
}

// halted explains a domain that stopped running while it was waited for.
func (w *Waiter) halted(ctx context.Context) error {
	console, _ := store.ConsoleTail(ctx, w.Conn, w.M) // as in timedOut
	failure := &Failure{Stage: cmp.Or(w.shown.Text, StageBooting), Message: "the domain is " + string(w.M.Domain.State), Output: lastLines(console)}
	switch w.M.Domain.State {
	case libvirt.DiskError:
		failure.Message = "the domain is paused, since it could not write to its disk"
		failure.Hint = fmt.Sprintf("likely cause: the pool's disk is full; free some space, and `virtspace start %s` carries on", w.M.Name)
	case libvirt.Stopped:
		failure.Hint = "likely cause: the guest powered itself off, somebody stopped it, or the host ran out of memory"
	default:
		failure.Hint = fmt.Sprintf("`virtspace start %s` makes it run again", w.M.Name)
	}
	return failure
}
