package redact

import (
	"net/url"
	"strings"
	"testing"
)

func TestURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:SECRET@host.test:8443/a%20b.iso?key=SECRET#SECRET": "https://host.test:8443/a%20b.iso",
		"https://SECRET@host.test/a.iso":                               "https://host.test/a.iso",
		"https://host.test/images/bytoken/SECRET/4.20/x86_64/full.iso": "https://host.test/images/bytoken/REDACTED/4.20/x86_64/full.iso",
		"https://host.test/byapikey/SECRET/4.20/x86_64/minimal.iso":    "https://host.test/byapikey/REDACTED/4.20/x86_64/minimal.iso",
		"https://host.test/eyJhbGc.eyJzdWI.SECRET/a.iso":               "https://host.test/REDACTED/a.iso",

		"host.test/a.iso?key=SECRET":         "host.test/a.iso",
		"me:SECRET@host.test/a.iso":          "(invalid URL)",
		"https:/me:SECRET@host.test/a.iso":   "(invalid URL)",
		"https://me:SEC/RET@host.test/a.iso": "(invalid URL)",

		"debian-12":         "debian-12",
		"debian:12":         "debian:12",
		"./100% a:b?.qcow2": "./100% a:b?.qcow2",
		"/home/a@b/c:d e":   "/home/a@b/c:d e",
	} {
		if got := URL(text); got != want {
			t.Errorf("URL(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzURL(f *testing.F) {
	f.Add("me", "p@ss/word?#", "a=b")
	f.Fuzz(func(t *testing.T, user, password, query string) {
		address := url.URL{Scheme: "https", User: url.UserPassword(user, password), Host: "host.test", Path: "/a.iso", RawQuery: query}
		if got := URL(address.String()); got != "https://host.test/a.iso" && !strings.HasPrefix(got, "(invalid") {
			t.Fatalf("got %q", got)
		}
	})
}
