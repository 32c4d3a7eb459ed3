//go:build e2e

package boot

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/virtspace/virtspace/test/harness"
)

// background is a command that runs beside the test.
type background struct {
	t       *testing.T
	command *exec.Cmd
	log     string
}

func start(t *testing.T, command *exec.Cmd) *background {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	harness.Must(t, err)
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	harness.Must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s ended with:\n%s", command, text[max(0, len(text)-2000):])
		}
	})
	return &background{t, command, log.Name()}
}

func (b *background) output() string {
	text, _ := os.ReadFile(b.log)
	return string(text)
}

func (b *background) await(text string) {
	b.t.Helper()
	harness.Eventually(b.t, "it prints "+text, func() bool { return strings.Contains(b.output(), text) })
}

// end kills what has not ended in 25 s, which is less than any of the product's deadlines.
func (b *background) end() harness.Result {
	defer time.AfterFunc(25*time.Second, func() { _ = b.command.Process.Kill() }).Stop()
	return b.wait()
}

func (b *background) wait() harness.Result {
	_ = b.command.Wait()
	return harness.Result{Command: b.command.String(), Stdout: b.output(), Status: b.command.ProcessState.ExitCode()}
}

func (b *background) interrupt() harness.Result {
	b.t.Helper()
	harness.Must(b.t, b.command.Process.Signal(os.Interrupt))
	return b.end().Exits(b.t, 130, "interrupted")
}

// blankImage is for workspaces that never get as far as a kernel.
func blankImage(t *testing.T, p *harness.Project) {
	t.Helper()
	harness.Exec(t, "qemu-img", "create", "-q", "-f", "qcow2", filepath.Join(p.Dir, "blank.qcow2"), "64M").OK(t)
}

const blank = "image: ./blank.qcow2, cpus: 1, memory: 64MiB"
