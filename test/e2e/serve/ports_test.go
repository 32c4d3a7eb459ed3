//go:build e2e

package serve

import (
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virtspace/virtspace/test/harness"
)

func TestThreeServersOnOnePort(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	const url, all = "http://127.0.0.1:8080", "web-0 web-1 web-2"
	manifest := func(ports string) string {
		return "workspaces: {web: {@small@, count: 3, ports: [" + ports + "], " + webServer + "}}"
	}
	awaitAll := func(url string) {
		t.Helper()
		harness.Eventually(t, "all three answer", func() bool { return answerers(t, url) == all })
	}
	p := harness.NewProject(t, "shop", manifest(`"8080:8000"`))
	p.OK("plan").OK(t, "ports 127.0.0.1:8080:8000")
	p.OK("up", "--no-start").OK(t, "the ports stay closed", "systemctl enable --now virtspace").Lacks(t, "is open")
	p.OK("ls").OK(t, "127.0.0.1:8080:8000 (closed)")

	serve := start(t, p, "serve")
	p.Run("serve", "--listen", "127.0.0.1:0").Fails(t, "another `virtspace serve` runs")
	p.OK("up").OK(t, "port 127.0.0.1:8080 is open, for web")
	awaitAll(url)
	p.Converged()
	p.OK("info", "web-0").OK(t, "127.0.0.1:8080:8000").Lacks(t, "closed")
	p.OK("info", "web-0", "-o", "json").OK(t, `"listen": "127.0.0.1:8080"`, `"guest_port": 8000`, `"open": true`)
	curl(t, "http://"+gatewayOf(p, "web-0")+":8080").Fails(t)
	awaitMetric(t, `time_to_ready_seconds_count{project="shop"} 3`)
	awaitMetric(t, `port_ready_backends{listen="127.0.0.1:8080",project="shop",protocol="tcp"} 3`)
	curl(t, "http://127.0.0.1:7717/metrics").OK(t, `virtspace_workspace_state{project="shop",state="running",workspace="web-2"} 1`, `virtspace_pool_available_bytes{pool="virtspace"}`, "virtspace_jobs_waiting 0")

	whileAnswering(t, url, "a guest restarts", func() { p.OK("restart", "web-1") })
	awaitAll(url)
	whileAnswering(t, url, "libvirtd restarts", func() {
		harness.Daemon(t, "stop")
		awaitMetric(t, "libvirt_up 0")
		harness.Daemon(t, "start")
		awaitMetric(t, "libvirt_up 1")
	})
	harness.Virsh(t, "destroy", "shop.web-2")
	harness.Equal(t, "who answers after a power cut", answerers(t, url), "web-0 web-1")
	awaitMetric(t, `workspace_state{project="shop",state="stopped",workspace="web-2"} 1`)
	p.OK("start")

	serve.kill(t)
	p.OK("ls").OK(t, "(closed)")
	serve = start(t, p, "serve")
	harness.Eventually(t, "the port is open again", func() bool { return p.List()["web-0"].Ports[0].Open })
	awaitAll(url)

	p.Write(manifest(`"0.0.0.0:8080:8000", "8081:8000"`))
	p.OK("up").OK(t, "ports: 127.0.0.1:8080:8000 -> 0.0.0.0:8080:8000, 127.0.0.1:8081:8000  [live]").Lacks(t, "booting")
	awaitAll("http://" + gatewayOf(p, "web-0") + ":8080")
	p.OK("down", "--yes")
	harness.Eventually(t, "the port is closed", func() bool { return curl(t, "http://127.0.0.1:8081").Status == 7 })
	serve.stop(t)
}

func gatewayOf(p *harness.Project, name string) string {
	address := p.List()[name].IP
	return address[:strings.LastIndex(address, ".")] + ".1"
}

func whileAnswering(t *testing.T, url, what string, disturb func()) {
	t.Helper()
	var over atomic.Bool
	var asking sync.WaitGroup
	defer asking.Wait()
	defer over.Store(true)
	asking.Go(func() {
		for ; !over.Load(); time.Sleep(50 * time.Millisecond) {
			if result := curl(t, url); result.Status != 0 || !strings.HasPrefix(result.Stdout, "web-") {
				t.Errorf("while %s:\n%s", what, result)
				return
			}
		}
	})
	disturb()
}

func TestAPortThatIsTakenIsRefusedWithItsHolder(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	harness.NewProject(t, "first", `workspaces: {web: {@small@, ports: ["8080:80"]}}`).OK("up", "--no-start")
	listener, err := net.Listen("tcp", ":8081")
	harness.Must(t, err)
	defer listener.Close()
	datagrams, err := net.ListenPacket("udp", "127.0.0.1:8082")
	harness.Must(t, err)
	defer datagrams.Close()
	p := harness.NewProject(t, "second", `workspaces: {web: {@small@, ports: ["0.0.0.0:8080:80", "8081:80", "8082:80", "8082:80/udp", "192.0.2.9:8083:80"]}}`)
	p.Run("up").Fails(t,
		"port 0.0.0.0:8080 is taken by workspace web of project first", `port 127.0.0.1:8081 is taken by "serve.test", process`,
		"port 127.0.0.1:8082/udp is taken by", "port 192.0.2.9:8083 is on no address of the host",
	).Lacks(t, "8082 is taken")
	p.Run("-c", harness.RemoteURI(t), "up").Fails(t, "port 127.0.0.1:8081 is taken by a program of the user with id 0")
	p.Run("-c", harness.RemoteURI(t), "serve").Fails(t, "runs only there", "virtspace ui")
	p.Gone()

	start(t, p, "serve")
	p.Write(`workspaces: {web: {@small@, ports: ["8084:80"]}}`)
	p.OK("-c", harness.RemoteURI(t), "up", "--no-start").OK(t, "port 127.0.0.1:8084 is open")
}

func TestUDPAndTheGatewayWorkThroughTheFilter(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	const workspaces = "network: {egress: internet-only}\nworkspaces: {a: {@small@, " + webServer + "}, b: {@small@, " + webServer + "}}\n"
	p := harness.NewProject(t, "farm", workspaces)
	harness.Exec(t, "go", "build", "-o", p.Dir, filepath.Join(harness.Root(), "test", "backend")).OK(t)
	serve := start(t, p, "serve", "--metrics-listen", "0.0.0.0:9100")
	p.OK("up")
	p.Write(workspaces + `ports: [{port: "gateway:6443:8000", to: [a, b]}, {port: "5353:7000/udp", to: b}]`)
	p.OK("up").OK(t, ":6443 is open, for a, b").Lacks(t, "restart")
	p.Converged()

	gateway := gatewayOf(p, "a")
	harness.Eventually(t, "a guest reaches both through the gateway", func() bool {
		return p.Shell("a", "for n in 1 2 3 4; do wget -qO- http://"+gateway+":6443; done | sort -u") == "a\nb"
	})
	curl(t, "http://"+gateway+":9100/metrics").OK(t, "virtspace_port_open")
	p.Run("exec", "a", "--", "timeout", "3", "nc", gateway, "9100", "-e", "true").Fails(t)

	p.OK("cp", "backend", "b:")
	p.Shell("b", "setsid ./backend >/dev/null 2>&1 &")
	conn, err := net.Dial("udp", "127.0.0.1:5353")
	harness.Must(t, err)
	defer conn.Close()
	harness.Eventually(t, "a datagram is answered", func() bool {
		answer := make([]byte, 100)
		harness.Must(t, conn.SetDeadline(time.Now().Add(time.Second)))
		_, _ = conn.Write([]byte("who"))
		n, _ := conn.Read(answer)
		return string(answer[:n]) == "b"
	})
	serve.stop(t)
}
