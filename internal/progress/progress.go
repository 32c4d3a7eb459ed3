// Package progress carries the events of a call to whoever its context names.
package progress

import (
	"context"
	"sync"
)

// Kind says what an event tells of.
type Kind int

// The kinds of event.
const (
	// EventStage: Subject has reached the stage in Text.
	EventStage Kind = iota
	// EventTransfer: Done of Total bytes have been through the stage in Text. Total may be 0.
	EventTransfer
	// EventDone: Subject has reached its goal, which Text names.
	EventDone
	// EventFailed: Subject has failed with Err.
	EventFailed
	// EventSkipped: Subject was not tried, for the reason in Text.
	EventSkipped
	EventWarning
	EventNote
)

// Event is a piece of progress.
type Event struct {
	Kind Kind
	// Subject is a workspace or an image. It is empty for what concerns all.
	Subject      string
	Text, Detail string
	Done, Total  int64
	Err          error
}

type listenerKey struct{}

type listener struct {
	sync.Mutex
	hear func(Event)
}

// With returns a context whose work tells hear of its progress, one event at a time.
func With(ctx context.Context, hear func(Event)) context.Context {
	return context.WithValue(ctx, listenerKey{}, &listener{hear: hear})
}

// Muted returns a context whose work nobody hears of.
func Muted(ctx context.Context) context.Context { return With(ctx, func(Event) {}) }

// Report does nothing if nobody listens.
func Report(ctx context.Context, event Event) {
	if l, ok := ctx.Value(listenerKey{}).(*listener); ok {
		l.Lock()
		defer l.Unlock()
		l.hear(event)
	}
}

// Stage reports an EventStage.
func Stage(ctx context.Context, subject, stage string) {
	Report(ctx, Event{Kind: EventStage, Subject: subject, Text: stage})
}

// Done reports an EventDone.
func Done(ctx context.Context, subject, result string) {
	Report(ctx, Event{Kind: EventDone, Subject: subject, Text: result})
}

// Warn reports an EventWarning.
func Warn(ctx context.Context, subject, text string) {
	Report(ctx, Event{Kind: EventWarning, Subject: subject, Text: text})
}

// Note reports an EventNote.
func Note(ctx context.Context, text string) { Report(ctx, Event{Kind: EventNote, Text: text}) }

// Transfer returns a function that reports EventTransfers.
func Transfer(ctx context.Context, subject string) func(stage string, done, total int64) {
	return func(stage string, done, total int64) {
		Report(ctx, Event{Kind: EventTransfer, Subject: subject, Text: stage, Done: done, Total: total})
	}
}

// Meter reports what is written to it as an EventTransfer.
type Meter struct {
	report      func(stage string, done, total int64)
	stage       string
	done, total int64
}

// NewMeter counts towards total, which may be 0.
func NewMeter(ctx context.Context, subject, stage string, total int64) *Meter {
	return &Meter{report: Transfer(ctx, subject), stage: stage, total: total}
}

func (m *Meter) Write(data []byte) (int, error) {
	m.done += int64(len(data))
	m.report(m.stage, m.done, m.total)
	return len(data), nil
}
