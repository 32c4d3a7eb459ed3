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
		stateDir, sudoersFile, doasFile, unitDir + "/" + reviveUnit, unitDir + "/sysinit.target.wants/" + reviveUnit,
		// Instance data includes the user-data.
		"/var/lib/cloud/*", "/var/log/cloud-init*",
		// The journal is filed under the machine id, and repeats cloud-init's output.
		"/var/log/journal/*",
	})
)

// seal removes the machine's identity, and leaves its disks fit for the power to be cut.
func (c *cloning) seal(keepDeleted bool) error {
	// Suspended, cloud-init also holds up the rest of the boot; killed, it would
	// not. Init may start something meanwhile, hence the second round.
	for range 2 {
		c.kernel.stopOthers()
		if err := c.removeIdentity(); err != nil {
			return fmt.Errorf("cannot remove the machine's identity: %w", err)
		}
		for _, mount := range c.storage.diskMounts() {
			if err := c.storage.flush(mount); err != nil && (!keepDeleted || !errors.Is(err, errNoDiscard)) {
				return err
			}
		}
	}
	for _, mount := range c.storage.diskMounts() {
		if err := c.kernel.freeze(c.path(mount.target)); err != nil {
			return fmt.Errorf("cannot freeze %s or make it read-only: %w", mount.target, err)
		}
	}
	if left := c.identityFiles(); len(left) > 0 {
		return fmt.Errorf("something wrote %s again while the guest was being sealed: try again", left[0])
	}
	return nil
}

func (s *storage) flush(mount mountEntry) error {
	switch err := s.kernel.flush(s.path(mount.target)); {
	case err == nil, errors.Is(err, errNoDiscard) && mount.fsType == "vfat": // it holds boot loaders, and older kernels cannot
		return nil
	case errors.Is(err, errNoDiscard):
		return fmt.Errorf("the image would hold what was deleted from %s, since %w: make `fstrim %[1]s` work in the workspace, which takes Linux 5.0, and under encryption the option discard",
			mount.target, err)
	default:
		return fmt.Errorf("cannot write out %s: %w", mount.target, err)
	}
}

func (c *cloning) identityFiles() []string {
	var files []string
	for _, pattern := range identityPatterns {
		files = append(files, c.glob(pattern)...)
	}
	for _, file := range slices.Concat(c.glob(ifcfgPatterns[0]), c.glob(ifcfgPatterns[1])) {
		if strings.Contains(c.text(file), "Created by cloud-init") {
			files = append(files, file)
		}
	}
	if info, err := os.Lstat(c.path(dbusMachineIDFile)); err == nil && info.Mode().IsRegular() {
		files = append(files, dbusMachineIDFile)
	}
	return files
}

func (c *cloning) removeIdentity() error {
	errs := []error{c.keyFiles.remove(nobody), c.keyFiles.removeOutside()}
	for _, name := range c.identityFiles() {
		errs = append(errs, shred(c.path(name)))
	}
	// systemd may have mounted this boot's id over the file on disk.
	if slices.ContainsFunc(c.mountTable(), func(entry mountEntry) bool { return entry.target == machineIDFile }) {
		errs = append(errs, c.kernel.unmount(c.path(machineIDFile)))
	}
	if c.exists(machineIDFile) {
		errs = append(errs, overwrite(c.path(machineIDFile)), os.Truncate(c.path(machineIDFile), 0))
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
func (s *storage) diskMounts() (mounts []mountEntry) {
	var devices []string
	for _, entry := range s.mountTable() {
		if entry.writable && strings.HasPrefix(entry.source, "/dev/") && !slices.Contains(devices, entry.device) {
			devices, mounts = append(devices, entry.device), append(mounts, entry)
		}
	}
	return mounts
}

// usedBytes is what the file systems on disks hold, or 0 if one of them does not tell.
func (s *storage) usedBytes() (used uint64) {
	var counted []string
	for _, entry := range s.mountTable() {
		// A loop device's file is counted where it lies, and ISOs are our own volumes.
		if !strings.HasPrefix(entry.source, "/dev/") || strings.HasPrefix(entry.source, "/dev/loop") ||
			entry.fsType == "iso9660" || slices.Contains(counted, entry.device) {
			continue
		}
		bytes, err := s.kernel.used(s.path(entry.target))
		if err != nil {
			return 0
		}
		counted, used = append(counted, entry.device), used+bytes
	}
	return used
}
