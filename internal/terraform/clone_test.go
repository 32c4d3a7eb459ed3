package terraform_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/workspace"
)

// pull takes from another site what git would.
func (s site) pull(from site) {
	for name, content := range from.files() {
		if !strings.HasPrefix(name, "files/") {
			s.write("out/"+name, content)
		}
	}
}

func TestACloneDoesNotGuessAtAHostThatCannotBeReached(t *testing.T) {
	origin, clone := newSite(t), newSite(t)
	origin.export(dev(""))
	clone.pull(origin)
	clone.refuses(dev(""), "nothing was written", "cannot be reached")
	clone.refuses("name: other\n"+dev(""), "holds project lab", "name: lab")
	clone.config.URI = "qemu+unix:///system?socket=nor-this-one"
	clone.refuses(dev(""), "another libvirt URI")
}

func TestWhatWasPulledIsNotUndoneFromAnOlderMemory(t *testing.T) {
	origin, clone := newSite(t), newSite(t)
	origin.export(dev(""))
	clone.export(dev(""))
	if err := origin.try(dev(""), workspace.ExportOptions{Replace: []string{"dev"}}); err != nil {
		t.Fatal(err)
	}
	clone.pull(origin)
	clone.refuses(dev(""), "older than the rest")
}

func TestAStateWithoutItsExportIsNotGuessedAt(t *testing.T) {
	s := newSite(t)
	s.write("out/terraform.tfstate", `{"resources": [{}]}`)
	s.refuses(dev(""), "cannot be reached")
}

func TestOnlyAnExportThatHasNoStateAnywhereIsStartedOver(t *testing.T) {
	s := newSite(t)
	s.export(dev(""))
	s.write("out/.terraform/terraform.tfstate", `{"backend": {"type": "http"}}`)
	s.refuses("name: other\n"+dev(""), "holds project lab")
	if err := os.RemoveAll(filepath.Join(s.dir, "out/.terraform")); err != nil {
		t.Fatal(err)
	}
	if main := s.export("name: other\n" + dev(""))["main.tf"]; strings.Contains(main, "vstf1.lab.") {
		t.Errorf("main.tf:\n%s", main)
	}
}

func TestADiskThatWasPulledIsNotGuessedAt(t *testing.T) {
	origin, clone := newSite(t), newSite(t)
	origin.export(dev(""))
	clone.export(dev(""))
	origin.export(dev("disks: [{name: a, size: 1MiB}]"))
	clone.pull(origin)
	clone.refuses(dev("disks: [{name: a, size: 1MiB, keep: true}]"), "older than the rest")
}
