package layout_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// definitionOf leaves out the record, which has tests of its own.
func definitionOf(t *testing.T, domain libvirtxml.Domain) string {
	t.Helper()
	domain.Metadata = nil
	text, err := domain.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return text + "\n"
}

func requireValidDomain(t *testing.T, domain *libvirtxml.Domain) {
	t.Helper()
	if _, err := exec.LookPath("virt-xml-validate"); err != nil {
		t.Skip("virt-xml-validate is not installed, so libvirt's schema is not checked")
	}
	path := filepath.Join(t.TempDir(), "domain.xml")
	text, err := domain.Marshal()
	if err == nil {
		// libvirt takes these two in the order that libvirtxml writes them, though its schema does not.
		text = regexp.MustCompile(`(<product .*)\s*(<vendor .*)`).ReplaceAllString(text, "$2$1")
		err = os.WriteFile(path, []byte(text), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("virt-xml-validate", path, "domain").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func TestEachKindOfDomain(t *testing.T) {
	for name, keys := range map[string]string{
		"kvm":         "",
		"passthrough": "pci: ['0000:01:00.1', '0a:1f.7'], usb: ['1a86:7523'], nested: true",
		"secure-boot": "secure_boot: true, tpm: true, accel: tcg, graphics: spice",
		"arm64":       "arch: arm64, tpm: true, graphics: true",
		"ignition":    `ignition: '{"ignition": {"version": "3.3.0"}}'`,
		"discovery":   "discovery_iso: ./cluster.iso",
		"lan": "agent: {enabled: false}, disks: [{name: data, size: 1GiB}], " +
			"nics: [{bridge: br0, ip: 192.168.1.20/24, mtu: 9000}, {}]",
		"hostile": `mounts: [{source: "/srv/\"/><disk a='&amp;", target: /mnt}], graphics: {listen: 0.0.0.0, password: "'\"/><a"}, ` +
			`domain_xml: '<domain><description>&lt;/description&gt;</description></domain>'`,
	} {
		t.Run(name, func(t *testing.T) {
			facts := emptyHost()
			facts.Resolve = func(value spec.Value) (string, error) { return value.Text, nil }
			domain := build(t, "workspaces: {dev: {"+keys+"}}", facts).Machines[0].Domain
			golden(t, "domain-"+name+".xml", definitionOf(t, *domain))
			requireValidDomain(t, domain)
		})
	}
}

func TestKVMIsUsedWhereItWorks(t *testing.T) {
	for _, c := range []struct {
		host       spec.Arch
		kvm        bool
		keys, want string
	}{
		{spec.AMD64, true, "", "kvm host-passthrough"},
		{spec.ARM64, true, "", "kvm host-passthrough"},
		{spec.AMD64, false, "", "qemu maximum"},
		{spec.AMD64, true, "accel: tcg", "qemu maximum"},
		{spec.AMD64, true, "arch: arm64", "qemu custom"},
		{spec.ARM64, true, "arch: amd64", "qemu maximum"},
	} {
		facts := emptyHost()
		facts.Arch, facts.KVM = c.host, c.kvm
		domain := build(t, "workspaces: {dev: {"+c.keys+"}}", facts).Machines[0].Domain
		if got := domain.Type + " " + domain.CPU.Mode; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestUsersXMLIsMerged(t *testing.T) {
	domain := build(t, `workspaces:
  dev:
    domain_xml: |
      <domain xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
        <metadata><note xmlns="urn:example"><any thing="goes"/></note></metadata>
        <cpu><topology sockets="1" cores="2" threads="1"/></cpu>
        <features><kvm><hidden state="on"/></kvm></features>
        <devices>
          <disk type="block" device="disk"><source dev="/dev/sdb"/><target dev="vdz" bus="virtio"/></disk>
        </devices>
        <qemu:commandline><qemu:arg value="-no-hpet"/></qemu:commandline>
      </domain>`, emptyHost()).Machines[0].Domain
	text, err := domain.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`thing="goes"`, `mode="host-passthrough"`, `cores="2"`, "<acpi>", "<hidden", `dev="vda"`, `dev="vdz"`, "-no-hpet"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
	if record, err := layout.RecordOf(domain); record == nil {
		t.Errorf("the record is lost: %v", err)
	}
	requireValidDomain(t, domain)
}

func TestUsersXMLThatWouldBeLostIsRefused(t *testing.T) {
	for inside, want := range map[string]string{
		"<name>other</name>":             "virtspace chooses",
		"<watchdog/>":                    "/domain/watchdog is not known",
		"<devices><wotchdog/></devices>": "/domain/devices/wotchdog is not known",
		`<cpu mood="custom"/>`:           "/domain/cpu/@mood is not known",
		"<qemu:commandline/>":            "namespace",
		"<vcpu>many</vcpu>":              "many",
	} {
		_, err := tryBuild(t, "workspaces: {dev: {domain_xml: '<domain>"+inside+"</domain>'}}", emptyHost())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", inside, want, err)
		}
	}
}

func TestDisplayPasswordThatVNCWouldCutIsRefused(t *testing.T) {
	for _, password := range []string{"", "123456789"} {
		facts := emptyHost()
		facts.Resolve = func(spec.Value) (string, error) { return password, nil }
		_, err := tryBuild(t, "workspaces: {dev: {graphics: {listen: 0.0.0.0, password: {from_env: P}}}}", facts)
		if err == nil || !strings.Contains(err.Error(), "graphics.password") {
			t.Errorf("%q: got %v", password, err)
		}
	}
}

func TestSealerWritesOnlyToScratchVolumes(t *testing.T) {
	m := build(t, "workspaces: {dev: {disks: [{name: data, size: 1GiB}], usb: ['1a86:7523'], mounts: [{source: /srv, target: /mnt}], agent: {env: {A: b}}}}", emptyHost()).Machines[0]
	sealer, err := layout.NewSealer(m.Domain, m.Record, m.Root.Size)
	if err != nil {
		t.Fatal(err)
	}
	devices := sealer.Domain.Devices
	for _, disk := range devices.Disks {
		if path := layout.DiskPath(disk); disk.ReadOnly == nil && path != sealer.Overlay.Path() || path == m.Settings.Path() {
			t.Errorf("the copy has %s", path)
		}
	}
	if len(devices.Interfaces)+len(devices.Hostdevs)+len(devices.Filesystems) > 0 {
		t.Errorf("the copy reaches outside:\n%s", definitionOf(t, *sealer.Domain))
	}
	requireValidDomain(t, sealer.Domain)
}
