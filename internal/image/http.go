package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/virtspace/virtspace/internal/redact"
)

// fetcher makes HTTP requests that end when they stall, and retries them.
type fetcher struct {
	transport *http.Transport
	// attempts is how many in a row may fail without getting any further.
	attempts int
	// firstPause doubles after each such attempt.
	firstPause time.Duration
	stall      time.Duration
	space      func(*os.File) (int64, error)
	// unprotected allows plain HTTP without a checksum.
	unprotected bool
}

const (
	maxRedirects  = 10
	maxRetryAfter = 30 * time.Second
)

func newFetcher() *fetcher {
	return &fetcher{
		// Checksums and ranges are of the bytes as published, hence no compression.
		transport:  &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true},
		attempts:   5,
		firstPause: 500 * time.Millisecond,
		stall:      30 * time.Second,
		space:      spaceFor,
	}
}

// transientError is a failure that another attempt may not meet.
type transientError struct {
	error
	retryAfter time.Duration
}

func (e transientError) Unwrap() error { return e.error }

// retry calls attempt, which returns how many bytes it holds, until it succeeds
// or fails for good. Only getting further than ever resets the count.
func (f *fetcher) retry(ctx context.Context, attempt func() (int64, error)) error {
	var furthest int64
	for failures := 1; ; failures++ {
		reached, err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		transient, ok := errors.AsType[transientError](err)
		if !ok {
			return err
		}
		if reached > furthest {
			furthest, failures = reached, 1
		}
		if failures == f.attempts {
			return fmt.Errorf("%w (tried %d times); check the network and any HTTP_PROXY or HTTPS_PROXY, then try again", err, failures)
		}
		if err := pause(ctx, max(f.firstPause<<(failures-1), transient.retryAfter)); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

var errRedirect = errors.New("bad redirect")

// get sends one request. verified says that a checksum guards the body, which
// may then come from a mirror without TLS.
func (f *fetcher) get(ctx context.Context, rawURL string, header http.Header, verified bool) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{ctx: ctx, cancel: cancel, stall: f.stall}
	body.timer = time.AfterFunc(f.stall, func() { cancel(fmt.Errorf("stalled: no data for %s", f.stall)) })
	defer body.timer.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		cancel(nil)
		return nil, withoutURLs(err)
	}
	request.Header = header
	header.Set("User-Agent", "virtspace")
	header.Set("Accept-Encoding", "identity")
	client := http.Client{Transport: f.transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // it would hand the query to the mirror
		switch {
		case len(via) >= maxRedirects:
			return fmt.Errorf("%w: more than %d in a row; check the URL", errRedirect, maxRedirects)
		case next.URL.Scheme != "http" && next.URL.Scheme != "https":
			return fmt.Errorf("%w: to %s, which is not HTTP or HTTPS; name another mirror", errRedirect, redact.URL(next.URL.String()))
		case !verified && via[0].URL.Scheme == "https" && next.URL.Scheme != "https":
			return fmt.Errorf("%w: from HTTPS to unprotected %s; give the image's sha256 to accept that", errRedirect, redact.URL(next.URL.String()))
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		defer cancel(nil)
		return nil, networkError(ctx, err)
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

func networkError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return transientError{error: context.Cause(ctx)}
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; check the clock, or trust the server's CA through SSL_CERT_FILE", certificate)
	}
	if refusal, is := errors.AsType[*net.OpError](err); is && errors.Is(err, ErrLocalAddress) {
		return refusal.Err
	}
	err = withoutURLs(err)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return fmt.Errorf("%w; check the URL and the network, or set HTTPS_PROXY", err)
	}
	if errors.Is(err, errRedirect) || errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = errors.New("the server closed the connection early")
	}
	return transientError{error: err}
}

func statusError(response *http.Response) error {
	// The status line's own text is the server's, so it is not shown.
	code := response.StatusCode
	err := fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
	switch {
	case code >= 500, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32)
		return transientError{err, min(time.Duration(seconds)*time.Second, maxRetryAfter)}
	case code == http.StatusNotFound, code == http.StatusGone:
		return fmt.Errorf("%w; check the URL, since publishers move and remove old releases", err)
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return fmt.Errorf("%w; check the URL's credentials, or whether a signed link has expired", err)
	case code == http.StatusProxyAuthRequired:
		return fmt.Errorf("%w; put the proxy's credentials in HTTP_PROXY and HTTPS_PROXY", err)
	}
	return err
}

// watchedBody ends its request when one read takes too long.
type watchedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = networkError(b.ctx, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
