// Package openssh reaches a remote host through the user's own ssh program, so
// that aliases, jump hosts, agents and known_hosts behave as they expect.
package openssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Host is an SSH destination. Its connections share one login where they can.
type Host struct {
	// options ends with "--" and the destination.
	options []string

	mu         sync.Mutex
	controlDir string
}

// Parse reads [USER@]HOST[:PORT].
func Parse(destination string) (*Host, error) {
	uri, err := url.Parse("ssh://" + destination)
	if err != nil {
		return nil, fmt.Errorf("%q is not an SSH destination: write [USER@]HOST[:PORT]", destination)
	}
	return FromURL(uri)
}

// FromURL reads a URL's user, host and port, and the query parameters keyfile
// and known_hosts that libvirt's URIs have.
func FromURL(uri *url.URL) (*Host, error) {
	if _, set := uri.User.Password(); set {
		return nil, errors.New("the URI holds a password, which ssh cannot take: use a key, or let ssh ask")
	}
	if uri.Hostname() == "" {
		return nil, errors.New("the URI names no host: write it like qemu+ssh://user@host/system")
	}
	host := new(Host)
	for _, option := range [][3]string{
		{"-l", "", uri.User.Username()},
		{"-p", "", uri.Port()},
		{"-i", "", uri.Query().Get("keyfile")},
		{"-o", "UserKnownHostsFile=", uri.Query().Get("known_hosts")},
	} {
		if strings.ContainsAny(option[2], "\r\n") {
			return nil, errors.New("the URI holds a line break")
		}
		if option[2] != "" {
			host.options = append(host.options, option[0], option[1]+option[2])
		}
	}
	host.options = append(host.options, "--", uri.Hostname())
	return host, nil
}

// Run joins a connection to the standard streams of a POSIX shell script.
func (h *Host) Run(script string) (net.Conn, error) {
	pipe, err := h.start(nil, "sh -c "+Quote(script))
	if err != nil {
		return nil, err
	}
	return pipe, nil
}

// Tunnel connects to a TCP address from the host. A refusal shows at the first read.
func (h *Host) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	pipe, err := h.start([]string{"-W", address})
	if err != nil {
		return nil, err
	}
	return pipe, nil
}

// ProxyCommand is the ssh_config value that does what Tunnel does.
func (h *Host) ProxyCommand() string {
	return "ssh -W %h:%p " + strings.ReplaceAll(QuoteAll(h.options), "%", "%%")
}

func (h *Host) start(options []string, command ...string) (*Pipe, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.controlDir == "" {
		// Not $TMPDIR, which on macOS is too long for a socket's path.
		dir, err := os.MkdirTemp("/tmp", "virtspace-ssh-")
		if err != nil {
			return nil, err
		}
		h.controlDir = dir
	}
	return startPipe(slices.Concat([]string{
		"-T", "-e", "none",
		"-o", "ControlMaster=auto", "-o", "ControlPersist=no", "-o", "ControlPath=" + filepath.Join(h.controlDir, "control"),
		"-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "-o", "ServerAliveInterval=15",
	}, options, h.options, command))
}

// Close removes the control socket. Open connections carry on.
func (h *Host) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.controlDir != "" {
		_ = os.RemoveAll(h.controlDir)
		h.controlDir = ""
	}
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@:,./+-]+$`)

// Quote makes text one word of a POSIX shell's command line.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// QuoteAll makes a command line that a POSIX shell splits back into words.
func QuoteAll(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
