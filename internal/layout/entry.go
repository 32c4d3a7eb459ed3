package layout

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/spec"
)

var plainScalar = regexp.MustCompile(`^[a-z./][A-Za-z0-9._/-]*$`)

// YAMLScalar quotes what YAML might not read as that text. Go's escapes are a subset of YAML's.
func YAMLScalar(text string) string {
	if plainScalar.MatchString(text) && text != "null" {
		return text
	}
	return strconv.Quote(text)
}

// entryText builds one entry under `workspaces:`.
type entryText struct{ strings.Builder }

func (e *entryText) key(name, value string) { fmt.Fprintf(e, "    %s: %s\n", name, value) }

func (e *entryText) keyIf(applies bool, name, value string) {
	if applies {
		e.key(name, value)
	}
}

func (e *entryText) list(name string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(e, "    %s:\n      - %s\n", name, strings.Join(items, "\n      - "))
	}
}

// Entry is the machine's entry for a manifest, indented to go under `workspaces:`. It leaves out the agent's settings, which may be secrets.
func (a *Arrival) Entry() string {
	var e entryText
	fmt.Fprintf(&e, "  %s:\n", YAMLScalar(a.As))
	e.keyIf(a.Kind == KindAdopted, "adopted", "true")
	e.keyIf(a.Kind == KindBlank, "blank", "true")
	e.keyIf(a.Kind != KindAdopted && a.Kind != KindBlank, traitsOf[a.Kind].imageKey, YAMLScalar(a.Image))
	e.keyIf(a.Kind == KindIgnition, "ignition", `'{"ignition": {"version": "3.0.0"}}'`)
	e.key("cpus", fmt.Sprint(a.CPUs))
	e.key("memory", a.Memory.String())
	e.key("user", YAMLScalar(a.User))
	e.key("autostart", fmt.Sprint(a.Autostart && !a.Stopped))
	e.keyIf(a.Stopped, "running", "false")
	if a.Kind == KindAdopted {
		e.keyIf(a.Agent, "agent", "{enabled: true}")
		return e.String()
	}
	e.keyIf(!a.Agent && a.Kind != KindBlank, "agent", "{enabled: false}")
	e.keyIf(a.Role != "", "role", YAMLScalar(a.Role))
	var boot []string
	for _, device := range a.Boot {
		if device != spec.BootCDROM || a.Kind.Installs() { // only a manifest gives it a BMC
			boot = append(boot, YAMLScalar(string(device)))
		}
	}
	e.keyIf(len(boot) > 0, "boot", "["+strings.Join(boot, ", ")+"]")
	if root := a.root(); a.Kind.StartsEmpty() {
		keys := strings.TrimPrefix(root.attachmentText(protocol.SerialRoot), ", ")
		e.keyIf(keys != "", "root_disk", "{"+keys+"}")
	}
	e.key("arch", YAMLScalar(string(a.Arch)))
	e.key("firmware", YAMLScalar(string(a.Firmware)))
	e.keyIf(a.SecureBoot, "secure_boot", "true")
	e.keyIf(a.TPM, "tpm", "true")
	e.key("disk", spec.Size(a.rootSize()).String())
	var disks, nics []string
	for _, disk := range a.Disks {
		if disk.Use == UseData {
			disks = append(disks, fmt.Sprintf("{name: %s, size: %s, keep: %t%s}", YAMLScalar(disk.Name), spec.Size(DiskSize(disk.Size)), disk.Keep, disk.attachmentText(disk.Name)))
		}
	}
	for _, nic := range a.NICs {
		switch {
		case nic.Network+nic.Joins != "":
			nics = append(nics, "{network: "+YAMLScalar(cmp.Or(nic.Network, nic.Joins))+"}")
		case nic.Bridge != "":
			nics = append(nics, "{bridge: "+YAMLScalar(nic.Bridge)+"}")
		default:
			nics = append(nics, "{}")
		}
	}
	if e.list("disks", disks); !slices.Equal(nics, []string{"{}"}) {
		e.list("nics", nics)
	}
	return e.String()
}

// attachmentText has a comma before each key. It leaves out the defaults.
func (d PortraitDisk) attachmentText(defaultSerial string) (text string) {
	if d.Serial == defaultSerial {
		d.Serial = ""
	}
	for _, key := range [][2]string{{"serial", d.Serial}, {"bus", string(d.Bus)}, {"wwn", d.WWN}} {
		if key[1] != "" {
			text += ", " + key[0] + ": " + YAMLScalar(key[1])
		}
	}
	return text
}

func (o NetworkOutline) text() string {
	var keys []string
	for _, key := range []struct {
		applies bool
		text    string
	}{
		{o.Mode != "" && o.Mode != spec.ModeNAT, "mode: " + YAMLScalar(string(o.Mode))}, {o.InternetOnly && !o.NoDHCP, "egress: internet-only"},
		{o.NoIPv4, "cidr: none"}, {o.IPv6, "cidr6: auto"}, {o.NoDHCP, "dhcp: false"}, {o.MTU != 0, fmt.Sprint("mtu: ", o.MTU)},
	} {
		if key.applies {
			keys = append(keys, key.text)
		}
	}
	return "{" + strings.Join(keys, ", ") + "}"
}

// NetworkText is the `network:` and `networks:` that go with Entry in a new manifest. It is empty for the defaults.
func (a *Arrival) NetworkText() (text string) {
	if keys := a.Network.text(); keys != "{}" {
		text = "network: " + keys + "\n"
	}
	if len(a.Networks) > 0 {
		text += "networks:\n"
	}
	for _, name := range slices.Sorted(maps.Keys(a.Networks)) {
		text += "  " + YAMLScalar(name) + ": " + a.Networks[name].text() + "\n"
	}
	return text
}

// Into returns a manifest in which the machine is as it has arrived. Its entry in manifest, if that is of its kind, decides
// all but the disks and the firmware; known says so. Without a manifest, the network is as the machine's was.
func (a *Arrival) Into(manifest *spec.Manifest) (merged *spec.Manifest, known bool, err error) {
	alone, err := spec.Parse([]byte(a.NetworkText()+"workspaces:\n"+a.Entry()), "/workspace.yaml")
	if err != nil {
		return nil, false, fmt.Errorf("workspace %s is not described in a way that can be used: %w", a.Name, err)
	}
	own := a.withSettings(alone.Workspaces[0])
	merged = new(*cmp.Or(manifest, alone))
	merged.RenamedFrom, merged.Workspaces = "", nil
	for _, group := range cmp.Or(manifest, new(spec.Manifest)).Workspaces {
		at := slices.IndexFunc(group.Hosts, func(host spec.Host) bool { return host.Name == a.As })
		if group.RenamedFrom = ""; at >= 0 {
			if known = kindOf(&group) == a.Kind && (len(group.NICs) == len(a.NICs) || group.Adopted); known {
				own = a.overrule(group, own, group.Hosts[at])
			}
			group.Hosts = slices.Delete(slices.Clone(group.Hosts), at, at+1)
		}
		if at < 0 || len(group.Hosts) > 0 {
			merged.Workspaces = append(merged.Workspaces, group)
		}
	}
	for _, nic := range own.NICs {
		if !slices.ContainsFunc(merged.AllNetworks(), func(n spec.Network) bool { return n.Name == nic.Joins }) {
			return nil, false, fmt.Errorf("workspace %s is on a network that the manifest lacks: add `%s: %s` under `networks:`", a.Name, nic.Joins, a.Networks[nic.Joins].text())
		}
	}
	merged.Workspaces = append(merged.Workspaces, own)
	return merged, known, nil
}

func (a *Arrival) withSettings(entry spec.Workspace) spec.Workspace {
	if a.Timeout > 0 {
		entry.Agent.Timeout = time.Duration(min(a.Timeout, 1<<20)) * time.Second
	}
	if a.Settings == nil {
		return entry
	}
	entry.SSHAuthorizedKeys, entry.Agent.StartupScript, entry.Agent.Env = a.Settings.AuthorizedKeys, a.Settings.StartupScript, map[string]spec.Value{}
	for name := range maps.Keys(a.Settings.Env) {
		entry.Agent.Env[name] = spec.Value{Text: a.Settings.Env[name]}
	}
	for _, probe := range a.Settings.Probes {
		entry.Agent.Ready = append(entry.Agent.Ready, spec.Probe(probe))
	}
	return entry
}

// overrule gives a manifest's entry what the disks of the arrived machine depend on.
func (a *Arrival) overrule(entry, arrived spec.Workspace, host spec.Host) spec.Workspace {
	host.Disk = 0
	if entry.Hosts = []spec.Host{host}; entry.Adopted {
		return entry
	}
	for i, disk := range arrived.Disks {
		arrived.Disks[i].Keep = disk.Keep || slices.ContainsFunc(entry.Disks, func(d spec.Disk) bool { return d.Name == disk.Name && d.Keep })
	}
	entry.Disk, entry.Disks, entry.Arch, entry.RootDisk = arrived.Disk, arrived.Disks, arrived.Arch, arrived.RootDisk
	if entry.BMC == nil { // a BMC holds the firmware as its own choice
		entry.Firmware, entry.SecureBoot = arrived.Firmware, arrived.SecureBoot
	}
	entry.TPM, entry.Agent.Disabled, entry.Warm = entry.TPM || arrived.TPM, arrived.Agent.Disabled, spec.WarmOff
	if a.Copy { // its disks have been through a first boot already
		entry.UserData = nil
	}
	return entry
}

// KeepsAddresses reports that a machine has every address that it arrived with.
func (a *Arrival) KeepsAddresses(record Record) bool {
	return slices.EqualFunc(a.NICs, record.NICs, func(was PortraitNIC, now NIC) bool {
		return was.MAC == now.MAC && (was.IP == netip.Addr{} || was.IP == now.IP) && (!was.IPv6.IsValid() || was.IPv6.Addr() == now.IP6)
	})
}
