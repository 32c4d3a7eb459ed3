//go:build linux

package guest

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/virtspace/virtspace/internal/plaintext"
)

const (
	maxLineBytes = 500 // fits a response even when JSON escapes every byte
	tailLines    = 20
)

// cleanLine makes text one line of valid, printable UTF-8, of at most limit bytes.
func cleanLine(text string, limit int) string {
	text = plaintext.Line(text)
	if len(text) <= limit {
		return text
	}
	end := limit - len("…")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// lineWriter cuts output into clean lines in bounded memory, and keeps the last that are not blank.
type lineWriter struct {
	emit  func(line string) // may be nil
	noise string            // starts lines that would crowd the cause out of the tail; may be empty
	tail  []string

	partial  []byte
	returned bool // a carriage return: more text overwrites the line, as in a progress bar
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for _, b := range data {
		switch {
		case b == '\n':
			w.endLine()
		case b == '\r':
			w.returned = true
		case w.returned:
			w.partial, w.returned = append(w.partial[:0], b), false
		case len(w.partial) < 2*maxLineBytes:
			w.partial = append(w.partial, b)
		}
	}
	return len(data), nil
}

// flush ends a line that has no newline.
func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.endLine()
	}
}

func (w *lineWriter) endLine() {
	line := cleanLine(string(bytes.TrimRight(w.partial, " \t")), maxLineBytes)
	w.partial, w.returned = w.partial[:0], false
	if w.emit != nil {
		w.emit(line)
	}
	if line != "" && (w.noise == "" || !strings.HasPrefix(line, w.noise)) {
		w.tail = append(w.tail[max(0, len(w.tail)-tailLines+1):], line)
	}
}
