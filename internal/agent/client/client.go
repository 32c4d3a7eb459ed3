// Package client is the host's end of the agent's channel. It trusts nothing
// that the guest sends.
package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

// resendAfter covers requests that QEMU dropped because nobody was listening yet.
const resendAfter = 500 * time.Millisecond

var (
	// ErrSilent means that no answer came.
	ErrSilent = errors.New("the agent does not answer")
	// ErrCutOff is the silence of a channel that ended: it was taken over, or the guest stopped.
	ErrCutOff = fmt.Errorf("%w", ErrSilent)
)

// Session is a short conversation. It takes one call at a time.
type Session struct {
	requests  chan protocol.Request
	responses chan protocol.Response
	stream    io.Closer
	// closed ends both pumps; broken says that the stream has ended.
	closed, broken chan struct{}
}

// New starts a session, which owns the stream.
func New(stream io.ReadWriteCloser) *Session {
	s := &Session{
		requests: make(chan protocol.Request), responses: make(chan protocol.Response),
		stream: stream, closed: make(chan struct{}), broken: make(chan struct{}),
	}
	go s.send(stream)
	go s.receive(stream)
	return s
}

// send has a goroutine of its own, since a guest that does not read blocks it.
func (s *Session) send(stream io.Writer) {
	for {
		select {
		case request := <-s.requests:
			_ = protocol.WriteFrame(stream, request) // receive sees a broken stream too
		case <-s.closed:
			return
		}
	}
}

func (s *Session) receive(stream io.Reader) {
	defer close(s.broken)
	frames := protocol.NewFrameReader[protocol.Response](stream)
	for {
		response, err := frames.Next()
		if err != nil {
			return
		}
		select {
		case s.responses <- response:
		case <-s.closed:
			return
		}
	}
}

// Close frees the channel for the next client.
func (s *Session) Close() {
	close(s.closed)
	s.stream.Close()
}

// Call repeats a request until it is answered, or patience runs out.
func (s *Session) Call(ctx context.Context, request protocol.Request, patience time.Duration) (protocol.Response, error) {
	request.Version, request.ID = protocol.Version, rand.Text()[:12]
	held := time.Duration(request.WaitMillis) * time.Millisecond
	giveUp, resend := time.After(held+patience), time.NewTicker(held+resendAfter)
	defer resend.Stop()
	for outbox := s.requests; ; {
		if request.Op == protocol.OpSetClock {
			request.UnixMillis = time.Now().UnixMilli()
		}
		select {
		case outbox <- request:
			outbox = nil
		case <-resend.C:
			outbox = s.requests
		case response := <-s.responses:
			if response.ReplyTo == request.ID {
				return checked(request.Op, response)
			}
		case <-giveUp:
			return protocol.Response{}, ErrSilent
		case <-s.broken:
			return protocol.Response{}, ErrCutOff
		case <-ctx.Done():
			return protocol.Response{}, context.Cause(ctx)
		}
	}
}

func checked(op protocol.Op, response protocol.Response) (protocol.Response, error) {
	if response.Version > protocol.Version {
		return protocol.Response{}, fmt.Errorf("the agent speaks protocol %d, and this virtspace up to %d: upgrade virtspace", response.Version, protocol.Version)
	}
	sanitize(&response)
	switch {
	case response.Error != "":
		return response, fmt.Errorf("the agent says: %s", response.Error)
	case op == protocol.OpLogs && response.Logs == nil, op != protocol.OpLogs && op != protocol.OpPing && response.Status == nil:
		return response, fmt.Errorf("the agent's answer to %s is empty", op)
	}
	return response, nil
}
