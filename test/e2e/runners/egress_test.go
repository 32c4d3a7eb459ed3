//go:build e2e

package runners

import (
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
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
ip address add 192.0.2.9/32 dev uplink
ip link set uplink up
ip -n outside address add 192.168.77.2/24 dev eth0
ip -n outside address add 198.51.100.2/24 dev eth0
ip -n outside address add 203.0.113.7/32 dev lo
ip -n outside link set lo up
ip -n outside link set eth0 up
ip route add 203.0.113.0/24 via 192.168.77.2
`

// fencedLab sets the outside up, and returns the ports of two services on the host.
func fencedLab(t *testing.T) (ports [2]int) {
	t.Helper()
	harness.Exec(t, "sh", "-ec", outside).OK(t)
	for i := range ports {
		service, err := net.Listen("tcp", ":0")
		harness.Must(t, err)
		t.Cleanup(func() { service.Close() })
		go func() {
			for conn, err := service.Accept(); err == nil; conn, err = service.Accept() {
				conn.Close()
			}
		}()
		ports[i] = service.Addr().(*net.TCPAddr).Port
	}
	return ports
}

// attempts is a script that names what the guest reaches.
func attempts(ports [2]int) string {
	return fmt.Sprintf(`
try() { name=$1; shift; "$@" </dev/null >/dev/null 2>&1 && echo "$name" || true; }
gateway=$(ip route | awk '/^default/ { print $3 }')
{
  try 1-internet ping -c 1 -W 5 203.0.113.7 &
  try 2-peer ping -c 1 -W 5 job-1 &
  try 3-lan ping -c 1 -W 5 192.168.77.2 &
  try 4-public-lan ping -c 1 -W 5 198.51.100.2 &
  try 5-host nc -w 5 $gateway %[1]d &
  try 6-host-by-its-uplink nc -w 5 198.51.100.1 %[1]d &
  try 7-host-by-a-lone-address nc -w 5 192.0.2.9 %[1]d &
  try 8-other-service nc -w 5 198.51.100.1 %[2]d &
  wait
} | sort | xargs`, ports[0], ports[1])
}

const allReached = "3-lan 4-public-lan 5-host 6-host-by-its-uplink 7-host-by-a-lone-address 8-other-service"

// fromPort22 reports whether root in the guest reaches the host's service from the port of its SSH server.
func fromPort22(t *testing.T, p *harness.Project, name string, port int) bool {
	t.Helper()
	status := p.List()[name]
	gateway := netip.PrefixFrom(netip.MustParseAddr(status.IP), 24).Masked().Addr().Next()
	probe := harness.Write(t, filepath.Join(p.Dir, "probe", "main.go"), fmt.Sprintf(synProbe, gateway.As4(), port))
	harness.Finish(t, exec.Command("env", "CGO_ENABLED=0", "go", "build", "-o", filepath.Join(p.Dir, "syn"), probe)).OK(t)
	p.OK("cp", "syn", name+":/tmp/syn")
	return p.Shell(name, "sudo /tmp/syn") == "connected"
}

// synProbe shares port 22 with the SSH server by TCP's repair mode, which root may use.
const synProbe = `package main

import "syscall"

func main() {
	const tcpRepair = 19
	fd, _ := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, tcpRepair, 1)
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Port: 22}); err != nil {
		panic(err)
	}
	syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, tcpRepair, 0)
	syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_SYNCNT, 1)
	if syscall.Connect(fd, &syscall.SockaddrInet4{Addr: %#v, Port: %d}) == nil {
		syscall.Write(1, []byte("connected"))
	}
}
`

func TestInternetOnlyKeepsGuestsOffTheHostAndTheLAN(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	ports := fencedLab(t)
	const workspaces = "workspaces: {job: {@small@, count: 2, warm: true}}"
	p := harness.NewProject(t, "fenced", "network: {egress: internet-only}\n"+workspaces)
	track := func(value string) { harness.Sh(t, `echo "$1" >/proc/sys/net/bridge/bridge-nf-call-iptables`, value) }
	track("1")
	p.OK("up").Lacks(t, cold)
	p.Converged()
	harness.Equal(t, "what the guest reached", p.Shell("job-0", attempts(ports)), "1-internet 2-peer")
	harness.Equal(t, "whether port 22 leads to the host", fromPort22(t, p, "job-0", ports[0]), false)

	// This host no longer tracks connections on bridges, and the client is far away.
	track("0")
	harness.Equal(t, "whether port 22 leads past a filter that counts on tracking", fromPort22(t, p, "job-0", ports[0]), true)
	p.Write(fmt.Sprintf("network: {egress: internet-only, allow: [192.168.77.0/24, '198.51.100.1:%d']}\n", ports[1]) + workspaces)
	p.OK("-c", harness.RemoteURI(t), "up", "--restart", "job-0").OK(t, "network.egress")
	harness.Equal(t, "what the guest reached", p.Shell("job-0", attempts(ports)), "1-internet 2-peer 3-lan 8-other-service")
	harness.Equal(t, "whether port 22 leads to the host", fromPort22(t, p, "job-0", ports[0]), false)
	p.WriteFile("ssh_config", p.OK("ssh-config", "job-0").Stdout)
	harness.Finish(t, p.Program("ssh", "-F", "ssh_config", "job-0", "hostname")).OK(t, "job-0")

	// Without the filter all of it is reached, which shows that the filter is what stopped it.
	p.Write(workspaces)
	p.OK("up", "--restart", "job-0").OK(t, "network.egress")
	harness.Equal(t, "what the guest reached", p.Shell("job-0", attempts(ports)), "1-internet 2-peer "+allReached)
}

func TestJobsAreFilteredUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	ports := fencedLab(t)
	const workspaces = "workspaces: {builder: {@small@, warm: true}}"
	p := harness.NewProject(t, "ci", workspaces)
	reached := func() string { return strings.TrimSpace(p.OK("run", "--", "sh", "-c", attempts(ports)).Stdout) }
	harness.Equal(t, "what a job reached", reached(), "1-internet")

	job := newGitLabJob(t, p)
	p.WriteFile("response.json", fmt.Sprintf(`{"id": 7, "token": "t", "git_info": {"repo_url": "http://gitlab-ci-token:t@198.51.100.1:%d/a/b.git"}}`, ports[1]))
	p.Env = []string{fmt.Sprintf("CUSTOM_ENV_CI_SERVER_URL=http://198.51.100.1:%d", ports[0])} // a job can set this
	job.stage("", "prepare").OK(t)
	harness.Equal(t, "what a GitLab job reached", strings.TrimSpace(job.run(attempts(ports)).OK(t).Stdout), "1-internet 8-other-service")
	job.stage("", "cleanup").OK(t)

	p.Write("network: {bridge: br0}\n" + workspaces)
	p.Run("run", "--", "true").Exits(t, 255, "cannot be kept off the host", "egress: all")
	p.Write("network: {egress: all}\n" + workspaces)
	harness.Equal(t, "what an unfiltered job reached", reached(), "1-internet "+allReached)
	requireNoJobs(t)
}
