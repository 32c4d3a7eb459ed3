//go:build e2e

package discovery

import (
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestAWorkerHasTheIPv6AddressOfItsRow(t *testing.T) {
	harness.Long(t, "two more boots of the live guest")
	t.Parallel()
	for name, stack := range map[string]struct{ cidr, prefix string }{"dual": {"10.98.0.0/24", "fd00:98::"}, "only": {"none", "fd00:99::"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.NewProject(t, "six-"+name, `
network: {cidr: `+stack.cidr+`, cidr6: "`+stack.prefix+`/64"}
workspaces: {worker: {discovery_iso: @live@, cpus: 1, memory: 512MiB, hosts: ./workers.csv}}`)
			address := stack.prefix + "20"
			p.WriteFile("workers.csv", "Name,IPv6\r\nworker0,"+address+"\r\n")
			p.OK("up").OK(t, "worker0: discovered")
			harness.Equal(t, "its address", p.List()["worker0"].IP6, address)
			harness.Equal(t, "whether the guest has it", strings.Contains(p.Shell("worker0", "busybox ip -6 address"), " "+address+"/"), true)
			p.Shell("worker0", "sudo busybox ping -c 1 -W 20 "+stack.prefix+"1")
			p.Converged()
		})
	}
}
