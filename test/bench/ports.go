package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

func init() { register("ports", ports) }

const (
	ourPort, haproxyPort = "127.0.0.1:7000", "127.0.0.1:7001"
	portsManifest        = `workspaces: {web: {image: %q, count: 3, cpus: 1, memory: 256MiB, disk: 256MiB, ports: ["7000:7000"],
  agent: {startup_script: "[ ! -x /home/dev/backend ] || setsid /home/dev/backend >/dev/null 2>&1 &"}}}`
)

// ports compares `serve` with haproxy, each in front of the same three guests.
func ports(b *bench) error {
	image, err := guest("tiny")
	if err != nil {
		return err
	}
	p, err := b.project("ports", fmt.Sprintf(portsManifest, image))
	if err != nil {
		return err
	}
	if output, err := exec.Command("go", "build", "-o", p.dir, filepath.Join(harness.Root(), "test", "backend")).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	serve := p.command("serve")
	link, err := serve.StdoutPipe()
	if err != nil {
		return err
	}
	if err := serve.Start(); err != nil {
		return err
	}
	if _, err := bufio.NewReader(link).ReadString('\n'); err != nil {
		return err
	}
	if _, err := p.timed("virtspace up; for n in 0 1 2; do virtspace cp backend web-$n:; done; virtspace restart; sleep 5")(); err != nil {
		return err
	}
	if err := startHAProxy(p); err != nil {
		return err
	}
	for _, load := range []struct {
		what                  string
		clients, each, length int
	}{{"three downloads of 100 MB at once", 3, 1, 100e6}, {"2,000 connections, eight at a time", 8, 250, 1}} {
		run := func(address string) func() (time.Duration, error) {
			return func() (time.Duration, error) { return fetchMany(address, load.clients, load.each, load.length) }
		}
		samples, err := b.inTurn(run(ourPort), run(haproxyPort))
		if err != nil {
			return err
		}
		ours := b.median(load.what, samples[0])
		b.atLeast("its speed / haproxy's", b.median("the same through haproxy", samples[1])/ours, 0.8)
	}
	if err := b.idleConnections(serve.Process.Pid); err != nil {
		return err
	}
	return b.restartUnderLoad(p)
}

func startHAProxy(p project) error {
	listed, err := p.command("ls", "-o", "json").Output()
	var statuses []workspace.Status
	if err == nil {
		err = json.Unmarshal(listed, &statuses)
	}
	if err != nil {
		return err
	}
	config := "listen web\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n balance roundrobin\n bind " + haproxyPort + "\n"
	for _, status := range statuses {
		config += fmt.Sprintf(" server %s %s:7000 check\n", status.Name, status.IP)
	}
	if err := os.WriteFile(filepath.Join(p.dir, "haproxy.cfg"), []byte(config), 0o644); err != nil {
		return err
	}
	_, err = p.timed("haproxy -D -n 1000 -f haproxy.cfg")()
	return err
}

func fetch(address string, length int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return fetchOn(conn, length)
}

func fetchOn(conn net.Conn, length int) error {
	_ = conn.SetDeadline(time.Now().Add(time.Minute)) // the read fails on one that is closed
	fmt.Fprintln(conn, length)
	n, err := io.Copy(io.Discard, conn)
	if err == nil && n != int64(length) {
		err = fmt.Errorf("%s gave %d of %d bytes", conn.RemoteAddr(), n, length)
	}
	return err
}

func fetchMany(address string, clients, each, length int) (time.Duration, error) {
	var group errgroup.Group
	began := time.Now()
	for range clients {
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = fetch(address, length)
			}
			return err
		})
	}
	err := group.Wait()
	return time.Since(began), err
}

// idleConnections uses each afterwards, which shows that all were held.
func (b *bench) idleConnections(process int) error {
	conns := make([]net.Conn, 5000)
	for i := range conns {
		var err error
		if conns[i], err = net.Dial("tcp", ourPort); err != nil {
			return err
		}
		defer conns[i].Close()
		time.Sleep(2 * time.Millisecond) // an emulated guest accepts no faster
	}
	time.Sleep(5 * time.Second)
	peak, err := peakMB(process)
	if err != nil {
		return err
	}
	for _, conn := range conns {
		if err := fetchOn(conn, 1); err != nil {
			return err
		}
	}
	b.atMost("MB resident, with 5,000 idle connections", peak, 150)
	return nil
}

func (b *bench) restartUnderLoad(p project) error {
	var made, failed atomic.Int64
	var over atomic.Bool
	var clients errgroup.Group
	for range 4 {
		clients.Go(func() error {
			for ; !over.Load(); time.Sleep(10 * time.Millisecond) {
				if made.Add(1); fetch(ourPort, 1) != nil {
					failed.Add(1)
				}
			}
			return nil
		})
	}
	_, err := p.timed("virtspace restart web-1; sleep 5")()
	over.Store(true)
	_ = clients.Wait() // none fails
	b.atMost(fmt.Sprintf("failed, of %d connections during a restart", made.Load()), float64(failed.Load()), 0)
	return err
}
