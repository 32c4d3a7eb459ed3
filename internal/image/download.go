package image

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/virtspace/virtspace/internal/redact"
)

const maxChecksumFile = 4 << 20

// Downloaded is a whole file in the cache. Until Close or Remove, any other
// Download of the same URL waits.
type Downloaded struct {
	Path string
	// Verified is false when the entry had no checksum to compare with.
	Verified bool

	file *cacheFile
}

// Close releases the file, and keeps it for another try.
func (d *Downloaded) Close() error { return d.release((*cacheFile).Close) }

// Remove deletes and releases the file. After Close it does nothing, since the
// file may be another process's by then.
func (d *Downloaded) Remove() error { return d.release((*cacheFile).remove) }

func (d *Downloaded) release(how func(*cacheFile) error) error {
	file := d.file
	if file == nil {
		return nil
	}
	d.file = nil
	return how(file)
}

// Download fetches entry into cacheDir, resuming what an earlier run left
// there, and verifies it. A file that fails verification, or for which the
// cache has no room, is deleted.
func Download(ctx context.Context, entry Entry, cacheDir string, progress Progress) (*Downloaded, error) {
	return newFetcher().download(ctx, entry, cacheDir, progress)
}

// Receive keeps in the cache, under key, what a source other than a URL passes to keep.
func Receive(ctx context.Context, key, cacheDir string, progress Progress, fetch func(keep func(content io.Reader, size int64) error) error) (*Downloaded, error) {
	file, err := lockCacheFile(ctx, cacheDir, key, progress)
	if err != nil {
		return nil, err
	}
	t := &transfer{fetcher: newFetcher(), file: file, progress: progress}
	if err = t.restart(origin{Total: -1}); err == nil {
		err = fetch(func(content io.Reader, size int64) error { return t.receive(ctx, content, 0, size) })
	}
	if err != nil {
		return nil, errors.Join(explainFullDisk(err, cacheDir), file.remove())
	}
	return &Downloaded{Path: file.Name(), Verified: true, file: file}, nil
}

func (f *fetcher) download(ctx context.Context, entry Entry, cacheDir string, progress Progress) (*Downloaded, error) {
	defer f.transport.CloseIdleConnections()
	address, err := parseURL(entry.URL)
	if err != nil {
		return nil, fmt.Errorf("cannot download the image: %w", err)
	}
	if err := entry.CheckProtected(); err != nil && !f.unprotected {
		return nil, err
	}
	t := &transfer{fetcher: f, url: entry.URL, progress: progress, digestSource: "the given sha256"}
	if t.digest, err = parseSHA256(entry.SHA256); err != nil {
		return nil, err
	}
	if t.file, err = lockCacheFile(ctx, cacheDir, entry.URL, progress); err != nil {
		return nil, err
	}
	if t.digest == "" && entry.ChecksumURL != "" {
		t.digestSource = redact.URL(entry.ChecksumURL)
		t.digest, err = f.publishedDigest(ctx, entry.ChecksumURL, address)
	}
	if err == nil {
		err = t.run(ctx)
	}
	if err != nil {
		release := t.file.Close
		if errors.Is(err, errMismatch) || errors.Is(err, errNoRoom) || t.file.size() == 0 || f.unprotected {
			release = t.file.remove
		}
		return nil, errors.Join(fmt.Errorf("downloading %s: %w", redact.URL(entry.URL), explainFullDisk(err, cacheDir)), release())
	}
	return &Downloaded{Path: t.file.Name(), Verified: t.digest != "", file: t.file}, nil
}

func (f *fetcher) publishedDigest(ctx context.Context, checksumURL string, image *url.URL) (string, error) {
	address, err := parseURL(checksumURL)
	if err != nil {
		return "", fmt.Errorf("checksum_url: %w", err)
	}
	var file []byte
	err = f.retry(ctx, func() (int64, error) {
		response, err := f.get(ctx, checksumURL, http.Header{}, false)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return 0, statusError(response)
		}
		file, err = io.ReadAll(io.LimitReader(response.Body, maxChecksumFile+1))
		return 0, err
	})
	if err != nil {
		return "", fmt.Errorf("checksum file %s: %w", redact.URL(checksumURL), err)
	}
	var digest string
	if len(file) > maxChecksumFile {
		err = fmt.Errorf("it is larger than %d MiB", maxChecksumFile>>20)
	} else {
		name := path.Base(image.Path)
		digest, err = findChecksum(file, name, strings.HasPrefix(path.Base(address.Path), name))
	}
	if err != nil {
		return "", fmt.Errorf("checksum file %s: %w; correct checksum_url, or give the image's sha256", redact.URL(checksumURL), err)
	}
	return digest, nil
}

// transfer is one download in progress.
type transfer struct {
	*fetcher
	url      string
	file     *cacheFile
	progress Progress
	// digest is empty if there is none.
	digest, digestSource string
	// pieced says that the file holds bytes from before the last response.
	pieced bool
}

var errMismatch = errors.New("checksum mismatch")

func (t *transfer) run(ctx context.Context) error {
	t.pieced = t.file.size() > 0
	err := t.fetchAndVerify(ctx)
	if !errors.Is(err, errMismatch) || !t.pieced {
		return err
	}
	// The older pieces may be of another version.
	if err := t.restart(origin{Total: -1}); err != nil {
		return err
	}
	return t.fetchAndVerify(ctx)
}

func (t *transfer) fetchAndVerify(ctx context.Context) error {
	// A whole file needs no request if there is a digest to vouch for it.
	if have := t.file.size(); t.digest == "" || have == 0 || have != t.file.origin.Total {
		err := t.retry(ctx, func() (int64, error) {
			err := t.attempt(ctx)
			return t.file.size(), err
		})
		if err != nil {
			return err
		}
	}
	return t.verify(ctx)
}

func (t *transfer) restart(from origin) error {
	t.pieced = false
	return t.file.restart(from)
}

// attempt makes one request, for all that the file lacks.
func (t *transfer) attempt(ctx context.Context) error {
	header := http.Header{}
	have, known := t.file.size(), t.file.origin
	if t.digest != "" {
		// Each mirror has its own validators, and the digest has the last word.
		known.Validator = ""
	}
	// With neither a validator nor a digest, two versions could be joined unseen.
	resuming := have > 0 && (known.Validator != "" || t.digest != "")
	if resuming {
		header.Set("Range", fmt.Sprintf("bytes=%d-", have))
		if known.Validator != "" {
			header.Set("If-Range", known.Validator)
		}
	}
	response, err := t.get(ctx, t.url, header, t.digest != "")
	if err != nil {
		return err
	}
	defer response.Body.Close()

	// Not every server that knows Range knows If-Range.
	validator := validatorOf(response)
	sameVersion := validator == "" || known.Validator == "" || validator == known.Validator
	start, total := contentRange(response)
	switch code := response.StatusCode; {
	case code == http.StatusOK:
		have, total = 0, response.ContentLength
		if err := t.restart(origin{Validator: validator, Total: total}); err != nil {
			return err
		}
	case !resuming || code != http.StatusPartialContent && code != http.StatusRequestedRangeNotSatisfiable:
		return statusError(response)
	case code == http.StatusRequestedRangeNotSatisfiable && sameVersion && total == have:
		return nil
	case code == http.StatusPartialContent && sameVersion && start == have && (total == known.Total || known.Total < 0):
		t.pieced = true
	default:
		if err := t.restart(origin{Total: -1}); err != nil {
			return err
		}
		return transientError{error: errors.New("the file changed on the server, or the server sent the wrong range")}
	}

	return t.receive(ctx, response.Body, have, total)
}

// receive adds a response to the file, as far as the disk has room for it.
func (t *transfer) receive(ctx context.Context, body io.Reader, have, total int64) error {
	space, err := t.space(t.file.File)
	if err != nil {
		return err
	}
	if total-have > space {
		return noRoom(space)
	}
	written, err := io.Copy(t.file, &meter{ctx: ctx, source: io.LimitReader(body, space+1), progress: t.progress, stage: StageDownloading, done: have, total: max(total, 0)})
	switch {
	case written > space:
		return noRoom(space)
	case err == nil && have+written < total:
		return transientError{error: errors.New("the server sent only part of the file")}
	}
	return err
}

func validatorOf(response *http.Response) string {
	if tag := response.Header.Get("ETag"); strings.HasPrefix(tag, `"`) {
		return tag
	}
	return response.Header.Get("Last-Modified")
}

// contentRange returns -1 for what the response does not state.
func contentRange(response *http.Response) (start, total int64) {
	header := response.Header.Get("Content-Range")
	if _, err := fmt.Sscanf(header, "bytes %d-", &start); err != nil {
		start = -1
	}
	if _, err := fmt.Sscanf(header[strings.LastIndex(header, "/")+1:], "%d", &total); err != nil {
		total = -1
	}
	return start, total
}

func (t *transfer) verify(ctx context.Context) error {
	if t.digest == "" {
		return nil
	}
	algorithm, sum := "sha256", sha256.New()
	if len(t.digest) == 2*sha512.Size {
		algorithm, sum = "sha512", sha512.New()
	}
	size := t.file.size()
	content := &meter{ctx: ctx, source: io.NewSectionReader(t.file, 0, size), progress: t.progress, stage: StageVerifying, total: size}
	if _, err := io.CopyBuffer(sum, content, make([]byte, bufferSize)); err != nil {
		return err
	}
	got := hex.EncodeToString(sum.Sum(nil))
	if got == t.digest {
		return nil
	}
	if head, err := readHead(t.file); err == nil && mediaType(head) == "text/html" {
		return fmt.Errorf("%w: the server sent an HTML page instead of the image, and it was deleted; check the URL, and whether a proxy or portal wants a login", errMismatch)
	}
	return fmt.Errorf("%w: its %s is %s, but %s says %s; the download was deleted: try again, and if it recurs, check that the checksum is of this release",
		errMismatch, algorithm, got, t.digestSource, t.digest)
}
