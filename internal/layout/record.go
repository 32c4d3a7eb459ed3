package layout

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

const (
	// RecordVersion is the format of the metadata that this release writes.
	RecordVersion = 1
	// NewestRecordVersion is that of a record which a release that knows only the first would misread.
	NewestRecordVersion = 2
)

// The namespaces of virtspace's metadata. Host keys have their own, so that
// pinning one needs no lock.
const (
	RecordNamespace   = "https://virtspace.dev/xmlns/workspace"
	HostKeysNamespace = "https://virtspace.dev/xmlns/host-keys"
	networkNamespace  = "https://virtspace.dev/xmlns/network"
)

// Phase names work on a machine that was begun and not yet finished.
type Phase string

// The phases.
const (
	PhaseComplete Phase = ""
	// PhaseCreating: its volumes hold nothing of value yet.
	PhaseCreating Phase = "creating"
	// PhaseUpdating: its settings volume may not be what the record says.
	PhaseUpdating Phase = "updating"
	// PhaseRepairing: as PhaseUpdating, and its seed may be half written.
	PhaseRepairing Phase = "repairing"
	// PhaseWarming: it may run, as a template or a clone of one, and holds nothing of value yet.
	PhaseWarming Phase = "warming"
	// PhaseDeleting: any of its volumes may be gone. Of its disks, the root goes last.
	PhaseDeleting Phase = "deleting"
)

// Record is what a domain's metadata says of its machine. It holds no secret.
type Record struct {
	XMLName xml.Name `xml:"https://virtspace.dev/xmlns/workspace workspace"`
	Version int      `xml:"version,attr"`
	Project string   `xml:"project,attr"`
	Name    string   `xml:"name,attr"`
	// Group is the machine's entry under `workspaces:`.
	Group string `xml:"group,attr"`
	// ID is new for each rebuild. It is in the volumes' names, and salts the hashes.
	ID    string `xml:"id,attr"`
	Phase Phase  `xml:"phase,attr,omitempty"`
	// Backend names the tool that owns the machine; it is empty for virtspace itself.
	Backend string `xml:"backend,attr,omitempty"`
	// BackendKey is empty unless that tool's state has the machine under another name than its own.
	BackendKey string `xml:"backend-key,attr,omitempty"`
	// Job marks a throwaway machine, which is removed without a question.
	Job bool `xml:"job,attr,omitempty"`

	JobInfo *JobInfo `xml:"job-info"`

	Origin Origin `xml:"origin"`
	Build  Built  `xml:"build"`

	NICs []NIC `xml:"nic"`
	// Entries are those that the machine needs, and virtspace added, on others' networks.
	Entries   []Entry  `xml:"entry"`
	DependsOn []string `xml:"depends-on"`

	User           string `xml:"user"`
	TimeoutSeconds int64  `xml:"timeout-seconds"`
	TTLSeconds     int64  `xml:"ttl-seconds,omitempty"`
	InstalledTCP   string `xml:"installed-tcp,omitempty"`
	InstalledHTTP  string `xml:"installed-http,omitempty"`
	// Ports and IdleSeconds are for `virtspace serve`.
	Ports       []Port `xml:"port"`
	IdleSeconds int64  `xml:"idle-seconds,omitempty"`
	// StartsInOrder is `autostart` with `depends_on`. The service turns libvirt's own autostart off for it, which knows no order.
	StartsInOrder bool `xml:"starts-in-order,attr,omitempty"`
	// Settings are hashes of what is on the settings volume.
	Settings []Hash `xml:"setting"`
	// DomainXML is the hash of `domain_xml:`.
	DomainXML string `xml:"domain-xml,omitempty"`

	Role string `xml:"role,omitempty"`
	// Boot is empty for the default. BootMAC is set if the machine may boot from the network.
	Boot    []spec.BootDevice `xml:"boot"`
	BootMAC string            `xml:"boot-mac,omitempty"`
	BMC     *BMC              `xml:"bmc"`
	// Statics are for whoever installs its system.
	Statics []Static `xml:"static"`

	// Stopped is `running: false`.
	Stopped bool `xml:"stopped,attr,omitempty"`
	// Identity is nil for a machine that still has the names and the id that it was made with.
	Identity *Identity `xml:"identity"`
	// DomainUUID is set for a domain whose backend let libvirt choose it.
	DomainUUID string `xml:"-"`
}

// Built is the part of a record that only a rebuild changes.
type Built struct {
	Kind  Kind `xml:"kind,attr"`
	Agent bool `xml:"agent,attr"`
	// AgentWires says that its agent knows protocol.Card.
	AgentWires bool          `xml:"agent-wires,attr,omitempty"`
	Arch       spec.Arch     `xml:"arch,attr"`
	Firmware   spec.Firmware `xml:"firmware,attr"`
	SecureBoot bool          `xml:"secure-boot,attr,omitempty"`
	Pool       Pool          `xml:"pool"`
	Image      Image         `xml:"image"`
	// Base is the path of the root disk's base: the image, or a blank one.
	Base  string `xml:"base"`
	Tools string `xml:"tools,omitempty"`
	// FirstBoot are hashes of what is in the seed.
	FirstBoot []Hash `xml:"first-boot"`
}

const fieldNICs = "nics"

// Hash stands for the value of a manifest field.
type Hash struct {
	Field string `xml:"field,attr"`
	Value string `xml:"hash,attr"`
}

// NIC is a network card and its addresses.
type NIC struct {
	MAC     string `xml:"mac,attr"`
	Network string `xml:"network,attr,omitempty"`
	Bridge  string `xml:"bridge,attr,omitempty"`
	// IP is zero when someone else's DHCP server chooses it.
	IP netip.Addr `xml:"ip,attr"`
	// Subnet is set when virtspace reserves IP in that network's DHCP.
	Subnet netip.Prefix `xml:"subnet,attr"`
	MTU    int          `xml:"mtu,attr,omitempty"`
	// IP6 and Subnet6 are zero unless virtspace gives it an IPv6 address.
	IP6     netip.Addr   `xml:"-"`
	Subnet6 netip.Prefix `xml:"-"`
	// LinkMTU is that of its network.
	LinkMTU int `xml:"link-mtu,attr,omitempty"`
	// FormerMACs are separated by spaces, oldest first. Its guest's files may still name them.
	FormerMACs string `xml:"former-macs,attr,omitempty"`
}

// storedNIC leaves the IPv6 address out where there is none, so that a record without one stays as it always was.
type storedNIC struct {
	plainNIC
	IPv6 *netip.Prefix `xml:"ip6,attr,omitempty"`
}

type plainNIC NIC

// MarshalXML implements xml.Marshaler.
func (n NIC) MarshalXML(encoder *xml.Encoder, start xml.StartElement) error {
	stored := storedNIC{plainNIC: plainNIC(n)}
	if n.IP6.IsValid() {
		stored.IPv6 = new(netip.PrefixFrom(n.IP6, n.Subnet6.Bits()))
	}
	return encoder.EncodeElement(stored, start)
}

// UnmarshalXML implements xml.Unmarshaler.
func (n *NIC) UnmarshalXML(decoder *xml.Decoder, start xml.StartElement) error {
	var stored storedNIC
	err := decoder.DecodeElement(&stored, &start)
	if *n = NIC(stored.plainNIC); stored.IPv6 != nil {
		n.IP6, n.Subnet6 = stored.IPv6.Addr(), stored.IPv6.Masked()
	}
	return err
}

// IdleStop is how long the machine runs on unused; zero is for ever.
func (r Record) IdleStop() time.Duration { return time.Duration(r.IdleSeconds) * time.Second }

// UUID is that of the machine's domain.
func (r Record) UUID() string {
	return cmp.Or(r.DomainUUID, r.identity().UUID, derivedUUID(r.Project, r.Name, r.ID))
}

// InstanceID is what the agent knows the machine by.
func (r Record) InstanceID() string { return cmp.Or(r.identity().InstanceID, "virtspace-"+r.ID) }

// SettingsHash is what the agent repeats once it has read the current settings.
func (r Record) SettingsHash() string { return Digest(fmt.Sprint(r.Settings)) }

// Volume names one of the machine's volumes.
func (r Record) Volume(role Role, disk, extension string) Volume {
	stored := r.StoredAs()
	name := VolumeName{Project: stored.Project, Machine: stored.Machine, ID: r.ID, Role: role, Disk: disk, Extension: extension, Exported: r.Backend != ""}
	return Volume{Name: name.Renamed(Names{r.Project, r.Name, disk}), Pool: r.Build.Pool}
}

// Root is the machine's root disk.
func (r Record) Root() Volume { return r.Volume(RoleRoot, "", FormatQCOW2) }

// Element returns the record as an element of <metadata>.
func (r Record) Element() string {
	if r.outgrowsFirstFormat() {
		r.Version = max(r.Version, NewestRecordVersion)
	}
	return marshal(r)
}

func (r Record) outgrowsFirstFormat() bool {
	return r.Identity != nil || r.decidesBoot() || slices.ContainsFunc(r.NICs, func(nic NIC) bool {
		name, ours := declaredName(r.Project, nic.Network)
		return ours && name != "" || nic.IP6.IsValid() || nic.LinkMTU != 0 || nic.FormerMACs != ""
	})
}

// NewerRecordError is metadata that a later release wrote.
type NewerRecordError struct {
	Object, Project string
	// Version is the format that it has, and Readable the newest that this release knows.
	Version, Readable int
}

func (e *NewerRecordError) Error() string {
	return fmt.Sprintf("%s has metadata of format %d, and this virtspace reads up to %d: upgrade virtspace", e.Object, e.Version, cmp.Or(e.Readable, RecordVersion))
}

// RecordOf returns nil for a domain that is not virtspace's. A copy of one of
// its domains has the metadata but another UUID, and is not.
func RecordOf(domain *libvirtxml.Domain) (*Record, error) {
	if domain == nil || domain.Metadata == nil {
		return nil, nil
	}
	element := findElement(domain.Metadata.XML, RecordNamespace)
	record := new(Record)
	readable := xml.Unmarshal([]byte(element), record) == nil
	if !readable || record.Version > NewestRecordVersion {
		_, err := readOwner(element, "domain "+domain.Name, NewestRecordVersion)
		return nil, err
	}
	if record.Backend != "" && (domain.Name == DomainName(record.Project, record.Name) || record.DueName(domain) != "") {
		record.DomainUUID = strings.ToLower(domain.UUID) // there, a copy is told by its name
	}
	if !strings.EqualFold(record.UUID(), domain.UUID) {
		return nil, nil
	}
	return record, nil
}

// SetRecord puts a record in a definition, and keeps others' metadata.
func SetRecord(domain *libvirtxml.Domain, record Record) {
	var others string
	if domain.Metadata != nil {
		others = domain.Metadata.XML
	}
	if old := findElement(others, RecordNamespace); old != "" {
		others = strings.Replace(others, old, "", 1)
	}
	domain.Metadata = &libvirtxml.DomainMetadata{XML: record.Element() + strings.TrimSpace(others)}
}

type hostKeys struct {
	XMLName xml.Name `xml:"https://virtspace.dev/xmlns/host-keys host-keys"`
	Version int      `xml:"version,attr"`
	Keys    []string `xml:"key"`
}

// HostKeysOf returns the SSH host keys that are pinned for a domain.
func HostKeysOf(domain *libvirtxml.Domain) ([]string, error) {
	if domain.Metadata == nil {
		return nil, nil
	}
	element := findElement(domain.Metadata.XML, HostKeysNamespace)
	if _, err := readOwner(element, "domain "+domain.Name, RecordVersion); element == "" || err != nil {
		return nil, err
	}
	var pinned hostKeys
	err := xml.Unmarshal([]byte(element), &pinned)
	return pinned.Keys, err
}

// HostKeysElement returns the element of <metadata> that pins these keys.
func HostKeysElement(keys []string) string {
	return marshal(hostKeys{Version: RecordVersion, Keys: slices.Sorted(slices.Values(keys))})
}
