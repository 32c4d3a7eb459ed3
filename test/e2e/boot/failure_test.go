//go:build e2e

package boot

import (
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestAFailedFirstBootStaysFailedUntilAccepted(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "first-boot", `
workspaces:
  dev:
    <<: {@small@}
    user_data: "#!/bin/sh\necho the mirror is down\nexit 1\n"
    agent:
      startup_script: |
        [ ! -e /etc/mended ] || exit 0
        for i in $(seq 40); do echo "step $i."; done
        printf '\033[31mno database\033]0;title\007\n' >&2
        exit 7
`)
	p.Run("up").Exits(t, 1, "stage cloud-init", "| the mirror is down", "up --accept dev").Lacks(t, "timed out")
	p.Shell("dev", "true")

	p.Run("restart", "dev").Exits(t, 1, "stage cloud-init", "up --replace dev")
	if status := p.List()["dev"]; status.Ready || status.State != "running" || status.Failure == nil || status.Failure.Stage != "cloud-init" {
		t.Errorf("after a reboot: %+v", status)
	}

	p.Run("up", "--accept", "dev").Exits(t, 1, "stage startup-script", "7", "| step 40.", "| no database").Lacks(t, "step 1.", "\x1b", "timed out")
	p.Run("wait").Exits(t, 1, "stage startup-script")
	p.OK("logs").OK(t, "startup-script: step 1.\n", "== startup-script").Lacks(t, "\x1b")

	p.Shell("dev", "sudo touch /etc/mended")
	p.OK("stop")
	p.OK("up", "--accept", "dev").OK(t, "dev: ready")
}

func TestABootThatCannotSucceedIsExplained(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "unbootable", `
workspaces:
  blank: {`+blank+`}
  panic: {image: @panic@, cpus: 1, memory: 192MiB}
  after: {`+blank+`, depends_on: panic}
`)
	blankImage(t, p)
	p.Run("up").Exits(t, 1, "likely cause: no bootable disk", "No bootable device", "likely cause: a kernel panic", "Kernel panic", "2 failed, 1 skipped").
		Lacks(t, "timed out", "\x1b")
	p.Run("ping", "blank", "-n", "1").Exits(t, 1, "0/1 replies", "logs --console")
	p.OK("logs", "panic", "--console").OK(t, "Kernel panic")
}

func TestATimeOutNamesTheLikelyCause(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "no-cloud-init", "workspaces: {dev: {image: @no-cloud-init@, cpus: 1, memory: 192MiB}}")
	p.OK("up", "--no-wait")
	console := start(t, p.Command("logs", "--console", "--follow"))
	console.await("login:")
	console.interrupt()
	p.Run("wait", "--timeout", "1s").Exits(t, 1, "stage booting: timed out after 1s", "login:", "likely cause: no cloud-init in the image")

	waiting := start(t, p.Command("wait"))
	waiting.await("booting")
	harness.Virsh(t, "destroy", "no-cloud-init.dev")
	waiting.end().Exits(t, 1, "the domain is stopped")
}
