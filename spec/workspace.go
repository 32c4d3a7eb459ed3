package spec

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// entry is a workspace, with the places that checks across workspaces point at.
type entry struct {
	Workspace
	key       *node
	machines  []machine
	cards     []card
	dependsOn []field
	ports     []field
	// renamedFrom is the field of RenamedFrom.
	renamedFrom field
	// displayPort is the field of Graphics.Port.
	displayPort field
	boot, bmc   field
}

func (p *parser) workspaces(all, defaults field) []*entry {
	var base *node
	p.inDefaults = true
	if defaults.object() {
		base = defaults.without(ownKeys...)
		// Checked alone too, since every workspace may override a bad value.
		new(entry).read(field{base, p, workspaceKeys}, nil)
	}
	p.inDefaults = false

	pairs := all.dict()
	if len(pairs) > maxMachines {
		all.errorf("there are %d workspaces, and the limit is %d", len(pairs), maxMachines)
		return nil
	}
	defer func() { p.current = nil }()
	var entries []*entry
	machines := 0
	for _, written := range pairs {
		p.current = &written
		e := &entry{Workspace: Workspace{Name: written.key.text}, key: written.key}
		entries = append(entries, e)
		field{written.key, p, aName}.check(CheckName(e.Name))

		own := *written.value
		if own.null {
			own.kind, own.null = mapNode, false
		}
		if !(field{&own, p, workspaceKeys}).object() {
			continue
		}
		if base != nil && !all.check(p.total.add(base.weight)) {
			return nil
		}
		e.read(field{withDefaults(&own, base), p, workspaceKeys}, &own)
		if machines += len(e.Hosts); machines > maxMachines {
			p.errorf(written.key, "this makes %d machines, and the limit is %d: split the project", machines, maxMachines)
			return nil
		}
	}
	return entries
}

// read fills e from f, which has the defaults applied; own has not.
func (e *entry) read(f field, own *node) {
	e.readSource(f)
	e.readLife(f)
	e.readMachines(f)
	e.readHardware(f)
	e.readNICs(f.get("nics"))
	e.readDevices(f)
	e.readGraphics(f.get("graphics"))
	e.Agent = readAgent(f.get("agent"), own.child("agent"))
	e.readProvisioning(f)
	e.readMetal(f)
	e.dependsOn, e.ports = f.get("depends_on").list(), f.get("ports").list()
	e.Warm, e.TTL = readWarm(f.get("warm")), parsed(f.get("ttl"), parseTTL)
	e.readStandby(f)
	if e.Adopted {
		e.readAdopted(f)
	}
	e.readIdleStop(f)

	discovery, probe := f.get("discovery_iso").isSet(), f.get("installed_probe")
	if e.Autostart = f.get("autostart").boolean(discovery && !e.Stopped); e.Autostart && e.Stopped {
		f.get("autostart").conflictf("the host would start a workspace that has `running: false`: write `autostart: false`")
	}
	e.InstalledProbe = readProbe(probe)
	switch {
	case (discovery || e.Blank) && !probe.isSet():
		e.InstalledProbe = Probe{TCP: ":10250"}
	case !discovery && !e.Blank && probe.isSet():
		probe.conflictf("installed_probe is only for discovery_iso and blank: use agent.ready for an image")
	}
}

func (e *entry) readStandby(f field) {
	standby := f.get("standby")
	switch e.Standby = standby.integer(0); {
	case e.Standby == 0:
	case f.get("discovery_iso").isSet() || e.Agent.Disabled:
		standby.conflictf("standby is for jobs, which take an `image` and the agent: remove it, or write `standby: 0`")
	case !f.get("warm").isSet():
		e.Warm = WarmProject
	}
}

func (e *entry) readSource(f field) {
	image, iso, digest := f.get("image"), f.get("discovery_iso"), f.get("sha256")
	e.Image = parsed(image, func(text string) (*Source, error) { return ParseSource(text, f.p.dir) })
	if iso.is(mapNode) && iso.object() {
		e.DiscoveryISO = &Source{Pool: iso.get("pool").checked(checkLibvirtName), Volume: iso.get("volume").checked(checkLibvirtName)}
	} else {
		e.DiscoveryISO = parsed(iso, func(text string) (*Source, error) {
			// There is no catalogue of ISOs.
			if !strings.Contains(text, "/") && text[0] != '~' {
				text = "./" + text
			}
			if strings.HasPrefix(strings.ToLower(text), ociScheme) {
				return nil, errors.New("a registry holds disk images, not ISOs: give a path or an HTTP(S) URL")
			}
			return ParseSource(text, f.p.dir)
		})
	}
	sum := parsed(digest, parseDigest)
	e.Blank = f.get("blank").boolean(false)
	switch source := cmp.Or(e.Image, e.DiscoveryISO); {
	case e.Blank && (image.isSet() || iso.isSet()):
		f.get("blank").conflictf("a blank workspace has no image and no discovery_iso: remove one of them")
	case e.Blank:
	case image.isSet() && iso.isSet():
		iso.conflictf("give image or discovery_iso, not both")
	case !image.isSet() && !iso.isSet():
		if !f.p.inDefaults && !isAdopted(f.node) && !hasMisspelled(f.node, "image", "discovery_iso", "blank") {
			f.p.errorf(e.key, "image is missing: add `image: debian-12`, or a discovery_iso")
		}
	case iso.is(mapNode) && digest.isSet():
		digest.conflictf("a volume on the host is not checked against sha256: remove it")
	case source != nil && strings.HasPrefix(source.URL, "http:") && !digest.isSet():
		place := image
		if iso.isSet() {
			place = iso
		}
		place.conflictf("anyone on the way could replace what comes over plain HTTP: use https://, or add `sha256:` with the file's digest; machines that exist keep their disks either way")
	case source != nil:
		source.SHA256 = sum
	}
}

func hasMisspelled(n *node, names ...string) bool {
	return slices.ContainsFunc(n.pairs, func(entry pair) bool {
		return workspaceKeys.member(entry.key.text) == nil && nearest(entry.key.text, names) != ""
	})
}

func parseDigest(text string) (string, error) {
	text = strings.TrimPrefix(strings.ToLower(text), "sha256:")
	if sum, err := hex.DecodeString(text); err != nil || len(sum) != 32 {
		return "", errors.New("this is not a SHA-256 digest: give the 64 hexadecimal digits that sha256sum prints")
	}
	return text, nil
}

func (e *entry) readHardware(f field) {
	e.Arch = Arch(f.get("arch").enum(""))
	e.Accel = Accel(f.get("accel").enum(string(AccelAuto)))
	e.CPUs = uint(f.get("cpus").integer(2))
	e.Memory = parsed(f.get("memory"), memorySizes.parse)
	e.Disk = parsed(f.get("disk"), diskSizes.parse)
	if f.get("discovery_iso").isSet() {
		e.Memory, e.Disk = cmp.Or(e.Memory, 8<<30), cmp.Or(e.Disk, 150e9)
	}
	e.Memory = cmp.Or(e.Memory, 2<<30)
	if e.Blank {
		e.Disk = cmp.Or(e.Disk, DefaultDisk)
	}
	e.Disks = readDisks(f.get("disks"))

	firmware := f.get("firmware")
	e.Firmware = Firmware(firmware.enum(""))
	e.SecureBoot = f.get("secure_boot").boolean(false)
	switch {
	case e.Firmware == BIOS && e.SecureBoot:
		firmware.conflictf("secure_boot needs UEFI: write `firmware: uefi`")
	case e.Firmware == BIOS && e.Arch == ARM64:
		firmware.conflictf("arm64 has no BIOS: write `firmware: uefi`")
	case e.SecureBoot:
		e.Firmware = UEFI
	}
	e.TPM = f.get("tpm").boolean(false)
	if e.Nested = f.get("nested").boolean(false); e.Nested && e.Accel == AccelTCG {
		f.get("nested").conflictf("nested needs KVM: remove it, or `accel: tcg`")
	}
	e.DomainXML = string(f.get("domain_xml").content(domainXMLFormat).data)
}

var loginName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_.-]{0,31}$`)

func (e *entry) readProvisioning(f field) {
	userData, ignition, discovery := f.get("user_data"), f.get("ignition"), f.get("discovery_iso").isSet()
	e.User = f.get("user").checked(func(name string) error {
		if !loginName.MatchString(name) {
			return fmt.Errorf("%q is not a user name: start with a letter, and use at most 32 letters, digits, `_`, `.` or `-`", clip(name))
		}
		return nil
	})
	if discovery || e.Blank || ignition.isSet() {
		e.User = cmp.Or(e.User, "core")
	}
	e.User = cmp.Or(e.User, "dev")
	e.SSHAuthorizedKeys = readAuthorizedKeys(f.get("ssh_authorized_keys"))

	cloudInit := userData.content(userDataFormat)
	e.UserData, e.Ignition = cloudInit.data, ignition.content(ignitionFormat).data
	switch {
	case discovery && userData.isSet():
		userData.conflictf("a discovery ISO runs no cloud-init: use agent.startup_script instead")
	case discovery && ignition.isSet():
		ignition.conflictf("a discovery ISO brings its own Ignition config: use agent.startup_script instead")
	case userData.isSet() && ignition.isSet():
		ignition.conflictf("give user_data or ignition, not both")
	case cloudInit.noVendorData && !e.Agent.Disabled:
		userData.conflictf("this user-data turns vendor-data off, which carries the agent: remove its vendor_data key, or set `agent: {enabled: false}`")
	}
}
