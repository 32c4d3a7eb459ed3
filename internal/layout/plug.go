package layout

import "libvirt.org/go/libvirtxml"

// Plug is a domain with nothing but a NIC, which gives a network's bridge a carrier. It takes its machine type from one that the host has.
func Plug(like *libvirtxml.Domain, network, id string) *libvirtxml.Domain {
	return &libvirtxml.Domain{
		Type: like.Type, Name: "virtspace-plug_" + id, Memory: &libvirtxml.DomainMemory{Value: 16, Unit: "MiB"}, OS: &libvirtxml.DomainOS{Type: like.OS.Type},
		Devices: &libvirtxml.DomainDeviceList{
			Controllers: []libvirtxml.DomainController{{Type: "usb", Model: "none"}},
			MemBalloon:  &libvirtxml.DomainMemBalloon{Model: "none"},
			Interfaces: []libvirtxml.DomainInterface{{
				Source: &libvirtxml.DomainInterfaceSource{Network: &libvirtxml.DomainInterfaceSourceNetwork{Network: network}},
				Model:  &libvirtxml.DomainInterfaceModel{Type: "virtio"}, ROM: &libvirtxml.DomainROM{Enabled: "no"},
			}},
		},
	}
}
