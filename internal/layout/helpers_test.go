package layout_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"libvirt.org/go/libvirtxml"
	"pgregory.net/rapid"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) {
	// -rapid.seed on the command line still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs (-want +got); -update rewrites it:\n%s", path, diff)
	}
}

func emptyHost() layout.Facts {
	return layout.Facts{
		Project: "lab", Origin: layout.Origin{Folder: "/home/user/lab", Client: "0123456789ab"},
		Arch: spec.AMD64, KVM: true, Pool: layout.Pool{Name: "virtspace", Path: "/pool"}, Logs: layout.LogPool, Tools: "tools.iso",
		NewID:   func(name string) string { return layout.Digest(name)[:12] },
		Resolve: func(spec.Value) (string, error) { return "value", nil },
	}
}

// tryBuild gives every workspace an image, unless the manifest does.
func tryBuild(t rapid.TB, text string, facts layout.Facts) (*layout.Layout, error) {
	t.Helper()
	manifest, err := spec.Parse([]byte("defaults: {image: debian-12}\n"+text), "virtspace.yaml")
	if err != nil {
		t.Fatal(err)
	}
	facts.Images = map[string]layout.Image{}
	for _, group := range manifest.Workspaces {
		if !group.Blank {
			facts.Images[group.Name] = layout.Image{Source: "source", SourceKey: "key", Path: "/pool/image", Format: layout.FormatQCOW2, Size: 1 << 30}
		}
	}
	return layout.Build(manifest, facts)
}

func build(t rapid.TB, text string, facts layout.Facts) *layout.Layout {
	t.Helper()
	built, err := tryBuild(t, text, facts)
	if err != nil {
		t.Fatal(err)
	}
	return built
}

// hostAfter is the host once a layout has been carried out.
func hostAfter(built *layout.Layout, facts layout.Facts) layout.Facts {
	facts.Records = map[string]layout.Record{}
	for _, m := range built.Machines {
		facts.Records[m.Record.Name] = m.Record
		facts.Registered = append(facts.Registered, m.Record.Entries...)
	}
	for _, network := range built.Networks {
		facts.Networks = []*libvirtxml.Network{network}
	}
	return facts
}

func hostWithNetwork(t rapid.TB, xml string) layout.Facts {
	t.Helper()
	facts := emptyHost()
	facts.Networks = []*libvirtxml.Network{{}}
	if err := facts.Networks[0].Unmarshal(xml); err != nil {
		t.Fatal(err)
	}
	return facts
}
