package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

type guest func(conn net.Conn, request protocol.Request)

// askStatus calls a guest that does that with each request. The clock is synctest's.
func askStatus(t *testing.T, limit time.Duration, handle guest) (response protocol.Response, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		go func() {
			for frames := protocol.NewFrameReader[protocol.Request](theirs); ; {
				request, err := frames.Next()
				if err != nil {
					return
				}
				handle(theirs, request)
			}
		}()
		session := New(ours)
		defer session.Close()
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		response, err = session.Call(ctx, protocol.Request{Op: protocol.OpStatus}, 3*time.Second)
	})
	return response, err
}

func answering(response protocol.Response) guest {
	return func(conn net.Conn, request protocol.Request) {
		response.ReplyTo = request.ID
		_ = protocol.WriteFrame(conn, response)
	}
}

func TestAnAnswerIsFoundAmongNoiseAndAfterLostRequests(t *testing.T) {
	requests := 0
	response, err := askStatus(t, time.Minute, func(conn net.Conn, request protocol.Request) {
		_, _ = io.WriteString(conn, "\x1b[2J\nvirtspace 00000000 {}\n"+strings.Repeat("x", 3*protocol.MaxFrame))
		_ = protocol.WriteFrame(conn, protocol.Response{ReplyTo: "an earlier client", Status: &protocol.Status{Stage: protocol.StageReady}})
		if requests++; requests == 3 {
			answering(protocol.Response{Status: &protocol.Status{Stage: protocol.StageProbes}})(conn, request)
		}
	})
	if err != nil || response.Status.Stage != protocol.StageProbes {
		t.Errorf("got %+v, %v", response, err)
	}
}

func TestACallAlwaysEnds(t *testing.T) {
	mute := func(net.Conn, protocol.Request) {}
	for name, test := range map[string]struct {
		limit  time.Duration
		handle guest
		want   error
	}{
		"no agent":   {time.Minute, mute, ErrSilent},
		"cancelled":  {time.Second, mute, context.DeadlineExceeded},
		"taken over": {time.Minute, func(conn net.Conn, _ protocol.Request) { conn.Close() }, ErrCutOff},
		"an echo":    {time.Minute, func(conn net.Conn, r protocol.Request) { _ = protocol.WriteFrame(conn, r) }, ErrSilent},
	} {
		if _, err := askStatus(t, test.limit, test.handle); !errors.Is(err, test.want) || errors.Is(err, ErrCutOff) != (name == "taken over") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAGuestThatAnswersNothingIsSentLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		received := make(chan []byte)
		go func() {
			data, _ := io.ReadAll(theirs)
			received <- data
		}()
		session := New(ours)
		for range 2 {
			_, _ = session.Call(t.Context(), protocol.Request{Op: protocol.OpPing}, time.Minute)
		}
		session.Close()
		if got := strings.Count(string(<-received), `"ping"`); got != maxUnread {
			t.Errorf("it got %d requests", got)
		}
	})
}

func TestABusyAgentIsAskedAgain(t *testing.T) {
	next := protocol.Response{Error: "the agent is busy with too many requests: try again"}
	_, err := askStatus(t, time.Minute, func(conn net.Conn, request protocol.Request) {
		answering(next)(conn, request)
		next = protocol.Response{Status: new(protocol.Status)}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestAnswersThatAreRefused(t *testing.T) {
	for want, response := range map[string]protocol.Response{
		"upgrade virtspace":     {Version: protocol.Version + 1, Status: new(protocol.Status)},
		"the agent says: no go": {Error: "\x1b[31mno\ngo"},
		"is empty":              {Logs: new(protocol.Logs)},
	} {
		if _, err := askStatus(t, time.Minute, answering(response)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// fill puts text in every string, so that a field that is added later is covered too.
func fill(value reflect.Value, text string) {
	switch value.Kind() {
	case reflect.String:
		value.SetString(text)
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), text)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), text)
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i), text)
		}
	}
}

func TestNoTextOfTheGuestsStaysRaw(t *testing.T) {
	var response protocol.Response
	fill(reflect.ValueOf(&response).Elem(), "\x1b]0;title\a\n"+strings.Repeat("x", 2*maxText))
	response.ReplyTo = "" // it has matched ours
	sanitize(&response)
	text, err := json.Marshal(response)
	if err != nil {
		t.Fatal(err)
	}
	for _, raw := range []string{`\u001b`, `\n`, strings.Repeat("x", maxText+1)} {
		if before, _, found := strings.Cut(string(text), raw); found {
			t.Errorf("%.8s is left after %s", raw, before[max(0, len(before)-40):])
		}
	}
}

func TestHostKeysCannotBreakOutOfTheirLine(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB"
	if got := validKeys([]string{"ssh-ed25519 junk", key + " comment\n@cert-authority * " + key}); !slices.Equal(got, []string{key}) {
		t.Errorf("got %q", got)
	}
	if got := validKeys(slices.Repeat([]string{key}, 100)); len(got) != maxHostKeys {
		t.Errorf("got %d keys", len(got))
	}
}
