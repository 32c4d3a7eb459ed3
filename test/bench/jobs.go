package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"time"

	"github.com/virtspace/virtspace/test/harness"
)

func init() { register("jobs", jobs) }

// jobs runs one throwaway VM after another, and looks for leaks by what is left and by the time that each takes.
func jobs(b *bench) error {
	const cycles, window = 100, 20
	image, err := guest("tiny")
	if err != nil {
		return err
	}
	p, err := b.project("jobs", fmt.Sprintf("workspaces: {vm: {image: %q, cpus: 1, memory: 192MiB, warm: true}}", image))
	if err != nil {
		return err
	}
	if _, err := p.run("image", "warm"); err != nil {
		return err
	}
	var times []time.Duration
	for cycle := range cycles {
		run, err := p.run("run", "--", "true")
		if err != nil {
			return fmt.Errorf("cycle %d: %w", cycle+1, err)
		}
		times = append(times, run.took)
	}
	time.Sleep(2 * time.Second) // the last lock's domain ends a moment after its holder
	left, err := exec.Command("sh", "-ec", "virsh list --all --name; virsh net-list --all --name; ls "+harness.PoolDir).Output()
	if err != nil {
		return err
	}
	first, last := b.median("run, the first 20 of 100", times[:window]), b.median("run, the last 20 of 100", times[cycles-window:])
	b.atMost("objects left", float64(len(regexp.MustCompile(`run-[0-9a-f]{12}`).FindAll(left, -1))), 0)
	b.atMost("the last 20 / the first 20", last/first, 1.1)
	return nil
}
