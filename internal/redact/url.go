// Package redact takes the secrets out of what is shown or recorded.
package redact

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	// A file's path, or a word such as debian:12.
	notURL = regexp.MustCompile(`^(?:[.~]|/[^/]|[^:?]*$|[^/?@]*$)`)
	// The assisted installer's links carry their token in the path.
	pathToken = regexp.MustCompile(`(/by(?:token|apikey)/)[^/]+|eyJ[\w-]+\.[\w-]+\.[\w-]+`)
)

// URL returns rawURL without its credentials, query, fragment and the
// tokens that it knows in a path. Text that is plainly no URL, such as a path
// or a catalogue name, is returned as is.
func URL(rawURL string) string {
	if notURL.MatchString(rawURL) {
		return rawURL
	}
	parsed, err := url.Parse(rawURL)
	// With one slash too few or too many, the credentials pass for a path.
	if err != nil || parsed.Opaque != "" || parsed.Host == "" && strings.Contains(parsed.Path, "@") {
		// There is no telling which part of it is the secret.
		return "(invalid URL)"
	}
	public := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}
	return pathToken.ReplaceAllString(public.String(), "${1}REDACTED")
}
