//go:build linux

package guest

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	consoleDevice = "/dev/hvc1"

	maxWait      = time.Minute
	maxLongPolls = 8
	maxInFlight  = 64
	maxIDBytes   = 128
	writeTimeout = 2 * time.Second
	// responseGap lets the host empty its pty when one change ends several long polls.
	responseGap = 5 * time.Millisecond
)

// handler answers a request. The context ends when a long poll has waited enough.
type handler func(context.Context, protocol.Request) protocol.Response

// console is the agent's end of the channel.
type console interface {
	io.ReadWriter
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// serveConsole answers the host until ctx ends, opening the device again after any error.
func serveConsole(ctx context.Context, handle handler) {
	const failuresBeforeComplaint = 25
	for failures := 0; ; {
		device, err := openRaw(consoleDevice)
		if err == nil {
			failures = 0
			serve(ctx, device, handle)
			device.Close()
		} else if failures++; failures == failuresBeforeComplaint {
			// Stderr is the serial console, where the host looks for causes.
			fmt.Fprintf(os.Stderr, "virtspace-agent: %v: the guest's kernel needs virtio_console\n", err)
		}
		if !sleep(ctx, 200*time.Millisecond) {
			return
		}
	}
}

func openRaw(path string) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	if _, err := term.MakeRaw(fd); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("cannot make %s raw: %w", path, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// serve answers requests side by side, until the stream fails or ctx ends.
func serve(ctx context.Context, stream console, handle handler) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = stream.SetReadDeadline(time.Now()) })

	var writing sync.Mutex
	reply := func(request protocol.Request, response protocol.Response) {
		response.Version, response.ReplyTo = protocol.Version, request.ID
		response.Error = cleanLine(response.Error, maxLineBytes)
		writing.Lock()
		defer writing.Unlock()
		_ = stream.SetWriteDeadline(time.Now().Add(writeTimeout))
		_ = protocol.WriteFrame(stream, response) // a client that misses it asks again
		time.Sleep(responseGap)
	}

	inFlight := make(chan struct{}, maxInFlight)
	var longPolls []context.CancelFunc
	requests := protocol.NewFrameReader[protocol.Request](stream)
	for {
		request, err := requests.Next()
		if err != nil {
			break
		}
		// Our own responses have no ID, should the host's terminal echo them.
		if request.ID == "" || len(request.ID) > maxIDBytes {
			continue
		}
		select {
		case inFlight <- struct{}{}:
		default:
			reply(request, protocol.Response{Error: "the agent is busy with too many requests: try again"})
			continue
		}
		wait := time.Duration(min(max(request.WaitMillis, 0), int(maxWait.Milliseconds()))) * time.Millisecond
		waiting, stopWaiting := context.WithTimeout(ctx, wait)
		if wait > 0 {
			// There is one client at a time, so the oldest poll is that of one who left.
			if longPolls = append(longPolls, stopWaiting); len(longPolls) > maxLongPolls {
				longPolls[0]()
				longPolls = longPolls[1:]
			}
		}
		go func() {
			defer stopWaiting()
			reply(request, handle(waiting, request))
			<-inFlight
		}()
	}

	cancel()
	for deadline := time.Now().Add(writeTimeout); len(inFlight) > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond) // let the last answers out
	}
}
