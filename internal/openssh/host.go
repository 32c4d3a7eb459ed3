// Package openssh reaches a remote host through the user's own ssh program, so
// that aliases, jump hosts, agents and known_hosts behave as they expect.
package openssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/sync/semaphore"
)

// Host is an SSH destination. Its connections share one login where they can.
type Host struct {
	// options ends with "--" and the destination.
	options []string

	// turn guards the rest.
	turn       *semaphore.Weighted
	controlDir string
	logins     []*login
}

// Parse reads [USER@]HOST[:PORT].
func Parse(destination string) (*Host, error) {
	uri, err := url.Parse("ssh://" + destination)
	if err != nil || uri.Hostname() == "" || uri.Path != "" || strings.Contains(uri.Host, ",") {
		return nil, fmt.Errorf("%q is not an SSH destination: write [USER@]HOST[:PORT], or an alias from ~/.ssh/config", destination)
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
	host := &Host{turn: semaphore.NewWeighted(1)}
	knownHosts := uri.Query().Get("known_hosts")
	if knownHosts != "" {
		knownHosts = ConfigPath(knownHosts)
	}
	for _, option := range [][3]string{
		{"-l", "", uri.User.Username()},
		{"-p", "", uri.Port()},
		{"-i", "", uri.Query().Get("keyfile")},
		{"-o", "UserKnownHostsFile=", knownHosts},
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
func (h *Host) Run(ctx context.Context, script string) (net.Conn, error) {
	pipe, err := h.start(ctx, nil, "sh -c "+Quote(script))
	if err != nil {
		return nil, err
	}
	return pipe, nil
}

// Tunnel connects to a TCP address from the host. A refusal shows at the first read.
func (h *Host) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	pipe, err := h.start(ctx, []string{"-W", address})
	if err != nil {
		return nil, err
	}
	return pipe, nil
}

// ProxyCommand is the ssh_config value that does what Tunnel does.
func (h *Host) ProxyCommand() string {
	return "ssh -o PermitLocalCommand=no -W '[%h]:%p' " + strings.ReplaceAll(QuoteAll(h.options), "%", "%%")
}

// ProxyThrough is the ssh_config value that runs a command on the host, with ssh_config's own % tokens in it.
func (h *Host) ProxyThrough(command string) string {
	return "ssh -T -o PermitLocalCommand=no -o RemoteCommand=none " + strings.ReplaceAll(QuoteAll(h.options), "%", "%%") + " " + Quote(command)
}

// ConfigPath writes a path for ssh_config, where spaces separate and % expands.
func ConfigPath(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(path) + `"`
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
