package openssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Pipe is a connection over the standard streams of an ssh process.
type Pipe struct {
	net.Conn
	process *os.Process
	exited  chan struct{}
	// failed is set once exited is closed.
	failed bool
	stderr tail
}

func startPipe(args []string) (*Pipe, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	pipe := &Pipe{Conn: ours, exited: make(chan struct{})}
	command := exec.Command("ssh", args...)
	command.Stdin, command.Stdout, command.Stderr = theirs, theirs, &pipe.stderr
	command.WaitDelay = 200 * time.Millisecond
	if err := command.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("cannot run ssh; install the OpenSSH client: %w", err)
	}
	pipe.process = command.Process
	go func() {
		_ = command.Wait() // what went wrong is on its standard error
		pipe.failed = !command.ProcessState.Success()
		close(pipe.exited)
	}()
	return pipe, nil
}

func socketPair() (net.Conn, *os.File, error) {
	// The lock keeps a concurrent fork from inheriting the descriptors.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "ssh"), os.NewFile(uintptr(fds[1]), "ssh")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}

// ErrRefused marks a tunnel that the far end would not open.
var ErrRefused = errors.New("the SSH host could not connect")

// Read tells a tunnel that never opened from one that ended.
func (p *Pipe) Read(data []byte) (int, error) {
	n, err := p.Conn.Read(data)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		if complaint := p.Complaint(); strings.Contains(complaint, "open failed") || strings.Contains(complaint, "forwarding") {
			return n, fmt.Errorf("%w: %s", ErrRefused, complaint)
		}
	}
	return n, err
}

// Opened uses up a tunnel to tell whether it got through. ssh never says so, but
// a server that is sent the end of the stream answers or hangs up.
func (p *Pipe) Opened(ctx context.Context) bool {
	defer context.AfterFunc(ctx, func() { p.Conn.Close() })()
	if socket, ok := p.Conn.(*net.UnixConn); !ok || socket.CloseWrite() != nil {
		return false
	}
	if n, _ := p.Conn.Read(make([]byte, 1)); n > 0 {
		return true
	}
	select {
	case <-p.exited:
		return !p.failed && !strings.Contains(p.stderr.String(), "open failed")
	case <-ctx.Done():
		return false
	}
}

// Close lets ssh end by itself, since other connections may share its login.
// One that is stuck, say in connecting, is ended by Kill.
func (p *Pipe) Close() error { return p.Conn.Close() }

// Kill ends the ssh process.
func (p *Pipe) Kill() { _ = p.process.Signal(syscall.SIGTERM) }

// Complaint is the end of what ssh, or the remote command, wrote to standard error.
func (p *Pipe) Complaint() string {
	select {
	case <-p.exited:
	case <-time.After(500 * time.Millisecond):
	}
	return p.stderr.String()
}

type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	t.text = t.text[max(0, len(t.text)-2048):]
	return len(data), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ReplaceAll(string(t.text), "\r", ""))
}
