package page

import (
	"bytes"
	"context"
	"path"
	"sync"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

const (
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
	mask     *mask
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
		mask, err := s.maskFor(ctx, m)
		if err != nil {
			return hiddenText
		}
		return mask.hide(text)
	}
}

func (s *secrets) maskFor(ctx context.Context, m *state.Machine) (*mask, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, settings := s.known[m.UUID()], m.SettingsHash()+string(m.Phase)
	if known.settings == settings {
		return known.mask, nil
	}
	env, err := readEnv(ctx, s.host, m)
	if err != nil {
		return nil, err
	}
	if len(s.known) >= mostRemembered {
		clear(s.known)
	}
	known.settings = settings
	known.mask = known.mask.with(env)
	s.known[m.UUID()] = known
	return known.mask, nil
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
