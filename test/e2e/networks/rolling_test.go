//go:build e2e

package networks

import (
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func inOrder(t *testing.T, said string, lines ...string) {
	t.Helper()
	for i, line := range lines[1:] {
		if before := strings.Index(said, lines[i]); before < 0 || strings.Index(said, line) < before {
			t.Errorf("%q did not come before %q:\n%s", lines[i], line, said)
		}
	}
}

func TestRestartsRollThroughAFarm(t *testing.T) {
	t.Parallel()
	manifest := func(memory, more string) string {
		return `workspaces: {node: {image: @tiny@, cpus: 1, disk: 256MiB, count: 3, memory: ` + memory + more + `}}`
	}
	p := harness.NewProject(t, "rolling", manifest("192MiB", ""))
	p.OK("up")
	p.Write(manifest("200MiB", ""))
	inOrder(t, p.OK("up", "--restart").OK(t, "1 at a time").Stderr, "node-0: ready", "node-1: shutting down", "node-1: ready", "node-2: shutting down")
	p.Converged()

	last := p.Shell("node-2", bootID)
	p.Write(manifest("208MiB", `, agent: {startup_script: "exit 1"}`))
	p.Run("up", "--restart").Fails(t, "node-0")
	p.Run("up", "--restart").Fails(t, "node-0").Lacks(t, "shutting down")
	harness.Equal(t, "the boot of one that comes after a failure", p.Shell("node-2", bootID), last)
	harness.Equal(t, "whether that is still ready", p.List()["node-2"].Ready, true)
}

func TestARollWaitsForTheProbeOfNodesWithoutTheAgent(t *testing.T) {
	harness.Long(t, "two live systems boot twice")
	t.Parallel()
	manifest := func(memory string) string {
		return `workspaces: {node: {discovery_iso: @live@, agent: {enabled: false}, installed_probe: {tcp: 22}, count: 2, cpus: 1, disk: 1GiB, memory: ` + memory + `}}`
	}
	p := harness.NewProject(t, "probed", manifest("384MiB"))
	p.OK("up")
	p.OK("wait", "--for", "installed")
	p.Write(manifest("400MiB"))
	inOrder(t, p.OK("up", "--restart").OK(t, "each must be ready").Stderr, "node-0: installed", "node-1: shutting down", "node-1: installed")
	p.Converged()
}
