//go:build linux

package guest

import (
	"context"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

const (
	maxLogLines = 5000
	maxLogBytes = 512 << 10
)

// broadcast wakes whoever waits for a change. Its owner's mutex guards it.
type broadcast struct{ channel chan struct{} }

func (b *broadcast) next() <-chan struct{} {
	if b.channel == nil {
		b.channel = make(chan struct{})
	}
	return b.channel
}

func (b *broadcast) wake() {
	if b.channel != nil {
		close(b.channel)
		b.channel = nil
	}
}

// bootLog is the newest lines of this boot. A line's cursor is its number, from 0.
type bootLog struct {
	mu    sync.Mutex
	lines []protocol.LogLine
	first uint64
	bytes int
	grown broadcast
}

func (l *bootLog) add(stage protocol.Stage, text string) {
	line := protocol.LogLine{UnixMillis: time.Now().UnixMilli(), Stage: stage, Text: cleanLine(text, maxLineBytes)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line)
	l.bytes += len(line.Text)
	for len(l.lines) > maxLogLines || l.bytes > maxLogBytes {
		l.bytes -= len(l.lines[0].Text)
		l.lines[0] = protocol.LogLine{}
		l.lines = l.lines[1:]
		l.first++
	}
	l.grown.wake()
}

// page returns the lines from cursor on that fit a response. If there are none, it waits until ctx ends.
func (l *bootLog) page(ctx context.Context, cursor uint64) protocol.Logs {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cursor == l.end() {
		grown := l.grown.next()
		l.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	if cursor > l.end() { // from an earlier boot, or an earlier agent process
		cursor = 0
	}
	page := protocol.Logs{Next: max(cursor, l.first), End: l.end()}
	page.Dropped = page.Next - cursor
	room := payloadBudget
	for _, line := range l.lines[page.Next-l.first:] {
		if room -= encodedSize(line) + len(","); room < 0 && len(page.Lines) > 0 {
			break
		}
		page.Lines = append(page.Lines, line)
		page.Next++
	}
	return page
}

func (l *bootLog) end() uint64 { return l.first + uint64(len(l.lines)) }
