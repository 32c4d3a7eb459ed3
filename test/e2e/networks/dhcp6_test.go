//go:build e2e

package networks

import (
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// ISC's client stands in for the system that a blank node has, from a namespace on the network's bridge.
func TestANewMACGetsItsAddressFromDHCPv6AtOnce(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	manifest := func(mac string) string {
		return `network: {cidr6: "fd00:97::/64"}
workspaces: {node: {blank: true, cpus: 1, memory: 128MiB, disk: 1GiB, boot: [disk], nics: [{mac: "` + mac + `", ip6: "fd00:97::21"}]}}`
	}
	p := harness.NewProject(t, "duid", manifest("52:54:00:97:00:01"))
	for round, mac := range []string{"52:54:00:97:00:01", "52:54:00:97:00:02", "52:54:00:97:00:03"} {
		if round == 2 { // as after the host's reboot
			harness.Sh(t, "virsh destroy duid.node; virsh net-destroy virtspace-duid")
		}
		p.Write(manifest(mac))
		if round == 1 {
			p.OK("up").OK(t, "mac: 52:54:00:97:00:01 -> "+mac, "pending")
			harness.Exec(t, "virsh", "net-dumpxml", "virtspace-duid").OK(t).Lacks(t, mac)
		}
		p.OK("up", "--restart", "--force", "--stop-timeout", "1s")
		leases := "/run/dhclient-" + mac + ".lease" // where AppArmor lets it write, in the lab's own /run
		harness.Sh(t, `ip netns add node; ip netns exec node sysctl -q net.ipv6.conf.default.accept_dad=0
			ip link add out type veth peer name in address "$1" netns node
			ip link set out up master "$(virsh net-info virtspace-duid | awk '/Bridge/ {print $2}')"; ip -n node link set in up
			until ip -n node -6 address show in | grep -q fe80; do sleep 0.1; done
			ip netns exec node dhclient -6 -1 -D LL -sf /bin/true -lf "$2" -pf "$2.pid" in >/dev/null 2>&1
			until [ -s "$2.pid" ]; do sleep 0.1; done
			kill "$(cat "$2.pid")"; ip link delete out; ip netns delete node`, mac, leases)
		harness.Exec(t, "cat", leases).OK(t, "iaaddr fd00:97::21 ")
	}
}
