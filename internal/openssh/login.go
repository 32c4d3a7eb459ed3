package openssh

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// maxSessions is how many commands sshd runs in one login by default. Where it
// allows fewer, ssh logs in anew by itself.
const maxSessions = 10

// login is one of ssh's shared connections.
type login struct {
	socket   string
	sessions []*Pipe
}

func (l *login) open() bool {
	_, err := os.Stat(l.socket)
	return err == nil
}

func (l *login) full() bool {
	l.sessions = slices.DeleteFunc(l.sessions, (*Pipe).ended)
	return len(l.sessions) >= maxSessions
}

// loginFor returns a login with room; a tunnel takes none.
func (h *Host) loginFor(session bool) (*login, error) {
	for _, l := range h.logins {
		if !session || !l.full() {
			return l, nil
		}
	}
	if h.controlDir == "" {
		// Not $TMPDIR, which on macOS is too long for a socket's path.
		dir, err := os.MkdirTemp("/tmp", "virtspace-ssh-")
		if err != nil {
			return nil, err
		}
		h.controlDir = dir
	}
	l := &login{socket: filepath.Join(h.controlDir, strconv.Itoa(len(h.logins)))}
	h.logins = append(h.logins, l)
	return l, nil
}

// start returns once ssh has logged in or given up, so that the user is asked
// for one passphrase or touch at a time, and others find the login to share.
func (h *Host) start(ctx context.Context, options []string, command ...string) (*Pipe, error) {
	if h.turn.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer h.turn.Release(1)
	l, err := h.loginFor(len(command) > 0)
	if err != nil {
		return nil, err
	}
	pipe, err := startPipe(slices.Concat([]string{
		"-T", "-x", "-e", "none",
		// The login outlives a pause between two connections.
		"-o", "ControlMaster=auto", "-o", "ControlPersist=60", "-o", "ControlPath=" + l.socket,
		"-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "PermitLocalCommand=no", "-o", "ServerAliveInterval=15",
	}, options, h.options, command))
	if err != nil {
		return nil, err
	}
	if len(command) > 0 {
		l.sessions = append(l.sessions, pipe)
	}
	for !l.open() && !pipe.ended() {
		select {
		case <-ctx.Done():
			pipe.Kill()
			pipe.Close()
			return nil, context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return pipe, nil
}

// Close lets each login end with its last connection.
func (h *Host) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if h.turn.Acquire(ctx, 1) != nil {
		return
	}
	defer h.turn.Release(1)
	for _, l := range h.logins {
		if l.open() {
			_ = exec.CommandContext(ctx, "ssh", "-F", "/dev/null", "-S", l.socket, "-O", "stop", "host").Run() // else it times out
		}
	}
	_ = os.RemoveAll(h.controlDir)
	h.controlDir, h.logins = "", nil
}
