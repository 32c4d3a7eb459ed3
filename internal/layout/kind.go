package layout

import (
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// Kind is how a machine is set up at its first boot.
type Kind string

// The kinds of machine.
const (
	KindCloudInit Kind = "cloud-init"
	KindIgnition  Kind = "ignition"
	KindDiscovery Kind = "discovery"
	// KindBlank has an empty disk, and nothing that sets it up.
	KindBlank Kind = "blank"
	// KindAdopted was set up by another tool, and keeps the definition that it came with.
	KindAdopted Kind = "adopted"
)

// traits are all that a Kind decides of a machine's layout.
type traits struct {
	// imageKey is the manifest's key for what the machine boots.
	imageKey string
	installs bool
	// seedExtension is empty for a kind that has no seed.
	seedExtension string
	seedIsDisk    bool
	// announceSeed is how the firmware tells the guest of its seed.
	announceSeed       func(domain *libvirtxml.Domain, seedPath string)
	takesNetworkConfig bool
	startsWarm         bool
}

var traitsOf = map[Kind]traits{
	KindCloudInit: {imageKey: "image", seedExtension: "iso", seedIsDisk: true, announceSeed: hintAtNoCloud, takesNetworkConfig: true, startsWarm: true},
	KindIgnition:  {imageKey: "image", seedExtension: "ign", announceSeed: passIgnitionConfig},
	KindAdopted:   {imageKey: "image"},
	KindBlank:     {imageKey: "blank"},
	KindDiscovery: {imageKey: "discovery_iso", installs: true},
}

func kindOf(workspace *spec.Workspace) Kind {
	switch {
	case workspace.Adopted:
		return KindAdopted
	case workspace.Blank:
		return KindBlank
	case workspace.DiscoveryISO != nil:
		return KindDiscovery
	case workspace.Ignition != nil:
		return KindIgnition
	}
	return KindCloudInit
}

// Installs reports that the guest boots a live system from an ISO, which makes new host
// keys at each boot. It later runs from its disk, which was blank, and has no agent there.
func (k Kind) Installs() bool { return traitsOf[k].installs }

// noCloudHint keeps cloud-init from looking for a cloud's metadata service. Without
// the mode, it would run user-data, and its #include and bootcmd, before the network is up.
const noCloudHint = "ds=nocloud;dsmode=net"

func hintAtNoCloud(domain *libvirtxml.Domain, _ string) {
	domain.OS.SMBios = &libvirtxml.DomainSMBios{Mode: "sysinfo"}
	domain.SysInfo = []libvirtxml.DomainSysInfo{{SMBIOS: &libvirtxml.DomainSysInfoSMBIOS{
		System: &libvirtxml.DomainSysInfoSystem{Entry: []libvirtxml.DomainSysInfoEntry{{Name: "serial", Value: noCloudHint}}},
	}}}
}

func passIgnitionConfig(domain *libvirtxml.Domain, seedPath string) {
	domain.SysInfo = []libvirtxml.DomainSysInfo{{FWCfg: &libvirtxml.DomainSysInfoFWCfg{Entry: []libvirtxml.DomainSysInfoEntry{
		{Name: "opt/com.coreos/config", File: seedPath},
		{Name: "opt/org.flatcar-linux/config", File: seedPath},
	}}}}
}

// StartsEmpty reports a kind whose system somebody else installs, so that only a probe from outside can find it.
func (k Kind) StartsEmpty() bool { return k == KindBlank || k.Installs() }
