//go:build linux

package guest

import (
	"slices"
	"testing"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const runcmdError = `"('scripts-user', RuntimeError('Runparts: 1 failures'))"`

// bootIntoCloudInit leaves cloud-init at work.
func (g *testGuest) bootIntoCloudInit() {
	g.powerCycle()
	g.write(cloudInitRunDir+"/status.json", `{"v1": {"stage": "modules-final"}}`)
	g.start()
}

func (g *testGuest) finishCloudInit(errors string) {
	g.write(cloudInitRunDir+"/result.json", `{"v1": {"errors": [`+errors+`]}}`)
}

func TestCloudInitWarningsAreShown(t *testing.T) {
	g := newGuest(t)
	g.settings.Hostname, g.settings.StartupScript = "other", "touch ran"
	g.bootIntoCloudInit()
	g.write(cloudInitRunDir+"/result.json", `{"v1": {"err`)
	g.await(protocol.StageCloudInit, "modules-final")
	equal(t, "the script ran early", g.exists("/ran"), false)

	g.write(cloudInitRunDir+"/status.json", `{"v1": {"stage": null, "init": {"recoverable_errors": {"DEPRECATED": ["old"], "WARNING": ["odd"]}}}}`)
	g.finishCloudInit("")
	status := g.ready()
	equal(t, "warnings", status.Warnings, []string{"cloud-init: odd", "cloud-init: old"})
	equal(t, "host name, which is cloud-init's to set", status.Hostname, "db")
}

func TestOlderCloudInitOnlyPrintsItsWarnings(t *testing.T) {
	g := newGuest(t)
	g.write(cloudInitOutput, "2024-01-01 10:00:00,000 - schema.py[WARNING]: Invalid cloud-config provided\n[WARNING]: from a user's script\n")
	g.bootIntoCloudInit()
	g.finishCloudInit("")
	equal(t, "warnings", g.ready().Warnings, []string{"cloud-init: Invalid cloud-config provided"})
}

func TestCloudInitErrorIsReportedBeforeItFinishes(t *testing.T) {
	g := newGuest(t)
	g.bootIntoCloudInit()
	g.write(cloudInitRunDir+"/status.json", `{"v1": {"stage": "modules-config", "init": {"errors": ["write_files broke"]}}}`)
	g.await(protocol.StageFailed, "write_files broke")
}

func TestFailedFirstBootIsRememberedUntilAccepted(t *testing.T) {
	g := newGuest(t)
	g.settings.AuthorizedKeys, g.settings.StartupScript = []string{testKey(1)}, "touch ran"
	g.write(cloudInitOutput, "the image's build\nCloud-init running 'init-local'\nci-info: +---+\nthe disk is on fire")
	g.bootIntoCloudInit()
	g.finishCloudInit(runcmdError)
	failure := g.await(protocol.StageFailed, "scripts-user").Failure
	equal(t, "failure", failure, &protocol.Failure{
		Stage: protocol.StageCloudInit, Message: failure.Message, FirstBoot: true,
		Output: []string{"Cloud-init running 'init-local'", "the disk is on fire"},
	})
	equal(t, "keys to inspect with", g.text(devKeys), ourLine(testKey(1)))

	g.bootIntoCloudInit()
	g.finishCloudInit("")
	equal(t, "failure after a reboot", g.await(protocol.StageFailed, "").Failure, failure)
	g.settings.Env = map[string]string{"A": "b"}
	equal(t, "failure after new settings", g.sync().Failure, failure)
	equal(t, "the script ran", g.exists("/ran"), false)

	for range 2 {
		equal(t, "failure once accepted", g.do(protocol.Request{Op: protocol.OpAccept}).Failure, nil)
		g.ready()
	}
	g.bootIntoCloudInit()
	g.finishCloudInit("")
	g.ready()
}

func TestAcceptInTheBootThatFailed(t *testing.T) {
	g := newGuest(t)
	g.bootIntoCloudInit()
	g.finishCloudInit(runcmdError)
	g.await(protocol.StageFailed, "")
	g.do(protocol.Request{Op: protocol.OpAccept})
	g.ready()
	g.start()
	g.ready()
}

func TestInterruptedFirstBoot(t *testing.T) {
	g := newGuest(t)
	g.bootIntoCloudInit()
	g.await(protocol.StageCloudInit, "modules-final")
	g.start() // a restart of the agent interrupts nothing
	g.await(protocol.StageCloudInit, "modules-final")

	g.bootIntoCloudInit()
	g.finishCloudInit("")
	equal(t, "FirstBoot", g.await(protocol.StageFailed, "interrupted").Failure.FirstBoot, true)

	g.settings.InstanceID = "a copy of the disk"
	g.bootIntoCloudInit()
	g.finishCloudInit("")
	g.ready()
}

func TestTerminatedCloudInitIsNoSuccess(t *testing.T) {
	g := newGuest(t)
	g.write(cloudInitLog, "Received signal SIGTERM resulting in exit. Cause:\n")
	g.bootIntoCloudInit()
	g.finishCloudInit("")
	g.await(protocol.StageFailed, "interrupted")
}

func TestRebootThatCloudInitAsksForInterruptsNothing(t *testing.T) {
	g := newGuest(t)
	g.bootIntoCloudInit()
	g.await(protocol.StageCloudInit, "modules-final")
	g.write(cloudInitLog, "Rebooting after upgrade or install per /var/run/reboot-required\n")
	g.write("/run/reboot-required", "")

	g.bootIntoCloudInit()
	g.finishCloudInit(runcmdError)
	equal(t, "FirstBoot", g.await(protocol.StageFailed, "scripts-user").Failure.FirstBoot, true)
}

func TestLaterBootFailsOnlyItself(t *testing.T) {
	g := newGuest(t)
	for _, errors := range []string{"", runcmdError, ""} {
		g.bootIntoCloudInit()
		g.finishCloudInit(errors)
		if errors == "" {
			g.ready()
		} else {
			equal(t, "FirstBoot", g.await(protocol.StageFailed, "").Failure.FirstBoot, false)
		}
	}
}

func TestDisabledCloudInitIsNotAwaited(t *testing.T) {
	for _, mark := range []string{"/etc/cloud/cloud-init.disabled", cloudInitRunDir + "/disabled", cloudInitRunDir + "/cloud-init-generator.log"} {
		g := newGuest(t)
		g.write(cloudInitRunDir+"/ds-identify.log", "")
		g.write(mark, "")
		g.start()
		g.ready()
		equal(t, mark+": awaited", slices.Contains(g.log(), "virtspace: cloud-init"), false)
	}
}
