package spec

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// NetworkBoot is what DHCP tells a machine that boots from the network. It is zero for nothing.
type NetworkBoot struct {
	// Script is the URL that iPXE gets.
	Script string
	// File is for a BIOS, and UEFIFile for UEFI.
	File, UEFIFile string
	// Server has the files, and is zero for the host. TFTPRoot is the folder that the host serves them from.
	Server   netip.Addr
	TFTPRoot string
}

// BootDevice is something that firmware can boot from.
type BootDevice string

// The items of `boot:`.
const (
	BootDisk    BootDevice = "disk"
	BootCDROM   BootDevice = "cdrom"
	BootNetwork BootDevice = "network"
)

// bootText holds nothing that dnsmasq's configuration would read as more than text.
var bootText = regexp.MustCompile(`^[A-Za-z0-9/._~:?=&%+@${}\[\]-]{1,127}$`)

func checkBootFile(text string) error {
	if !bootText.MatchString(text) || strings.HasPrefix(text, "tag:") || strings.HasPrefix(text, "net:") {
		return fmt.Errorf("DHCP cannot pass %q on: use at most 127 characters, and no spaces, commas, quotes or #", clip(text))
	}
	return nil
}

func checkScriptURL(text string) error {
	if address, err := url.Parse(text); err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "tftp"}, address.Scheme) {
		return fmt.Errorf("%q is not a URL that iPXE can fetch: write one such as http://10.77.0.1:8080/boot.ipxe", clip(text))
	}
	return checkBootFile(text)
}

func readNetworkBoot(f field) (boot NetworkBoot) {
	switch {
	case f.is(scalarNode) && strings.Contains(f.text, "://"):
		return NetworkBoot{Script: f.checked(checkScriptURL)}
	case f.is(scalarNode):
		f.errorf("a boot file needs a server: write {file: %s, tftp_root: FOLDER}, or `server:` for another's; or give an iPXE script's URL", clip(f.text))
		return boot
	case !f.object():
		return boot
	}
	root := f.get("tftp_root")
	boot = NetworkBoot{
		Script: f.get("script").checked(checkScriptURL), File: f.get("file").checked(checkBootFile), UEFIFile: f.get("uefi_file").checked(checkBootFile),
		Server: parsed(f.get("server"), parseAddress), TFTPRoot: root.absolutePath(),
	}
	switch files := f.get("file").isSet() || f.get("uefi_file").isSet(); {
	case !files && !f.get("script").isSet():
		f.errorf("there is nothing to boot: add script, file or uefi_file")
	case root.isSet() && f.get("server").isSet():
		root.errorf("give server or tftp_root, not both")
	case files && !root.isSet() && !f.get("server").isSet():
		f.errorf("a boot file needs a server: add tftp_root for the host to serve a folder, or server for another's address")
	case root.isSet() && boot.TFTPRoot != "" && (!path.IsAbs(boot.TFTPRoot) || !bootText.MatchString(boot.TFTPRoot)):
		root.errorf("dnsmasq cannot serve %q: name a folder without spaces, commas or quotes", clip(boot.TFTPRoot))
	}
	return boot
}

func (e *entry) readBoot(f field) {
	e.boot = f.get("boot")
	for _, item := range e.boot.list() {
		switch device := BootDevice(item.enum("")); {
		case device == "":
		case slices.Contains(e.Boot, device):
			item.errorf("%s is listed twice: remove one", device)
		case device == BootCDROM && e.BMC == nil && !f.get("discovery_iso").isSet():
			item.conflictf("there is no CD-ROM to boot: add `bmc: true` for virtual media, or remove this item")
		default:
			e.Boot = append(e.Boot, device)
		}
	}
	switch {
	case e.boot.is(listNode) && len(e.boot.items) == 0:
		e.boot.errorf("the list is empty: name disk, cdrom or network, or remove the key")
	case len(e.Boot) > 0 && !slices.Contains(e.Boot, BootCDROM) && f.get("discovery_iso").isSet():
		e.boot.conflictf("the discovery ISO would never boot: add cdrom to the list")
	case len(e.Boot) > 0 && !slices.Contains(e.Boot, BootDisk) && f.get("image").isSet():
		e.boot.conflictf("the image would never boot: add disk to the list")
	case len(e.Boot) > 0:
	case e.Blank && e.BMC != nil:
		e.Boot = []BootDevice{BootDisk, BootCDROM, BootNetwork}
	case e.Blank:
		e.Boot = []BootDevice{BootDisk, BootNetwork}
	}
}

// checkNetworkBoot refuses a network that gives a workspace's firmware nothing that it can run.
func (all networks) checkNetworkBoot(entries []*entry) {
	for _, e := range entries {
		for _, nic := range e.NICs {
			n := all.of(nic)
			if n == nil || n.Boot == (NetworkBoot{}) || !slices.Contains(e.Boot, BootNetwork) {
				continue
			}
			switch uefi := e.Firmware == UEFI || e.Arch == ARM64; {
			case uefi && n.Boot.UEFIFile == "":
				n.boot.errorf("workspace %s has UEFI, which must load iPXE or another program first: add `uefi_file: ipxe.efi`, with tftp_root or server", clip(e.Name))
			case !uefi && n.NoIPv4:
				n.boot.errorf("workspace %s has a BIOS, which boots only over IPv4: give it `firmware: uefi`, or the network a cidr", clip(e.Name))
			case !uefi && n.Boot.File == "" && n.Boot.Script == "":
				n.boot.errorf("workspace %s has a BIOS, and this is only for UEFI: add script or file", clip(e.Name))
			}
		}
	}
}
