package terraform

import (
	"fmt"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
)

// machineModule calls the workspace or the discovery module for one machine, so that
// its address in the state follows from its first name alone, whichever entry it is under.
func (r Root) machineModule(m *layout.Machine) string {
	built := m.Record.Build
	source, storage := "workspace", []attribute{{"image", inline(attribute{"path", text(built.Base)}, attribute{"format", text(built.Image.Format)})}}
	if built.Kind.Installs() {
		source, storage = "discovery", []attribute{{"iso_path", text(built.Image.Path)}, {"blank_path", text(built.Base)}}
	}
	var password expr
	if _, secret := displayOf(m.Domain); secret != "" {
		password = expr("var." + passwordVariable(m))
	}
	after := []string{"module.images"}
	if len(r.Names) > 0 {
		after = append(after, "virtspace_disk_names.this")
	}
	for _, other := range r.Layout.Machines {
		if slices.Contains(m.Spec.DependsOn, other.Spec.Name) && r.awaits(other) {
			after = append(after, "virtspace_ready."+label(other.Record.StateKey()))
		}
	}
	return block(fmt.Sprintf("module %q", label(m.Record.StateKey())), slices.Concat(
		[]attribute{
			{"source", text("./modules/" + source)},
			{"depends_on", list(after, verbatim) + "\n"},
			{"project", text(m.Record.Project)},
			{"pool", r.poolName()},
			{"network", r.networksOf(m)},
			{"manage_power", map[bool]expr{true: "false"}[r.NoStart]},
			{"ip_timeout", map[bool]expr{false: "0"}[m.Record.NICs[0].Address().IsValid()]},
		},
		storage,
		[]attribute{{"display_password", password}, {"hardware", r.hardwareOf(m)}, {"machines", object(attribute{string(text(m.Record.StateKey())), machineValues(m)})}},
	)...)
}

func passwordVariable(m *layout.Machine) string { return "display_password_" + m.Spec.Name }

// metadataName is that of a private file: the record has hashes of the agent's secrets.
func metadataName(m *layout.Machine) string { return m.Record.VolumePrefix() + ".metadata.xml" }

func machineValues(m *layout.Machine) expr {
	values := []attribute{
		{"name", unless(m.Record.StateKey(), m.Record.Name)},
		{"volume_prefix", text(m.Record.VolumePrefix())},
		{"metadata", "file(" + fileOf(metadataName(m)) + ")"},
	}
	if m.Seed != nil {
		name := map[layout.Kind]string{layout.KindCloudInit: "seed_file", layout.KindIgnition: "ignition_file"}[m.Record.Build.Kind]
		values = append(values, attribute{name, fileOf(m.Seed.Path())})
	}
	if m.Spec.Stopped {
		values = append(values, attribute{"running", "false"})
	}
	values = append(values, attribute{"nics", list(m.Domain.Devices.Interfaces, nicValues)})
	if m.Settings != nil {
		values = append(values, attribute{"agent", object(
			attribute{"tools_path", text(m.Record.Build.Tools)}, attribute{"settings_file", fileOf(m.Settings.Path())})})
	}
	return object(values...)
}

func nicValues(nic libvirtxml.DomainInterface) expr {
	values := []attribute{{"mac", text(nic.MAC.Address)}, {"network", text(layout.NetworkOf(nic))}}
	if nic.Source.Bridge != nil {
		values[1] = attribute{"bridge", text(nic.Source.Bridge.Bridge)}
	}
	if nic.MTU != nil {
		values = append(values, attribute{"mtu", number(nic.MTU.Size)})
	}
	if nic.FilterRef == nil {
		return inline(values...)
	}
	given, parameters := map[string][]string{}, map[string]expr{}
	for _, parameter := range nic.FilterRef.Parameters {
		given[parameter.Name] = append(given[parameter.Name], parameter.Value)
		parameters[parameter.Name] = list(given[parameter.Name], text)
	}
	return object(append(values, attribute{"filter", object(attribute{"name", text(nic.FilterRef.Filter)}, attribute{"parameters", sortedObject(parameters)})})...)
}

// unless leaves a value out that is the module's default.
func unless(usual, value string) expr { return map[bool]expr{false: text(value)}[value == usual] }

func (r Root) diskValues(m *layout.Machine, disk layout.Volume) expr {
	key := m.Record.DiskKey(disk)
	return inline(
		attribute{"name", text(disk.Name.Disk)}, attribute{"bytes", number(disk.Size)}, attribute{"serial", text(layout.DiskOf(m.Domain, disk).Serial)},
		attribute{"keep", flag(disk.Keep)}, attribute{"key", unless(disk.Name.Disk, key)},
		attribute{"volume", unless(m.Record.VolumePrefix()+".data-"+key+".qcow2", disk.Name.String())},
		attribute{"pool", unless(r.Pool.Name, disk.Pool.Name)}, attribute{"origin", text(string(r.Origins[disk.Path()]))},
	)
}

func (r Root) hardwareOf(m *layout.Machine) expr {
	domain, built := m.Domain, m.Record.Build
	cpu := []attribute{{"mode", text(domain.CPU.Mode)}}
	if domain.CPU.Model != nil {
		cpu = append(cpu, attribute{"model", text(domain.CPU.Model.Value)})
	}
	var pci, usb []string
	for _, device := range domain.Devices.Hostdevs {
		if device.SubsysPCI != nil {
			at := device.SubsysPCI.Source.Address
			pci = append(pci, fmt.Sprintf("{ domain = %d, bus = %d, slot = %d, function = %d }", *at.Domain, *at.Bus, *at.Slot, *at.Function))
		} else {
			id := device.SubsysUSB.Source
			usb = append(usb, string(inline(attribute{"vendor", text(id.Vendor.ID)}, attribute{"product", text(id.Product.ID)})))
		}
	}
	display, _ := displayOf(domain)
	return object(
		attribute{"type", text(domain.Type)},
		attribute{"arch", text(domain.OS.Type.Arch)},
		attribute{"cpu", inline(cpu...)},
		attribute{"cpus", number(domain.VCPU.Value)},
		attribute{"memory_mib", number(domain.Memory.Value >> 10)},
		attribute{"disk_bytes", number(m.Root.Size)},
		attribute{"firmware", text(string(built.Firmware))},
		attribute{"secure_boot", flag(built.SecureBoot)},
		attribute{"tpm", flag(len(domain.Devices.TPMs) > 0)},
		attribute{"autostart", flag(m.Spec.Autostart)},
		attribute{"log_in_pool", flag(m.Console.Pool == built.Pool)},
		attribute{"display", display},
		attribute{"disks", list(m.Data, func(disk layout.Volume) expr { return r.diskValues(m, disk) })},
		attribute{"mounts", list(domain.Devices.Filesystems, func(f libvirtxml.DomainFilesystem) expr {
			return inline(attribute{"source", text(f.Source.Mount.Dir)}, attribute{"tag", text(f.Target.Dir)}, attribute{"read_only", flag(f.ReadOnly != nil)})
		})},
		attribute{"pci", list(pci, verbatim)},
		attribute{"usb", list(usb, verbatim)},
	)
}

func displayOf(domain *libvirtxml.Domain) (display expr, password string) {
	values := func(kind, listen string, port int) expr {
		return inline(attribute{"type", text(kind)}, attribute{"listen", text(listen)}, attribute{"port", number(port)})
	}
	for _, graphics := range domain.Devices.Graphics {
		if vnc := graphics.VNC; vnc != nil {
			return values("vnc", vnc.Listen, vnc.Port), vnc.Passwd
		}
		if spice := graphics.Spice; spice != nil {
			return values("spice", spice.Listen, spice.Port), spice.Passwd
		}
	}
	return "", ""
}
