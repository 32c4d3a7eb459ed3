package layout

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"strings"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

// TemplateHostname is what a template calls itself.
const TemplateHostname = "virtspace-template"

// A template is three shared volumes whose key is TEMPLATEKEY_BUILD. The build is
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
		{built.Kind != KindCloudInit, "only cloud-init guests can be"},
		{!built.Agent, "a clone needs the agent to get its identity"},
		{m.Spec.Nested, "saving a guest that can run guests is not known to be safe"},
		{len(m.Spec.Mounts)+len(m.Spec.PCI)+len(m.Spec.USB) > 0, "QEMU cannot save a guest with mounts or host devices"},
		{m.Spec.TPM, "clones would share the TPM's secrets"},
		{built.Firmware == spec.UEFI, "a template does not carry UEFI variables"},
		{len(m.Data) > 0, "a template does not carry data disks"},
		{m.NetworkConfig != nil, "a template has one NIC, on DHCP"},
		{m.Spec.DomainXML != "", "what domain_xml adds may not be shared"},
	} {
		if obstacle.applies {
			return obstacle.reason
		}
	}
	return ""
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
	devices := shape.Devices
	for i := range devices.Disks {
		devices.Disks[i].Source = nil
	}
	for i, nic := range devices.Interfaces {
		devices.Interfaces[i] = libvirtxml.DomainInterface{Model: nic.Model, Address: nic.Address}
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
		string(m.Spec.UserData), m.Record.User, fmt.Sprint(m.Root.Size))[:24], err
}

// TemplateKeyOf returns the key that a template's volume was made for.
func TemplateKeyOf(name SharedName) string {
	key, _, _ := strings.Cut(name.Key, "_")
	return key
}

// SeedID is what cloud-init knows a machine by. A clone has its template's,
// since another would make cloud-init run the first boot again.
func (r Record) SeedID() string {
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
		InstanceID: m.Record.InstanceID(), Hash: m.Record.SettingsHash(), Hostname: TemplateHostname, User: m.Record.User, Template: true,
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
	if m.Gateway.IsValid() {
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
