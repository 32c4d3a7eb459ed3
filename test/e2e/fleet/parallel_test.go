//go:build e2e

package fleet

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/virtspace/virtspace/test/harness"
)

func atOnce(count int, run func(i int) harness.Result) []harness.Result {
	results := make([]harness.Result, count)
	var running sync.WaitGroup
	for i := range results {
		running.Go(func() { results[i] = run(i) })
	}
	running.Wait()
	return results
}

func TestTenProjectsAtOnceShareOneBase(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	var projects []*harness.Project
	for i := range 10 {
		projects = append(projects, newProject(t, fmt.Sprint("ten-", i), "workspaces: {vm: {"+blank+"}}"))
	}
	subnets := map[netip.Prefix]bool{}
	for i, result := range atOnce(10, func(i int) harness.Result { return projects[i].Run("up", "--no-start") }) {
		result.OK(t)
		projects[i].Converged()
		subnets[netip.PrefixFrom(netip.MustParseAddr(projects[i].List()["vm"].IP), 24).Masked()] = true
	}
	harness.Equal(t, "the number of subnets", len(subnets), 10)
	bases, _ := filepath.Glob(harness.PoolDir + "/vs1._.base.*.raw") // the pattern is well formed
	harness.Equal(t, "the number of bases", len(bases), 1)
	harness.Equal(t, "whether the base is the image", read(t, bases[0]) == diskImage("blank", 1<<20), true)
	all := projects[0].OK("ls", "--all")
	for _, p := range projects {
		all.OK(t, p.Name)
	}
	for i, result := range atOnce(10, func(i int) harness.Result { return projects[i].Run("down", "--yes") }) {
		result.OK(t)
		projects[i].Gone()
	}
	noLocks(t)
}

func TestALockIsStaleOnlyOnceItsHolderHasHadTime(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := newProject(t, "sweeps", "workspaces: {vm: {"+blank+"}}")
	// This is a lock as others see it before its holder has opened the console.
	define(t, "create", "<domain type='qemu'><name>virtspace-lock_project-young</name><memory unit='MiB'>16</memory>"+
		"<os><type>hvm</type></os><devices><serial type='pty'/></devices></domain>")
	began := time.Now()
	proxy := newProxy(t, func(_ int, procedure string) bool {
		if waited := time.Since(began); procedure == "DomainDestroy" && waited < time.Second {
			t.Errorf("the lock was broken after %s", waited)
		}
		return true
	})
	p.OK("-c", proxy.URI, "down", "--yes")
	harness.Equal(t, "whether the stale lock is left", locked(t), false)
}

func TestTwoUpsOfOneProject(t *testing.T) {
	t.Parallel()
	p := newProject(t, "twice", "workspaces: {vm: {"+blank+", count: 3}}")
	for _, result := range atOnce(2, func(int) harness.Result { return p.Run("up", "--no-wait") }) {
		result.OK(t)
	}
	p.Converged()
	harness.Equal(t, "the number of volumes", len(volumes(p, "*", "*")), 3*4)
	for name, status := range p.List() {
		harness.Equal(t, "the state of "+name, status.State, "running")
	}
}
