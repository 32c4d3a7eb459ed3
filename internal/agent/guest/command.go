//go:build linux

package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strings"
	"syscall"
	"time"
)

const (
	searchPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin"
	toolTimeout = 5 * time.Minute
)

// findTool returns a program's name in the guest, or "".
func (s *system) findTool(name string) string {
	for dir := range strings.SplitSeq(searchPath, ":") {
		if info, err := os.Stat(s.path(dir + "/" + name)); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return dir + "/" + name
		}
	}
	return ""
}

// command runs as root in a process group of its own, which dies with ctx.
func (s *system) command(ctx context.Context, env map[string]string, program string, args ...string) child {
	cmd := exec.CommandContext(ctx, s.path(program), args...)
	cmd.Dir = s.root
	cmd.Env = []string{"PATH=" + searchPath, "HOME=/root", "USER=root", "LOGNAME=root"}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return child{cmd}
}

// lastLines runs cmd and returns the end of its output.
func lastLines(cmd child) ([]string, error) {
	var output lineWriter
	cmd.Stdout, cmd.Stderr = &output, &output
	err := cmd.Run()
	output.flush()
	if errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left a child behind
		err = nil
	}
	return output.tail, err
}

// withLastLine adds what a program said last to its error.
func withLastLine(err error, output []string) error {
	if err == nil || len(output) == 0 {
		return err
	}
	return fmt.Errorf("%w: %s", err, output[len(output)-1])
}

// runTool takes no context: useradd or growpart must not be stopped halfway.
func (s *system) runTool(name string, args ...string) error {
	program := s.findTool(name)
	if program == "" {
		return fmt.Errorf("%s is not installed", name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	// /tmp may be on the very disk that is full, and is to be grown.
	if output, err := lastLines(s.command(ctx, map[string]string{"TMPDIR": s.path(path.Dir(runDir))}, program, args...)); err != nil {
		return fmt.Errorf("%s: %w", name, withLastLine(err, output))
	}
	return nil
}

// relabel gives new files their SELinux labels, where there are such.
func (s *system) relabel(name string) {
	_ = s.runTool("restorecon", "-R", s.path(name))
}
