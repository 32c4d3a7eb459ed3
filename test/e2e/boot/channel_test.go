//go:build e2e

package boot

import (
	"io"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// One boot serves all of these, in order.
func TestARunningWorkspace(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "running", `
workspaces:
  dev:
    <<: {@small@}
    agent:
      startup_script: |
        echo first line
        httpd -p 8080 -h /mnt
        echo hello >/mnt/index.html
        until [ -e /tmp/go-on ]; do sleep 0.2; done
        echo second line
      ready: [{tcp: 8080}, {http: "http://localhost:8080/"}, {command: test -e /tmp/probed}]
`)
	up := start(t, p.Command("up"))
	up.await("dev: startup-script")
	up.interrupt()

	for _, step := range []struct {
		name string
		run  func(*testing.T, *harness.Project)
	}{
		{"stages and logs", followStages},
		{"several clients", shareChannel},
		{"console", useConsole},
		{"host keys", changeHostKey},
		{"noise", floodConsoles},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, p) })
	}
	p.OK("down", "--yes", "--stop-timeout", "1s")
	p.Gone()
}

func followStages(t *testing.T, p *harness.Project) {
	logs := start(t, p.Command("logs", "--follow"))
	logs.await("startup-script: first line")
	p.Shell("dev", "touch /tmp/go-on")
	logs.await("test -e /tmp/probed")
	harness.Equal(t, "second lines", strings.Count(logs.interrupt().Stdout, "startup-script: second line"), 1)

	p.Run("wait", "--timeout", "10s").Exits(t, 1, "stage probes: timed out after 10s", "test -e /tmp/probed", "(the end of the console)")
	p.Shell("dev", "touch /tmp/probed")
	p.Run("wait", "--for", "installed").Exits(t, 1, "only workspaces with a discovery_iso")
	p.Run("wait").OK(t, "dev: ready")
	p.Run("logs", "-o", "json").OK(t, `"stage":"startup-script","text":"first line"}`)
}

func shareChannel(t *testing.T, p *harness.Project) {
	logs := start(t, p.Command("logs", "--follow"))
	logs.await("== ready")
	var clients sync.WaitGroup
	for _, args := range [][]string{{"ping"}, {"ping"}, {"ls"}, {"wait"}, {"logs"}} {
		clients.Go(func() {
			if result := p.Run(args...); result.Status != 0 || !regexp.MustCompile(`3/3|ready`).MatchString(result.Stdout+result.Stderr) {
				t.Error(result)
			}
		})
	}
	clients.Wait()
	harness.Equal(t, "first lines", strings.Count(logs.interrupt().Stdout, "first line"), 1)

	// A client that is suspended in the middle of its turn keeps the channel open.
	stalled := start(t, p.Command("ping", "-n", "1000000"))
	stalled.await("reply")
	harness.Must(t, stalled.command.Process.Signal(syscall.SIGSTOP))
	p.Run("ping").OK(t, "3/3")
}

func useConsole(t *testing.T, p *harness.Project) {
	attach := func(args ...string) (*background, io.Writer) {
		command := p.Command(append([]string{"console"}, args...)...)
		keyboard, err := command.StdinPipe()
		harness.Must(t, err)
		console := start(t, command)
		console.await("Ctrl-]")
		return console, keyboard
	}
	first, keyboard := attach()
	harness.Eventually(t, "the guest's shell answers", func() bool {
		_, _ = io.WriteString(keyboard, "echo $((6 * 7)) typed\n")
		return strings.Contains(first.output(), "42 typed")
	})
	p.Run("console").Exits(t, 1, "--force")
	second, keyboard := attach("--force")
	first.end().OK(t)
	_, _ = io.WriteString(keyboard, "\x1d")
	second.end().OK(t)
}

func changeHostKey(t *testing.T, p *harness.Project) {
	pinned := func() string {
		return harness.Virsh(t, "metadata", "--config", "running.dev", "https://virtspace.dev/xmlns/host-keys")
	}
	before := pinned()
	p.Shell("dev", `sudo sh -ec '
		rm /etc/dropbear/*_key; kill $(cat /run/dropbear.pid); sleep 1; setsid /etc/init.d/sshd </dev/null >/dev/null 2>&1'`)
	p.Run("exec", "dev", "--", "echo", "got in").Fails(t, "host key of dev has changed", "--repin").Lacks(t, "got in")
	p.Run("up").OK(t)
	harness.Equal(t, "the pin, until it is replaced on request", pinned(), before)
	p.Run("ssh", "--repin", "dev", "--", "true").OK(t)
	p.Shell("dev", "true")
}

func floodConsoles(t *testing.T, p *harness.Project) {
	p.Shell("dev", `sudo sh -c 'printf "\033[2J\033]0;title\007\377\000on the console\n" >/dev/console'`)
	harness.Eventually(t, "the log has the line", func() bool { return strings.Contains(p.OK("logs", "--console").Stdout, "on the console\n") })
	p.OK("logs", "--console").Lacks(t, "\x1b", "\a", "\x00", "title")

	// With the agent suspended, the channel carries escapes, broken frames and one endless line.
	p.Shell("dev", `sudo kill -STOP $(ps | awk '/[v]irtspace-agent run/ { print $1 }')
	sudo setsid sh -c '
		while :; do printf "\033[2J\nvirtspace 00000000 {\n"; head -c 100000 /dev/urandom; head -c 900000 /dev/zero; done >/dev/hvc1
	' </dev/null >/dev/null 2>&1 &`)
	p.Within(100e6, "wait", "--timeout", "4s").Exits(t, 1, "timed out").Lacks(t, "\x1b")
	harness.Equal(t, "ready", p.List()["dev"].Ready, false)
}
