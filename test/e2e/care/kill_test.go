//go:build e2e

package care

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/virtspace/virtspace/test/harness"
)

// killAfter kills a command that long after its first line, wherever that finds it. What follows must hold for any such point.
func killAfter(t *testing.T, p *harness.Project, delay time.Duration, args ...string) {
	t.Helper()
	command := p.Program("sh", append([]string{"-c", `exec "$@" 2>&1`, "sh", harness.Binary()}, args...)...)
	_, _ = harness.Background(t, command).ReadString('\n')
	time.Sleep(delay)
	_ = command.Process.Kill() // it may have ended
}

var delays = []time.Duration{100 * time.Millisecond, 400 * time.Millisecond, time.Second, 3 * time.Second}

func TestKilledCommandsLoseNothing(t *testing.T) {
	harness.Long(t, "it kills some twenty commands, and boots after most")
	t.Parallel()
	there, p := harness.SecondHost(t), harness.NewProject(t, "killed", database)
	p.OK("up")
	root(p, "db", `dd if=/dev/urandom of=`+dataDisk+` bs=1M count=48 conv=fsync; echo note >/note; sync`)
	// The write shows that nothing is left frozen.
	state := `date >/written; sync; cat /note; sha256sum <` + dataDisk
	before := root(p, "db", state)
	p.OK("backup", "-o", "full.tar.zst")

	const file = "changes.tar.zst"
	for i, delay := range delays {
		killAfter(t, p, delay, append([]string{"backup", "--yes", "-o", file}, []string{"--since", "full.tar.zst"}[:i%2*2]...)...)
		harness.Equal(t, "the guest after a killed backup", root(p, "db", state), before)
		if _, err := os.Stat(filepath.Join(p.Dir, file)); err == nil {
			p.OK("restore", "--check", "full.tar.zst", file)
		}
	}
	p.OK("backup", "--since", "full.tar.zst", "--yes", "-o", file).OK(t, "as changes")
	if parts, _ := filepath.Glob(p.Dir + "/*.unfinished-*"); len(parts) > 0 {
		t.Errorf("the killed backups have left %v", parts)
	}

	for _, delay := range delays {
		killAfter(t, p, delay, "restore", "full.tar.zst", "changes.tar.zst", "--yes")
		p.OK("restore", "full.tar.zst", "changes.tar.zst", "--yes")
		harness.Equal(t, "the guest after a killed restore", root(p, "db", state), before)
	}

	for _, delay := range delays {
		killAfter(t, p, delay, "clone", "db", "twin", "--no-start")
	}
	if again := p.Run("clone", "db", "twin"); !strings.Contains(again.Stderr, "already") {
		again.OK(t)
	}
	p.OK("start", "twin")
	harness.Equal(t, "the clone", root(p, "twin", state), before)
	p.OK("down", "twin", "--yes")
	p.OK("disk", "rm", "twin/data", "--yes")

	for _, delay := range delays {
		killAfter(t, p, delay, "move", "db", "--to", there.URI, "--yes")
	}
	if again := p.Run("move", "db", "--to", there.URI, "--yes"); strings.Contains(again.Stderr, "an earlier move got that far") {
		p.OK("down", "--yes")
	} else if len(p.List()) > 0 {
		again.OK(t)
	}
	p.OK("-c", there.URI, "up")
	harness.Equal(t, "the moved guest", root(p, "db", state, "-c", there.URI), before)
	p.OK("gc", "--yes")
	noScratch(t, p)
}
