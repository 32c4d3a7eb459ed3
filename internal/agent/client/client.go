// Package client is the host's end of the agent's channel. It trusts nothing
// that the guest sends.
package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	// resendAfter covers requests that were dropped because nobody was listening yet.
	resendAfter = time.Second
	// maxUnread, with the packet that ends the stream, stays below libvirtd's
	// max_client_requests of 5. At that many waiting for a guest that does not
	// read, the daemon misses the hang-up, and version 9 crashes at the next take-over.
	maxUnread = 3
)

var (
	// ErrSilent means that no answer came.
	ErrSilent = errors.New("the agent does not answer")
	// ErrTooOld means that the agent is from before there was such a request.
	ErrTooOld = errors.New("the agent says")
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
	// unread are the ids of the requests sent after the last that was answered.
	unread []string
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
	request.Version = protocol.Version
	held := time.Duration(request.WaitMillis) * time.Millisecond
	giveUp, resend := time.After(held+patience), time.NewTicker(held+resendAfter)
	defer resend.Stop()
	var sent []string
	for due := true; ; {
		var outbox chan<- protocol.Request
		if due && len(s.unread) < maxUnread {
			outbox, request.ID = s.requests, rand.Text()[:12]
		}
		if request.Op == protocol.OpSetClock {
			request.UnixMillis = time.Now().UnixMilli()
		}
		select {
		case outbox <- request:
			due, sent, s.unread = false, append(sent, request.ID), append(s.unread, request.ID)
		case <-resend.C:
			due = true
		case response := <-s.responses:
			s.unread = s.unread[slices.Index(s.unread, response.ReplyTo)+1:]
			// An agent that has just started is busy with the requests that piled up before.
			if slices.Contains(sent, response.ReplyTo) && !strings.HasPrefix(response.Error, "the agent is busy") {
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
	case strings.Contains(response.Error, "does not know the op"):
		return response, fmt.Errorf("%w: %s", ErrTooOld, response.Error)
	case response.Error != "":
		return response, fmt.Errorf("the agent says: %s", response.Error)
	case op == protocol.OpLogs && response.Logs == nil, op == protocol.OpShell && response.Shell == nil,
		op != protocol.OpLogs && op != protocol.OpShell && op != protocol.OpPing && response.Status == nil:
		return response, fmt.Errorf("the agent's answer to %s is empty", op)
	}
	return response, nil
}
