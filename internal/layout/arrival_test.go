package layout_test

import (
	"strings"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
)

func TestARenamedRecordKeepsItsVolumesAndIsOfFormat2(t *testing.T) {
	stored := storedDomain(t, "</domain>", "<devices/></domain>")
	before, _ := layout.RecordOf(stored)
	renamed := layout.Renaming{Project: "home", Machine: "attic"}.Apply(stored)
	after, err := layout.RecordOf(renamed)
	if after == nil {
		t.Fatalf("no record: %v", err)
	}
	golden(t, "record-v2.xml", strings.ReplaceAll(after.Element(), "><", ">\n<")+"\n")
	if after.Root().Path() != before.Root().Path() || after.UUID() != before.UUID() || after.InstanceID() != before.InstanceID() || after.DueName(renamed) != "home.attic" {
		t.Errorf("%+v has become %+v", before, after)
	}
}

func TestAnArchivesDefinitionNamesNothingOfTheHost(t *testing.T) {
	hostile := new(libvirtxml.Domain)
	if err := hostile.Unmarshal(`<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'><name>HOST</name>
		<os><type machine='pc-q35-HOST'>hvm</type><loader>/HOST</loader><nvram>/HOST</nvram><kernel>/HOST</kernel><acpi><table type='slic'>/HOST</table></acpi></os>
		<seclabel type='none' model='HOST'/><qemu:commandline><qemu:arg value='HOST'/></qemu:commandline>
		<devices><emulator>/HOST</emulator>
		<disk type='file'><source file='/HOST'/><target dev='vda' bus='virtio'/></disk><disk type='block'><source dev='/HOST'/><target dev='vdb'/></disk>
		<interface type='ethernet'><mac address='52:54:00:00:00:01'/><script path='/HOST'/><rom file='/HOST'/><model type='e1000'/></interface>
		<filesystem><source dir='/HOST'/></filesystem><serial type='file'><source path='/HOST'/></serial><channel type='unix'><source path='/HOST'/></channel>
		<input type='evdev'><source dev='/HOST'/></input><graphics type='vnc' socket='/HOST'/><rng model='virtio'><backend model='random'>/HOST</backend></rng>
		<video><model type='virtio'><acceleration rendernode='/HOST'/></model></video><tpm><backend type='passthrough'><device path='/HOST'/></backend></tpm>
		</devices></domain>`); err != nil {
		t.Fatal(err)
	}
	facts := emptyHost()
	facts.Arrival = &layout.Arrival{As: "old", Portrait: &layout.Portrait{
		Kind: layout.KindAdopted, Arch: "amd64", Firmware: "bios", CPUs: 1, Memory: 1 << 30, User: "root", Definition: hostile,
		Disks: []layout.PortraitDisk{{Use: layout.UseExtra, Name: "vda", Target: "vda", Size: 1 << 30}}, NICs: []layout.PortraitNIC{{MAC: "52:54:00:00:00:01", Bridge: "br0"}},
	}}
	made := build(t, "workspaces:\n"+facts.Arrival.Entry(), facts).Machines[0].Domain
	if text := definitionOf(t, *made); strings.Contains(text, "HOST") || !strings.Contains(text, "e1000") {
		t.Errorf("got %s", text)
	}
	requireValidDomain(t, made)
}
