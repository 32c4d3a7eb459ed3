//go:build linux

package guest

import (
	"context"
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

	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	// laterDelay keeps what no login needs off the CPU while the first one happens.
	laterDelay = 8 * time.Second
	// hostPatience is when a clone goes on without the host, whose process may have been killed.
	hostPatience = 20 * time.Second
)

// cloning takes a machine's identity away, for a template or an image, and gives a clone its own.
type cloning struct {
	*system
	accounts  *accounts
	keyFiles  *keyFiles
	ssh       *sshServer
	network   *network
	storage   *storage
	cloudInit *cloudInit
}

func (c *cloning) awaitsIdentity(settings protocol.Settings) bool {
	return settings.Clone != nil && c.exists(templateFile)
}

// becomeClone gives a restored template its own identity. The network comes
// last, so that nobody can log in before. It also waits for hostReady, since the
// host may still be adding the clone to the network.
func (c *cloning) becomeClone(ctx context.Context, settings protocol.Settings, hostReady <-chan struct{}, log *bootLog) error {
	saved, clone := loadRecord[template](c.system, templateFile, ""), settings.Clone
	macs := append([]string{clone.MAC}, settings.OtherMACs...)
	var later []func() error
	for _, part := range []struct {
		what string
		do   func() error
	}{
		{"reseed the kernel's random numbers", func() error { return c.reseed(clone.Entropy, saved.ReseedsAtOnce) }},
		{"renew the machine's ids", func() error { return c.renewIDs(clone.UUID, &later) }},
		{"set the host name", func() error { return c.rename(saved.Hostname, settings.Hostname, clone.Domain) }},
		{"make host keys", func() error { return c.ssh.renewHostKeys(saved) }},
		{"rewrite the network's configuration", func() error {
			c.network.useLinkLayerDUID(settings.Cards)
			return c.network.rewriteMACs(saved.Network.Cards, macs)
		}},
		{"adopt the template's records", func() error { return c.adoptRecords(saved.InstanceID, settings.InstanceID) }},
		{"set the clock", func() error { return c.catchUp(ctx, hostReady, clone.UnixMillis) }},
		{"bring the network up", func() error { return c.network.plug(ctx, saved.Network, macs, settings, &later) }},
	} {
		began := time.Now()
		if err := part.do(); err != nil {
			return fmt.Errorf("cannot %s: %w", part.what, err)
		}
		log.add(protocol.StageIdentity, fmt.Sprintf("virtspace: %.2f s to %s", time.Since(began).Seconds(), part.what))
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
	return os.Remove(c.path(templateFile))
}

// reseed must come first: every clone wakes up with the same state in the kernel's generator.
func (c *cloning) reseed(entropy []byte, atOnce bool) error {
	var request struct {
		bits, bytes int32
		data        [protocol.EntropyBytes]byte
	}
	if copy(request.data[:], entropy) != len(request.data) {
		return errors.New("the host sent too little entropy")
	}
	request.bits, request.bytes = 8*protocol.EntropyBytes, protocol.EntropyBytes
	device, err := os.OpenFile(c.path("/dev/urandom"), os.O_WRONLY, 0)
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
func (c *cloning) catchUp(ctx context.Context, hostReady <-chan struct{}, unixMillis int64) error {
	select {
	case <-hostReady:
	case <-time.After(hostPatience):
	case <-ctx.Done():
		return ctx.Err()
	}
	best := time.UnixMilli(max(unixMillis, int64(c.number("/sys/class/rtc/rtc0/since_epoch"))*1000))
	if ahead := time.Since(best); ahead >= 0 && ahead < 2*time.Second {
		return nil // each change wakes every daemon
	}
	return c.kernel.setClock(best)
}

func (c *cloning) renewIDs(uuid string, later *[]func() error) error {
	old, fresh := c.text(machineIDFile), strings.ReplaceAll(uuid, "-", "")
	for _, name := range []string{machineIDFile, dbusMachineIDFile} {
		if info, err := os.Lstat(c.path(name)); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if err := os.WriteFile(c.path(name), []byte(fresh+"\n"), 0o444); err != nil {
			return err
		}
	}
	// journalctl looks under the new id, and journald takes it up when it restarts.
	for _, journals := range []string{"/var/log/journal/", "/run/log/journal/"} {
		if old != "" && os.Rename(c.path(journals+old), c.path(journals+fresh)) == nil && len(*later) == 0 {
			*later = append(*later, func() error { return c.runTool("systemctl", "try-restart", "--no-block", "systemd-journald.service") })
		}
	}
	return c.edit(uuidCover, func(string) string { return uuid + "\n" })
}

func (c *cloning) rename(old, name, domain string) error {
	if err := c.ensureHostname(name); err != nil {
		return err
	}
	names := name
	if domain != "" {
		names = name + "." + domain + " " + name
	}
	return c.edit("/etc/hosts", func(hosts string) string { return renameInHosts(hosts, old, names) })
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
func (s *system) edit(name string, change func(string) string) error {
	data, err := os.ReadFile(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if edited := change(string(data)); err == nil && edited != string(data) {
		if err := s.refuseShared(name); err != nil {
			return err
		}
		return os.WriteFile(s.path(name), []byte(edited), 0o600)
	}
	return err
}

// adoptRecords makes the template's first boot, and what it found of the disks, count as the clone's.
func (c *cloning) adoptRecords(templateID, cloneID string) error {
	adopt := strings.NewReplacer(strconv.Quote(templateID), strconv.Quote(cloneID)).Replace
	return errors.Join(c.edit(disksFile, adopt), c.edit(firstBootFile, adopt))
}
