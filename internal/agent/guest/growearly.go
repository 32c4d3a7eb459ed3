//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	// userCloudConfig is all of the user-data's cloud-config, merged before any vendor-data is read.
	userCloudConfig = "/var/lib/cloud/instance/cloud-config.txt"
	// runtimeCloudConfig holds for this boot, and is read again after the boothooks.
	runtimeCloudConfig = cloudInitRunDir + "/cloud.cfg"
	nothingToGrow      = "\ngrowpart: {devices: []}\n"
)

// GrowEarly does from a boothook what cloud-init's growpart is about to do with
// dozens of processes. If it fails, that module still does it.
func GrowEarly() error {
	relaxTimers()
	m := &machine{root: "/"}
	if err := m.requireWorkspace(); err != nil {
		return err
	}
	return m.growEarly()
}

func (m *machine) growEarly() error {
	root, ok := m.rootDisk()
	if !ok || !m.cloudInitGrowsRoot() {
		return nil
	}
	if root.unusedBytes > growSlack {
		if m.findTool("sfdisk") == "" || m.findTool("partx") == "" {
			return nil
		}
		if err := m.fillDisk(root); err != nil {
			return err
		}
		if root, _ = m.rootDisk(); root.unusedBytes > growSlack {
			return nil
		}
	}
	file, err := os.OpenFile(m.path(runtimeCloudConfig), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(nothingToGrow)
	return errors.Join(err, file.Close())
}

// rootDisk finds a disk whose last partition is the root file system.
func (m *machine) rootDisk() (disk, bool) {
	disks := m.disks()
	i := slices.IndexFunc(disks, func(d disk) bool { return d.partition != "" && d.mount != nil && d.mount.target == "/" })
	if i < 0 {
		return disk{}, false
	}
	return disks[i], true
}

// cloudInitGrowsRoot is true only if the module will run with its defaults, and
// nothing that runs before it can have other plans for the free space.
func (m *machine) cloudInitGrowsRoot() bool {
	if !m.exists(userCloudConfig) || m.exists("/etc/growroot-disabled") {
		return false
	}
	system := m.text(runtimeCloudConfig)
	for _, name := range append(m.glob("/etc/cloud/cloud.cfg.d/*.cfg"), "/etc/cloud/cloud.cfg") {
		system += "\n" + m.text(name)
	}
	mentions := func(text string, words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
	}
	return mentions(system, "- growpart") && !mentions(system, "growpart:", "bootcmd:") &&
		!mentions(m.text(userCloudConfig)+m.text("/proc/cmdline"), "growpart", "growroot", "bootcmd", "cloud_init_modules")
}

// fillDisk moves the end of the last partition, and nothing else, as growpart does with the same tools.
func (m *machine) fillDisk(d disk) error {
	device := m.path("/dev/" + d.name)
	resize := m.command(context.Background(), nil, m.findTool("sfdisk"), "--quiet", "--no-reread", "--no-tell-kernel", "-N", d.partition, device)
	resize.Stdin = strings.NewReader(", +\n")
	if output, err := lastLines(resize); err != nil {
		return fmt.Errorf("sfdisk: %w", withLastLine(err, output))
	}
	return m.runTool("partx", "--update", "--nr", d.partition, device)
}
