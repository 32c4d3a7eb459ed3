//go:build e2e

// Package serve tests `virtspace serve` and `virtspace ui`. A host has one of the first, so each test has a lab of its own.
package serve

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// webServer is the agent's key for a guest that answers with its name, on port 8000.
const webServer = `agent: {ready: [{tcp: 8000}], startup_script: "mkdir -p /tmp/www; hostname >/tmp/www/index.html; pidof httpd || httpd -p 8000 -h /tmp/www"}`

type server struct {
	*exec.Cmd
	link string
}

// start returns once the command has printed its link.
func start(t *testing.T, p *harness.Project, args ...string) server {
	t.Helper()
	command := p.Command(args...)
	link, err := harness.Background(t, command).ReadString('\n')
	harness.Must(t, err)
	return server{command, strings.TrimSpace(link)}
}

func (s server) kill(t *testing.T) {
	t.Helper()
	harness.Must(t, s.Process.Kill())
	_ = s.Wait()
}

// stop fails unless it exits with 0, which it does not after a data race.
func (s server) stop(t *testing.T) {
	t.Helper()
	harness.Must(t, s.Process.Signal(syscall.SIGTERM))
	harness.Must(t, s.Wait())
}

func curl(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Exec(t, "curl", append([]string{"--silent", "--show-error", "--fail", "--max-time", "170"}, args...)...)
}

// answerers names the guests that a few requests reach. Each request must succeed.
func answerers(t *testing.T, url string) string {
	t.Helper()
	names := map[string]bool{}
	for name := range strings.FieldsSeq(curl(t, "--fail-early", url+"/?[1-9]").OK(t).Stdout) {
		names[name] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(names)), " ")
}

func awaitMetric(t *testing.T, line string) {
	t.Helper()
	harness.Eventually(t, "the metrics have "+line, func() bool {
		return strings.Contains(curl(t, "http://127.0.0.1:7717/metrics").Stdout, "\nvirtspace_"+line+"\n")
	})
}

func awaitState(t *testing.T, domain, state string) {
	t.Helper()
	harness.Eventually(t, domain+" is "+state, func() bool { return harness.Virsh(t, "domstate", domain) == state })
}
