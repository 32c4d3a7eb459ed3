package spec

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/internal/textfile"
)

var (
	urlScheme      = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*:/`)
	imageExtension = regexp.MustCompile(`(?i)\.(qcow2?|img|raw|iso|vmdk|vdi|vhdx?|ova|box|gz|xz|zstd?|bz2)$`)
	// Catalogue names hold versions, as in ubuntu-24.04.
	imageName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)
)

// ParseSource reads an image's URL, path or name. A path has a slash, starts
// with a dot or ~, or ends like an image file; it is resolved against dir.
func ParseSource(text, dir string) (*Source, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return nil, errors.New("the image is empty: give a catalogue name, a URL or a path")
	case strings.HasPrefix(strings.ToLower(text), ociScheme):
		return parseOCI(text[len(ociScheme):])
	case urlScheme.MatchString(text):
		return parseSourceURL(text)
	case strings.Contains(text, "/") || text[0] == '.' || text[0] == '~' || imageExtension.MatchString(text):
		path, err := resolvePath(text, dir)
		if err != nil {
			return nil, err
		}
		return &Source{Path: path}, nil
	case imageName.MatchString(strings.ToLower(text)):
		return &Source{Name: strings.ToLower(text)}, nil
	}
	return nil, fmt.Errorf("%q is not an image's name, such as debian-12; for a file, start its path with ./", clip(text))
}

const ociScheme = "oci://"

var ociReference = regexp.MustCompile(`^([A-Za-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?(/[a-z0-9]+([._-]+[a-z0-9]+)*)+(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$`)

// parseOCI never repeats the reference, which may hold a password by mistake.
func parseOCI(reference string) (*Source, error) {
	if !ociReference.MatchString(reference) {
		return nil, errors.New("write it as oci://REGISTRY/REPOSITORY:TAG or …@sha256:DIGEST, with the repository in lower case; a password goes in with `docker login`")
	}
	return &Source{OCI: reference}, nil
}

// parseSourceURL never repeats the URL, which may hold a password.
func parseSourceURL(text string) (*Source, error) {
	parsed, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("the URL is not valid: percent-encode spaces, and special characters in a password")
	case parsed.Scheme == "file" && (parsed.Host == "" || parsed.Host == "localhost") && parsed.Path != "":
		path, err := resolvePath(parsed.Path, "/")
		if err != nil {
			return nil, err
		}
		return &Source{Path: path}, nil
	case parsed.Scheme != "http" && parsed.Scheme != "https":
		return nil, fmt.Errorf("this %s: URL cannot be fetched: use https://, http://, oci:// or a path", clip(parsed.Scheme))
	case parsed.Hostname() == "":
		return nil, errors.New("the URL has no host: write it as https://HOST/PATH")
	}
	return &Source{URL: parsed.Scheme + text[len(parsed.Scheme):]}, nil
}

// String names the source for people. A URL loses its user, password, query
// and fragment, any of which may be a secret.
func (s Source) String() string {
	switch {
	case s.URL != "":
		return redact.URL(s.URL)
	case s.OCI != "":
		return ociScheme + s.OCI
	case s.Volume != "":
		return s.Pool + "/" + s.Volume
	case s.Path != "":
		return s.Path
	}
	return s.Name
}

// Resolve returns the text, reading the variable or file now. A file loses its
// byte order mark and one trailing line end.
func (v Value) Resolve() (string, error) {
	switch {
	case v.FromEnv != "":
		text, isSet := os.LookupEnv(v.FromEnv)
		if !isSet {
			return "", fmt.Errorf("the environment variable %s is not set: export it, or change from_env in the manifest", v.FromEnv)
		}
		return text, nil
	case v.FromFile != "":
		data, err := readFile(v.FromFile, maxFileSize)
		if err != nil {
			return "", fmt.Errorf("from_file: %w", err)
		}
		data = textfile.Decode(data)
		text := string(data)
		if checkUTF8(data) != nil {
			return "", fmt.Errorf("from_file: %s is not text: save it as UTF-8, or encode it with base64", v.FromFile)
		}
		if line, found := strings.CutSuffix(text, "\n"); found {
			text = strings.TrimSuffix(line, "\r")
		}
		return text, nil
	}
	return v.Text, nil
}
