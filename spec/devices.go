package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	diskSerial = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,19}$`)
	pciSyntax  = regexp.MustCompile(`(?i)^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([01][0-9a-f])\.([0-7])$`)
	usbSyntax  = regexp.MustCompile(`(?i)^(?:0x)?([0-9a-f]{4}):(?:0x)?([0-9a-f]{4})$`)
)

func readDisks(list field) []Disk {
	var disks []Disk
	var formerNames []field
	for _, f := range list.list() {
		if !f.object() {
			continue
		}
		name, serial := f.get("name"), f.get("serial")
		disk := Disk{Name: name.checked(CheckName), Size: parsed(f.get("size"), diskSizes.parse), Keep: f.get("keep").boolean(false), Attachment: readAttachment(f)}
		if serial.isSet() {
			disk.Serial = serial.checked(checkSerial)
		} else if serial, disk.Serial = name, disk.Name; disk.Name != "" {
			if err := checkSerial(disk.Name); err != nil {
				name.errorf("add `serial:`, since the name cannot stand in for it: %v", err)
			}
		}
		switch {
		case disk.Name != "" && slices.ContainsFunc(disks, func(other Disk) bool { return other.Name == disk.Name }):
			name.errorf("another disk is called %s: choose another name", disk.Name)
		case disk.Serial != "" && slices.ContainsFunc(disks, func(other Disk) bool { return other.Serial == disk.Serial }):
			serial.errorf("another disk has the serial %s: choose another", disk.Serial)
		case disk.WWN != "" && slices.ContainsFunc(disks, func(other Disk) bool { return other.WWN == disk.WWN }):
			f.get("wwn").errorf("another disk has this WWN: choose another")
		}
		disk.RenamedFrom = f.get("renamed_from").checked(CheckName)
		disks, formerNames = append(disks, disk), append(formerNames, f.get("renamed_from"))
	}
	for i, disk := range disks {
		claims := func(other Disk) bool { return other.RenamedFrom == disk.RenamedFrom }
		if disk.RenamedFrom != "" && (slices.ContainsFunc(disks, func(other Disk) bool { return other.Name == disk.RenamedFrom }) || slices.ContainsFunc(disks[:i], claims)) {
			formerNames[i].errorf("a disk here is called %s, or was renamed from it, so it is unclear which gets the data: remove one of them", disk.RenamedFrom)
		}
	}
	return disks
}

func checkSerial(serial string) error {
	switch {
	case !diskSerial.MatchString(serial):
		return fmt.Errorf("%q is not a serial: use at most 20 letters, digits, `.`, `_` or `-`", clip(serial))
	case strings.HasPrefix(strings.ToLower(serial), "vs-"):
		return fmt.Errorf("%q starts with vs-, which marks virtspace's own disks: choose another serial", serial)
	}
	return nil
}

func (e *entry) readDevices(f field) {
	e.Mounts = readMounts(f.get("mounts"))
	e.PCI = readHostDevices(f.get("pci"), len(e.Hosts), parsePCI)
	e.USB = readHostDevices(f.get("usb"), len(e.Hosts), parseUSB)
}

func readMounts(list field) []Mount {
	var mounts []Mount
	for _, f := range list.list() {
		if !f.object() {
			continue
		}
		target := parsed(f.get("target"), func(text string) (string, error) {
			clean := path.Clean(text)
			switch {
			case !path.IsAbs(clean) || clean == "/" || strings.Contains(clean, "\n"):
				return "", fmt.Errorf("%q cannot be mounted on: give an absolute path other than /, such as /mnt/data", clip(text))
			case slices.ContainsFunc(mounts, func(other Mount) bool { return other.Target == clean }):
				return "", fmt.Errorf("another mount has the target %s: choose another", clip(clean))
			}
			return clean, nil
		})
		mounts = append(mounts, Mount{Source: f.get("source").absolutePath(), Target: target, ReadOnly: f.get("read_only").boolean(false)})
	}
	return mounts
}

func readHostDevices[T comparable](list field, machines int, parse func(string) (T, error)) []T {
	var devices []T
	for _, f := range list.list() {
		text, ok := f.word()
		if !ok {
			continue
		}
		if device, err := parse(text); f.check(err) {
			if slices.Contains(devices, device) {
				f.errorf("%s is listed twice: remove one", text)
			}
			devices = append(devices, device)
		}
	}
	if len(devices) > 0 && machines > 1 {
		list.conflictf("a host device fits one machine, and there are %d: give each its own workspace", machines)
	}
	return devices
}

// hexNumber reads digits that a pattern has matched; none are 0.
func hexNumber(digits string) uint {
	number, _ := strconv.ParseUint(digits, 16, 32)
	return uint(number)
}

func parsePCI(text string) (PCIAddress, error) {
	match := pciSyntax.FindStringSubmatch(text)
	if match == nil {
		return PCIAddress{}, fmt.Errorf("%q is not a PCI address: write it as `lspci -D` does, such as 0000:01:00.0", clip(text))
	}
	return PCIAddress{hexNumber(match[1]), hexNumber(match[2]), hexNumber(match[3]), hexNumber(match[4])}, nil
}

func parseUSB(text string) (USBID, error) {
	match := usbSyntax.FindStringSubmatch(text)
	if match == nil {
		return USBID{}, fmt.Errorf("%q is not a USB id: write VENDOR:PRODUCT as lsusb does, such as 1d6b:0002", clip(text))
	}
	return USBID{uint16(hexNumber(match[1])), uint16(hexNumber(match[2]))}, nil
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func (e *entry) readGraphics(f field) {
	display := &Graphics{Type: "vnc", Listen: loopback}
	switch {
	case !f.isSet():
		if e.DiscoveryISO == nil && !e.Blank {
			return
		}
	case f.kind == scalarNode:
		if on, isBool := parseBool(f.text); !isBool {
			display.Type = strings.ToLower(strings.TrimSpace(f.text))
			if !slices.Contains(graphicsTypes.words, display.Type) {
				f.errorf("unknown value %q: %s", clip(f.text), suggest(f.text, slices.Concat(graphicsTypes.words, []string{"true", "false"})))
			}
		} else if !on {
			return
		}
	case f.object():
		e.readDisplay(f, display)
	}
	e.Graphics = display
}

func (e *entry) readDisplay(f field, display *Graphics) {
	listen, password := f.get("listen"), f.get("password")
	display.Type = f.get("type").enum(display.Type)
	display.Listen = cmp.Or(parsed(listen, func(text string) (netip.Addr, error) {
		if strings.EqualFold(text, "localhost") {
			return loopback, nil
		}
		return parseAddress(text)
	}), loopback)

	e.displayPort = f.get("port")
	if display.Port = e.displayPort.integer(0); display.Port != 0 && len(e.Hosts) > 1 {
		e.displayPort.conflictf("a port fits one machine, and there are %d: remove it, and libvirt chooses one for each", len(e.Hosts))
	}
	if password.isSet() {
		display.Password = new(readValue(password))
		switch text := display.Password.Text; {
		case password.kind == scalarNode && password.text == "":
			password.errorf("the password is empty: fill it in, or remove it")
		case display.Type == "vnc" && len(text) > 8:
			password.conflictf("VNC ignores all but the first 8 characters (bytes) of a password: shorten it, or use `type: spice`")
		}
	}
	if insecure := f.get("insecure").boolean(false); !display.Listen.IsLoopback() && !password.isSet() && !insecure {
		listen.conflictf("anyone who reaches %s could use the display: add a password, or `insecure: true`", display.Listen)
	}
}
