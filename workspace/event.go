package workspace

import (
	"errors"
	"fmt"
	"strings"

	"github.com/virtspace/virtspace/internal/libvirt"
)

// EventKind says what an event tells of.
type EventKind int

// The kinds of event.
const (
	// EventStage: Subject has reached the stage in Text.
	EventStage EventKind = iota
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
	Kind EventKind
	// Subject is a workspace or an image. It is empty for what concerns all.
	Subject      string
	Text, Detail string
	Done, Total  int64
	Err          error
}

func (c *Client) report(event Event) {
	if c.config.Report != nil {
		c.reporting.Lock()
		defer c.reporting.Unlock()
		c.config.Report(event)
	}
}

func (c *Client) stage(subject, stage string) {
	c.report(Event{Kind: EventStage, Subject: subject, Text: stage})
}

func (c *Client) done(subject, result string) {
	c.report(Event{Kind: EventDone, Subject: subject, Text: result})
}

func (c *Client) warn(subject, text string) {
	c.report(Event{Kind: EventWarning, Subject: subject, Text: text})
}

func (c *Client) note(text string) { c.report(Event{Kind: EventNote, Text: text}) }

func (c *Client) transferOf(subject string) func(stage string, done, total int64) {
	return func(stage string, done, total int64) {
		c.report(Event{Kind: EventTransfer, Subject: subject, Text: stage, Done: done, Total: total})
	}
}

// ErrDisconnected matches any failure to reach the daemon. The same call may be made again.
var ErrDisconnected = libvirt.ErrDisconnected

// ErrNotConfirmed refuses to destroy data when the caller gave no way to ask.
var ErrNotConfirmed = errors.New("this would destroy data, and was not confirmed")

// Failure is a workspace that did not become ready, with the evidence.
type Failure struct {
	Stage   string `json:"stage"`
	Message string `json:"message"`
	// Output is the last lines of the stage's output, or of the console.
	Output []string `json:"output,omitempty"`
	// Hint is the likely cause, or what to do next.
	Hint string `json:"hint,omitempty"`
}

func (f *Failure) Error() string {
	lines := []string{fmt.Sprintf("stage %s: %s", f.Stage, f.Message)}
	for _, line := range f.Output {
		lines = append(lines, "  | "+line)
	}
	if f.Hint != "" {
		lines = append(lines, f.Hint)
	}
	return strings.Join(lines, "\n")
}

// Outcome is how work on one workspace ended.
type Outcome struct {
	Name string
	// Err is nil on success. It is a *Failure if the guest is to blame.
	Err error
	// Skipped says that the work was not tried, since a dependency failed.
	Skipped bool
}

// FleetError sums up work that failed on at least one workspace. Each failure
// was also reported, in full, when it happened.
type FleetError struct{ Outcomes []Outcome }

func (e *FleetError) Error() string {
	const mostShown = 20
	var lines []string
	var failed, skipped int
	for _, outcome := range e.Outcomes {
		verdict := "failed"
		switch {
		case outcome.Err == nil:
			continue
		case outcome.Skipped:
			verdict = "skipped"
			skipped++
		default:
			failed++
		}
		if reason, _, _ := strings.Cut(outcome.Err.Error(), "\n"); len(lines) < mostShown {
			lines = append(lines, fmt.Sprintf("  %s %s: %s", outcome.Name, verdict, reason))
		}
	}
	return fmt.Sprintf("%d failed, %d skipped, %d succeeded\n%s", failed, skipped, len(e.Outcomes)-failed-skipped, strings.Join(lines, "\n"))
}

func (e *FleetError) byName() map[string]error {
	failed := map[string]error{}
	if e != nil {
		for _, outcome := range e.Outcomes {
			failed[outcome.Name] = outcome.Err
		}
	}
	return failed
}

// Unwrap returns each workspace's error.
func (e *FleetError) Unwrap() []error {
	var errs []error
	for _, outcome := range e.Outcomes {
		if outcome.Err != nil {
			errs = append(errs, outcome.Err)
		}
	}
	return errs
}
