package page

import (
	"index/suffixarray"
	"slices"
	"strings"
)

const (
	// shortestSecret spares values such as 5432 or true, which would be found all over a log.
	shortestSecret = 6
	// shortestPiece is for a value that a log has cut short, or split.
	shortestPiece = 12
	hiddenValue   = "•••"
)

// mask finds some values, and pieces of them, in a text.
type mask struct {
	values []string
	pieces *suffixarray.Index
}

// with returns a mask that also has the values of an env. It goes by lines, as logs do. m may be nil.
func (m *mask) with(env map[string]string) *mask {
	var values []string
	if m != nil {
		values = slices.Clone(m.values)
	}
	for _, value := range env {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= shortestSecret {
				values = append(values, line)
			}
		}
	}
	slices.Sort(values)
	values = slices.Compact(values)
	return &mask{values, suffixarray.New([]byte(strings.Join(values, "\x00")))}
}

// lengthAt is how much of the text's start is secret.
func (m *mask) lengthAt(text string) (length int) {
	if len(text) >= shortestPiece && m.pieces.Lookup([]byte(text[:shortestPiece]), 1) != nil {
		return shortestPiece
	}
	for size := shortestSecret; size < shortestPiece && size <= len(text); size++ {
		if _, found := slices.BinarySearch(m.values, text[:size]); found {
			length = size
		}
	}
	return length
}

func (m *mask) hide(text string) string {
	var shown strings.Builder
	for at, hiddenUntil := 0, -1; at < len(text); at++ {
		if length := m.lengthAt(text[at:]); length > 0 {
			if at > hiddenUntil {
				shown.WriteString(hiddenValue)
			}
			hiddenUntil = max(hiddenUntil, at+length)
		}
		if at >= hiddenUntil {
			shown.WriteByte(text[at])
		}
	}
	return strings.ToValidUTF8(shown.String(), "")
}
