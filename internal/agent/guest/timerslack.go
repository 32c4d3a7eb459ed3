//go:build linux

package guest

import (
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// agentSlack is a tick of most kernels, so the agent's timers need no interrupt of their own.
	agentSlack = 4 * time.Millisecond
	usualSlack = 50 * time.Microsecond
)

// relaxTimers lets the kernel wake the agent late. Go's monitor thread sleeps for
// 20 µs at a time while there is work, which took half of an emulated CPU.
func relaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(agentSlack), 0) // without it, the agent is only slower
}

// child is a command that does not inherit the agent's late timers.
type child struct{ *exec.Cmd }

func (c child) Start() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if own, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err == nil && own == int(agentSlack) {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(usualSlack), 0, 0, 0)
		defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(agentSlack), 0, 0, 0) }()
	}
	return c.Cmd.Start()
}

func (c child) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}
