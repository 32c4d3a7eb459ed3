package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echoWindow is how long further signals count as the first: timeout(1) and a
// closing terminal each deliver theirs twice.
const echoWindow = 300 * time.Millisecond

// interrupted is the cause of a context that a signal ended.
type interrupted struct{ signal syscall.Signal }

func (interrupted) Error() string { return "interrupted" }

// cancelOnSignal lets the first signal end the work in good order, and a later one kill.
func cancelOnSignal(cancel context.CancelCauseFunc) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		cancel(interrupted{(<-signals).(syscall.Signal)})
		time.Sleep(echoWindow)
		signal.Stop(signals)
	}()
}

// outliveBrokenPipes turns a write to a closed stdout or stderr from the end of the process into an error.
func outliveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// pipeWatcher cancels once its reader has gone.
type pipeWatcher struct {
	io.Writer
	cancel context.CancelCauseFunc
}

func (w pipeWatcher) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		w.cancel(interrupted{syscall.SIGPIPE})
	}
	return n, err
}
