//go:build e2e

package boot

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

const awkwardValue = `it's "quoted", costs $5 or $(id), and \ has  spaces`

const usersCloudConfig = `#cloud-config
users:
  - {name: alice, shell: /bin/bash}
write_files:
  - {path: /etc/written, content: "by write_files"}
runcmd:
  - echo by runcmd >/etc/ran
`

func TestDebianWithTheUsersOwnCloudConfig(t *testing.T) {
	p := harness.NewProject(t, "debian", fmt.Sprintf(`
workspaces:
  dev:
    image: @debian@
    cpus: 1
    memory: 768MiB
    disk: 3GiB
    user_data: ./cloud-config.yaml
    agent:
      env: {MixedCase: %q}
      startup_script: cat /etc/ran >/run/seen; cat /proc/self/timerslack_ns >/run/slack; printf %%s "$MixedCase" >/run/value
      ready: [{tcp: 22}, {command: test -s /run/value}]
`, awkwardValue))
	p.WriteFile("cloud-config.yaml", usersCloudConfig)
	// The longest boot begins before the test waits for its turn.
	up := start(t, p.Command("up"))
	t.Parallel()
	up.wait().OK(t, "dev: cloud-init", "dev: ready").Lacks(t, "warning: dev", "\x1b")
	p.OK("ping").OK(t, "3/3 replies")
	p.OK("ssh", "dev", "--", "env").OK(t, "MixedCase="+awkwardValue+"\n")

	harness.Equal(t, "the guest's view",
		p.Shell("dev", `id -un; sudo id -un; hostname; id -un alice; cat /etc/written; echo; cat /run/seen /run/value`),
		"dev\nroot\ndev\nalice\nby write_files\nby runcmd\n"+awkwardValue)
	harness.Equal(t, "the timer slack of the startup script and of the agent",
		p.Shell("dev", `cat /run/slack; sudo cat /proc/$(systemctl show --value -p MainPID virtspace-agent)/timerslack_ns`), "50000\n4000000")
	checkRootGrewEarly(t, p)
	checkExec(t, p)
	checkAgentSize(t, p)
	p.OK("logs", "dev", "--console").OK(t, "Cloud-init", "[dsmode=net]").Lacks(t, "\x1b")

	before := harness.Virsh(t, "dumpxml", "debian.dev")
	p.OK("up")
	p.Converged()
	harness.Equal(t, "the domain after a second up", harness.Virsh(t, "dumpxml", "debian.dev"), before)

	p.OK("down", "--yes", "--stop-timeout", "1s")
	p.Gone()
}

func checkRootGrewEarly(t *testing.T, p *harness.Project) {
	t.Helper()
	view := p.Shell("dev", `df --output=size -BM / | tr -dc 0-9; echo; sudo grep -c 'growpart: empty device list' /var/log/cloud-init.log`)
	size, mentions, _ := strings.Cut(view, "\n")
	if mib, _ := strconv.Atoi(size); mib < 2800 {
		t.Errorf("the root file system has %s MiB of a 3 GiB disk", size)
	}
	harness.Equal(t, "how often cloud-init found nothing left to grow", mentions, "1")
}

func checkExec(t *testing.T, p *harness.Project) {
	t.Helper()
	args := []string{"two words", "", "$HOME", "it's", `"`, "*", "--help", "line\nbreak", "é;"}
	harness.Equal(t, "argv", p.OK(append([]string{"exec", "dev", "--", "printf", "[%s]"}, args...)...).Stdout, "["+strings.Join(args, "][")+"]")

	input := make([]byte, 300<<10)
	_, _ = rand.Read(input)
	command := p.Command("exec", "dev", "--", "sh", "-c", "cat; echo complaint >&2; exit 42")
	command.Stdin = strings.NewReader(string(input))
	if result := harness.Finish(t, command); result.Stdout != string(input) || result.Stderr != "complaint\n" || result.Status != 42 {
		t.Errorf("sent %d bytes; got %d back, %q on stderr, and status %d", len(input), len(result.Stdout), result.Stderr, result.Status)
	}
}

func checkAgentSize(t *testing.T, p *harness.Project) {
	t.Helper()
	status := p.Shell("dev", `cat /proc/$(systemctl show --value -p MainPID virtspace-agent)/status`)
	peak := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindStringSubmatch(status)
	if peak == nil {
		t.Fatalf("no peak in:\n%s", status)
	}
	t.Logf("the agent had %s KiB resident at most", peak[1])
	if kib, _ := strconv.Atoi(peak[1]); kib<<10 > 20e6 {
		t.Error("that is over 20 MB")
	}
}

const failingCloudConfig = `#cloud-config
growpart: {mode: "off"}
runcmd: [echo no such package; exit 3]
`

func TestDebianReportsAFailedRuncmdOfAnIncludedConfig(t *testing.T) {
	harness.Long(t, "a second Debian boot")
	t.Parallel()
	// It listens on every address, since the gateway's is not there before `up`.
	listener, err := net.Listen("tcp", ":0")
	harness.Must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, failingCloudConfig)
	}))
	server.Listener.Close()
	server.Listener = listener
	server.Start()
	defer server.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())

	p := harness.NewProject(t, "debian-failing", `
network: {cidr: 10.78.0.0/24}
workspaces:
  dev:
    image: @debian@
    cpus: 1
    memory: 768MiB
    disk: 20GiB
    user_data: |
      #include
      http://10.78.0.1:`+port+`/cloud-config
`)
	p.Run("up").Exits(t, 1, "stage cloud-init", "no such package", "--accept")
	// The user's growpart outranks the early one.
	sectors := p.Shell("dev", `cat /sys/class/block/$(basename $(findmnt -no SOURCE /))/size`)
	if count, err := strconv.Atoi(sectors); err != nil || count*512 > 10<<30 {
		t.Errorf("the root partition has %q sectors, though growpart is off", sectors)
	}
}
