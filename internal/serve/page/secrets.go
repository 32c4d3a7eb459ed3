package page

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

const (
	// shortestSecret spares values such as 5432 or true, which would be found all over a log.
	shortestSecret = 6
	hiddenValue    = "•••"
	hiddenText     = "(hidden, since the workspace's env cannot be read to take it out)"
	mostRemembered = 4096
)

// secrets takes the values of a machine's env out of what its guest has printed.
type secrets struct {
	host *libvirt.Host

	mu    sync.Mutex
	known map[string]knownSecrets
}

// knownSecrets include those of earlier settings, which the log may still hold.
type knownSecrets struct {
	settings string
	values   []string
	replacer *strings.Replacer
}

func newSecrets(host *libvirt.Host) *secrets {
	return &secrets{host: host, known: map[string]knownSecrets{}}
}

// hider reads the machine's settings only once there is a text.
func (s *secrets) hider(ctx context.Context, m *state.Machine) func(string) string {
	return func(text string) string {
		if text == "" {
			return ""
		}
		replacer, err := s.replacerFor(ctx, m)
		if err != nil {
			return hiddenText
		}
		return replacer.Replace(text)
	}
}

func (s *secrets) replacerFor(ctx context.Context, m *state.Machine) (*strings.Replacer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, settings := s.known[m.UUID()], m.SettingsHash()+string(m.Phase)
	if known.settings == settings {
		return known.replacer, nil
	}
	env, err := readEnv(ctx, s.host, m)
	if err != nil {
		return nil, err
	}
	if len(s.known) >= mostRemembered {
		clear(s.known)
	}
	known.settings = settings
	known.values, known.replacer = replacerOf(known.values, env)
	s.known[m.UUID()] = known
	return known.replacer, nil
}

// replacerOf goes by lines, as logs do.
func replacerOf(values []string, env map[string]string) ([]string, *strings.Replacer) {
	for _, value := range env {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= shortestSecret && !slices.Contains(values, line) {
				values = append(values, line)
			}
		}
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) }) // one may start with another
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, hiddenValue)
	}
	return values, strings.NewReplacer(pairs...)
}

func readEnv(ctx context.Context, host *libvirt.Host, m *state.Machine) (map[string]string, error) {
	if m.Phase == layout.PhaseCreating || m.Phase == layout.PhaseDeleting {
		return nil, nil
	}
	for _, disk := range m.Domain.Config.Devices.Disks {
		if file := layout.DiskPath(disk); disk.Serial == protocol.SerialSettings {
			data, err := host.Volumes.Download(ctx, libvirt.Volume{Pool: m.Build.Pool.Name, Name: path.Base(file), Path: file}, 0, protocol.SettingsCapacity)
			if err != nil {
				return nil, err
			}
			settings, err := protocol.DecodeSettings(bytes.NewReader(data))
			return settings.Env, err
		}
	}
	return nil, nil
}
