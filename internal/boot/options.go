package boot

import (
	"context"
	"time"
)

// Options say how workspaces are started, stopped and waited for.
type Options struct {
	// NoWait waits only for workspaces that others depend on.
	NoWait bool
	// Timeout replaces each workspace's agent.timeout.
	Timeout time.Duration
	// StopTimeout is how long a guest may take to shut down; zero is DefaultStopTimeout.
	// After that the call fails, and the guest runs on. A negative one cuts the power at once.
	StopTimeout time.Duration
	// Force cuts the power after StopTimeout instead.
	Force bool
	// Parallel is how many boot at once; zero is DefaultParallel.
	Parallel int
	// Accept names workspaces whose failed first boot is forgiven.
	Accept []string
	// Installed names workspaces without the agent that are not ready until their installed_probe passes.
	Installed map[string]bool

	// unlessUsed is asked just before the power button is pressed.
	unlessUsed func(context.Context) bool
}
