//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

const kvmDevice = "/dev/kvm"

// ensureKVM lets the login open /dev/kvm, and shows that it can by doing so as that user.
func (m *machine) ensureKVM(userName string) error {
	if !m.exists(kvmDevice) && m.runTool("modprobe", "kvm_intel") != nil {
		_ = m.runTool("modprobe", "kvm_amd") // the missing device is the better message
	}
	if !m.exists(kvmDevice) {
		return errors.New("nested is set, but the guest has no /dev/kvm: its kernel lacks kvm_intel and kvm_amd, or the host hides vmx and svm")
	}
	user, _ := m.account(userName)
	if m.openKVMAs(user) == nil {
		return nil
	}
	// Unlike joining a group, this holds for sessions that are open already.
	if err := errors.Join(os.Chown(m.path(kvmDevice), user.uid, -1), m.openKVMAs(user)); err != nil {
		return fmt.Errorf("nested is set, but %s cannot open /dev/kvm: %w", userName, err)
	}
	// udev puts the owner back when it next looks at the device, and leaves the group.
	_ = m.runTool("usermod", "-aG", "kvm", userName)
	return nil
}

func (m *machine) openKVMAs(user account) error {
	open := m.command(context.Background(), nil, "/bin/sh", "-c", `exec 3<>"$0"`, m.path(kvmDevice))
	if user.uid != os.Getuid() {
		open.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(user.uid), Gid: uint32(user.gid)}
	}
	output, err := lastLines(open)
	return withLastLine(err, output)
}
