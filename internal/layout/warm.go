package layout

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// TemplateHostname is what a template calls itself.
const TemplateHostname = "virtspace-template"

// A template is some shared volumes whose key is TEMPLATEKEY_BUILD. The build is
// random, so that a template that is made again never changes its clones' base.
const (
	// TemplateMemory is the extension of libvirt's save image.
	TemplateMemory = "memory"
	// TemplateHead is that of a copy of the image's start, which each clone overwrites.
	TemplateHead = "head"
)

// ColdReason says why the machine cannot be restored from a template. It is empty if it can.
func (m *Machine) ColdReason() string {
	built := m.Record.Build
	for _, obstacle := range []struct {
		applies bool
		reason  string
	}{
		{!traitsOf[built.Kind].startsWarm, "only cloud-init guests can be"},
		{!built.Agent, "a clone needs the agent to get its identity"},
		{len(m.Spec.Mounts)+len(m.Spec.PCI)+len(m.Spec.USB) > 0, "QEMU cannot save a guest with mounts or host devices"},
		{m.Spec.TPM, "clones would share the TPM's secrets"},
		{slices.ContainsFunc(m.Data, func(disk Volume) bool { return disk.Keep }), "a clone's data disks are copies of the template's, which must never take a kept disk's place"},
		{!m.onDHCP(), "a clone gets its addresses from DHCP, and this one has a static address or a VLAN"},
		{m.Record.decidesBoot(), "a clone does not boot, so `boot` and `bmc` would have no say"},
		{len(m.Carried) > 0, "a template does not carry what was added by hand"},
		{m.Spec.DomainXML != "", "what domain_xml adds may not be shared"},
	} {
		if obstacle.applies {
			return obstacle.reason
		}
	}
	return ""
}

func (m *Machine) onDHCP() bool {
	var config protocol.Network
	if m.NetworkConfig != nil && json.Unmarshal(m.NetworkConfig, &config) != nil {
		return false
	}
	return len(config.VLANs) == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(config.Ethernets)), func(link protocol.Link) bool { return !link.DHCP && !link.DHCP6 })
}

// TemplateData is the extension of a template's copy of the data disk at that place.
func TemplateData(place int) string { return fmt.Sprint("data", place) }

func (m *Machine) otherMACs() (macs []string) {
	for _, nic := range m.Record.NICs[1:] {
		macs = append(macs, nic.MAC)
	}
	return macs
}

// guestsSetup is what the first boot makes of the NICs and the data disks, less what each clone has of its own.
func (m *Machine) guestsSetup() string {
	setup := string(m.NetworkConfig)
	for _, nic := range m.Record.NICs {
		setup = strings.ReplaceAll(setup, nic.MAC, "")
	}
	if len(m.Spec.NICs) > 1 { // a clone waits for each card that had an address
		for _, nic := range m.Spec.NICs {
			setup += fmt.Sprintf(" %q %q", nic.Network+nic.Joins, nic.Bridge)
		}
	}
	for _, disk := range m.Data {
		setup += fmt.Sprint(" ", disk.Size)
	}
	return fmt.Sprint(setup, " ", m.Spec.Nested)
}

// TemplateKey covers all that a template depends on. definition is the
// machine's as libvirt has completed it, and host describes QEMU, libvirt and
// the CPU. project is left out where nothing of the project's is in the template.
func (m *Machine) TemplateKey(definition *libvirtxml.Domain, host, project string) (string, error) {
	if len(m.Spec.UserData) == 0 || m.Spec.Warm == spec.WarmShared {
		project = ""
	}
	shape := clone(definition)
	shape.Name, shape.UUID, shape.Metadata = "", "", nil
	if vars := shape.OS.NVRam; vars != nil {
		vars.NVRam, vars.Source = "", nil
	}
	if vars := shape.OS.VarStore; vars != nil {
		vars.Path = ""
	}
	devices := shape.Devices
	for i := range devices.Disks {
		devices.Disks[i].Source = nil
	}
	for i, nic := range devices.Interfaces {
		devices.Interfaces[i] = libvirtxml.DomainInterface{Model: nic.Model, MTU: nic.MTU, Address: nic.Address}
	}
	for i := range devices.Serials {
		devices.Serials[i].Log = nil
	}
	for i := range devices.Consoles {
		devices.Consoles[i].Log = nil
	}
	for i, display := range devices.Graphics {
		devices.Graphics[i] = libvirtxml.DomainGraphic{VNC: &libvirtxml.DomainGraphicVNC{Keymap: fmt.Sprint(display.Spice != nil)}}
	}
	text, err := shape.Marshal()
	built := m.Record.Build
	return Digest("template 1", text, host, project, contentOf(built.Image.Path), contentOf(built.Tools),
		m.key.sum(string(m.Spec.UserData)), m.Record.User, fmt.Sprint(m.Root.Size), m.guestsSetup())[:24], err
}

// TemplateKeyOf returns the key that a template's volume was made for.
func TemplateKeyOf(name SharedName) string {
	key, _, _ := strings.Cut(name.Key, "_")
	return key
}

// SeedID is what cloud-init knows a machine by. A clone has its template's,
// since another would make cloud-init run the first boot again.
func (r Record) SeedID() string {
	if id := r.identity().SeedID; id != "" {
		return id
	}
	if base, ok := ParseSharedName(r.Build.Base); ok && base.Kind == SharedWarm {
		return "virtspace-warm-" + base.Key
	}
	return r.InstanceID()
}

// AsTemplate returns the machine as it boots to become the template at path:
// with its own domain, NIC and small volumes, and none of its settings.
func (m *Machine) AsTemplate(definition *libvirtxml.Domain, path string) (*Machine, error) {
	template := *m
	template.Record.Build.Base, template.FQDN, template.Hostname = path, "", TemplateHostname
	template.Domain = clone(definition)
	DiskOf(template.Domain, m.Root).Source.File.File = path
	var err error
	template.SettingsContent, err = protocol.EncodeSettings(protocol.Settings{
		InstanceID: m.Record.InstanceID(), Hash: m.Record.SettingsHash(), Hostname: TemplateHostname, User: m.Record.User,
		Template: true, OtherMACs: m.otherMACs(), Nested: m.Spec.Nested,
	})
	return &template, err
}

// AsClone returns the machine on top of the template at path.
func (m *Machine) AsClone(path string, entropy []byte, now time.Time) (*Machine, error) {
	cloned := *m
	cloned.Record.Build.Base, cloned.Root.Backing = path, &Image{Path: path, Format: FormatQCOW2}
	settings, err := protocol.DecodeSettings(bytes.NewReader(m.SettingsContent))
	if err != nil {
		return nil, err
	}
	nic := m.Record.NICs[0]
	settings.Clone = &protocol.Clone{
		Entropy: entropy, UnixMillis: now.UnixMilli(), UUID: m.Record.UUID(), MAC: nic.MAC,
		Domain: strings.TrimPrefix(m.FQDN, m.Record.Name+"."),
	}
	settings.OtherMACs = m.otherMACs()
	if m.Gateway.IsValid() && m.NetworkConfig == nil {
		settings.Clone.Address, settings.Clone.Gateway = netip.PrefixFrom(nic.IP, nic.Subnet.Bits()), m.Gateway
	}
	cloned.SettingsContent, err = protocol.EncodeSettings(settings)
	return &cloned, err
}

// GuestName is the machine's host name.
func (m *Machine) GuestName() string { return cmp.Or(m.Hostname, m.Record.Name) }

// TemplateTitle is what a template made from that image for that workspace is listed as.
func TemplateTitle(source string, workspace *spec.Workspace) string {
	return fmt.Sprintf("%s (%d vCPU, %s)", path.Base(source), workspace.CPUs, workspace.Memory)
}
