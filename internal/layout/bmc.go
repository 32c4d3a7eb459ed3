package layout

import (
	"encoding/xml"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// BMCNamespace is that of a BMCState.
const BMCNamespace = "https://virtspace.dev/xmlns/bmc"

// mediaAlias is the CD-ROM for a BMC's virtual media.
const mediaAlias = aliasPrefix + "media"

// BMC is what the manifest says of a machine's.
type BMC struct {
	Listen netip.AddrPort `xml:"listen,attr"`
}

// Endpoint is shared by all the machines, of any project, whose BMC listens there.
func (b BMC) Endpoint() Endpoint { return Endpoint{"tcp", b.Listen} }

func (b *BMC) String() string {
	if b == nil {
		return ""
	}
	return b.Listen.String()
}

// BMCName is both the machine's id in Redfish and the user name that opens it.
func (r Record) BMCName() string { return DomainName(r.Project, r.Name) }

// BMCPassword is stored nowhere. It lasts through a rebuild, so that what was enrolled stays so.
func (k HashKey) BMCPassword(r Record) string { return k.sum("password of the BMC of " + r.BMCName()) }

// BootMode is a firmware, with Secure Boot or without.
type BootMode string

// The boot modes.
const (
	BootBIOS   BootMode = "bios"
	BootUEFI   BootMode = "uefi"
	BootSecure BootMode = "secure"
)

// BootModeOf is the one that a definition has.
func BootModeOf(domain *libvirtxml.Domain) BootMode {
	loader, features := domain.OS.Loader, domain.OS.FirmwareInfo
	switch {
	case domain.OS.Firmware != "efi" && (loader == nil || loader.Type != "pflash"):
		return BootBIOS
	case loader != nil && loader.Secure == "yes",
		features != nil && slices.Contains(features.Features, libvirtxml.DomainOSFirmwareFeature{Name: "secure-boot", Enabled: "yes"}):
		return BootSecure
	}
	return BootUEFI
}

// Firmware is the mode in a manifest's terms.
func (mode BootMode) Firmware() (firmware spec.Firmware, secureBoot bool) {
	if mode == BootBIOS {
		return spec.BIOS, false
	}
	return spec.UEFI, mode == BootSecure
}

// BMCState is what a BMC's clients have set. It is apart from the record, since none of it is the manifest's to decide.
type BMCState struct {
	XMLName xml.Name `xml:"https://virtspace.dev/xmlns/bmc bmc"`
	Version int      `xml:"version,attr"`
	// HoldsPower says that a client has turned the machine on or off, so `up` does neither.
	HoldsPower bool `xml:"holds-power,attr,omitempty"`
	// Override boots first, Once or Lasting. It was set at ArmedAt, in Unix milliseconds, and in the run that has ArmedRun as libvirt's id, or -1 for none.
	Override spec.BootDevice `xml:"override,attr,omitempty"`
	Once     bool            `xml:"once,attr,omitempty"`
	Lasting  bool            `xml:"lasting,attr,omitempty"`
	ArmedAt  int64           `xml:"armed-at,attr,omitempty"`
	ArmedRun int             `xml:"armed-run,attr,omitempty"`
	// Mode is the one that a client has chosen, and NextMode one that waits for the BMC to start the machine.
	Mode     BootMode `xml:"mode,attr,omitempty"`
	NextMode BootMode `xml:"next-mode,attr,omitempty"`
	// MediaURL has no secrets in it.
	MediaURL        string `xml:"media-url,attr,omitempty"`
	MediaUnverified bool   `xml:"media-unverified,attr,omitempty"`
}

// BMCStateOf is zero for a state that is absent or damaged, and for one of a newer format, which also has a newer record.
func BMCStateOf(domain *libvirtxml.Domain) (state BMCState) {
	if domain.Metadata == nil || xml.Unmarshal([]byte(findElement(domain.Metadata.XML, BMCNamespace)), &state) != nil || state.Version > RecordVersion {
		return BMCState{}
	}
	return state
}

// Element returns the state as an element of <metadata>.
func (s BMCState) Element() string {
	s.Version = RecordVersion
	return marshal(s)
}

// WithBMCState returns a definition that holds the state, and boots as that says.
func WithBMCState(definition *libvirtxml.Domain, state BMCState) *libvirtxml.Domain {
	changed := clone(definition)
	if old := findElement(changed.Metadata.XML, BMCNamespace); old != "" {
		changed.Metadata.XML = strings.Replace(changed.Metadata.XML, old, "", 1)
	}
	changed.Metadata.XML += state.Element()
	settleBoot(changed, recordIn(changed))
	return changed
}

// WithBootOf gives an earlier definition, such as a snapshot's, the present one's boot order, and what its BMC's clients have set. The firmware stays, with its variables.
func WithBootOf(restored, present *libvirtxml.Domain, then Record) *libvirtxml.Domain {
	now := recordIn(present)
	if now.BMC == nil {
		if now.decidesBoot() || then.decidesBoot() {
			setBootOrder(restored, now)
		}
		return restored
	}
	state := BMCStateOf(present)
	state.Mode = BMCStateOf(restored).Mode
	restored = WithBMCState(restored, state)
	if drive, holding := MediaDrive(restored), MediaDrive(present); drive != nil && holding != nil {
		*drive = WithMedia(*drive, DiskPath(*holding))
	}
	return restored
}

// settleBoot brings a definition's firmware and boot order in line with its metadata.
func settleBoot(domain *libvirtxml.Domain, record Record) {
	if mode := BMCStateOf(domain).Mode; mode != "" && mode != BootModeOf(domain) {
		built, old := record.Build, domain.OS
		built.Firmware, built.SecureBoot = mode.Firmware()
		domain.Features.SMM = nil
		setFirmware(domain, built)
		domain.OS.Type, domain.OS.SMBios, domain.OS.BootMenu = old.Type, old.SMBios, old.BootMenu
	}
	setBootOrder(domain, record)
}

// MediaDrive is nil for a domain, or a run of it, that has none.
func MediaDrive(domain *libvirtxml.Domain) *libvirtxml.DomainDisk {
	return diskByAlias(domain, mediaAlias)
}

// WithMedia returns the drive with that file in it, or empty.
func WithMedia(drive libvirtxml.DomainDisk, path string) libvirtxml.DomainDisk {
	drive.Source, drive.BackingStore, drive.Driver = nil, nil, &libvirtxml.DomainDiskDriver{Name: "qemu", Type: FormatRaw}
	drive.Target = &libvirtxml.DomainDiskTarget{Dev: drive.Target.Dev, Bus: drive.Target.Bus}
	if path != "" { // a snapshot may name one that has been ejected since
		drive.Source = &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: path}, StartupPolicy: "optional"}
	}
	return drive
}

// IsMedia reports that a path is that of virtual media.
func IsMedia(path string) bool {
	name, _ := ParseVolumeName(path)
	return name.Role == RoleMedia
}

func (all projectNetworks) bmcOf(group *spec.Workspace) (*BMC, error) {
	if group.BMC == nil {
		return nil, nil
	}
	address, err := all.homeOf(group).listenAddress(group.BMC.Address)
	if err != nil {
		return nil, fmt.Errorf("bmc: %w", err)
	}
	return &BMC{netip.AddrPortFrom(address, group.BMC.Port)}, nil
}
