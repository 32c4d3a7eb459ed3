package image

import (
	"errors"
	"fmt"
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

// RedactURL returns rawURL without its credentials, query, fragment and the
// tokens that it knows in a path. Text that is plainly no URL, such as a path
// or a catalogue name, is returned as is.
func RedactURL(rawURL string) string {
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

func parseURL(rawURL string) (*url.URL, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, errors.New("the URL is invalid; percent-encode spaces, and special characters in a password")
	}
	if parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return nil, fmt.Errorf("%q is not an http:// or https:// URL", RedactURL(rawURL))
	}
	return parsed, nil
}

var quotedURL = regexp.MustCompile(`"(?:[^"\\]|\\.)*[/?@](?:[^"\\]|\\.)*"`)

// withoutURLs drops the URLs that net/http quotes in its errors: the request's,
// a redirect's and the proxy's.
func withoutURLs(err error) error {
	if requestErr, ok := errors.AsType[*url.Error](err); ok {
		err = requestErr.Err
	}
	if message := err.Error(); quotedURL.MatchString(message) {
		return errors.New(quotedURL.ReplaceAllString(message, "(URL)"))
	}
	return err
}
