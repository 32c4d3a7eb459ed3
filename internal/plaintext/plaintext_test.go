package plaintext

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var samples = map[string]string{
	"plain\ttext, é 日本\r\n":             "plain\ttext, é 日本\n",
	"[\x1b[0;32m  OK  \x1b[0m] Started": "[  OK  ] Started",
	"\x1bc\x1b[?7l\x1b[2J\x1b(BSeaBIOS": "SeaBIOS",
	"a\x1b]0;title\ab":                  "ab",
	"a\x1b]52;c;ZXZpbA==\x1b\\b":        "ab",
	"a\x1b]0;never ended\nb":            "a\nb",
	"\x1b\x1b[m[31m":                    "[31m",
	"\x00\a\b\x7f\u009b\u202e\u2028":    "",
	"\x9b\xff":                          "\ufffd\ufffd",
}

func TestText(t *testing.T) {
	for text, want := range samples {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestTail(t *testing.T) {
	got := Tail("first\nsecond  \r\n\n \x1b[0m\nx"+strings.Repeat("é", 400), 2)
	if want := []string{"second", "x" + strings.Repeat("é", 149) + "…"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzLine(f *testing.F) {
	for text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Line(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) || Line(got) != got {
			t.Errorf("got %q", got)
		}
	})
}
