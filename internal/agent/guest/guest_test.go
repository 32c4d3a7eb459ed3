//go:build linux

package guest

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	patience = 30 * time.Second
	devKeys  = "/home/dev/.ssh/authorized_keys"
	rootLine = "1 0 254:1 / / rw - ext4 /dev/vda1 rw\n"
)

// testGuest is a machine in a temporary folder, with a real shell. It is its own kernel.
type testGuest struct {
	*machine
	t          *testing.T
	settings   protocol.Settings
	agent      *agent
	stop       func()
	boots      int
	sshPort    int // a listener of the test's own stands for port 22
	flushError error
	holdErrors map[string]error

	mu            sync.Mutex
	calls         []string
	offeredShares []string
}

func newGuest(t *testing.T) *testGuest {
	g := &testGuest{t: t, stop: func() {}, settings: protocol.Settings{InstanceID: "i-1", Hostname: "db", User: "dev"}}
	root, err := filepath.EvalSymlinks(t.TempDir())
	g.check(err)
	g.machine = newMachine(&system{root: root, kernel: g, agentPath: "/usr/local/bin/virtspace-agent"})
	g.write("/etc/passwd", passwdLine("dev"))
	g.write("/proc/sys/kernel/hostname", "db")
	g.write("/sys/block/vdz/serial", protocol.SerialSettings)
	g.check(errors.Join(os.MkdirAll(g.path("/home/dev"), 0o755), os.Mkdir(g.path("/bin"), 0o755), os.Symlink("/bin/sh", g.path("/bin/sh"))))
	g.powerCycle()
	t.Cleanup(func() { g.stop() })
	return g
}

func passwdLine(name string) string {
	return fmt.Sprintf("%s:x:%d:%d::/home/%[1]s:/bin/sh\n", name, os.Getuid(), os.Getgid())
}

func (g *testGuest) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *testGuest) write(name, content string) {
	g.t.Helper()
	g.check(os.MkdirAll(filepath.Dir(g.path(name)), 0o755))
	_, err := g.writeFile(name, []byte(content), 0o644, agentOwner())
	g.check(err)
}

// tool installs a program that notes its arguments in /tools.log. Programs run in the guest's root.
func (g *testGuest) tool(name, body string) {
	g.write("/usr/sbin/"+name, "#!/bin/sh\necho "+name+` "$@" >>tools.log`+"\n"+body+"\n")
	g.check(os.Chmod(g.path("/usr/sbin/"+name), 0o755))
}

func (g *testGuest) toolLog() string {
	return strings.NewReplacer(g.root+"/", "/", g.root, "/").Replace(g.text("/tools.log"))
}

func (g *testGuest) powerCycle() {
	g.stop()
	g.boots++
	g.check(errors.Join(os.RemoveAll(g.path("/run")), os.MkdirAll(g.path(runDir), 0o755)))
	g.write("/proc/sys/kernel/random/boot_id", fmt.Sprint("boot-", g.boots))
	g.write("/proc/self/mountinfo", rootLine)
}

func (g *testGuest) writeSettings() {
	if g.exists(protocol.SeedSettingsFile) {
		return
	}
	g.settings.Hash = ""
	data, err := protocol.EncodeSettings(g.settings)
	g.check(err)
	g.settings.Hash, _, _ = strings.Cut(string(data), "\n")
	data, err = protocol.EncodeSettings(g.settings)
	g.check(err)
	g.write("/dev/vdz", string(data))
}

// start starts the agent, in place of one that runs.
func (g *testGuest) start() {
	g.stop()
	g.writeSettings()
	ctx, cancel := context.WithCancel(context.Background())
	a, err := newAgent(ctx, g.machine)
	g.check(err)
	const tick = 5 * time.Millisecond
	a.pace = pace{poll: tick, probeRetry: tick, probeInterval: tick, commandTimeout: patience, networkWait: patience, sshWait: patience, sshRetry: tick, shutdownWait: time.Hour, diskWait: tick, recheck: time.Hour}
	if g.exists("/impatient") {
		a.pace.networkWait, a.pace.sshWait, a.pace.commandTimeout, a.pace.recheck = tick, tick, 20*tick, tick
		a.pace.shutdownWait = tick
	}
	a.sshPort = g.sshPort
	var running sync.WaitGroup
	running.Go(a.run)
	g.agent, g.stop = a, sync.OnceFunc(func() {
		cancel()
		running.Wait()
		<-a.passEnded
		if a.script.done != nil {
			<-a.script.done
		}
		// The process would end here, and leave the pipe to the next.
		g.check(os.Remove(g.path(scriptPipe)))
	})
}

func (g *testGuest) ask(request protocol.Request) protocol.Response {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(request.WaitMillis)*time.Millisecond)
	defer cancel()
	return g.agent.serveRequest(ctx, request)
}

func (g *testGuest) do(request protocol.Request) protocol.Status {
	g.t.Helper()
	response := g.ask(request)
	if response.Status == nil {
		g.t.Fatalf("%s: %s", request.Op, response.Error)
	}
	return *response.Status
}

func (g *testGuest) sync() protocol.Status {
	g.t.Helper()
	g.writeSettings()
	return g.do(protocol.Request{Op: protocol.OpSync})
}

// await waits for a stage whose detail holds the given text.
func (g *testGuest) await(stage protocol.Stage, detail string) protocol.Status {
	g.t.Helper()
	var status protocol.Status
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		status = g.do(protocol.Request{Op: protocol.OpStatus, Revision: status.Revision, WaitMillis: 1000})
		if status.Stage == stage && strings.Contains(status.Detail, detail) {
			return status
		}
	}
	g.t.Fatalf("waited for %s %q, and got %s %q", stage, detail, status.Stage, status.Detail)
	return status
}

func (g *testGuest) ready() protocol.Status {
	g.t.Helper()
	return g.await(protocol.StageReady, "")
}

func (g *testGuest) eventually(what string, holds func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (g *testGuest) log() []string {
	var lines []string
	for cursor := uint64(0); ; {
		page := g.ask(protocol.Request{Op: protocol.OpLogs, Cursor: cursor}).Logs
		for _, line := range page.Lines {
			lines = append(lines, line.Text)
		}
		if cursor = page.Next; cursor == page.End {
			return lines
		}
	}
}

func (g *testGuest) note(call string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, strings.ReplaceAll(strings.TrimSpace(call), g.root, "."))
}

func (g *testGuest) kernelCalls() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.calls)
}

func (g *testGuest) setHostname(name string) error {
	return os.WriteFile(g.path("/proc/sys/kernel/hostname"), []byte(name), 0o644)
}

func (g *testGuest) setClock(now time.Time) error {
	g.note(fmt.Sprint("clock ", now.UnixMilli()))
	return nil
}

func (g *testGuest) mountVirtiofs(tag, target string, readOnly bool) error {
	if !slices.Contains(g.offeredShares, tag) {
		return unix.EINVAL
	}
	g.note(fmt.Sprintln("mount", tag, target, readOnly))
	escaped := strings.ReplaceAll(strings.TrimPrefix(target, g.root), " ", `\040`)
	table := g.text("/proc/self/mountinfo") + "\n2 1 0:40 / " + escaped + " rw - virtiofs " + tag + " rw"
	return os.WriteFile(g.path("/proc/self/mountinfo"), []byte(table), 0o644)
}

func (g *testGuest) bind(source, target string) error {
	g.note("bind " + source + " " + target)
	table := g.text("/proc/self/mountinfo") + "\n3 2 254:1 /cover " + strings.TrimPrefix(target, g.root) + " rw - ext4 /dev/vda1 rw"
	return os.WriteFile(g.path("/proc/self/mountinfo"), []byte(table), 0o644)
}

func (g *testGuest) unmount(target string) error {
	g.note("unmount " + target)
	table := slices.DeleteFunc(strings.Split(g.text("/proc/self/mountinfo"), "\n"), func(line string) bool {
		return g.path(strings.ReplaceAll(strings.Fields(line)[4], `\040`, " ")) == target
	})
	return os.WriteFile(g.path("/proc/self/mountinfo"), []byte(strings.Join(table, "\n")), 0o644)
}

func (g *testGuest) stopOthers()                { g.note("stop") }
func (g *testGuest) flush(target string) error  { g.note("flush " + target); return g.flushError }
func (g *testGuest) freeze(target string) error { g.note("freeze " + target); return nil }
func (g *testGuest) hold(target string) error   { g.note("hold " + target); return g.holdErrors[target] }
func (g *testGuest) thaw(target string) error   { g.note("thaw " + target); return nil }

func (g *testGuest) used(target string) (uint64, error) {
	return g.number(strings.TrimPrefix(target, g.root) + "/used"), nil
}

// testKey returns the nth public key, as "TYPE BASE64".
func testKey(n byte) string {
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(slices.Repeat([]byte{n}, ed25519.SeedSize)).Public())
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func ourLine(key string) string { return `command="/usr/local/bin/virtspace-agent session" ` + key }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q does not hold %q", got, want)
	}
}
