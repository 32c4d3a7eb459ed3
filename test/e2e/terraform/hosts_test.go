//go:build e2e

package terraform

import (
	"os"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// Before 9.2, libvirt shows a running domain without its os.firmware.
func TestARunningUEFIDomainPlansNoChange(t *testing.T) {
	p := newProject(t, "uefi", "workspaces: {dev: {@small@, secure_boot: true}}")
	p.OK("export", "terraform", "infra")
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "apply", "-auto-approve").OK(t)
	harness.Equal(t, "the domain's state", harness.Virsh(t, "domstate", "uefi.dev"), "running")
	if running := harness.Virsh(t, "dumpxml", "uefi.dev"); !strings.Contains(running, "secure='yes' type='pflash'") {
		t.Errorf("it runs without Secure Boot's firmware:\n%s", running)
	}
	p.engine("tofu", "infra", "plan", "-detailed-exitcode").OK(t)
	p.backend("down", "--dir", "infra", "--yes").OK(t)
	p.gone()
}

func TestTheProviderFindsAModularDaemon(t *testing.T) {
	if !harness.OwnLab(t) {
		return
	}
	p := newProject(t, "modular", "workspaces: {dev: {@small@}}")
	// Debian has no virtqemud, which speaks the same protocol on this socket.
	const monolithic, modular = "/run/libvirt/libvirt-sock", "/run/libvirt/virtqemud-sock"
	harness.Must(t, os.Rename(monolithic, modular))
	p.backend("up", "--no-start", "--dir", "infra").OK(t)

	// An export without a daemon goes by the one before it.
	harness.Must(t, os.Rename(modular, modular+".away"))
	p.OK("export", "terraform", "infra", "--no-start").OK(t, "cannot be reached")
	harness.Must(t, os.Rename(modular+".away", modular))
	p.engine("tofu", "infra", "init").OK(t)
	p.engine("tofu", "infra", "plan", "-detailed-exitcode").OK(t)

	p.backend("down", "--dir", "infra", "--yes").OK(t)
	harness.Must(t, os.Rename(modular, monolithic))
	p.gone()
}
