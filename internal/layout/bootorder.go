package layout

import (
	"cmp"
	"slices"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// decidesBoot is false of a machine that boots as all do by default. Its devices' order is left as it is.
func (r Record) decidesBoot() bool { return len(r.Boot) > 0 || r.BMC != nil }

// BootOrder is what the machine's firmware tries, unless its BMC says otherwise.
func (r Record) BootOrder() []spec.BootDevice {
	switch {
	case len(r.Boot) > 0:
		return r.Boot
	case r.Build.Kind.Installs():
		return []spec.BootDevice{spec.BootDisk, spec.BootCDROM}
	}
	return []spec.BootDevice{spec.BootDisk}
}

func describeBoot(d ownedDomain) string {
	var devices []string
	for _, device := range d.record.BootOrder() {
		devices = append(devices, string(device))
	}
	if d.record.BootMAC == "" {
		return strings.Join(devices, ", ")
	}
	return strings.Join(devices, ", ") + " (network boot by " + d.record.BootMAC + ")"
}

// BootAliases lists the devices that a domain is to boot from, in order. first, if it is not empty, goes before the others.
func BootAliases(domain *libvirtxml.Domain, record Record, first spec.BootDevice) (aliases []string) {
	for _, device := range append([]spec.BootDevice{first}, record.BootOrder()...) {
		for _, name := range aliasesOf(domain, record, device) {
			if !slices.Contains(aliases, name) {
				aliases = append(aliases, name)
			}
		}
	}
	return aliases
}

// BootsFirst reports that a definition's own order begins as BootAliases does.
func BootsFirst(domain *libvirtxml.Domain, record Record, first spec.BootDevice) bool {
	wanted := append(BootAliases(domain, record, first), "")[0]
	leads := func(name *libvirtxml.DomainAlias, boot *libvirtxml.DomainDeviceBoot) bool {
		return aliasName(name) == wanted && boot != nil && boot.Order == 1
	}
	return slices.ContainsFunc(domain.Devices.Disks, func(d libvirtxml.DomainDisk) bool { return leads(d.Alias, d.Boot) }) ||
		slices.ContainsFunc(domain.Devices.Interfaces, func(nic libvirtxml.DomainInterface) bool { return leads(nic.Alias, nic.Boot) })
}

// BootableAliases lists every device that BootAliases could.
func BootableAliases(domain *libvirtxml.Domain, record Record) []string {
	return slices.Concat(aliasesOf(domain, record, spec.BootDisk), aliasesOf(domain, record, spec.BootCDROM), aliasesOf(domain, record, spec.BootNetwork))
}

func aliasesOf(domain *libvirtxml.Domain, record Record, device spec.BootDevice) (aliases []string) {
	for _, name := range map[spec.BootDevice][]string{spec.BootDisk: {rootAlias}, spec.BootCDROM: {mediaAlias, installerAlias}}[device] {
		if diskByAlias(domain, name) != nil {
			aliases = append(aliases, name)
		}
	}
	for _, nic := range domain.Devices.Interfaces {
		if device == spec.BootNetwork && managed(nic.Alias) && nic.MAC.Address == record.BootMAC {
			aliases = append(aliases, aliasName(nic.Alias))
		}
	}
	return aliases
}

func diskByAlias(domain *libvirtxml.Domain, name string) *libvirtxml.DomainDisk {
	return matchingDisk(domain, libvirtxml.DomainDisk{Alias: alias(name)})
}

// setBootOrder goes by the domain's record, and by its BMC's override.
func setBootOrder(domain *libvirtxml.Domain, record Record) {
	var override spec.BootDevice
	if record.BMC != nil {
		override = BMCStateOf(domain).Override
	}
	order := BootAliases(domain, record, override)
	placeOf := func(name *libvirtxml.DomainAlias) *libvirtxml.DomainDeviceBoot {
		if at := slices.Index(order, aliasName(name)); at >= 0 {
			return &libvirtxml.DomainDeviceBoot{Order: uint(at + 1)}
		}
		return nil
	}
	for i, disk := range domain.Devices.Disks {
		if managed(disk.Alias) {
			domain.Devices.Disks[i].Boot = placeOf(disk.Alias)
		}
	}
	for i := range domain.Devices.Interfaces {
		nic := &domain.Devices.Interfaces[i]
		if !managed(nic.Alias) {
			continue
		}
		// The ROM is iPXE, which a BIOS needs. UEFI has a driver of its own, and Secure Boot would refuse the ROM.
		if nic.Boot, nic.ROM = placeOf(nic.Alias), (&libvirtxml.DomainROM{Enabled: "no"}); nic.MAC.Address == record.BootMAC && BootModeOf(domain) == BootBIOS {
			nic.ROM = nil
		}
	}
}

// bootMAC is that of the first NIC on a network that is there to boot from, or else that of the first of all.
func (all projectNetworks) bootMAC(group *spec.Workspace, nics []NIC) string {
	if group.BMC == nil && !slices.Contains(group.Boot, spec.BootNetwork) {
		return ""
	}
	return nics[max(0, slices.IndexFunc(nics, func(nic NIC) bool {
		n := cmp.Or(all.holding(nic), new(projectNetwork))
		return n.NoDHCP || n.Boot != spec.NetworkBoot{}
	}))].MAC
}
