//go:build e2e

// Package networks tests named networks, IPv6, and the changes that a running farm goes through.
package networks

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/test/harness"
)

const bootID = "cat /proc/sys/kernel/random/boot_id"

// awaitName asks a network's own dnsmasq, which rereads its files after libvirt has returned.
func awaitName(t *testing.T, gateway, name string, want ...string) {
	t.Helper()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(gateway, "53"))
	}}
	harness.Eventually(t, fmt.Sprint(name, " is ", want), func() bool {
		got, _ := resolver.LookupHost(t.Context(), name+".")
		return slices.Equal(slices.Sorted(slices.Values(got)), want)
	})
}

func TestDualStackBesideANamedNetwork(t *testing.T) {
	t.Parallel()
	manifest := func(apps, hosts string) string {
		return `
network:
  cidr: 10.92.0.0/24
  cidr6: "fd00:92::/64"
  dns: {records: [{name: "*.apps", ip: 10.92.0.6}, {name: "*.apps", ip: "` + apps + `"}]}
networks:
  storage: {mode: isolated, cidr: none, cidr6: "fd00:93::/64", mtu: 9000}
  quiet: {cidr: 10.93.0.0/24, dhcp: false}
workspaces:
  node: {@small@, nics: [{}, {network: storage}, {network: quiet}], hosts: [{name: a, ip: 10.92.0.21, ip6: "fd00:92::21"}` + hosts + `]}`
	}
	p := harness.NewProject(t, "dual", manifest("fd00:92::6", ""))
	p.OK("up")
	p.Converged()
	harness.Equal(t, "its addresses", p.List()["a"].IP+" "+p.List()["a"].IP6, "10.92.0.21 fd00:92::21")
	harness.Equal(t, "the MTUs in the guest", p.Shell("a", "cat /sys/class/net/eth?/mtu"), "1500\n9000\n1500")
	p.Shell("a", "sudo ping -c 1 -W 20 fd00:92::1; sudo ping -c 1 -W 20 -s 8000 fd00:93::1")
	awaitName(t, "fd00:92::1", "a.dual.internal", "10.92.0.21", "fd00:92::21")
	awaitName(t, "10.92.0.1", "x.apps.dual.internal", "10.92.0.6", "fd00:92::6")
	harness.Exec(t, "pgrep", "--full", "dnsmasq.*virtspace-dual.quiet").Fails(t)

	const b = `, {name: b, ip: 10.92.0.22, ip6: "fd00:92::22"}`
	first := p.Shell("a", bootID)
	p.Write(manifest("fd00:92::6", b))
	p.OK("up")
	awaitName(t, "fd00:92::1", "b.dual.internal", "10.92.0.22", "fd00:92::22")
	p.Shell("a", "sudo ping -c 1 -W 20 fd00:92::22")

	p.Write(manifest("fd00:92::7", b))
	p.OK("up", "--restart")
	awaitName(t, "10.92.0.1", "x.apps.dual.internal", "10.92.0.6", "fd00:92::7")
	harness.Equal(t, "the boot after a new wildcard", p.Shell("a", "sudo ping -c 1 -W 20 10.92.0.22 >&2; "+bootID), first)
	p.Converged()

	// This is what a restart of the network leaves if it is killed.
	var network libvirtxml.Network
	harness.Must(t, network.Unmarshal(harness.Virsh(t, "net-dumpxml", "virtspace-dual")))
	parking, err := layout.ParkingFor(&network).Marshal()
	harness.Must(t, err)
	harness.Sh(t, `cd "$1"; echo "$2" >parking.xml
		virsh net-define parking.xml; virsh net-start virtspace-dual._parked
		virsh dumpxml dual.a --xpath '//interface[1]' | sed 's/<source [^>]*>/<source network="virtspace-dual._parked"\/>/' >nic.xml
		virsh update-device dual.a nic.xml --live; virsh net-destroy virtspace-dual`, t.TempDir(), parking)
	p.OK("down", "b", "--yes")
	p.Write(manifest("fd00:92::7", ""))
	p.OK("up").OK(t, "interrupted restart")
	harness.Equal(t, "the boot after an interrupted restart", p.Shell("a", bootID), first)
	harness.Exec(t, "virsh", "net-dumpxml", "virtspace-dual").OK(t).Lacks(t, "fd00:92::22")
	p.Converged()

	p.OK("backup", "-o", "a.tar.zst")
	p.OK("down", "--yes")
	p.Gone()
	p.OK("restore", "a.tar.zst")
	p.Shell("a", "sudo ping -c 1 -W 20 fd00:93::1")
	p.Converged()
}

func TestIPv6OnlyThroughTheFilter(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	// Loopback stands in for the host's LAN, and a namespace behind the host for the internet.
	harness.Sh(t, `ip address add fd00:1::1/64 dev lo; ip address add 2001:db8:1::1/64 dev lo
		ip netns add world; ip link add out type veth peer name in netns world; ip address add 2001:db8:2::1/64 dev out nodad; ip link set out up
		ip -n world link set in up; ip -n world link set lo up; ip -n world address add 2001:db8:2::2/64 dev in nodad; ip -n world address add 2001:db8:3::1/64 dev lo
		ip route add 2001:db8:3::/64 via 2001:db8:2::2`)
	p := harness.NewProject(t, "six", `
network: {cidr: none, cidr6: "fd00:94::/64", egress: internet-only, allow: ["[fd00:1::1]:8001"]}
workspaces:
  web: {@small@, count: 2, warm: true, ports: ["8080:8000"], agent: {ready: [{tcp: 8000}], startup_script: "httpd -p 8000 -h /etc"}}`)
	for _, port := range []string{"8001", "8002"} {
		listener, err := net.Listen("tcp", ":"+port)
		harness.Must(t, err)
		defer listener.Close()
	}
	_, err := harness.Background(t, p.Command("serve")).ReadString('\n')
	harness.Must(t, err)
	p.OK("up").Lacks(t, "booted cold")
	p.Converged()
	other := p.List()["web-1"].IP
	awaitName(t, "fd00:94::1", "web-1.six.internal", other)
	harness.Exec(t, "curl", "--silent", "--fail", "--max-time", "170", "http://127.0.0.1:8080/hostname").OK(t, "web-")
	p.Shell("web-0", "sudo ping -c 1 -W 20 2001:db8:3::1; sudo ping -c 1 -W 20 "+other+"; nslookup -type=aaaa web-1.six.internal fd00:94::1")
	for target, open := range map[string]bool{"fd00:1::1 8001": true, "fd00:1::1 8002": false, "fd00:94::1 8002": false, "2001:db8:1::1 8002": false} {
		harness.Equal(t, "whether it reaches "+target, p.Run("exec", "web-0", "--", "sh", "-c", "nc -w 4 "+target+" -e true").Status == 0, open)
	}
	config := p.WriteFile("ssh_config", p.OK("ssh-config").Stdout)
	harness.Finish(t, p.Program("ssh", "-F", config, "web-1", "hostname")).OK(t, "web-1")
}
