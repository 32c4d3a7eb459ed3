package spec

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseBMC(t *testing.T) {
	for text, want := range map[string]string{
		"true": "&{127.0.0.1 7718}", "false": "<nil>", "Gateway": "&{invalid IP 7718}", "gateway:8000": "&{invalid IP 8000}",
		"192.0.2.1": "&{192.0.2.1 7718}", "fd00::1": "&{fd00::1 7718}", "[fd00::1]:8000": "&{fd00::1 8000}",
		"localhost": "not a value of bmc", "gateway:0": "not a value of bmc", "gateway:1-2": "not a value of bmc", "8000": "not a value of bmc",
	} {
		bmc, err := parseBMC(text)
		got := fmt.Sprint(bmc)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzParseBMC(f *testing.F) {
	f.Add("[::1]:8000")
	f.Add("gateway")
	f.Fuzz(func(t *testing.T, text string) {
		if bmc, err := parseBMC(text); bmc != nil && (err != nil || bmc.Port == 0) {
			t.Fatalf("%q gave %v and %v", text, bmc, err)
		}
	})
}

func TestABlankNode(t *testing.T) {
	manifest := mustParse(t, `
defaults: {image: debian-13, user_data: "#!/bin/sh"}
workspaces:
  a: {blank: true, bmc: true, root_disk: {wwn: 0x5000C50015EA71AD}}
  b: {blank: true}`)
	a, b := manifest.Workspaces[0], manifest.Workspaces[1]
	equal(t, a.Boot, []BootDevice{BootDisk, BootCDROM, BootNetwork})
	equal(t, b.Boot, []BootDevice{BootDisk, BootNetwork})
	equal(t, a.RootDisk.Attachment, Attachment{BusSCSI, "5000c50015ea71ad"})
	equal(t, a.Agent.Disabled, true)
}

func TestMetalMistakes(t *testing.T) {
	for keys, want := range map[string]string{
		"blank: true, user_data: '#!/bin/sh'":                                 "no system that could use user_data",
		"blank: true, agent: {startup_script: date}":                          "no system to run the agent",
		"blank: true, boot: []":                                               "the list is empty",
		"blank: true, boot: [disk, disk]":                                     "listed twice",
		"blank: true, boot: [cdrom]":                                          "no CD-ROM to boot",
		"blank: true, root_disk: {wwn: 50}":                                   "not a WWN",
		"blank: true, root_disk: {bus: nvme, wwn: 5000c50015ea71ad}":          "gives no WWN",
		"blank: true, root_disk: {serial: d}, disks: [{name: d, size: 1GiB}]": "the same serial or WWN",
		"image: a, boot: [network]":                                           "the image would never boot",
		"image: a, root_disk: {bus: scsi}":                                    "always virtio",
		"discovery_iso: 'https://a/b.iso', boot: [disk]":                      "the discovery ISO would never boot",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Parse([]byte("workspaces: {w: {"+keys+"}}"), inline)
			wantErrors(t, err, want)
		})
	}
}

func TestARowSetsItsMachinesSize(t *testing.T) {
	for _, text := range []string{
		"name,cpus,memory,disk,role\na,4.0,16GiB,120GB,control-plane\nb,,,,\n",
		"Host;vCPUs;RAM (GiB);Disk size in GB;Role\r\na;4;16;120;Control Plane\r\nb;;;;\r\n",
		"role\tram\tdisk\tcores\tnode\ncontrol_plane\t16 GiB\t120 GB\t4\ta\n\t\t\t\tb\n",
	} {
		group, err := withFile(t, "cpus: 3, hosts", text)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, group.Hosts, []Host{{Name: "a", CPUs: 4, Memory: 16 << 30, Disk: 120e9, Role: "control-plane"}, {Name: "b"}})
		equal(t, fmt.Sprint(group.For(group.Hosts[0]).CPUs, group.For(group.Hosts[1]).CPUs), "4 3")
	}
	_, err := withFile(t, "hosts", "name,memory\na,16\n")
	wantErrors(t, err, "unit")
}
