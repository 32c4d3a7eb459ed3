package terraform

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/hashicorp/terraform-exec/tfexec"
)

// ownProvider has no registry in its address, so that each engine puts its own there.
const ownProvider = "virtspace/virtspace"

// LentProvider is terraform-provider-virtspace, running for the engines that this process starts.
// They then need not find it, and their lock file need not follow an upgrade of virtspace.
type LentProvider struct {
	at       tfexec.ReattachInfo
	process  *exec.Cmd
	lifeline io.Closer
	dir      string
}

// LendProvider starts the program. Without one, the engines look for the provider themselves.
func LendProvider(program string) (_ *LentProvider, err error) {
	p := &LentProvider{at: tfexec.ReattachInfo{}}
	if program == "" {
		return p, nil
	}
	// Whoever reaches its socket acts on libvirt in this user's name. The path of a socket must be short.
	if p.dir, err = os.MkdirTemp("/tmp", "virtspace-provider-"); err != nil {
		return nil, err
	}
	if err := p.start(program); err != nil {
		p.Close()
		return nil, fmt.Errorf("%s did not start: %w; install virtspace again", program, err)
	}
	return p, nil
}

func (p *LentProvider) start(program string) (err error) {
	command := exec.Command(program, "--lend")
	command.Env = append(os.Environ(), "PLUGIN_UNIX_SOCKET_DIR="+p.dir, "TF_LOG_SDK=off", "TF_LOG_PROVIDER=off")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // after Ctrl-C, the engine still needs it
	if p.lifeline, err = command.StdinPipe(); err != nil {
		return err
	}
	out, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	p.process = command
	var at tfexec.ReattachConfig
	err = json.NewDecoder(out).Decode(&at)
	p.at[ownProvider] = at
	return err
}

// Close ends the provider.
func (p *LentProvider) Close() {
	if p.process != nil {
		p.lifeline.Close()
		_ = p.process.Wait() // its work has been reported
	}
	_ = os.RemoveAll(p.dir) // it holds only the socket
}
