//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/script"
)

const (
	unitDir    = "/etc/systemd/system"
	reviveUnit = "virtspace-revive.service"
	startUnit  = "virtspace-start.service"
)

// cloud-init starts the agent, and gets no further than its first write if the root is full or read-only.
const reviveText = `[Unit]
Description=virtspace agent, before cloud-init
DefaultDependencies=no
After=systemd-remount-fs.service var.mount var-lib.mount
Before=cloud-init-main.service cloud-init-local.service network-pre.target shutdown.target
Conflicts=shutdown.target

[Service]
Type=oneshot
ExecStart=-%s revive
TimeoutStartSec=5min
`

const startText = `[Unit]
Description=Start the virtspace agent

[Service]
Type=oneshot
ExecStart=%s start
`

func (s *system) addReviveUnit() error {
	if !s.exists("/run/systemd/system") || s.inShare(unitDir) || strings.HasPrefix(s.agentPath, runDir) {
		return nil
	}
	return s.enableUnit(reviveUnit, "sysinit.target", fmt.Sprintf(reviveText, s.agentPath))
}

// enableUnit spares the boot a run of systemctl.
func (s *system) enableUnit(name, wantedBy, text string) error {
	unit, wants := unitDir+"/"+name, unitDir+"/"+wantedBy+".wants"
	if s.text(wants+"/"+name) == strings.TrimSpace(text) {
		return nil
	}
	if err := errors.Join(os.MkdirAll(s.path(wants), 0o755), os.WriteFile(s.path(unit), []byte(text), 0o644)); err != nil {
		return err
	}
	if err := os.Symlink("../"+name, s.path(wants+"/"+name)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Start does what a seed's boothook does.
func Start() error {
	run := exec.Command("/bin/sh", "-c", script.Text())
	run.Stderr = os.Stderr
	return run.Run()
}

// Revive runs before cloud-init. It follows a change of the NICs' MACs, and starts the agent if the root has no room, and gets none from a disk that has grown.
func Revive() error {
	m := newMachine(&system{root: "/"})
	if m.requireWorkspace() != nil {
		return nil //nolint:nilerr // a copy of the disk may boot anywhere
	}
	if m.storage.checkRoom() == nil {
		settings, _ := m.settings.read() // the agent reports what is wrong with them
		return m.network.followMACs(settings.Cards)
	}
	var growing error
	if root, found := m.storage.systemDisk(); found {
		growing = m.storage.growDisk(root)
	}
	if m.storage.checkRoom() == nil {
		return nil
	}
	return errors.Join(growing, Start())
}

// Install is for an adopted guest, which has no seed to start the agent.
func Install() error {
	s := &system{root: "/"}
	if err := s.requireWorkspace(); err != nil {
		return err
	}
	if err := Start(); err != nil {
		return err
	}
	agent := s.findTool("virtspace-agent")
	switch {
	case agent == "":
		return errors.New("it runs, but could not be copied to /usr/local/bin: make room there, and run this again")
	case !s.exists("/run/systemd/system"):
		fmt.Printf("The agent runs. This guest has no systemd, so add `%s start` to what it runs at each boot.\n", agent)
		return nil
	}
	if err := s.enableUnit(startUnit, "multi-user.target", fmt.Sprintf(startText, agent)); err != nil {
		return err
	}
	fmt.Println("The agent runs, and will at each boot.")
	return nil
}
