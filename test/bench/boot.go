package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
)

func init() {
	register("boot", boot)
	register("warm", warmAlone)
}

// bootRuns is fixed, since each run takes minutes under emulation. Three runs cannot tell 0.78 from 0.82.
const bootRuns = 5

const debianGuest = "debian-aslr"

func (b *bench) debianProject(name, keys string) (project, error) {
	image, err := guest(debianGuest)
	if err != nil {
		return project{}, err
	}
	p, err := b.project(name, fmt.Sprintf("defaults: {image: %q, cpus: 1, memory: 1GiB, disk: 20GiB}\nworkspaces: {idle: {}, vm: {%s}}", image, keys))
	if err == nil {
		// As for the peers, the network is up and the image in the pool: a stopped workspace keeps them there.
		_, err = p.run("up", "idle", "--no-start")
	}
	return p, err
}

// warmProject also makes the template.
func (b *bench) warmProject() (project, error) {
	p, err := b.debianProject("warm", "warm: true")
	if err == nil {
		_, err = p.run("image", "warm", "vm")
	}
	return p, err
}

// warmAlone is for profiling, and has no target.
func warmAlone(b *bench) error {
	p, err := b.warmProject()
	runs := make([]stages, b.runs)
	for i := 0; i < len(runs) && err == nil; i++ {
		runs[i], err = p.upAndExec()
	}
	if err == nil {
		b.breakdown("virtspace, warm", runs)
	}
	return err
}

// boot takes each tool in turn from nothing to a command over SSH with cloud-init done.
func boot(b *bench) error {
	image, err := guest(debianGuest)
	if err != nil {
		return err
	}
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // without it, there is no KVM
	_, noDevice := os.Stat("/dev/kvm")
	others, err := b.newPeers(image, noDevice == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpuinfo))
	if err != nil {
		return err
	}
	warm, err := b.warmProject()
	if err != nil {
		return err
	}
	cold, err := b.debianProject("cold", "warm: false")
	if err != nil {
		return err
	}
	tools := []func() (stages, error){others.virtInstall, others.vagrant, cold.upAndExec, warm.upAndExec}
	runs := make([][]stages, len(tools))
	var crowds []time.Duration
	for range bootRuns {
		for i, tool := range tools {
			measured, err := tool()
			if err != nil {
				return err
			}
			runs[i] = append(runs[i], measured)
		}
		took, err := b.tenClones()
		if err != nil {
			return err
		}
		crowds = append(crowds, took)
	}
	peer := min(b.breakdown("virt-install", runs[0]), b.breakdown("vagrant up", runs[1]))
	coldTook, warmTook := b.breakdown("virtspace, cold", runs[2]), b.breakdown("virtspace, warm", runs[3])
	crowd := b.median("ten warm clones at once, all ready and distinct", crowds)
	b.atLeast("fastest peer / warm", peer/warmTook, 25)
	b.atMost("cold / fastest peer", coldTook/peer, 0.8)
	b.atMost("ten warm clones / fastest peer", crowd/peer, 1)
	return nil
}

func (b *bench) tenClones() (time.Duration, error) {
	const count = 10
	p, err := b.debianProject("crowd", fmt.Sprint("warm: true, count: ", count))
	if err != nil {
		return 0, err
	}
	up, err := p.run("up", "vm")
	if err != nil {
		return 0, err
	}
	seen := map[string]bool{}
	for i := range count {
		const identity = "hostname; hostname -I; cat /etc/machine-id /sys/class/net/e*/address /etc/ssh/ssh_host_ed25519_key.pub; head -c 16 /dev/urandom | md5sum"
		output, err := p.command("ssh", fmt.Sprint("vm-", i), "--", identity).Output()
		if err != nil {
			return 0, fmt.Errorf("clone %d: %w", i, err)
		}
		for line := range strings.Lines(string(output)) {
			if seen[line] {
				return 0, fmt.Errorf("two clones share %q", line)
			}
			seen[line] = true
		}
	}
	_, err = p.run("down", "--yes")
	return up.took, err
}
