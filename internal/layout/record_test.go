package layout_test

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
)

// storedDomain is as libvirt returns a domain of format 1. The file stays as it is for good.
func storedDomain(t testing.TB, edits ...string) *libvirtxml.Domain {
	t.Helper()
	text, err := os.ReadFile("testdata/domain-v1.xml")
	domain := new(libvirtxml.Domain)
	if err = errors.Join(err, domain.Unmarshal(strings.NewReplacer(edits...).Replace(string(text)))); err != nil {
		t.Fatal(err)
	}
	return domain
}

func TestAStoredRecordIsRead(t *testing.T) {
	record, err := layout.RecordOf(storedDomain(t))
	if record == nil {
		t.Fatalf("no record: %v", err)
	}
	golden(t, "record-v1.xml", strings.ReplaceAll(record.Element(), "><", ">\n<")+"\n")
	if keys, err := layout.HostKeysOf(storedDomain(t)); !slices.Equal(keys, []string{"ssh-ed25519 AAAA"}) {
		t.Errorf("host keys: %v, %v", keys, err)
	}
}

func TestWhatIsNotOursHasNoRecord(t *testing.T) {
	copied := storedDomain(t)
	copied.UUID = "00000000-0000-0000-0000-000000000001"
	for name, domain := range map[string]*libvirtxml.Domain{
		"a copy": copied, "no metadata": {}, "another namespace": storedDomain(t, layout.RecordNamespace, "urn:other"),
	} {
		if record, err := layout.RecordOf(domain); record != nil || err != nil {
			t.Errorf("%s: %v, %v", name, record, err)
		}
	}
}

func TestNewerMetadataIsRefused(t *testing.T) {
	domain := storedDomain(t, `version="1"`, `version="3"`)
	network := build(t, "workspaces: {dev: {}}", emptyHost()).Networks[0]
	network.Metadata.XML = strings.Replace(network.Metadata.XML, `version="1"`, `version="2"`, 1)
	_, recordErr := layout.RecordOf(domain)
	_, keysErr := layout.HostKeysOf(domain)
	_, networkErr := layout.NetworkOwner(network)
	for i, err := range []error{recordErr, keysErr, networkErr} {
		if !errors.As(err, new(*layout.NewerRecordError)) {
			t.Errorf("%d: got %v", i, err)
		}
	}
}

func TestANetworkIsOwnedOnlyUnderItsOwnName(t *testing.T) {
	network := build(t, "workspaces: {dev: {}}", emptyHost()).Networks[0]
	for name, want := range map[string]string{"virtspace-lab": "lab", "virtspace-copy": ""} {
		network.Name = name
		if got, err := layout.NetworkOwner(network); got != want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	_, err := tryBuild(t, "workspaces: {dev: {}}", hostWithNetwork(t, "<network><name>virtspace-lab</name></network>"))
	if err == nil || !strings.Contains(err.Error(), "is not virtspace's") {
		t.Errorf("somebody else's network of that name: %v", err)
	}
}

func TestSettingARecordKeepsOtherMetadata(t *testing.T) {
	domain := storedDomain(t)
	record, _ := layout.RecordOf(domain)
	record.Origin.Folder = `/a <b> & "c"` + "\n]]>"
	layout.SetRecord(domain, *record)
	got, _ := layout.RecordOf(domain)
	keys, _ := layout.HostKeysOf(domain)
	if text := domain.Metadata.XML; !reflect.DeepEqual(got, record) || len(keys) != 1 || !strings.Contains(text, "urn:theirs") || strings.Count(text, layout.RecordNamespace) != 1 {
		t.Errorf("got %s", text)
	}
}

func FuzzMetadata(f *testing.F) {
	stored := storedDomain(f)
	f.Add(stored.Metadata.XML)
	f.Add(`<a><b/></a><!-- --><workspace xmlns="` + layout.RecordNamespace + `" version="x">`)
	f.Fuzz(func(t *testing.T, text string) {
		domain := &libvirtxml.Domain{Name: stored.Name, UUID: stored.UUID, Metadata: &libvirtxml.DomainMetadata{XML: text}}
		_, _ = layout.HostKeysOf(domain)
		_, _ = layout.NetworkOwner(&libvirtxml.Network{Metadata: &libvirtxml.NetworkMetadata{XML: text}})
		record, _ := layout.RecordOf(domain)
		if record == nil {
			return
		}
		layout.SetRecord(domain, *record)
		if again, err := layout.RecordOf(domain); again == nil || again.Element() != record.Element() {
			t.Errorf("written back, it reads as %v, %v", again, err)
		}
	})
}
