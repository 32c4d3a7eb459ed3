// Package family has what differs between cloud-init, Ignition and discovery guests, apart from their XML.
package family

import (
	"fmt"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/plaintext"
	"github.com/virtspace/virtspace/isobuilder"
)

// Family is what the guests of one layout.Kind have in common.
type Family interface {
	// Seed returns the file that configures the first boot. keys are for a guest without the agent.
	Seed(m *layout.Machine, keys []string) ([]byte, error)
	// Sealable reports that the agent can clean a copy of the guest for an image.
	Sealable() bool
	// SilenceCause explains, from the console, an agent that never answered.
	SilenceCause(console string) string
}

var families = map[layout.Kind]Family{
	layout.KindCloudInit: cloudInit{},
	layout.KindIgnition:  ignition{},
	layout.KindDiscovery: discovery{},
	layout.KindAdopted:   adopted{},
	layout.KindBlank:     blank{},
}

// Of takes a kind that it does not know for cloud-init, as a record without one means.
func Of(kind layout.Kind) Family {
	if known, ok := families[kind]; ok {
		return known
	}
	return cloudInit{}
}

type cloudInit struct{}

func (cloudInit) Sealable() bool { return true }

func (cloudInit) Seed(m *layout.Machine, keys []string) ([]byte, error) {
	return isobuilder.Seed{
		InstanceID: m.Record.SeedID(), Hostname: m.GuestName(), FQDN: m.FQDN, User: m.Record.User, AuthorizedKeys: keys,
		UserData: m.Spec.UserData, NetworkConfig: m.NetworkConfig, NoAgent: !m.Record.Build.Agent,
	}.ISO()
}

// How GRUB announces a boot, and why it may get no further.
const (
	GRUBAttempt     = "Booting `"
	GRUBNeedsScreen = "GRUB does so if it draws on a screen and the domain has no video device"
)

func (cloudInit) SilenceCause(console string) string {
	lower := strings.ToLower(console)
	switch {
	case strings.Contains(strings.Join(plaintext.Tail(console, 1), ""), GRUBAttempt):
		return "the kernel does not use the serial console, or the boot loader hangs; " + GRUBNeedsScreen
	case !strings.Contains(lower, "cloud-init") && strings.Contains(lower, "login:"):
		return "no cloud-init in the image, since it reached its login prompt without a word of it; use a cloud image, or `agent: {enabled: false}`"
	case !strings.Contains(lower, "cloud-init"):
		return "a slow or stuck boot (raise agent.timeout), or no cloud-init in the image, since the console has not mentioned it"
	}
	return "cloud-init has not run the agent script: the image may turn off NoCloud or vendor-data, or the boot is slow (raise agent.timeout)"
}

type ignition struct{}

func (ignition) Sealable() bool { return false }

func (ignition) Seed(m *layout.Machine, keys []string) ([]byte, error) {
	return isobuilder.Ignition(m.Spec.Ignition, m.Record.Name, m.Record.User, keys, m.Record.Build.Agent)
}

func (ignition) SilenceCause(string) string {
	return "the image has no Ignition for QEMU, or Ignition failed"
}

type discovery struct{}

func (discovery) Sealable() bool { return false }

func (discovery) Seed(m *layout.Machine, _ []string) ([]byte, error) {
	return nil, fmt.Errorf("workspace %s boots a discovery ISO and has no seed: see `virtspace iso discovery`", m.Record.Name)
}

func (discovery) SilenceCause(string) string {
	return "the live system is slow or did not apply its Ignition config, or the node is installed and does not pass installed_probe"
}

type blank struct{}

func (blank) Sealable() bool { return false }

func (blank) Seed(m *layout.Machine, _ []string) ([]byte, error) {
	return nil, fmt.Errorf("workspace %s is blank, and has no seed", m.Record.Name)
}

func (blank) SilenceCause(string) string {
	return "no system has been installed on it yet, or that does not answer its installed_probe"
}

type adopted struct{}

func (adopted) Sealable() bool { return false }

func (adopted) Seed(m *layout.Machine, _ []string) ([]byte, error) {
	return nil, fmt.Errorf("workspace %s is adopted, and has no seed", m.Record.Name)
}

func (adopted) SilenceCause(string) string {
	return "the agent is not installed in this adopted guest; as root there, run: " + InstallAgent
}

// InstallAgent is the command that puts the agent into a guest whose seed does not.
const InstallAgent = "mount -r /dev/disk/by-id/virtio-vs-tools /mnt && /mnt/agent-amd64 install; umount /mnt"
