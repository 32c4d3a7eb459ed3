//go:build e2e

package networks

import (
	"regexp"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// Each of these has another program that sets the network up.
var publishers = []string{"debian", "debian-cloud", "enterprise"}

func TestACloudImageFollowsANewMACOnDualStack(t *testing.T) {
	harness.Long(t, "each image boots three times")
	for place, image := range publishers {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			n := string(rune('1' + place))
			manifest := func(mac string) string {
				return `network: {cidr6: "fd00:95:` + n + `::/64"}
workspaces: {vm: {image: @` + image + `@, cpus: 1, memory: 768MiB, nics: [{mac: "` + mac + n + `", ip6: "fd00:95:` + n + `::21"}]}}`
			}
			p := harness.NewProject(t, "mac-"+image, manifest("52:54:00:95:00:0"))
			p.OK("up")
			p.Shell("vm", "echo kept >file; ip -6 route | grep -q ^default")
			awaitLease := func(mac string) {
				// ifupdown runs no DHCPv6 client unless it is told to.
				harness.Eventually(t, "DHCPv6 has given the reserved address to "+mac+n, func() bool {
					return image == "debian" || regexp.MustCompile("fd00:95:"+n+"::21/64 .*"+mac+n).MatchString(harness.Virsh(t, "net-dhcp-leases", "virtspace-mac-"+image))
				})
			}
			p.OK("restart")
			awaitLease("52:54:00:95:00:0")
			p.Write(manifest("52:54:00:95:00:1"))
			p.OK("plan").OK(t, "52:54:00:95:00:0"+n, "52:54:00:95:00:1"+n).Lacks(t, "replace")
			p.OK("up", "--restart")
			harness.Equal(t, "the file", p.Shell("vm", "cat file"), "kept")
			p.Converged()
			awaitLease("52:54:00:95:00:1")
		})
	}
}

func TestACloudImageStartsWarmOnIPv6Only(t *testing.T) {
	harness.Long(t, "a template's boot and a clone's, for each image")
	for _, image := range publishers {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			p := harness.NewProject(t, "six-"+image, `network: {cidr: none, cidr6: auto, dns: {records: [{name: api.test., ip: "fd00:96::5"}]}}
workspaces: {vm: {image: @`+image+`@, cpus: 1, memory: 768MiB, warm: true, agent: {ready: [{command: "getent ahostsv6 api.test"}]}}}`)
			p.OK("up").Lacks(t, "booted cold")
			harness.Equal(t, "the address of a login", strings.Fields(p.Shell("vm", "echo $SSH_CONNECTION"))[2], p.List()["vm"].IP6)
			p.Converged()
		})
	}
}
