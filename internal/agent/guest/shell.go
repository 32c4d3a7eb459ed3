//go:build linux

package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	maxShells = 64
	// shellBuffer is how many pieces of output wait for the host, or of input for the shell, before the writer has to.
	shellBuffer = 32
)

// shells are the root shells that the host has opened over the channel. They need no network, no SSH server and no writable disk.
type shells struct {
	*system
	mu   sync.Mutex
	open map[string]*shell
}

type shell struct {
	// pieces is closed after the last output; status is set by then.
	pieces chan protocol.ShellOutput
	status int
	input  chan []byte
	// terminal is nil for a shell on pipes.
	terminal *os.File
	hangUp   func()
	idle     *time.Timer

	// stopWaiting ends the wait of the latest request, and is guarded by the mutex of shells.
	stopWaiting context.CancelFunc
	mu          sync.Mutex
	taken       uint64
	inputEnded  bool
	// offered is the piece at cursor. It stays until the host asks for what follows it.
	cursor  uint64
	offered *protocol.ShellOutput
}

func (s *shells) exchange(waiting context.Context, request protocol.Request, bootID string) (protocol.ShellOutput, error) {
	if request.Shell == nil || request.Session == "" || request.Shell.BootID != bootID {
		return protocol.ShellOutput{}, errors.New("the guest has rebooted")
	}
	waiting, stop := context.WithCancel(waiting)
	defer stop()
	sh, err := s.find(request.Session, request.Shell, stop)
	if err != nil {
		return protocol.ShellOutput{}, err
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.take(request.Shell)
	return sh.next(waiting, request.Cursor), nil
}

// find also ends the wait of the session's earlier request, which the host has given up.
func (s *shells) find(session string, input *protocol.ShellInput, stopWaiting context.CancelFunc) (sh *shell, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch sh = s.open[session]; {
	case sh != nil:
		sh.stopWaiting()
		sh.idle.Reset(protocol.ShellPatience)
	case input.Started:
		return nil, errors.New("the shell has ended, since the agent was restarted or heard nothing of this client for too long")
	case len(s.open) >= maxShells:
		return nil, fmt.Errorf("%d shells were opened in the last minute: wait a little", maxShells)
	default:
		if sh, err = s.start(input); err != nil {
			return nil, err
		}
		s.open[session] = sh
		sh.idle = time.AfterFunc(protocol.ShellPatience, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.open, session)
			sh.hangUp()
		})
	}
	sh.stopWaiting = stopWaiting
	return sh, nil
}

func (sh *shell) take(input *protocol.ShellInput) {
	if input.HangUp {
		sh.hangUp()
	}
	if sh.terminal != nil {
		control(sh.terminal, func(fd int) {
			_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: input.Rows, Col: input.Columns})
		})
	}
	if sh.inputEnded || input.Offset != sh.taken {
		return
	}
	if len(input.Data) > 0 {
		select {
		case sh.input <- input.Data:
			sh.taken += uint64(len(input.Data))
		default:
		}
	} else if sh.inputEnded = input.End; sh.inputEnded {
		close(sh.input)
	}
}

func (sh *shell) next(waiting context.Context, cursor uint64) protocol.ShellOutput {
	if sh.offered != nil && cursor > sh.cursor {
		sh.cursor, sh.offered = sh.cursor+uint64(len(sh.offered.Data)), nil
	}
	if sh.offered == nil && cursor == sh.cursor {
		sh.offered = sh.await(waiting)
	}
	var output protocol.ShellOutput
	if sh.offered != nil && cursor == sh.cursor {
		output = *sh.offered
	}
	output.Taken = sh.taken
	return output
}

// await is nil if nothing comes in time. It takes what is there even if the time is up.
func (sh *shell) await(waiting context.Context) *protocol.ShellOutput {
	piece, more := protocol.ShellOutput{}, true
	select {
	case piece, more = <-sh.pieces:
	default:
		select {
		case piece, more = <-sh.pieces:
		case <-waiting.Done():
			return nil
		}
	}
	if !more {
		piece = protocol.ShellOutput{Exited: true, Status: sh.status}
	}
	return &piece
}

func (s *shells) start(input *protocol.ShellInput) (*shell, error) {
	argv := slices.Clone(input.Command)
	if len(argv) == 0 {
		argv = []string{cmp.Or(s.findTool("bash"), "/bin/sh"), "-l"}
	}
	if !strings.Contains(argv[0], "/") {
		if argv[0] = s.findTool(argv[0]); argv[0] == "" {
			return nil, fmt.Errorf("the guest has no %s", input.Command[0])
		}
	}
	ctx, hangUp := context.WithCancel(context.Background())
	sh := &shell{pieces: make(chan protocol.ShellOutput, shellBuffer), input: make(chan []byte, shellBuffer), hangUp: hangUp}
	cmd := s.command(ctx, map[string]string{"TERM": cmp.Or(input.Terminal, "dumb")}, argv[0], argv[1:]...)
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGHUP) }
	stdout, stderr := pieceWriter{ctx, sh.pieces, false}, pieceWriter{ctx, sh.pieces, true}
	var stdin io.WriteCloser
	var err error
	if input.Terminal == "" {
		cmd.Stdout, cmd.Stderr = stdout, stderr
		cmd.WaitDelay = 0 // what it has written waits for the host, however long that takes
		stdin, err = cmd.StdinPipe()
	} else {
		var inner *os.File
		if sh.terminal, inner, err = openTerminal(); err == nil {
			defer inner.Close()
			cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty, stdin = inner, inner, inner, true, sh.terminal
		}
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		hangUp()
		sh.terminal.Close()
		return nil, err
	}
	go sh.feed(ctx, stdin)
	go sh.finish(cmd, stdout)
	return sh, nil
}

func (sh *shell) feed(ctx context.Context, stdin io.WriteCloser) {
	for {
		select {
		case data, more := <-sh.input:
			if more {
				_, _ = stdin.Write(data) // a program need not read its input
				continue
			}
			if sh.terminal == nil {
				stdin.Close()
			} else {
				_, _ = stdin.Write([]byte{4}) // Ctrl-D
			}
		case <-ctx.Done():
		}
		return
	}
}

// finish passes on the last output, and then the exit status.
func (sh *shell) finish(cmd child, stdout io.Writer) {
	var copying sync.WaitGroup
	if sh.terminal != nil {
		copying.Go(func() { _, _ = io.Copy(stdout, quietReader{sh.terminal, cmd.Process}) }) // it ends with an error, as a terminal does
	}
	_ = cmd.Wait() // the status tells
	if copying.Wait(); sh.terminal != nil {
		sh.terminal.Close()
	}
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if sh.status = status.ExitStatus(); status.Signaled() {
		sh.status = 128 + int(status.Signal())
	}
	close(sh.pieces)
}

// quietReader ends when a terminal is silent after its shell has gone. A background job may keep it open.
type quietReader struct {
	terminal *os.File
	shell    *os.Process
}

func (r quietReader) Read(into []byte) (int, error) {
	for {
		gone := r.shell.Signal(syscall.Signal(0)) != nil
		_ = r.terminal.SetReadDeadline(time.Now().Add(500 * time.Millisecond))
		if n, err := r.terminal.Read(into); gone || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
}

// pieceWriter waits until the host has taken enough, or has hung up.
type pieceWriter struct {
	ctx    context.Context
	pieces chan<- protocol.ShellOutput
	stderr bool
}

func (w pieceWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, protocol.ShellChunk) {
		select {
		case w.pieces <- protocol.ShellOutput{Data: slices.Clone(piece), Stderr: w.stderr}:
		case <-w.ctx.Done():
			return 0, w.ctx.Err()
		}
	}
	return len(data), nil
}

func openTerminal() (outer, inner *os.File, err error) {
	if outer, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	var number int
	control(outer, func(fd int) {
		if err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err == nil {
			number, err = unix.IoctlGetInt(fd, unix.TIOCGPTN)
		}
	})
	if err == nil {
		inner, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	return outer, inner, err
}

// control leaves the file able to time out, which asking for its descriptor would not.
func control(file *os.File, do func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) }) // one that is closed needs nothing done
	}
}
