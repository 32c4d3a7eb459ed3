package protocol

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/netip"
)

const (
	// SettingsVersion is that of the settings volume's format.
	SettingsVersion = 1
	// SettingsCapacity is the size of the settings volume.
	SettingsCapacity = 1 << 20

	// SeedSettingsFile stands in for the volume where the agent script brings
	// the settings. It holds the same bytes, in base64.
	SeedSettingsFile = "/run/virtspace/seed-settings"

	settingsHeader = "virtspace-settings %d %d %08x\n" // version, length, CRC-32
)

// Settings is what may change over a workspace's life. It holds secrets.
type Settings struct {
	InstanceID string `json:"instance_id"`
	// Hash identifies these settings; the agent only repeats it.
	Hash string `json:"hash"`
	// Token is optional, and never crosses the channel. A token without a Hash
	// stands for settings that are yet to be delivered.
	Token    string `json:"token,omitempty"`
	Hostname string `json:"hostname"`
	// FormerHostnames are those that a renamed guest exchanges for Hostname. Any other is its owner's choice.
	FormerHostnames []string `json:"former_hostnames,omitempty"`
	// Live marks a system that runs from a discovery ISO.
	Live bool `json:"live,omitempty"`
	// Seal asks the agent to remove the machine's identity and do nothing else.
	Seal bool `json:"seal,omitempty"`
	// KeepsDeleted lets Seal pass over a disk whose deleted files cannot be discarded.
	KeepsDeleted bool `json:"keeps_deleted,omitempty"`
	// Template asks the agent to finish the first boot, and wait to be cloned.
	Template bool `json:"template,omitempty"`
	// Clone is read only by a guest that was a template until now.
	Clone *Clone `json:"clone,omitempty"`
	// OtherMACs are those of a template's or a clone's NICs, in order, from the second on.
	OtherMACs []string `json:"other_macs,omitempty"`
	// Cards has only those NICs that there is something to do for.
	Cards []Card `json:"cards,omitempty"`
	// Nested requires that User can open /dev/kvm.
	Nested bool `json:"nested,omitempty"`
	// User is the login. Without one, the agent leaves accounts alone.
	User           string            `json:"user"`
	AuthorizedKeys []string          `json:"authorized_keys,omitempty"`
	Env            map[string]string `json:"env,omitempty"`
	StartupScript  string            `json:"startup_script,omitempty"`
	Probes         []Probe           `json:"probes,omitempty"`
	Mounts         []Mount           `json:"mounts,omitempty"`
}

// EntropyBytes is the length of Clone.Entropy.
const EntropyBytes = 64

// Clone is what a restored template needs to become a machine of its own.
type Clone struct {
	Entropy    []byte `json:"entropy"`
	UnixMillis int64  `json:"unix_ms"`
	UUID       string `json:"uuid"`
	MAC        string `json:"mac"`
	// These are what DHCP will say, where the host knows that.
	Address netip.Prefix `json:"address,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	Domain  string       `json:"domain,omitempty"`
}

// Probe is a readiness check. Exactly one field is set.
type Probe struct {
	// TCP is HOST:PORT; the host is empty for the guest itself.
	TCP     string `json:"tcp,omitempty"`
	HTTP    string `json:"http,omitempty"`
	Command string `json:"command,omitempty"`
}

// Mount is a virtiofs share.
type Mount struct {
	Tag      string `json:"tag"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// EncodeSettings returns the bytes that a settings volume starts with.
func EncodeSettings(settings Settings) ([]byte, error) {
	body, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	data := append(fmt.Appendf(nil, settingsHeader, SettingsVersion, len(body), crc32.ChecksumIEEE(body)), body...)
	if len(data) > SettingsCapacity {
		return nil, fmt.Errorf("env, startup script, probes and keys take %d bytes, and the limit is %d: move large content into user_data or the image",
			len(data), SettingsCapacity)
	}
	return data, nil
}

// DecodeSettings reads a settings volume from its start.
func DecodeSettings(volume io.Reader) (Settings, error) {
	errDamaged := errors.New("the settings volume is damaged or half written: run `virtspace up` to write it again")
	reader := bufio.NewReader(io.LimitReader(volume, SettingsCapacity))
	header, err := reader.ReadSlice('\n')
	if err != nil {
		return Settings{}, errDamaged
	}
	var version, length int
	var sum uint32
	_, err = fmt.Sscanf(string(header), settingsHeader, &version, &length, &sum)
	if version > SettingsVersion {
		return Settings{}, fmt.Errorf("the settings volume has format %d, and this agent reads up to %d: rebuild the workspace with `virtspace up --replace`",
			version, SettingsVersion)
	}
	if err != nil || length < 0 || length > SettingsCapacity {
		return Settings{}, errDamaged
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(reader, body); err != nil || crc32.ChecksumIEEE(body) != sum {
		return Settings{}, errDamaged
	}
	var settings Settings
	if json.Unmarshal(body, &settings) != nil {
		return Settings{}, errDamaged
	}
	return settings, nil
}
