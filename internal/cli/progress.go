package cli

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/virtspace/virtspace/workspace"
)

// progress shows events: on a terminal as a live line for each subject, and otherwise as plain lines.
type progress struct {
	out     io.Writer
	live    bool
	palette palette

	mu    sync.Mutex
	lines map[string]*line
	// screen is nil while nothing is drawn.
	screen *mpb.Progress
}

// line is a subject that is being worked on.
type line struct {
	began, printed time.Time
	bar            *mpb.Bar

	mu     sync.Mutex
	latest workspace.Event
}

// repeatAfter spaces out a pipe's lines about one stage.
const repeatAfter = 5 * time.Second

func newProgress(out io.Writer) *progress {
	return &progress{out: out, live: canRedraw(out), palette: paletteFor(out), lines: map[string]*line{}}
}

func (p *progress) report(event workspace.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	subject := ""
	if event.Subject != "" {
		subject = event.Subject + ": "
	}
	switch event.Kind {
	case workspace.EventStage, workspace.EventTransfer:
		p.advance(event)
	case workspace.EventDone:
		p.finish(event, subject+p.palette.paint(green, event.Text)+p.took(event)+parenthesized(event.Detail))
	case workspace.EventFailed:
		p.finish(event, subject+p.palette.paint(red, "failed")+p.took(event)+": "+event.Err.Error())
	case workspace.EventSkipped:
		p.finish(event, subject+p.palette.paint(yellow, "skipped")+": "+event.Text)
	case workspace.EventWarning:
		p.print(p.palette.paint(yellow, "warning: ") + subject + event.Text)
	case workspace.EventNote:
		p.print(event.Text)
	}
}

func parenthesized(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func (p *progress) took(event workspace.Event) string {
	if line := p.lines[event.Subject]; line != nil {
		return fmt.Sprintf(" after %.1fs", time.Since(line.began).Seconds())
	}
	return ""
}

func (p *progress) print(text string) {
	if p.screen != nil {
		fmt.Fprintln(p.screen, text)
	} else {
		fmt.Fprintln(p.out, text)
	}
}

func (p *progress) finish(event workspace.Event, text string) {
	if line := p.lines[event.Subject]; line != nil && line.bar != nil {
		line.bar.Abort(true)
	}
	delete(p.lines, event.Subject)
	p.print(text)
}

func (p *progress) advance(event workspace.Event) {
	current := p.lines[event.Subject]
	if current == nil {
		current = &line{began: time.Now()}
		p.lines[event.Subject] = current
	}
	current.mu.Lock()
	previous := current.latest
	current.latest = event
	current.mu.Unlock()
	if p.live {
		p.draw(current)
		return
	}
	firstDetail := event.Detail != "" && previous.Detail == ""
	if event.Text != previous.Text || firstDetail || event != previous && time.Since(current.printed) >= repeatAfter {
		current.printed = time.Now()
		p.print(event.Subject + ": " + event.Text + parenthesized(detailOf(event)))
	}
}

func detailOf(event workspace.Event) string {
	switch {
	case event.Kind != workspace.EventTransfer:
		return event.Detail
	case event.Total > 0:
		return byteSize(uint64(event.Done)) + " of " + byteSize(uint64(event.Total))
	case event.Done > 0:
		return byteSize(uint64(event.Done))
	}
	return ""
}

func (p *progress) draw(current *line) {
	if p.screen == nil {
		p.screen = mpb.New(mpb.WithOutput(p.out), mpb.WithRefreshRate(100*time.Millisecond))
	}
	if current.bar == nil {
		// It fails only on a screen that has ended, where there is nothing to draw on.
		current.bar, _ = p.screen.Add(0, mpb.BarFillerFunc(func(out io.Writer, room decor.Statistics) error {
			_, err := io.WriteString(out, current.text(room.AvailableWidth))
			return err
		}), mpb.BarFillerTrim())
	}
}

func (l *line) text(width int) string {
	l.mu.Lock()
	event := l.latest
	l.mu.Unlock()
	text := fmt.Sprintf("%-14s %4.0fs  %s ", event.Subject, time.Since(l.began).Seconds(), event.Text)
	if cells := min(30, width-len(text)-24); event.Total > 0 && cells >= 5 {
		filled := int(int64(cells) * min(event.Done, event.Total) / event.Total)
		text += "[" + strings.Repeat("=", filled) + strings.Repeat(" ", cells-filled) + "]"
	}
	return runewidth.Truncate(text+" "+strings.ReplaceAll(detailOf(event), "\t", " "), max(width-1, 1), "…")
}

// pause clears the live lines, for a prompt or a result. The next event brings them back.
func (p *progress) pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.screen == nil {
		return
	}
	for _, line := range p.lines {
		if line.bar != nil {
			line.bar.Abort(true)
			line.bar = nil
		}
	}
	p.screen.Wait()
	p.screen = nil
}
