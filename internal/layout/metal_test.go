package layout_test

import (
	"fmt"
	"strings"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

const metalFarm = `
network:
  cidr: 10.78.0.0/24
  cidr6: "fd00:78::/64"
  dns: {records: [{name: "*.apps", ip: 10.78.0.6}, {name: "*.apps", ip: "fd00:78::6"}]}
networks:
  provisioning: {mode: isolated, cidr: 172.22.0.0/24, mtu: 9000, boot: {script: "http://172.22.0.1/a?b=${mac}&c", uefi_file: ipxe.efi, tftp_root: /srv/tftp}}
  quiet: {cidr: none, cidr6: auto, dhcp: false}
workspaces:
  node:
    blank: true
    bmc: gateway
    hosts: [{name: a, ip6: "fd00:78::11", role: master}]
    root_disk: {serial: system, wwn: 5000c50015ea71ad}
    disks: [{name: fast, size: 1GiB, bus: nvme}, {name: slow, size: 1GiB, bus: sata}]
    nics: [{}, {network: provisioning}, {network: quiet}]`

func TestAFarmOfBlankNodes(t *testing.T) {
	built := build(t, metalFarm, emptyHost())
	domain, err := built.Machines[0].Domain.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	golden(t, "domain-metal.xml", domain+"\n")
	var networks strings.Builder
	for _, network := range built.Networks {
		text, err := network.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(&networks, text)
	}
	golden(t, "networks-metal.xml", networks.String())
}

func TestAnOverrideBootsFirstAndLeavesNoTrace(t *testing.T) {
	m := build(t, metalFarm, emptyHost()).Machines[0]
	marshal := func(domain *libvirtxml.Domain) string {
		text, _ := domain.Marshal()
		return text
	}
	plain := layout.WithBMCState(m.Domain, layout.BMCState{})
	for device, want := range map[spec.BootDevice]string{
		spec.BootDisk: "root media nic-1", spec.BootCDROM: "media root nic-1", spec.BootNetwork: "nic-1 root media",
	} {
		armed := layout.WithBMCState(plain, layout.BMCState{Override: device, Once: true})
		got := strings.ReplaceAll(strings.Join(layout.BootAliases(armed, m.Record, layout.BMCStateOf(armed).Override), " "), "ua-virtspace-", "")
		if got != want || !layout.BootsFirst(armed, m.Record, device) {
			t.Errorf("%s: the order is %s, want %s, in:\n%s", device, got, want, marshal(armed))
		}
		if after := marshal(layout.WithBMCState(armed, layout.BMCState{})); after != marshal(plain) {
			t.Errorf("%s has left:\n%s", device, after)
		}
	}
}

func TestABMCsBootModeReachesTheDefinition(t *testing.T) {
	domain := build(t, metalFarm, emptyHost()).Machines[0].Domain
	for _, mode := range []layout.BootMode{layout.BootSecure, layout.BootUEFI, layout.BootBIOS, layout.BootUEFI, layout.BootSecure, layout.BootBIOS} {
		if domain = layout.WithBMCState(domain, layout.BMCState{Mode: mode}); layout.BootModeOf(domain) != mode {
			t.Errorf("got %s, want %s", layout.BootModeOf(domain), mode)
		}
	}
}

func TestWhichChangesOfNICsCanWaitForTheirTurn(t *testing.T) {
	laidOut := func(nics string) *layout.Machine {
		const networks = "network: {cidr: 10.78.0.0/24}\nnetworks: {quiet: {cidr: none, dhcp: false}, other: {cidr: none, dhcp: false}}\n"
		return build(t, networks+"workspaces: {node: {blank: true, nics: ["+nics+"]}}", emptyHost()).Machines[0]
	}
	const mac = "mac: '52:54:00:00:00:01'"
	for _, c := range []struct {
		from, to string
		want     bool
	}{
		{"{}, {network: quiet}", "{}", true},
		{"{}, {network: quiet}", "{}, {network: quiet, " + mac + "}", true},
		{"{network: quiet}", "{network: quiet, " + mac + "}", true},
		{"{network: quiet}", "{network: other}", false},
		{"{}", "{" + mac + "}", false},
		{"{ip: 10.78.0.9}", "{ip: 10.78.0.10}", false},
	} {
		if got := layout.KeepsAddresses(laidOut(c.from).Domain, laidOut(c.to).Record); got != c.want {
			t.Errorf("from %s to %s: got %t", c.from, c.to, got)
		}
	}
}
