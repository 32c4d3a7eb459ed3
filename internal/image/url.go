package image

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"

	"github.com/virtspace/virtspace/internal/redact"
)

func parseURL(rawURL string) (*url.URL, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, errors.New("the URL is invalid; percent-encode spaces, and special characters in a password")
	}
	if parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return nil, fmt.Errorf("%q is not an http:// or https:// URL", redact.URL(rawURL))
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
