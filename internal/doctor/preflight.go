package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/spec"
)

// Target is a layout, with the host that it is meant for.
type Target struct {
	*connection.Conn
	*plan.Scope
	Found  plan.Findings
	Layout *layout.Layout
}

// Check refuses, before anything is made, what the host cannot run.
func (t Target) Check(ctx context.Context) error {
	if len(t.Layout.Networks) > 0 && t.Host.Session() {
		return errors.New("a session daemon cannot make networks\nfix: use qemu:///system, or put `network: {bridge: virbr0}` in the manifest and " + bridgeHelperFix("virbr0"))
	}
	t.warnOfBridgeHelper(ctx)
	if err := t.checkTFTP(); err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, domain := range t.Survey.Domains {
		taken[domain.Config.Name] = true
	}
	for _, m := range t.Existing {
		delete(taken, m.Domain.Config.Name)
	}
	var problems []error
	type shape struct {
		group string
		cpus  uint
	}
	checked := map[shape]bool{}
	for _, m := range t.Layout.Machines {
		if m.Unchangeable {
			continue
		}
		if taken[m.Domain.Name] {
			problems = append(problems, fmt.Errorf("domain %s exists and is not virtspace's, so it is left alone: rename the workspace or the project", m.Domain.Name))
		}
		if alike := (shape{m.Spec.Name, m.Spec.CPUs}); !checked[alike] {
			checked[alike] = true
			_, makes := t.Members(m.Spec)
			err := t.checkMachine(ctx, m)
			if err == nil && makes && m.Arrival == nil && !m.Spec.Blank { // a machine that exists is no longer what its image was
				err = t.checkImage(ctx, m)
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("workspace %s: %w", m.Spec.Name, err))
			}
		}
	}
	return errors.Join(append(problems, t.checkPorts(ctx))...)
}

// checkTFTP comes before dnsmasq would refuse to start, which would leave the guests without a network.
func (t Target) checkTFTP() error {
	for _, network := range t.Manifest.AllNetworks() {
		if root := network.Boot.TFTPRoot; root != "" && t.Host.Local() {
			if info, err := os.Stat(root); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
				return fmt.Errorf("%s.boot.tftp_root: %s is not a folder on the host: make it, or correct the path", network.Key(), root)
			}
		}
	}
	return nil
}

func bridgeHelperFix(bridge string) string {
	return "`allow " + bridge + "` in /etc/qemu/bridge.conf (qemu-bridge-helper must be setuid)"
}

// warnOfBridgeHelper goes by whether the helper has a list at all, since only root may be able to read it.
func (t Target) warnOfBridgeHelper(ctx context.Context) {
	if !t.Host.Session() || !t.Host.Local() {
		return
	}
	for _, list := range []string{"/etc/qemu/bridge.conf", "/etc/qemu-kvm/bridge.conf"} {
		if _, err := os.Stat(list); !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
	for _, m := range t.Layout.Machines {
		if at := slices.IndexFunc(m.Record.NICs, func(nic layout.NIC) bool { return nic.Bridge != "" }); at >= 0 {
			progress.Warn(ctx, "", "a session daemon's guests cannot start on a bridge until you put "+bridgeHelperFix(m.Record.NICs[at].Bridge))
			return
		}
	}
}

var emulatorPackages = map[spec.Arch]string{spec.AMD64: "qemu-system-x86", spec.ARM64: "qemu-system-arm"}

func (t Target) checkMachine(ctx context.Context, m *layout.Machine) error {
	built := m.Record.Build
	arch, machineType := layout.Platform(built.Arch)
	wish := "accel: kvm"
	if m.Spec.Nested {
		wish = "nested: true"
	}
	switch kvm := m.Domain.Type == layout.TypeKVM; {
	case !slices.Contains(t.Found.Caps.Emulators, arch):
		return fmt.Errorf("the host has no QEMU for %s: install it (Debian, Ubuntu: %s)", built.Arch, emulatorPackages[built.Arch])
	case kvm && built.Arch != t.Found.HostArch():
		return fmt.Errorf("`%s` needs KVM, which cannot run %s guests on this %s host: remove it to use emulation", wish, built.Arch, t.Found.HostArch())
	case kvm && t.Found.Caps.NoKVM != "":
		return fmt.Errorf("`%s` needs KVM, which the host lacks: %s\nfix: mend that, or remove `%[1]s` to use emulation", wish, t.Found.Caps.NoKVM)
	case len(m.Spec.PCI) > 0 && !t.Found.Caps.IOMMU:
		return errors.New("PCI passthrough needs an IOMMU, and the host has none: turn on VT-d or AMD-Vi, and boot it with intel_iommu=on")
	}
	if err := t.checkReadOnlyMounts(ctx, m); err != nil {
		return err
	}
	for _, mount := range m.Spec.Mounts {
		// libvirt escapes it in a way that virtiofsd does not read.
		if strings.Contains(mount.Source, ",") {
			return fmt.Errorf("mounts: virtiofsd cannot take the comma in %s: name a symbolic link to that folder", mount.Source)
		}
	}
	if err := t.checkLocalPaths(m); err != nil {
		return err
	}
	if err := t.checkNVMe(ctx, m); err != nil {
		return err
	}
	if built.Firmware != spec.UEFI && !m.Spec.TPM && !m.Spec.Nested && m.Spec.CPUs <= 255 {
		return nil
	}
	support, err := t.Host.Node.MachineSupport(ctx, arch, machineType, m.Domain.Type)
	if err != nil {
		return err
	}
	return checkSupport(m, support)
}

func (t Target) checkReadOnlyMounts(ctx context.Context, m *layout.Machine) error {
	at := slices.IndexFunc(m.Spec.Mounts, func(mount spec.Mount) bool { return mount.ReadOnly })
	if at < 0 {
		return nil
	}
	if enforces, err := t.Host.Node.EnforcesReadOnlyShares(ctx); err != nil || enforces {
		return err
	}
	return fmt.Errorf("mounts: this host cannot keep the guest's root from writing to %s, since `read_only` takes libvirt 11.0 and virtiofsd 1.13 or later\n"+
		"fix: upgrade those; or remove `read_only`, and share a read-only bind mount of the folder (`mount --bind -o ro`)", m.Spec.Mounts[at].Source)
}

func (t Target) checkNVMe(ctx context.Context, m *layout.Machine) error {
	if !slices.ContainsFunc(m.Domain.Devices.Disks, func(d libvirtxml.DomainDisk) bool { return d.Target != nil && d.Target.Bus == string(spec.BusNVMe) }) {
		return nil
	}
	if has, err := t.Host.Node.HasNVMeDisks(ctx); err != nil || has {
		return err
	}
	return errors.New("`bus: nvme` takes libvirt 11.5 or later: upgrade it, or write `bus: scsi`, or leave the disk on virtio")
}

const nestingFix = "load kvm_intel or kvm_amd with nested=1"

func checkSupport(m *layout.Machine, support libvirt.MachineSupport) error {
	switch built := m.Record.Build; {
	case built.Firmware == spec.UEFI && !support.UEFI:
		return errors.New("the host has no UEFI firmware for this architecture: install it (Debian, Ubuntu: ovmf, qemu-efi-aarch64; Fedora: edk2-ovmf)")
	case built.SecureBoot && !support.SecureBoot:
		return errors.New("the host has no firmware with Secure Boot for this architecture: install ovmf, or remove secure_boot")
	case m.Spec.TPM && !support.TPM:
		return errors.New("the host cannot emulate a TPM: install swtpm and swtpm-tools")
	case m.Spec.Nested && !support.Nested:
		return errors.New("`nested: true` needs nested virtualization, which the host has turned off: " + nestingFix)
	case support.MaxCPUs > 0 && m.Spec.CPUs > support.MaxCPUs:
		return fmt.Errorf("cpus is %d, and the host allows %d at most", m.Spec.CPUs, support.MaxCPUs)
	}
	return nil
}

// checkLocalPaths looks at what libvirt cannot be asked about, where the host is this machine.
func (t Target) checkLocalPaths(m *layout.Machine) error {
	if !t.Host.Local() {
		return nil
	}
	for _, mount := range m.Spec.Mounts {
		if info, err := os.Stat(mount.Source); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
			return fmt.Errorf("mounts: %s is not a folder on the host: make it, or correct the path", mount.Source)
		}
	}
	for _, nic := range m.Record.NICs {
		if nic.Bridge == "" {
			continue
		}
		if _, err := os.Stat(filepath.Join("/sys/class/net", nic.Bridge, "bridge")); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the host has no bridge %q: see `ip link show type bridge`", nic.Bridge)
		}
	}
	return nil
}

// WarnOfEmulation speaks only if a machine is to be made, and emulation is not what the manifest asked for.
func (t Target) WarnOfEmulation(ctx context.Context) {
	if noKVM := t.Found.Caps.NoKVM; noKVM != "" && slices.ContainsFunc(t.Layout.Machines, func(m *layout.Machine) bool {
		return t.Makes(m.Record.Name) && m.Spec.Accel == spec.AccelAuto && m.Record.Build.Arch == t.Found.HostArch()
	}) {
		progress.Warn(ctx, "", "the host has no working KVM, so guests run under emulation, many times slower: "+noKVM)
	}
}
