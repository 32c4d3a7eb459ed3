package layout

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/virtspace/virtspace/spec"
)

// Aliases mark the devices that virtspace manages, among those added by hand.
const (
	aliasPrefix = "ua-virtspace-"
	// AgentConsole is the alias of the console that the agent answers on.
	AgentConsole = aliasPrefix + "agent"
)

// DomainName is libvirt's name for a project's machine.
func DomainName(project, machine string) string { return project + "." + machine }

// NetworkName is libvirt's name for a project's default network.
func NetworkName(project string) string { return "virtspace-" + project }

// OwnNetworkName is libvirt's name for one under `networks:`, or without a name for the default one.
func OwnNetworkName(project, name string) string {
	return strings.TrimSuffix(NetworkName(project)+"."+name, ".")
}

// declaredName is the reverse. ours is false of a network that is not named as one of the project's.
func declaredName(project, network string) (name string, ours bool) {
	rest, ours := strings.CutPrefix(network+".", NetworkName(project)+".")
	return strings.TrimSuffix(rest, "."), ours
}

// bridgeName fits the kernel's 15 characters, and starts as firewalls expect.
func bridgeName(key string) string { return "virbr-" + Digest("bridge", key)[:8] }

func derivedUUID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "%s %q", RecordNamespace, parts)).String()
}

// IsDerivedUUID is false of a domain that virtspace itself cannot have made, such as one whose UUID libvirt chose.
func IsDerivedUUID(id string) bool {
	parsed, err := uuid.Parse(id)
	return err == nil && parsed.Version() == 5
}

// derivedMAC is locally administered. With 38 bits to it, clashes on one LAN are no worry.
func derivedMAC(parts ...string) string {
	sum := sumOf(parts)
	return fmt.Sprintf("52:%02x:%02x:%02x:%02x:%02x", sum[0]&0x3f|0x40, sum[1], sum[2], sum[3], sum[4])
}

// Digest identifies a list of texts by 32 hex digits.
func Digest(parts ...string) string {
	sum := sumOf(parts)
	return hex.EncodeToString(sum[:16])
}

func number(parts ...string) uint32 {
	sum := sumOf(parts)
	return binary.BigEndian.Uint32(sum[:])
}

func sumOf(parts []string) [sha256.Size]byte {
	var joined []byte
	for _, part := range parts {
		joined = append(binary.BigEndian.AppendUint64(joined, uint64(len(part))), part...)
	}
	return sha256.Sum256(joined)
}

// Platform returns libvirt's names for an architecture and its machine type.
func Platform(arch spec.Arch) (libvirtArch, machine string) {
	if arch == spec.ARM64 {
		return "aarch64", "virt"
	}
	return "x86_64", "q35"
}

// ArchOf reads libvirt's name for an architecture. It is empty for one that virtspace lacks.
func ArchOf(libvirtArch string) spec.Arch {
	return map[string]spec.Arch{"x86_64": spec.AMD64, "aarch64": spec.ARM64}[libvirtArch]
}
