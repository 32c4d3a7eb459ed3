//go:build linux

package guest

import (
	"context"
	"crypto/ed25519"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	// laterDelay keeps what no login needs off the CPU while the first one happens.
	laterDelay = 8 * time.Second
	// hostPatience is when a clone goes on without the host, whose process may have been killed.
	hostPatience = 20 * time.Second
)

func (m *machine) awaitsIdentity(settings protocol.Settings) bool {
	return settings.Clone != nil && m.exists(templateFile)
}

// becomeClone gives a restored template its own identity. The network comes
// last, so that nobody can log in before. It also waits for hostReady, since the
// host may still be adding the clone to the network.
func (m *machine) becomeClone(ctx context.Context, settings protocol.Settings, hostReady <-chan struct{}) error {
	saved, clone := loadRecord[template](m, templateFile, ""), settings.Clone
	var later []func() error
	for _, part := range []struct {
		what string
		do   func() error
	}{
		{"reseed the kernel's random numbers", func() error { return m.reseed(clone.Entropy, saved.ReseedsAtOnce) }},
		{"renew the machine's ids", func() error { return m.renewIDs(clone.UUID, &later) }},
		{"set the host name", func() error { return m.rename(saved.Hostname, settings.Hostname, clone.Domain) }},
		{"make a host key", func() error { return m.renewHostKey(saved) }},
		{"rewrite the network's configuration", func() error { return m.rewriteMAC(saved.Card, clone.MAC) }},
		{"adopt the template's records", func() error { return m.adoptRecords(saved.InstanceID, settings.InstanceID) }},
		{"set the clock", func() error { return m.catchUp(ctx, hostReady, clone.UnixMillis) }},
		{"bring the network up", func() error { return m.plugCard(ctx, saved.Card, *clone, &later) }},
	} {
		if err := part.do(); err != nil {
			return fmt.Errorf("cannot %s: %w", part.what, err)
		}
	}
	go func() {
		unix.Sync() // once, and beside the next stages: each flush waits for the host's disk
		if sleep(ctx, laterDelay) {
			debug.SetGCPercent(gcPercent)
			for _, work := range later {
				_ = work() // the guest works without them, and its next boot starts them anyway
			}
		}
	}()
	return os.Remove(m.path(templateFile))
}

// reseed must come first: every clone wakes up with the same state in the kernel's generator.
func (m *machine) reseed(entropy []byte, atOnce bool) error {
	var request struct {
		bits, bytes int32
		data        [protocol.EntropyBytes]byte
	}
	if copy(request.data[:], entropy) != len(request.data) {
		return errors.New("the host sent too little entropy")
	}
	request.bits, request.bytes = 8*protocol.EntropyBytes, protocol.EntropyBytes
	device, err := os.OpenFile(m.path("/dev/urandom"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	for range 2 {
		if err := unix.IoctlSetInt(int(device.Fd()), unix.RNDRESEEDCRNG, 0); err != nil || atOnce {
			return err
		}
		time.Sleep(11 * time.Millisecond)
	}
	return nil
}

// catchUp waits for the host to set the clock. Failing that, it prefers the hardware
// clock, which QEMU keeps running, to the host's word from before the restore.
func (m *machine) catchUp(ctx context.Context, hostReady <-chan struct{}, unixMillis int64) error {
	select {
	case <-hostReady:
	case <-time.After(hostPatience):
	case <-ctx.Done():
		return ctx.Err()
	}
	best := time.UnixMilli(max(unixMillis, int64(m.number("/sys/class/rtc/rtc0/since_epoch"))*1000))
	if ahead := time.Since(best); ahead >= 0 && ahead < 2*time.Second {
		return nil // each change wakes every daemon
	}
	return m.kernel.setClock(best)
}

func (m *machine) renewIDs(uuid string, later *[]func() error) error {
	old, fresh := m.text(machineIDFile), strings.ReplaceAll(uuid, "-", "")
	for _, name := range []string{machineIDFile, dbusMachineIDFile} {
		if info, err := os.Lstat(m.path(name)); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if err := os.WriteFile(m.path(name), []byte(fresh+"\n"), 0o444); err != nil {
			return err
		}
	}
	// journalctl looks under the new id, and journald takes it up when it restarts.
	for _, journals := range []string{"/var/log/journal/", "/run/log/journal/"} {
		if old != "" && os.Rename(m.path(journals+old), m.path(journals+fresh)) == nil && len(*later) == 0 {
			*later = append(*later, func() error { return m.runTool("systemctl", "try-restart", "--no-block", "systemd-journald.service") })
		}
	}
	return m.edit(uuidCover, func(string) string { return uuid + "\n" })
}

func (m *machine) rename(old, name, domain string) error {
	if err := m.ensureHostname(name); err != nil {
		return err
	}
	names := name
	if domain != "" {
		names = name + "." + domain + " " + name
	}
	return m.edit("/etc/hosts", func(hosts string) string { return renameInHosts(hosts, old, names) })
}

// renameInHosts puts names on each line of a hosts file that is the old host's, localhost's apart.
func renameInHosts(hosts, old, names string) string {
	var edited strings.Builder
	for line := range strings.Lines(hosts) {
		fields := strings.Fields(line)
		kept := slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return field == old || strings.HasPrefix(field, old+".") })
		if len(kept) < len(fields) && old != "localhost" && !strings.HasPrefix(line, "#") {
			line = strings.Join(slices.Insert(kept, min(1, len(kept)), names), " ") + "\n"
		}
		edited.WriteString(line)
	}
	return edited.String()
}

// edit changes a file in place, which keeps its owner, mode and label. A missing file stays so.
func (m *machine) edit(name string, change func(string) string) error {
	data, err := os.ReadFile(m.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if edited := change(string(data)); err == nil && edited != string(data) {
		return os.WriteFile(m.path(name), []byte(edited), 0o600)
	}
	return err
}

func (m *machine) renewHostKey(saved template) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	if saved.Dropbear != nil {
		if err := os.WriteFile(m.path("/etc/dropbear/dropbear_ed25519_host_key"), dropbearKeyFile(private), 0o600); err != nil {
			return err
		}
		return m.respawn(saved.Dropbear)
	}
	if m.findTool("sshd") == "" {
		return nil
	}
	const keyFile = "/etc/ssh/ssh_host_ed25519_key"
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return err
	}
	sshPublic, err := ssh.NewPublicKey(public)
	if err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(m.path(keyFile), pem.EncodeToMemory(block), 0o600), os.WriteFile(m.path(keyFile+".pub"), ssh.MarshalAuthorizedKey(sshPublic), 0o644)); err != nil {
		return err
	}
	m.relabel("/etc/ssh")
	if saved.RestartSSH {
		return m.restartSSH()
	}
	return nil
}

func (m *machine) restartSSH() error {
	if !m.exists("/run/systemd/system") {
		return m.runTool("rc-service", "sshd", "restart")
	}
	if m.runTool("systemctl", "try-restart", "sshd.service") == nil {
		return nil
	}
	return m.runTool("systemctl", "try-restart", "ssh.service")
}

// dropbearKeyFile is the key's type and then its 64 bytes, each as an SSH string.
func dropbearKeyFile(private ed25519.PrivateKey) (file []byte) {
	for _, part := range [][]byte{[]byte(ssh.KeyAlgoED25519), private} {
		file = append(binary.BigEndian.AppendUint32(file, uint32(len(part))), part...)
	}
	return file
}

// adoptRecords makes the template's first boot, and what it found of the disks, count as the clone's.
func (m *machine) adoptRecords(templateID, cloneID string) error {
	adopt := strings.NewReplacer(strconv.Quote(templateID), strconv.Quote(cloneID)).Replace
	return errors.Join(m.edit(disksFile, adopt), m.edit(firstBootFile, adopt))
}
