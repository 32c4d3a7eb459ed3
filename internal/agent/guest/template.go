//go:build linux

package guest

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// templateFile exists from when a template is fit to be saved until its clone has an identity.
const templateFile = runDir + "/template.json"

// uuidCover is mounted over the firmware's UUID, which is the template's until a clone's next boot.
const uuidCover = runDir + "/product_uuid"

// template is what a clone has to know of the guest that it was saved from.
type template struct {
	InstanceID string    `json:"instance_id"`
	Hostname   string    `json:"hostname"`
	Card       savedCard `json:"card"`
	// Dropbear is the command line of an SSH server that holds its key in memory.
	Dropbear []string `json:"dropbear,omitempty"`
	// RestartSSH is set for OpenSSH 9.8 and later, whose listener hands the key to each connection.
	RestartSSH bool `json:"restart_ssh,omitempty"`
	// ReseedsAtOnce is set from Linux 5.18. Before, the per-node generators follow only once a tick has passed.
	ReseedsAtOnce bool `json:"reseeds_at_once,omitempty"`
}

// serveAsTemplate takes away what must not be shared, and then waits to wake up as a clone.
func (a *agent) serveAsTemplate(ctx context.Context, settings protocol.Settings) {
	if !a.machine.exists(templateFile) {
		a.progress.report(ctx, step{stage: protocol.StageSetup, detail: "preparing to be saved"})
		if err := a.machine.prepareTemplate(ctx, settings); err != nil {
			a.progress.report(ctx, failedAt(protocol.StageTemplate, err))
			return
		}
	}
	a.progress.report(ctx, step{stage: protocol.StageTemplate})
	// The host's first word takes up to a second to arrive, and the volume is there at once.
	for sleep(ctx, 20*time.Millisecond) {
		if current, err := a.machine.readSettings(); err == nil && current.Clone != nil {
			go a.reload()
			return
		}
	}
}

func (m *machine) prepareTemplate(ctx context.Context, settings protocol.Settings) (err error) {
	m.settleSystemd(ctx, settings.User)
	if err := m.openIDs(); err != nil {
		return fmt.Errorf("cannot make the machine's ids writable: %w", err)
	}
	saved := template{InstanceID: settings.InstanceID, Hostname: m.hostname(), ReseedsAtOnce: kernelAtLeast(m.text("/proc/sys/kernel/osrelease"), 5, 18)}
	if saved.Card, err = m.unplugCard(); err != nil {
		return err
	}
	if servers := m.processes("dropbear"); len(servers) > 0 {
		saved.Dropbear = servers[0].argv
		stopProcesses(servers)
	}
	saved.RestartSSH = len(m.glob("/usr/lib*/*/sshd-session")) > 0 && len(m.processes("sshd")) > 0
	for _, pattern := range slices.Concat(hostKeyPatterns, leasePatterns, seedPatterns) {
		for _, name := range m.glob(pattern) {
			err = errors.Join(err, shred(m.path(name)))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot remove the template's keys and leases: %w", err)
	}
	// The first use builds tables, which every clone would build again for its host key.
	_ = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	// Or the collector would run while a clone gets its identity.
	debug.SetGCPercent(8 * gcPercent)
	runtime.GC()
	unix.Sync()
	return saveRecord(m, templateFile, "", saved)
}

// openIDs changes the mounts here, since systemd works through each such change.
func (m *machine) openIDs() error {
	for _, name := range []string{machineIDFile, dbusMachineIDFile} {
		// systemd may have this boot's id mounted there.
		if id := m.text(name); id != "" && m.kernel.unmount(m.path(name)) == nil {
			if err := os.WriteFile(m.path(name), []byte(id+"\n"), 0o444); err != nil {
				return err
			}
		}
	}
	if !m.exists(domainUUIDFile) || m.exists(uuidCover) {
		return nil
	}
	if err := os.WriteFile(m.path(uuidCover), []byte(m.text(domainUUIDFile)+"\n"), 0o400); err != nil {
		return err
	}
	return unix.Mount(m.path(uuidCover), m.path(domainUUIDFile), "", unix.MS_BIND, "")
}

func kernelAtLeast(release string, major, minor int) bool {
	var version [2]int
	_, _ = fmt.Sscanf(release, "%d.%d", &version[0], &version[1]) // an unreadable one counts as old
	return slices.Compare(version[:], []int{major, minor}) >= 0
}

// settleSystemd lets the boot finish, and starts what every clone's first login would wait for.
func (m *machine) settleSystemd(ctx context.Context, userName string) {
	systemctl := m.findTool("systemctl")
	if systemctl == "" || !m.exists("/run/systemd/system") {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// A unit that failed or never ends is the guest's own affair.
	if user, ok := m.account(userName); ok {
		_ = m.command(ctx, nil, systemctl, "start", fmt.Sprintf("user@%d.service", user.uid)).Run()
	}
	_ = m.command(ctx, nil, systemctl, "is-system-running", "--wait").Run()
}

type process struct {
	pid  int
	argv []string
}

// processes lists those of a program in the agent's own network namespace, oldest first.
func (m *machine) processes(name string) []process {
	own, _ := os.Readlink(m.path("/proc/self/ns/net"))
	var found []process
	for _, file := range m.glob("/proc/[0-9]*/comm") {
		dir := path.Dir(file)
		if m.text(file) != name {
			continue
		}
		// A zombie has no namespace.
		if namespace, _ := os.Readlink(m.path(dir + "/ns/net")); namespace == own {
			pid, _ := strconv.Atoi(path.Base(dir))
			found = append(found, process{pid, strings.Split(strings.TrimSuffix(m.text(dir+"/cmdline"), "\x00"), "\x00")})
		}
	}
	slices.SortFunc(found, func(a, b process) int { return a.pid - b.pid })
	return found
}

// stopProcesses gives them no chance to hand a lease back.
func stopProcesses(processes []process) {
	for _, p := range processes {
		_ = unix.Kill(p.pid, unix.SIGKILL)
	}
}

// respawn starts a daemon again, as its command line has it.
func (m *machine) respawn(argv []string) error {
	program := m.findTool(path.Base(argv[0]))
	if program == "" {
		return fmt.Errorf("%s is not installed", argv[0])
	}
	daemon := m.command(context.Background(), nil, program, argv[1:]...)
	if err := daemon.Start(); err != nil {
		return err
	}
	go func() { _ = daemon.Wait() }() // what it does from here on is its own affair
	return nil
}
