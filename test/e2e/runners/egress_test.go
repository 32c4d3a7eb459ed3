//go:build e2e

package runners

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// The lab's own second namespace plays a private LAN, a LAN with public
// addresses, and the internet, all in ranges that are set aside for examples or private use.
const outside = `
ip netns add outside
ip link add uplink type veth peer name eth0 netns outside
ip address add 192.168.77.1/24 dev uplink
ip address add 198.51.100.1/24 dev uplink
ip link set uplink up
ip -n outside address add 192.168.77.2/24 dev eth0
ip -n outside address add 198.51.100.2/24 dev eth0
ip -n outside address add 203.0.113.7/32 dev lo
ip -n outside link set lo up
ip -n outside link set eth0 up
ip route add 203.0.113.0/24 via 192.168.77.2
`

func TestInternetOnlyKeepsGuestsOffTheHostAndTheLAN(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	harness.Exec(t, "sh", "-ec", outside).OK(t)
	service, err := net.Listen("tcp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	defer service.Close()
	go func() {
		for conn, err := service.Accept(); err == nil; conn, err = service.Accept() {
			conn.Close()
		}
	}()

	const workspaces = "workspaces: {job: {@small@, count: 2, warm: true}}"
	p := harness.NewProject(t, "fenced", "network: {egress: internet-only}\n"+workspaces)
	p.OK("up").Lacks(t, cold)
	p.Converged()
	gateway := netip.PrefixFrom(netip.MustParseAddr(p.List()["job-0"].IP), 24).Masked().Addr().Next()
	port := service.Addr().(*net.TCPAddr).Port
	reached := func() string {
		return strings.Join(strings.Fields(p.Shell("job-0", fmt.Sprintf(`
try() { name=$1; shift; "$@" </dev/null >/dev/null 2>&1 && echo "$name" || true; }
{
  try 1-internet ping -c 1 -W 5 203.0.113.7 &
  try 2-peer ping -c 1 -W 5 job-1 &
  try 3-lan ping -c 1 -W 5 192.168.77.2 &
  try 4-public-lan ping -c 1 -W 5 198.51.100.2 &
  try 5-host nc -w 5 %[1]s %[2]d &
  try 6-host-by-its-uplink nc -w 5 198.51.100.1 %[2]d &
  wait
} | sort`, gateway, port))), " ")
	}
	if got := reached(); got != "1-internet 2-peer" {
		t.Errorf("behind the filter, the guest reached: %s", got)
	}
	if rules := harness.Exec(t, "iptables", "-S").OK(t).Stdout; !strings.Contains(rules, "--sport 22") {
		t.Errorf("nothing stops a new connection from port 22:\n%s", rules)
	}

	// Without the filter all of it is reached, which shows that the filter is what stopped it.
	p.Write(workspaces)
	p.OK("up", "--restart", "job-0").OK(t, "network.egress")
	if got := reached(); got != "1-internet 2-peer 3-lan 4-public-lan 5-host 6-host-by-its-uplink" {
		t.Errorf("without the filter, the guest reached: %s", got)
	}
}
