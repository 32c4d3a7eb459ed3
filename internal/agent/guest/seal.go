//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	machineIDFile     = "/etc/machine-id"
	dbusMachineIDFile = "/var/lib/dbus/machine-id" // often a link to the real one
)

var (
	hostKeyPatterns = []string{"/etc/ssh/ssh_host_*", "/etc/dropbear/dropbear_*_host_key*"}
	// macBoundPatterns are network configuration that names the card's MAC, as may ifcfgPatterns.
	macBoundPatterns = []string{
		"/etc/netplan/50-cloud-init.yaml", "/etc/network/interfaces.d/50-cloud-init*",
		"/etc/systemd/network/10-cloud-init-*", "/etc/NetworkManager/system-connections/cloud-init-*",
		"/etc/udev/rules.d/70-persistent-net.rules", "/etc/udev/rules.d/85-persistent-net-cloud-init.rules",
	}
	ifcfgPatterns = []string{"/etc/sysconfig/network-scripts/ifcfg-*", "/etc/sysconfig/network/ifcfg-*"}
	// leasePatterns include the secrets that DHCP client ids derive from.
	leasePatterns = []string{
		"/var/lib/dhcp/*", "/var/lib/dhclient/*", "/var/lib/dhcpcd/*", "/var/lib/wicked/*.xml",
		"/var/lib/NetworkManager/*.lease", "/var/lib/NetworkManager/secret_key",
	}
	seedPatterns = []string{
		"/var/lib/systemd/random-seed", "/var/lib/urandom/random-seed", "/var/lib/misc/random-seed", "/var/lib/seedrng/*",
		"/boot/loader/random-seed", "/boot/efi/loader/random-seed", "/efi/loader/random-seed",
	}
	// identityPatterns name what a copy of the disk must not share, or must not reveal.
	identityPatterns = slices.Concat(hostKeyPatterns, macBoundPatterns, leasePatterns, seedPatterns, []string{
		stateDir, sudoersFile, doasFile,
		// Instance data includes the user-data.
		"/var/lib/cloud/*", "/var/log/cloud-init*",
		// The journal is filed under the machine id, and repeats cloud-init's output.
		"/var/log/journal/*",
	})
)

// seal removes the machine's identity, and leaves its disks fit for the power to be cut.
func (m *machine) seal() error {
	// Suspended, cloud-init also holds up the rest of the boot; killed, it would
	// not. Init may start something meanwhile, hence the second round.
	for range 2 {
		m.kernel.stopOthers()
		if err := m.removeIdentity(); err != nil {
			return fmt.Errorf("cannot remove the machine's identity: %w", err)
		}
		for _, target := range m.diskMounts() {
			if err := m.kernel.flush(m.path(target)); err != nil {
				return fmt.Errorf("cannot write out %s: %w", target, err)
			}
		}
	}
	for _, target := range m.diskMounts() {
		if err := m.kernel.freeze(m.path(target)); err != nil {
			return fmt.Errorf("cannot freeze %s or make it read-only: %w", target, err)
		}
	}
	if left := m.identityFiles(); len(left) > 0 {
		return fmt.Errorf("something wrote %s again while the guest was being sealed: try again", left[0])
	}
	return nil
}

func (m *machine) identityFiles() []string {
	var files []string
	for _, pattern := range identityPatterns {
		files = append(files, m.glob(pattern)...)
	}
	for _, file := range slices.Concat(m.glob(ifcfgPatterns[0]), m.glob(ifcfgPatterns[1])) {
		if strings.Contains(m.text(file), "Created by cloud-init") {
			files = append(files, file)
		}
	}
	if info, err := os.Lstat(m.path(dbusMachineIDFile)); err == nil && info.Mode().IsRegular() {
		files = append(files, dbusMachineIDFile)
	}
	return files
}

func (m *machine) removeIdentity() error {
	errs := []error{m.removeKeys(nobody)}
	for _, name := range m.identityFiles() {
		errs = append(errs, shred(m.path(name)))
	}
	// systemd may have mounted this boot's id over the file on disk.
	if slices.ContainsFunc(m.mountTable(), func(entry mountEntry) bool { return entry.target == machineIDFile }) {
		errs = append(errs, m.kernel.unmount(m.path(machineIDFile)))
	}
	if m.exists(machineIDFile) {
		errs = append(errs, overwrite(m.path(machineIDFile)), os.Truncate(m.path(machineIDFile), 0))
	}
	return errors.Join(errs...)
}

// shred overwrites before it removes, since a disk image keeps freed blocks. It follows no link.
func shred(root string) error {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return overwrite(path)
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(root)
}

func overwrite(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	zeros := make([]byte, min(info.Size(), 64<<10))
	for left := info.Size(); left > 0; left -= int64(len(zeros)) {
		if _, err := file.Write(zeros[:min(left, int64(len(zeros)))]); err != nil {
			return err
		}
	}
	return file.Sync()
}

// diskMounts returns one writable mount point for each file system on a disk.
func (m *machine) diskMounts() []string {
	var devices, targets []string
	for _, entry := range m.mountTable() {
		if entry.writable && strings.HasPrefix(entry.source, "/dev/") && !slices.Contains(devices, entry.device) {
			devices, targets = append(devices, entry.device), append(targets, entry.target)
		}
	}
	return targets
}
