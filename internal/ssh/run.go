package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"
)

// Command is something to run in a guest.
type Command struct {
	// Line goes to the login's shell; if it is empty, the shell is interactive.
	Line           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal asks for a pseudo-terminal.
	Terminal bool
}

// Run returns the command's exit status, which is 128 plus the number of a signal that ended it.
func Run(ctx context.Context, client *ssh.Client, command Command) (int, error) {
	session, err := client.NewSession()
	if err != nil {
		return 0, notStarted(err)
	}
	defer session.Close()
	session.Stdout, session.Stderr = command.Stdout, command.Stderr
	stdin, err := session.StdinPipe()
	if err != nil {
		return 0, err
	}
	if command.Terminal {
		restore, err := attachTerminal(session, command.Stdin)
		if err != nil {
			return 0, notStarted(err)
		}
		defer restore()
	}
	if command.Line == "" {
		err = session.Shell()
	} else {
		err = session.Start(command.Line)
	}
	if err != nil {
		return 0, notStarted(err)
	}
	go func() {
		if command.Stdin != nil {
			_, _ = io.Copy(stdin, command.Stdin) // a command may end without reading it all
		}
		stdin.Close()
	}()
	stop := context.AfterFunc(ctx, func() {
		_ = session.Signal(ssh.SIGINT)
		client.Close()
	})
	err = session.Wait()
	var exit *ssh.ExitError
	switch {
	case !stop():
		return 0, context.Cause(ctx)
	case errors.As(err, &exit):
		return exit.ExitStatus(), nil
	case err != nil:
		return 0, fmt.Errorf("the connection ended before the command did: %w", err)
	}
	return 0, nil
}

func notStarted(err error) error {
	if errors.Is(err, io.EOF) {
		err = errors.New("it closed the session")
	}
	return fmt.Errorf("the guest's SSH server did not start the command: %w", err)
}

// attachTerminal mirrors the user's terminal, if stdin is one.
func attachTerminal(session *ssh.Session, stdin io.Reader) (restore func(), err error) {
	fd := -1
	if file, ok := stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		fd = int(file.Fd())
	}
	width, height, _ := term.GetSize(fd)
	if err := session.RequestPty(cmp.Or(os.Getenv("TERM"), "xterm"), cmp.Or(height, 24), cmp.Or(width, 80), nil); err != nil || fd < 0 {
		return func() {}, err
	}
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		for range resized {
			if width, height, err := term.GetSize(fd); err == nil {
				_ = session.WindowChange(height, width)
			}
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = term.Restore(fd, cooked)
	}, nil
}
