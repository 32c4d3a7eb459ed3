package layout

import (
	"fmt"
	"strings"

	"libvirt.org/go/libvirtxml"
)

// videoSlot is on the root bus, where the card needs no bridge, also in a domain that libvirt has laid out already.
const videoSlot = firstFixedSlot - 1

// ensureVideo adds a card to a domain that has none, and no display that listens.
// Without one, the GRUB of Debian's images resets the machine in a loop.
func ensureVideo(domain *libvirtxml.Domain) {
	if len(domain.Devices.Videos) > 0 {
		return
	}
	video := libvirtxml.DomainVideo{Model: libvirtxml.DomainVideoModel{Type: "virtio"}}
	if domain.OS.Type.Arch == "x86_64" {
		video.Model.Type = "vga"
		if text, _ := domain.Marshal(); !strings.Contains(text, fmt.Sprintf(`slot="0x%02x"`, videoSlot)) {
			video.Address = rootBusAddress(videoSlot)
		}
	}
	domain.Devices.Videos = []libvirtxml.DomainVideo{video}
}

// WithVideo gives a stored definition the card that it lacks, for a boot that no manifest comes with.
func WithVideo(domain *libvirtxml.Domain) (definition *libvirtxml.Domain, changed bool) {
	if len(domain.Devices.Videos) > 0 || recordIn(domain).Build.Kind == KindAdopted {
		return domain, false
	}
	definition = clone(domain)
	ensureVideo(definition)
	return definition, true
}

func describeVideo(d ownedDomain) string {
	if len(d.Devices.Videos) == 0 {
		return ""
	}
	return "a card"
}
