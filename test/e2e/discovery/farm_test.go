//go:build e2e

package discovery

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

const (
	farm = `
network:
  cidr: 10.81.0.0/24
  domain: ocp.example
  dns: {records: [{name: api, ip: 10.81.0.5}, {name: "*.apps", ip: 10.81.0.6}]}
workspaces:
  worker: {discovery_iso: @live@, cpus: 1, memory: 512MiB, hosts: ./workers.csv}
`
	// As a spreadsheet saves it.
	heading = "\ufeffWorkers of rack 1;;\r\n;;\r\nMAC Address;Host Name;IP\r\n"
	row0    = "52-54-00-AA-00-20;Worker0;10.81.0.20\r\n"
	row1    = "52-54-00-AA-00-21;Worker1;10.81.0.21\r\n;;\r\n"
	row2    = "52-54-00-AA-00-22;Worker2;10.81.0.22\r\n"
)

func TestAFarmIsDiscoveredAndOneWorkerInstalled(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "farm", farm)
	p.WriteFile("workers.csv", heading+row0+row1+row2)
	original := digest(t, harness.Guest(t, "live"))
	p.OK("up").OK(t, "worker0: discovered", "worker1: discovered", "worker2: discovered").Lacks(t, "warning: worker")
	harness.Equal(t, "the input ISO", digest(t, harness.Guest(t, "live")), original)
	p.Converged()
	checkDiscovered(t, p)
	checkDomains(t)
	harness.Equal(t, "names in the guest", p.Shell("worker0", `for name in api.ocp.example console.apps.ocp.example worker2.ocp.example; do
		nslookup -type=a $name | sed -n 's/^Address: \([0-9.]*\)$/\1/p'; done`), "10.81.0.5\n10.81.0.6\n10.81.0.22")

	// The middle row goes, and the others keep running as they are.
	others := func() string { return harness.Virsh(t, "dumpxml farm.worker0; dumpxml farm.worker2") }
	before := others()
	p.WriteFile("workers.csv", heading+row0+row2)
	p.OK("up", "--yes", "--stop-timeout", "1s")
	harness.Equal(t, "the other workers", others(), before)
	if left := strings.Join(p.Objects(), " ") + harness.Virsh(t, "net-dumpxml", "virtspace-farm"); strings.Contains(left, "worker1") {
		t.Errorf("worker1 is still in %s", left)
	}

	touchedISO(t, p)
	install(t, p)
	nextCluster(t, p)
	p.OK("down", "--yes", "--stop-timeout", "1s")
	p.Gone()
}

// touchedISO is no new one, so it restarts nothing, and a new MAC waits.
func touchedISO(t *testing.T, p *harness.Project) {
	t.Helper()
	harness.Sh(t, `cp "$1" "$2/same.iso"`, harness.Guest(t, "live"), p.Dir)
	p.Write(strings.Replace(farm, "@live@", "./same.iso", 1))
	p.WriteFile("workers.csv", heading+row0+strings.Replace(row2, "00-22", "00-77", 1))
	p.OK("plan").OK(t, "52:54:00:aa:00:77", "pending until `up --restart`")
	p.Write(farm)
	p.WriteFile("workers.csv", heading+row0+row2)
}

// nextCluster brings a new ISO, a new MAC and a larger machine. worker0 is installed, and worker2 is not.
func nextCluster(t *testing.T, p *harness.Project) {
	t.Helper()
	installed, old := harness.Virsh(t, "dumpxml", "farm.worker0"), cdromOf(t, "farm.worker2").Source.File.File
	p.Write(strings.Replace(farm, "@live@", "./next.iso", 1))
	p.WriteFile("workers.csv", "Name,IP,MAC,RAM (MB),Role\nworker0,10.81.0.20,52:54:00:aa:00:20,,\nworker2,10.81.0.22,52:54:00:aa:00:99,576,Control Plane\n")
	p.OK("plan").OK(t, "next.iso", "52:54:00:aa:00:22", "52:54:00:aa:00:99").Lacks(t, "replace", "worker0")
	p.OK("up").OK(t, "worker0: installed", "worker2: discovered")
	harness.Equal(t, "the installed worker", harness.Virsh(t, "dumpxml", "farm.worker0"), installed)
	harness.Equal(t, "whether the other is still on the old ISO", cdromOf(t, "farm.worker2").Source.File.File == old, false)
	now := p.List()["worker2"]
	harness.Equal(t, "the other", fmt.Sprint(now.MAC, " ", now.Role, " ", now.MemoryBytes>>20), "52:54:00:aa:00:99 control-plane 576")
	p.Converged()
}

func checkDiscovered(t *testing.T, p *harness.Project) {
	t.Helper()
	statuses := p.List()
	for _, n := range []string{"0", "1", "2"} {
		name, mac, ip := "worker"+n, "52:54:00:aa:00:2"+n, "10.81.0.2"+n
		s := statuses[name]
		if s.Hardware == nil || len(s.Hardware.Disks) != 1 || len(s.Interfaces) != 1 {
			t.Fatalf("%s: %+v", name, s)
		}
		disk, nic := s.Hardware.Disks[0], s.Interfaces[0]
		harness.Equal(t, "what "+name+" reports", strings.Join(append([]string{s.Stage, s.Hostname, disk.Serial, nic.MAC}, nic.Addresses...), " "),
			"discovered "+name+" vs-root "+mac+" "+ip+"/24")
		if !s.Ready || !s.Autostart || s.Hardware.CPUs != 1 || s.Hardware.MemoryBytes < 400<<20 || disk.SizeBytes/1e9 != 150 {
			t.Errorf("%s: %+v with %+v", name, s, *s.Hardware)
		}
		harness.Equal(t, "the ISO's own config on "+name, p.Shell(name, "id -un; cat /etc/discovery-marker; ls /run/discovery-agent-ran"),
			"core\ndiscovery\n/run/discovery-agent-ran")
	}
}

func checkDomains(t *testing.T) {
	t.Helper()
	first, last := domainOf(t, "farm.worker0").Devices, domainOf(t, "farm.worker2").Devices
	cdrom := cdromOf(t, "farm.worker0")
	harness.Equal(t, "the blank base", first.Disks[0].BackingStore.Source.File.File, last.Disks[0].BackingStore.Source.File.File)
	harness.Equal(t, "the ISO", cdrom.Source.File.File, cdromOf(t, "farm.worker2").Source.File.File)
	harness.Equal(t, "the boot order", [2]uint{first.Disks[0].Boot.Order, cdrom.Boot.Order}, [2]uint{1, 2})
	harness.Equal(t, "displays", len(first.Graphics), 1)
}

func install(t *testing.T, p *harness.Project) {
	t.Helper()
	p.Run("wait", "worker0", "--for", "installed", "--timeout", "10s").Exits(t, 1, "stage discovered", "the install has not been started")
	id := harness.Virsh(t, "domuuid", "farm.worker0")
	p.Shell("worker0", "sudo install-to-disk /dev/vda")

	// In the midst of its install it keeps the old ISO, which is no change afterwards.
	harness.Sh(t, `{ cat "$1"; head -c 2048 /dev/zero; } >"$2/next.iso"`, harness.Guest(t, "live"), p.Dir)
	p.Write(strings.Replace(farm, "@live@", "./next.iso", 1))
	p.OK("up", "worker0").OK(t, "next.iso", "pending until `up --restart`")
	p.Write(farm)

	p.Shell("worker0", "sudo systemd-run --on-active=1 reboot")
	p.OK("wait", "worker0", "--for", "installed").OK(t, "worker0: installed")

	statuses := p.List()
	if s := statuses["worker0"]; s.Stage != "installed" || !s.Ready || s.Failure != nil || statuses["worker2"].Stage != "discovered" {
		t.Errorf("after the install: %+v", statuses)
	}
	p.Converged()
	p.OK("up").OK(t, "worker0: installed", "worker2: discovered")
	harness.Equal(t, "the installed domain", harness.Virsh(t, "domuuid", "farm.worker0"), id)

	p.Run("ssh", "worker0", "--", "true").Fails(t, "as it does when a node is installed", "ssh --repin worker0")
	p.OK("ssh", "--repin", "worker0", "--", "true")
	harness.Equal(t, "the root file system", p.Shell("worker0", `awk '$2 == "/" { type = $3 } END { print type }' /proc/mounts`), "ext4")
}

// waitOnline is as NetworkManager's unit: it runs only if something asks for the network.
const waitOnline = `[Unit]
Before=network-online.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c "sleep 2; : >/run/online"
[Install]
WantedBy=network-online.target
`

// The live ISO stands in for a CoreOS disk image: it reads fw_cfg with the real Ignition.
func TestIgnitionReachesTheGuestThroughFwCfg(t *testing.T) {
	harness.Long(t, "another boot of the live guest")
	t.Parallel()
	p := harness.NewProject(t, "ignited", "workspaces: {node: {image: ./blank.qcow2, ignition: ./config.ign}}")
	harness.Exec(t, "qemu-img", "create", "-f", "qcow2", filepath.Join(p.Dir, "blank.qcow2"), "64M").OK(t)
	config := func(path string) {
		p.WriteFile("config.ign", `{"ignition": {"version": "3.2.0"}, "storage": {"files": [{"path": "`+path+`", "mode": 420, "contents": {"source": "data:,ours"}}]},
			"systemd": {"units": [{"name": "wait-online.service", "enabled": true, "contents": `+strconv.Quote(waitOnline)+`}]}}`)
	}
	config("etc/relative")
	p.Run("up").Exits(t, 1, "path not absolute")
	p.Gone()

	config("/etc/ignited")
	p.Write(`
workspaces:
  node:
    image: ./blank.qcow2
    cpus: 1
    memory: 512MiB
    ignition: ./config.ign
    agent: {startup_script: test -e /run/online}
    domain_xml: |
      <domain><devices><disk type="file" device="cdrom">
        <source file="@live@"/><target dev="sda" bus="sata"/><boot order="2"/><readonly/>
      </disk></devices></domain>
`)
	p.OK("up").OK(t, "node: ready")
	harness.Equal(t, "the guest's view", p.Shell("node", "id -un; hostname; cat /etc/ignited; [ ! -e /etc/discovery-marker ]"), "core\nnode\nours")
}
