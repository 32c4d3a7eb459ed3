//go:build e2e

package metal

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestOnceMeansOnce(t *testing.T) {
	harness.Long(t, "a boot for each kind of override")
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	const manifest = "network: {cidr: 10.86.0.0/24}\nworkspaces: {vm: {@small@, bmc: gateway}}"
	p := harness.NewProject(t, "once", manifest)
	markerISO(t, p, "reboots.iso", true)
	markerISO(t, p, "waits.iso", false)
	serve := startServe(t, p)
	p.OK("up")
	b, media := bmcOf(t, p, "vm"), serveFiles(t, "10.86.0.1:0", p.Dir)
	boots := func() int { return strings.Count(p.OK("logs", "--console").Stdout, "BOOTED-MEDIA") }
	awaitDisarmed := func() {
		harness.Eventually(t, "the override has gone", func() bool { return strings.Contains(b.curl("").Stdout, `"BootSourceOverrideEnabled":"Disabled"`) })
	}

	b.sushy("insert="+media.url+"/reboots.iso", "Once=Cd", "power=ForceRestart")
	p.OK("wait")
	harness.Equal(t, "the boots from media that reboot by themselves", boots(), 1)

	b.sushy("insert="+media.url+"/waits.iso", "Once=Cd")
	harness.Equal(t, "the media in the pool", mediaOf(p), 1)
	p.Run("exec", "--", "sudo", "reboot")
	awaitConsole(t, p, "vm", "BOOTED-MEDIA", 2)
	awaitDisarmed()
	harness.Virsh(t, "reset", "once.vm")
	p.OK("wait")
	harness.Equal(t, "the boots from media after one that the guest began", boots(), 2)

	// The override outlasts serve, and holds for a start by another tool.
	b.sushy("power=ForceOff", "Once=Cd")
	harness.Must(t, serve.Process.Kill())
	_ = serve.Wait()
	harness.Virsh(t, "start", "once.vm")
	awaitConsole(t, p, "vm", "BOOTED-MEDIA", 1)
	startServe(t, p)
	p.OK("up", "--no-start")
	awaitDisarmed()

	b.sushy("insert="+media.url+"/reboots.iso", "Continuous=Cd", "power=ForceRestart")
	awaitConsole(t, p, "vm", "BOOTED-MEDIA", 3)
	b.sushy("Disabled")
	p.OK("wait")

	b.sushy("power=GracefulShutdown")
	harness.Eventually(t, "it is off", func() bool { return strings.Contains(b.curl("").Stdout, `"PowerState":"Off"`) })
	p.OK("up").OK(t, "off, as its BMC has left it")
	harness.Equal(t, "its state after `up`", p.List()["vm"].State, "stopped")
	p.Converged()
	b.sushy("power=On")
	p.OK("wait")
	before := p.Shell("vm", "cat /proc/sys/kernel/random/boot_id")
	b.sushy("power=Nmi")
	p.Shell("vm", "sudo dmesg | grep -q NMI || grep -Eq 'NMI: +[1-9]' /proc/interrupts")
	b.sushy("power=GracefulRestart")
	harness.Eventually(t, "it has booted again", func() bool {
		now := p.Run("exec", "--", "cat", "/proc/sys/kernel/random/boot_id")
		return now.Status == 0 && !strings.Contains(now.Stdout, before)
	})
	p.OK("stop")
	p.OK("up").OK(t, "vm: ready")

	p.Write(strings.Replace(manifest, ", bmc: gateway", "", 1))
	p.OK("up", "--restart")
	harness.Equal(t, "the media of a machine that has lost its BMC", mediaOf(p), 0)
	p.Converged()
}

func TestABMCOpensOneMachine(t *testing.T) {
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	p := harness.NewProject(t, "rack", `
network: {cidr: 10.87.0.0/24}
defaults: {blank: true, bmc: true, running: false, memory: 256MiB, disk: 1GiB}
workspaces:
  a: {nics: [{mac: "52:54:00:aa:00:01"}], disks: [{name: data, size: 1MiB, wwn: 5000c50015ea71ae}]}
  b: {}`)
	markerISO(t, p, "waits.iso", false)
	serve := startServe(t, p)
	p.OK("up")
	a, b := bmcOf(t, p, "a"), bmcOf(t, p, "b")
	p.OK("info", "a").OK(t, a.url).Lacks(t, a.password)
	harness.Equal(t, "its parts", strings.Split(a.sushy("parts"), "\n")[0], "2 0 52:54:00:aa:00:01 vs-root:1073741824 data:1048576")

	t.Run("schemas", func(t *testing.T) {
		own := a
		own.t = t
		own.script("crawl.py", outsideFile(t, "redfish-schemas", "DMTF's json-schema folder")).OK(t,
			"Chassis ComputerSystem Drive EthernetInterface Manager Memory Processor SecureBoot ServiceRoot Session SessionService Storage VirtualMedia")
	})
	t.Run("strangers", func(t *testing.T) {
		stranger := bmc{t, b.url, a.user, a.password, a.ca}
		stranger.curl("").OK(t, "status 404")
		stranger.curl("/Actions/ComputerSystem.Reset", "--json", `{"ResetType": "On"}`).OK(t, "status 404")
		stranger.user = b.user
		stranger.curl("").OK(t, "status 401")
		stranger.password = b.password
		stranger.curl("/Actions/ComputerSystem.Reset", "--json", `{"ResetType": "On"}`, "--header", "Origin: https://elsewhere.test").OK(t, "status 403")
		harness.Equal(t, "the other's state", p.List()["b"].State, "stopped")
	})
	for _, mistake := range [][4]string{
		{"PATCH", "", `{"Boot": {"BootSourceOverrideTarget": "Floppy"}}`, "must be one of"},
		{"PATCH", "", `{"AssetTag": "x"}`, "cannot be set here"},
		{"PATCH", "", `{"Boot":`, "MalformedJSON"},
		{"PATCH", "", strings.Repeat(" ", 20000), "status 413"},
		{"PATCH", "/SecureBoot", `{"SecureBootEnable": true}`, "needs UEFI"},
		{"PUT", "", `{}`, "status 405"},
		{"POST", "/Actions/ComputerSystem.Reset", `{"ResetType": "Nmi"}`, "status 409"},
	} {
		a.curl(mistake[1], "--request", mistake[0], "--json", mistake[2]).OK(t, mistake[3])
	}

	redfishtool := func(args ...string) harness.Result {
		config := p.WriteFile("login.json", `{"user": "`+a.user+`", "password": "`+a.password+`"}`)
		return harness.Exec(t, "redfishtool", append([]string{"--rhost", "127.0.0.1:7718", "--Secure", "Always", "--Auth", "Session", "--Timeout", "120", "--config", config, "Systems", "--One"}, args...)...).OK(t)
	}
	redfishtool("setBootOverride", "Continuous", "Hdd").OK(t, `"Continuous"`)
	redfishtool("reset", "On")
	redfishtool("get").OK(t, `"PowerState": "On"`, `"BootSourceOverrideTarget": "Hdd"`)

	firmware := func() string {
		return harness.Sh(t, `virsh dumpxml rack.a --xpath '//loader/text()' 2>/dev/null; ls /var/lib/libvirt/qemu/nvram`)
	}
	harness.Equal(t, "a boot mode that waits", a.sushy("mode=UEFI", "secure=on")+firmware(), "On Continuous Hdd UEFI secure=True/Disabled media=None")
	harness.Equal(t, "Secure Boot", a.sushy("power=ForceRestart"), "On Continuous Hdd UEFI secure=True/Enabled media=None")
	if now := firmware(); !strings.Contains(now, ".ms.fd") && !strings.Contains(now, "secboot") {
		t.Errorf("it runs with %s", now)
	}
	p.Converged()
	harness.Equal(t, "the BIOS again, and no variables", a.sushy("power=ForceOff", "mode=Legacy")+firmware(), "Off Continuous Hdd Legacy secure=False/Disabled media=None")

	local, gateway := serveFiles(t, "127.0.0.1:0", p.Dir), serveFiles(t, "10.87.0.1:0", p.Dir)
	insert := func(from string) harness.Result {
		return a.curl("/VirtualMedia/Cd/Actions/VirtualMedia.InsertMedia", "--json", `{"Image": "`+from+`"}`)
	}
	insert(gateway.url+"/waits.iso?token=hunter2").OK(t, "status 204")
	for from, refusal := range map[string]string{
		local.url + "/waits.iso": "--local-media", strings.Replace(local.url, "127.0.0.1", "localhost", 1) + "/waits.iso": "--local-media",
		gateway.url + "/?redirect=" + url.QueryEscape(local.url+"/waits.iso"): "--local-media",
		gateway.url + "/virtspace.yaml":                                       "plain text", gateway.url + "/missing.iso": "404", "file://" + p.Dir + "/waits.iso": "http://",
	} {
		insert(from).OK(t, refusal, "status 400")
	}
	harness.Equal(t, "what has reached loopback", local.requests(), "")
	a.curl("/VirtualMedia/Cd").OK(t, `"Inserted":true`).Lacks(t, "hunter2")
	harness.Equal(t, "the media in the pool", mediaOf(p), 1)
	harness.Exec(t, "virsh", "dumpxml", "--security-info", "rack.a").OK(t).Lacks(t, "hunter2", a.password)

	// What the BMC holds is no part of a snapshot.
	a.sushy("power=On")
	p.OK("snapshot", "create", "a", "first")
	a.sushy("insert="+gateway.url+"/waits.iso?second", "Continuous=Cd")
	p.OK("snapshot", "restore", "a", "first", "--yes")
	a.sushy("power=ForceRestart")
	awaitConsole(t, p, "a", "BOOTED-MEDIA", 1)
	harness.Equal(t, "the media after a restore", mediaOf(p), 1)
	p.Converged()

	a.sushy("power=ForceOff")
	p.OK("start", "a")
	p.OK("up", "--force", "--stop-timeout", "1s")
	harness.Equal(t, "the state of one with `running: false`, once `start` has taken its power back", p.List()["a"].State, "stopped")

	harness.Must(t, serve.Process.Kill())
	_ = serve.Wait()
	startServe(t, p, "--local-media")
	p.OK("up", "--replace", "a", "--yes")
	insert(local.url+"/waits.iso").OK(t, "status 204") // with the password and the authority from before

	b.sushy("mode=UEFI")
	p.OK("backup", "b", "-o", "b.tar.zst")
	p.OK("down", "b", "--yes")
	p.OK("restore", "b.tar.zst")
	p.Converged()
	harness.Equal(t, "what a restored one's BMC says", b.sushy(), "Off Disabled None UEFI secure=False/Disabled media=None")
}

func TestARollLeavesOffWhatABMCHasTurnedOffMeanwhile(t *testing.T) {
	harness.Long(t, "three boots")
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	const manifest = "workspaces: {vm: {@small@, count: 2, bmc: true, agent: {ready: [{command: test ! -e /held}]}}}"
	p := harness.NewProject(t, "turns", manifest)
	startServe(t, p)
	p.OK("up")
	last, id := bmcOf(t, p, "vm-1"), harness.Virsh(t, "domid", "turns.vm-0")
	p.Shell("vm-0", "sudo touch /held && sync")
	p.Write(strings.Replace(manifest, "count:", "graphics: vnc, count:", 1))
	up := p.Command("up", "--restart")
	harness.Background(t, up)
	harness.Eventually(t, "the first has restarted", func() bool {
		return !slices.Contains([]string{id, "-"}, harness.Virsh(t, "domid", "turns.vm-0"))
	})
	last.sushy("power=ForceOff")
	harness.Eventually(t, "the first may get ready", func() bool { return p.Run("rescue", "vm-0", "--", "rm", "/held").Status == 0 })
	harness.Must(t, up.Wait())
	harness.Equal(t, "the state of the last", harness.Virsh(t, "domstate", "turns.vm-1"), "shut off")
	p.Converged()
}
