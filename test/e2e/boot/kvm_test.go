//go:build e2e

package boot

import (
	"os"
	"regexp"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestGuestsRunWithKVMAndTheHostsCPU(t *testing.T) {
	t.Parallel()
	_, noDevice := os.Stat("/dev/kvm")
	if os.Getenv("VIRTSPACE_TEST_KVM") == "" && (noDevice != nil || !regexp.MustCompile(`\b(vmx|svm)\b`).MatchString(harness.Read(t, "/proc/cpuinfo"))) {
		t.Skip("NOT TESTED WITH KVM: this machine has none")
	}
	p := harness.NewProject(t, "kvm", "workspaces: {dev: {@small@}}")
	p.OK("up").Lacks(t, "emulation")
	harness.Exec(t, "virsh", "dumpxml", "kvm.dev").OK(t, "<domain type='kvm'", "<cpu mode='host-passthrough'")
	const model = "grep -m1 'model name' /proc/cpuinfo"
	harness.Equal(t, "the guest's CPU", p.Shell("dev", model), harness.Sh(t, model))
}
