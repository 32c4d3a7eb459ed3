// Package spec reads virtspace.yaml: its types, strict parsing, defaults,
// validation and JSON Schema. It needs no libvirt.
package spec

import (
	"net/netip"
	"time"
)

// Manifest is a parsed and validated virtspace.yaml, with `defaults:` and the
// built-in defaults applied to every workspace.
type Manifest struct {
	// Name is the `name:` key; empty when the file has none.
	Name string
	// RenamedFrom is the name that the project had before, if the manifest gives one.
	RenamedFrom string
	// Dir is the absolute folder that relative paths were resolved against.
	Dir string
	// File is the manifest's name in that folder.
	File string
	// Pool names the storage pool; empty leaves the choice to the settings.
	Pool    string
	Network Network
	// Networks are those under `networks:`, in the file's order.
	Networks []Network
	// Workspaces are in the file's order.
	Workspaces []Workspace
}

// Size is a number of bytes.
type Size uint64

// NetworkMode says how a project's own network reaches the outside.
type NetworkMode string

// The modes of a project's own network.
const (
	ModeNAT      NetworkMode = "nat"
	ModeIsolated NetworkMode = "isolated"
	ModeRoute    NetworkMode = "route"
)

// Network is one of the project's networks. Exactly one of Mode, Use and Bridge is set.
type Network struct {
	// Name is its key under `networks:`, and empty for the default one.
	Name string
	Mode NetworkMode
	// Use names an existing libvirt network.
	Use string
	// Bridge names an existing bridge on the host.
	Bridge string
	// Register allows adding DHCP and DNS entries to the network in Use.
	Register bool
	// CIDR is the zero value when a free subnet is to be chosen.
	CIDR netip.Prefix
	// NoIPv4 is `cidr: none`, and NoDHCP is `dhcp: false`.
	NoIPv4, NoDHCP bool
	// IPv6 says that it has such a subnet. CIDR6 is zero when that is to be chosen.
	IPv6  bool
	CIDR6 netip.Prefix
	// MTU is zero for the usual one.
	MTU  int
	Boot NetworkBoot
	// Domain is empty for the default, PROJECT.internal.
	Domain string
	DNS    DNS
	// Reserved addresses are never given to a workspace.
	Reserved []AddressRange
	// InternetOnly is `egress: internet-only`, and Unfiltered is `egress: all`. With neither, only jobs are filtered.
	InternetOnly, Unfiltered bool
	// Allow are the filter's exceptions.
	Allow []Allowance
}

// AddressRange is the addresses from First to Last, both included.
type AddressRange struct{ First, Last netip.Addr }

// DNS holds the records and upstream servers of the project's network.
type DNS struct {
	Records    []Record
	Forwarders []netip.Addr
}

// Record maps a name to an address. A name may start with "*.". Unless it ends
// with a dot, or with the network's domain, it is relative to that domain.
type Record struct {
	Name string
	IP   netip.Addr
}

// Accel chooses between KVM and emulation.
type Accel string

// The values of `accel:`.
const (
	AccelAuto Accel = "auto"
	AccelKVM  Accel = "kvm"
	AccelTCG  Accel = "tcg"
)

// Arch is a guest's CPU architecture, spelled as Go spells it.
type Arch string

// The values of `arch:`.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

// Firmware is what a guest boots with.
type Firmware string

// The values of `firmware:`.
const (
	BIOS Firmware = "bios"
	UEFI Firmware = "uefi"
)

// Workspace is one entry under `workspaces:`. It stands for as many machines
// as it has Hosts.
type Workspace struct {
	Name string
	// Hosts has an entry per machine: the workspace's own name, NAME-0 to
	// NAME-n under `count:`, or the rows of `hosts:`. `count: 0` leaves it empty.
	Hosts []Host

	// RenamedFrom is the name that the entry had before, if the manifest gives one.
	RenamedFrom string
	// Adopted stands for a VM that another tool has made. Its CPUs and Memory are zero where they are to stay as they are.
	Adopted bool
	// Stopped is `running: false`.
	Stopped bool
	// Exactly one of Blank, Image and DiscoveryISO is set, unless the workspace is Adopted.
	Blank        bool
	Image        *Source
	DiscoveryISO *Source

	// Arch is empty for the libvirt host's own.
	Arch   Arch
	Accel  Accel
	CPUs   uint
	Memory Size
	// Disk is zero for the default: DefaultDisk, or the image's size if larger.
	Disk     Size
	Disks    []Disk
	RootDisk RootDisk
	// Boot is empty for the default: the disk, and then any discovery ISO.
	Boot []BootDevice
	// BMC is nil unless the machines have one.
	BMC *BMC
	// Role is a label for inventories.
	Role string

	// Firmware is empty for the default: BIOS on amd64, UEFI on arm64.
	Firmware   Firmware
	SecureBoot bool
	TPM        bool
	Nested     bool
	Autostart  bool
	// NICs is never empty.
	NICs     []NIC
	Mounts   []Mount
	PCI      []PCIAddress
	USB      []USBID
	Graphics *Graphics
	// DomainXML is a <domain> element to merge into the generated one.
	DomainXML string

	User              string
	SSHAuthorizedKeys []string
	// UserData is the content, whether the manifest held it or named its file.
	UserData []byte
	// Ignition is the content of an Ignition config, used instead of cloud-init.
	Ignition []byte

	Agent Agent
	// InstalledProbe tells from outside that a discovery worker runs from its
	// disk. It is a TCP or HTTP probe.
	InstalledProbe Probe
	// DependsOn names other entries of Workspaces.
	DependsOn []string

	Warm Warm
	// Standby is how many clean VMs wait for jobs.
	Standby int
	// TTL is how long the machines live after the last `up`; zero is for ever.
	TTL time.Duration

	// Ports are its own, and those of the top-level `ports` that name it.
	Ports []Port
	// IdleStop is how long the machines run on without a login or a connection; zero is for ever.
	IdleStop time.Duration
}

// Warm says whether new machines are restored from a template.
type Warm string

// The values of `warm:`.
const (
	WarmOff Warm = ""
	// WarmProject is `true`: a template that has run user-data serves one project.
	WarmProject Warm = "project"
	// WarmShared lets it serve every project with the same user-data.
	WarmShared Warm = "shared"
)

// DefaultDisk is the size of a root disk when the manifest gives none.
const DefaultDisk Size = 20 << 30

// Host is one machine. IP, IP6 and MAC belong to its first NIC, and are zero when
// they are to be chosen.
type Host struct {
	Name    string
	IP, IP6 netip.Addr
	// MAC is in lower case, with colons.
	MAC string
	// These are zero where the workspace's hold; see [Workspace.For].
	CPUs         uint
	Memory, Disk Size
	Role         string
}

// Source says where an image or ISO comes from. Exactly one of Name, URL, OCI,
// Path and Volume is set.
type Source struct {
	// Name is that of a catalogue entry or a committed image.
	Name string
	URL  string
	// OCI is REGISTRY/REPOSITORY with a tag or a digest: a container image with the disk in /disk.
	OCI string
	// Path is absolute. The file need not exist until it is uploaded.
	Path string
	// Pool and Volume name an ISO that the libvirt host has already.
	Pool, Volume string
	// SHA256 is the expected digest of the file as published, in lower-case hex.
	SHA256 string
}

// Disk is a data disk.
type Disk struct {
	Name string
	Size Size
	// Serial is what the guest sees; it defaults to Name.
	Serial string
	Attachment
	// Keep makes the disk outlive its workspace.
	Keep bool
	// RenamedFrom is the name that the disk had before, if the manifest gives one.
	RenamedFrom string
}

// NIC is a network card. With neither Network nor Bridge it is on one of the manifest's networks.
type NIC struct {
	// Joins is the Name of that one.
	Joins string
	// Network is one that the host has.
	Network string
	Bridge  string
	MAC     string
	// IP is zero when DHCP gives the address. Prefix is its prefix length, and
	// zero when the address was written without one.
	IP     netip.Addr
	Prefix int
	// IP6 is zero unless it is fixed.
	IP6     netip.Addr
	Gateway netip.Addr
	DNS     []netip.Addr
	VLAN    int
	MTU     int
}

// Mount shares a folder of the libvirt host through virtiofs.
type Mount struct {
	// Source and Target are absolute.
	Source, Target string
	ReadOnly       bool
}

// PCIAddress is a host device to pass through.
type PCIAddress struct{ Domain, Bus, Slot, Function uint }

// USBID is a host device to pass through.
type USBID struct{ Vendor, Product uint16 }

// Graphics is a VNC or SPICE display.
type Graphics struct {
	// Type is "vnc" or "spice".
	Type   string
	Listen netip.Addr
	// Port is zero when libvirt chooses it.
	Port     int
	Password *Value
}

// Agent is what the agent does in the guest.
type Agent struct {
	// Disabled is `enabled: false`: nothing is added and nothing waited for.
	Disabled      bool
	Env           map[string]Value
	StartupScript string
	Ready         []Probe
	Timeout       time.Duration
}

// Value is text from the manifest, or a secret that is read only when needed.
// At most one of FromEnv and FromFile is set.
type Value struct {
	Text    string
	FromEnv string
	// FromFile is absolute.
	FromFile string
}

// Probe is a readiness check. Exactly one field is set.
type Probe struct {
	// TCP is HOST:PORT; the host is empty for the machine itself.
	TCP     string
	HTTP    string
	Command string
}
