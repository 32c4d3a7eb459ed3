package openssh

import (
	"flag"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestPropertyAShellSplitsQuotedWordsBack(t *testing.T) {
	word := rapid.OneOf(
		rapid.StringOf(rapid.SampledFrom([]rune("a1 \t\n'\"\\$`!*?[]{}()<>|&;#~=%^,-é"))),
		rapid.Map(rapid.SliceOf(rapid.ByteMin(1)), func(b []byte) string { return string(b) }),
	)
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(word, 1, 8).Draw(t, "words")
		got, err := exec.Command("sh", "-c", `printf '%s\0' `+QuoteAll(words)).Output()
		if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(got) != want {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestDestinations(t *testing.T) {
	for text, want := range map[string]string{
		"nas":                         "-- nas",
		"me@nas:2222":                 "-l me -p 2222 -- nas",
		"[fd00::1]:22":                "-p 22 -- fd00::1",
		"-V":                          "-- -V",
		"nas?keyfile=/my+keys/100%25": "-i '/my keys/100%%' -- nas",
		"nas?known_hosts=/a+b":        `-o 'UserKnownHostsFile="/a b"' -- nas`,
	} {
		host, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if _, got, _ := strings.Cut(host.ProxyCommand(), "[%h]:%p' "); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", "a b", "one,two", "nas:ssh", "ssh://nas", "me:password@nas", "nas?keyfile=" + url.QueryEscape("a\nb")} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
