//go:build e2e

package metal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// bootScript has iPXE boot the live guest's kernel, and tell who it is.
const bootScript = `#!ipxe
kernel vmlinuz?${platform} initrd=initrd.img console=ttyS0 rdinit=/bin/busybox -- sleep 1000
initrd initrd.img
boot
`

// What a console says after that, and after a boot of the whole live ISO.
const (
	kernelRuns     = "Run /bin/busybox as init process"
	liveSystemRuns = "systemd[1]:"
)

func addBootFiles(t *testing.T, p *harness.Project) {
	t.Helper()
	p.WriteFile("boot.ipxe", bootScript)
	harness.Sh(t, `xorriso -osirrox on -indev "$1" -extract /images/vmlinuz "$2/vmlinuz" -extract /images/initrd.img "$2/initrd.img"`, harness.Guest(t, "live"), p.Dir)
	harness.Must(t, os.Symlink(harness.Guest(t, "live"), filepath.Join(p.Dir, "live.iso")))
}

func TestAFarmBootsFromMediaAndFromTheNetwork(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "farm", `
network: {cidr: 10.84.0.0/24, cidr6: "fd00:84::/64"}
networks:
  provisioning: {mode: isolated, cidr: 172.22.0.0/24, boot: "http://172.22.0.1:8080/boot.ipxe"}
defaults: {blank: true, cpus: 1, memory: 384MiB, disk: 1GiB, nics: [{}, {network: provisioning}]}
workspaces:
  node: {count: 3, bmc: true, running: false, root_disk: {serial: system, wwn: "0x5000c50015ea71ad"}}
  net: {running: false}`)
	addBootFiles(t, p)
	p.OK("up").OK(t, "the BMCs stay closed")
	startServe(t, p)
	p.OK("up").OK(t, "port 127.0.0.1:7718 is open, for the BMCs of node")
	media, boot := serveFiles(t, "10.84.0.1:0", p.Dir), serveFiles(t, "172.22.0.1:8080", p.Dir)

	nodes := []string{"node-0", "node-1", "node-2"}
	for _, name := range nodes {
		harness.Equal(t, "what "+name+"'s BMC says", bmcOf(t, p, name).sushy("insert="+media.url+"/live.iso", "Once=Cd", "power=On"),
			"On Disabled None Legacy secure=False/Disabled media="+media.url+"/live.iso")
	}
	p.OK("start", "net")
	for _, name := range nodes {
		awaitConsole(t, p, name, liveSystemRuns, 1)
		harness.Eventually(t, name+" has its address", func() bool {
			return strings.Contains(harness.Virsh(t, "net-dhcp-leases", "virtspace-farm"), p.List()[name].IP+"/24")
		})
	}
	awaitConsole(t, p, "net", kernelRuns, 1)
	harness.Equal(t, "what iPXE has fetched", boot.requests(), "/boot.ipxe /vmlinuz?pcbios /initrd.img")

	p.OK("stop", "net", "--force", "--timeout", "1s")
	p.Converged() // although `running: false` ones run
	first := bmcOf(t, p, "node-0")
	harness.Equal(t, "the media in the pool", mediaOf(p), 3)
	harness.Equal(t, "what an emptied BMC says", first.sushy("eject"), "On Disabled None Legacy secure=False/Disabled media=None")
	harness.Equal(t, "the media after an eject", mediaOf(p), 2)
	first.sushy("Once=Pxe", "power=ForceRestart")
	awaitConsole(t, p, "node-0", kernelRuns, 1)
	p.OK("down", "--yes")
	p.Gone()
	harness.Equal(t, "the networks that are left", harness.Virsh(t, "net-list", "--all", "--name"), "")
}

func TestUEFIBootsFromTheNetwork(t *testing.T) {
	harness.Long(t, "UEFI boots twice")
	t.Parallel()
	for name, network := range map[string][2]string{"four": {"cidr: 10.85.0.0/24", "10.85.0.1"}, "six": {`cidr: none, cidr6: "fd00:85::/64"`, "[fd00:85::1]"}} {
		t.Run(name, func(t *testing.T) {
			root := "/var/lib/libvirt/tftp-" + name // dnsmasq must be able to get there
			harness.Sh(t, `install -D -m 644 "$1" "$2/ipxe.efi"`, harness.Guest(t, "ipxe"), root)
			p := harness.NewProject(t, "pxe-"+name, `
network: {`+network[0]+`, boot: {script: "http://`+network[1]+`:8080/boot.ipxe", uefi_file: ipxe.efi, tftp_root: `+root+`}}
workspaces: {node: {blank: true, firmware: uefi, cpus: 1, memory: 512MiB, disk: 1GiB, boot: [network, disk]}}`)
			addBootFiles(t, p)
			p.OK("up")
			boot := serveFiles(t, network[1]+":8080", p.Dir)
			harness.Eventually(t, "iPXE runs", func() bool { return strings.Contains(p.OK("logs", "--console").Stdout, "iPXE initialising") })
			awaitConsole(t, p, "node", kernelRuns, 1)
			harness.Equal(t, "what iPXE has fetched", boot.requests(), "/boot.ipxe /vmlinuz?efi /initrd.img")
			p.Converged()
		})
	}
}
