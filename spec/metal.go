package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

// BMC is where a workspace's Redfish service listens.
type BMC struct {
	// Address is zero for the gateway of the workspace's network.
	Address netip.Addr
	Port    uint16
}

// DefaultBMCPort serves every machine whose `bmc` names no other.
const DefaultBMCPort = 7718

// Bus is how a disk is attached.
type Bus string

// The values of `bus:`.
const (
	BusVirtio Bus = "virtio"
	BusSCSI   Bus = "scsi"
	BusSATA   Bus = "sata"
	BusNVMe   Bus = "nvme"
)

// Attachment is what a guest sees of a disk beside its size and serial.
type Attachment struct {
	// Bus is empty for virtio.
	Bus Bus
	// WWN is 16 hexadecimal digits in lower case, or empty.
	WWN string
}

// RootDisk describes a disk that an installer is to find. Serial is empty for the default.
type RootDisk struct {
	Attachment
	Serial string
}

func parseBMC(text string) (*BMC, error) {
	if on, isBool := parseBool(text); isBool {
		return map[bool]*BMC{true: {loopback, DefaultBMCPort}}[on], nil
	}
	if address, err := parseListenAddress([]string{strings.ToLower(text)}); err == nil {
		return &BMC{address, DefaultBMCPort}, nil
	}
	if at := strings.LastIndex(text, ":"); at > 0 {
		address, err := parseListenAddress([]string{strings.ToLower(text[:at])})
		if port, count, portErr := parsePortRange(text[at+1:]); err == nil && portErr == nil && count == 1 {
			return &BMC{address, port}, nil
		}
	}
	return nil, fmt.Errorf("%q is not a value of bmc: write true for loopback, gateway, or an address of the host, each with :PORT if you like", clip(text))
}

var wwnSyntax = regexp.MustCompile(`^(?:0x)?([0-9a-f]{16})$`)

func parseWWN(text string) (string, error) {
	match := wwnSyntax.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return "", fmt.Errorf("%q is not a WWN: write 16 hexadecimal digits, such as 0x5000c50015ea71ad", clip(text))
	}
	return match[1], nil
}

func readAttachment(f field) Attachment {
	wwn := f.get("wwn")
	attachment := Attachment{Bus: Bus(f.get("bus").enum("")), WWN: parsed(wwn, parseWWN)}
	if wwn.isSet() {
		if attachment.Bus = cmp.Or(attachment.Bus, BusSCSI); attachment.Bus != BusSCSI && attachment.Bus != BusSATA {
			wwn.errorf("libvirt gives no WWN to a disk on %s: write `bus: scsi`, or remove the wwn", attachment.Bus)
		}
	}
	if attachment.Bus == BusVirtio {
		attachment.Bus = ""
	}
	return attachment
}

// readMetal reads the keys that make a machine stand in for a real server.
func (e *entry) readMetal(f field) {
	e.bmc = f.get("bmc")
	e.BMC, e.Role = parsed(e.bmc, parseBMC), parsed(f.get("role"), parseRole)
	if root := f.get("root_disk"); root.object() {
		e.RootDisk = RootDisk{readAttachment(root), root.get("serial").checked(checkSerial)}
		if f.get("image").isSet() {
			root.conflictf("an image's root disk is always virtio, with the serial vs-root: remove this key, which is for blank and discovery_iso")
		}
	}
	for _, disk := range e.Disks {
		if root := e.RootDisk; disk.Serial != "" && disk.Serial == root.Serial || disk.WWN != "" && disk.WWN == root.WWN {
			f.get("root_disk").conflictf("the disk %s has the same serial or WWN: choose another", disk.Name)
		}
	}
	e.readBoot(f)
	if e.Blank {
		e.readBlank(f)
	}
}

func (e *entry) readBlank(f field) {
	for _, name := range []string{"user_data", "ignition", "sha256", "mounts"} {
		if f.get(name).isSet() {
			f.get(name).conflictf("a blank workspace has no system that could use %s: remove it", name)
		}
	}
	if agent := f.get("agent"); agent.child("enabled").isSet() && !e.Agent.Disabled || len(e.Agent.Env)+len(e.Agent.StartupScript)+len(e.Agent.Ready) > 0 {
		agent.conflictf("a blank workspace has no system to run the agent: remove this key")
	}
	e.Agent.Disabled = true
}

func parseRole(text string) (string, error) {
	role := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(text, "_", " "))), "-")
	return role, CheckName(role)
}

// For returns the workspace as one of its machines has it, with that row's size and role.
func (w *Workspace) For(host Host) *Workspace {
	if host.CPUs == 0 && host.Memory == 0 && host.Disk == 0 && host.Role == "" {
		return w
	}
	own := *w
	own.CPUs, own.Memory, own.Disk, own.Role = cmp.Or(host.CPUs, w.CPUs), cmp.Or(host.Memory, w.Memory), cmp.Or(host.Disk, w.Disk), cmp.Or(host.Role, w.Role)
	return &own
}
