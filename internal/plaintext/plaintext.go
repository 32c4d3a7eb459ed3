// Package plaintext makes what a guest printed safe to show on a terminal.
package plaintext

import (
	"regexp"
	"strings"
	"unicode"
)

// escapes matches control sequences, operating system commands and two-byte escapes.
var escapes = regexp.MustCompile("\x1b(\\[[0-?]*[ -/]*[@-~]|\\][^\a\x1b\n]*(\a|\x1b\\\\)?|[ -/]*[0-~])")

// Text keeps printable characters, tabs and line feeds.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return -1
	}, escapes.ReplaceAllString(text, ""))
}

// Line is Text on one line.
func Line(text string) string { return strings.ReplaceAll(Text(text), "\n", " ") }

// Clip cuts text that is longer than so many bytes, and marks the cut.
func Clip(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}

// Tail returns the last lines of text that are not blank, each of a bounded length.
func Tail(text string, count int) []string {
	const longest = 300
	var lines []string
	for line := range strings.Lines(Text(text)) {
		if line = strings.TrimRightFunc(line, unicode.IsSpace); line != "" {
			lines = append(lines, Clip(line, longest))
		}
	}
	return lines[max(0, len(lines)-count):]
}
