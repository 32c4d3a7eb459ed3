package layout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"libvirt.org/go/libvirtxml"
	"pgregory.net/rapid"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// versionOf lays out one machine with these keys, as a change of an earlier version if there is one.
func versionOf(t rapid.TB, keys string, earlier *layout.Machine) *layout.Machine {
	t.Helper()
	manifest, err := spec.Parse([]byte("workspaces: {vm: {image: debian-12, "+keys+"}}"), "virtspace.yaml")
	if err != nil {
		t.Fatal(err)
	}
	facts := layout.Facts{
		Project: "lab", Arch: spec.AMD64, KVM: true, Pool: layout.Pool{Name: "pool", Path: "/pool"}, Tools: "tools.iso",
		Images: map[string]layout.Image{"vm": {Source: "debian-12", Path: "/pool/base", Format: layout.FormatQCOW2, Size: 1 << 30}},
		NewID:  func(string) string { return "0123456789ab" }, Resolve: spec.Value.Resolve,
	}
	if earlier != nil {
		facts.Records = map[string]layout.Record{"vm": earlier.Record}
	}
	built, err := layout.Build(manifest, facts)
	if err != nil {
		t.Fatal(err)
	}
	return built.Machines[0]
}

func TestEachChangeHasItsFieldAndEffect(t *testing.T) {
	t.Setenv("DISPLAY_PASSWORD", "hunter2")
	const old = "cpus: 1, memory: 1GiB, disks: [{name: a, size: 1GiB, serial: A}]"
	for keys, want := range map[string]string{
		old: "",
		strings.Replace(old, "cpus: 1", "cpus: 4", 1):              "{cpus 1 4 restart}",
		strings.Replace(old, "memory: 1GiB", "memory: 1024MiB", 1): "",
		strings.Replace(old, "memory: 1GiB", "memory: 2GiB", 1):    "{memory 1GiB 2GiB restart}",
		strings.Replace(old, "serial: A", "serial: B", 1):          "{disks.a.serial A B restart}",
		strings.Replace(old, "name: a", "name: b", 1):              "{disks.b  attached restart} {disks.a attached  restart}",
		old + ", accel: tcg":                                                    "{accel kvm tcg restart}",
		old + ", agent: {env: {A: secret}}":                                     "{agent.env   live}",
		old + ", agent: {startup_script: date}":                                 "{agent.startup_script   live}",
		old + `, user_data: "#!/bin/sh\ndate"`:                                  "{user_data   replace}",
		old + ", firmware: uefi":                                                "{firmware bios uefi replace}",
		old + ", graphics: {type: vnc, password: {from_env: DISPLAY_PASSWORD}}": "{graphics  vnc on 127.0.0.1 restart} {graphics.password   restart}",
	} {
		before := versionOf(t, old, nil)
		after := versionOf(t, keys, before)
		changes := slices.Concat(layout.CompareDomains(before.Domain, after.Domain), layout.CompareRecords(before.Record, after.Record), after.Deferred)
		if got := fmt.Sprint(changes); got != "["+want+"]" {
			t.Errorf("%s:\n got %s\nwant [%s]", keys, got, want)
		}
	}
}

func drawKeys(t *rapid.T) string {
	var keys []string
	for _, choices := range [][]string{
		{"cpus: 1", "cpus: 3"}, {"memory: 1GiB", "memory: 1500MiB"}, {"accel: tcg", "accel: kvm"}, {"tpm: true", "tpm: false"},
		{"", "graphics: vnc", "graphics: spice"}, {"", "usb: [1d6b:0002]"}, {"", "pci: [0000:01:00.0]"}, {"", "mounts: [{source: /srv, target: /mnt}]"},
		{"", "disks: [{name: a, size: 1GiB}]", "disks: [{name: b, size: 1GiB}, {name: a, size: 1GiB, serial: X}]"},
		{"", "nics: [{mac: '52:54:00:00:00:01'}]"},
	} {
		if key := rapid.SampledFrom(choices).Draw(t, "key"); key != "" {
			keys = append(keys, key)
		}
	}
	return strings.Join(keys, ", ")
}

func TestPatchLeavesNoDifferenceAndKeepsWhatWasAddedByHand(t *testing.T) {
	const byHand = `<domain><description>mine</description><devices>
		<disk type="file"><source file="/theirs.img"/><target dev="vdz" bus="virtio"/></disk>
		<interface type="bridge"><mac address="52:54:00:ff:ff:ff"/><source bridge="br9"/></interface></devices></domain>`
	rapid.Check(t, func(t *rapid.T) {
		before := versionOf(t, drawKeys(t), nil)
		have, want := before.Domain, versionOf(t, drawKeys(t), before).Domain
		if err := have.Unmarshal(byHand); err != nil {
			t.Fatal(err)
		}
		text := func(domain *libvirtxml.Domain) string {
			text, _ := domain.Marshal()
			return text
		}
		inputs := text(have) + text(want)
		patched := layout.Patch(have, want)
		if changes := layout.CompareDomains(patched, want); len(changes) > 0 {
			t.Fatalf("left: %v", changes)
		}
		if extras := layout.Unmanaged(patched, want); len(extras) != 2 || patched.Description != "mine" {
			t.Fatalf("of what was added by hand, there is %q and %q", extras, patched.Description)
		}
		targets := map[string]bool{}
		for _, disk := range patched.Devices.Disks {
			targets[disk.Target.Dev] = true
		}
		if len(targets) != len(patched.Devices.Disks) {
			t.Fatalf("two disks share a target:\n%s", text(patched))
		}
		if text(layout.Patch(patched, want)) != text(patched) || text(have)+text(want) != inputs {
			t.Fatal("a second patch differs, or the inputs were changed")
		}
	})
}

func TestPatchLeavesADiskUnderAnExternalSnapshot(t *testing.T) {
	before := versionOf(t, "cpus: 1", nil)
	layout.DiskOf(before.Domain, before.Root).Source.File.File = "/pool/newer"
	for _, keys := range []string{"cpus: 2", "domain_xml: <domain><title>x</title></domain>"} {
		after := versionOf(t, keys, before)
		if got := layout.DiskPath(*layout.DiskOf(layout.Patch(before.Domain, after.Domain), after.Root)); got != "/pool/newer" {
			t.Errorf("%s: the root disk is %s", keys, got)
		}
	}
}
