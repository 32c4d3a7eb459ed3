package layout_test

import (
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

func TestPortsAreRecordedAndPassTheFilter(t *testing.T) {
	manifest, err := spec.Parse([]byte(`
network: {cidr: 10.9.0.0/24, egress: internet-only}
defaults: {image: debian-13}
ports: [{port: "gateway:6443:6443", to: api}]
workspaces: {api: {ports: ["53:53/udp"]}, worker: }`), "/lab/virtspace.yaml")
	if err != nil {
		t.Fatal(err)
	}
	built, err := layout.Build(manifest, emptyHost())
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []struct{ ports, firstAllowed string }{{"127.0.0.1:53:53/udp, 10.9.0.1:6443:6443", "1 61440 6443"}, {"", "1 6443"}} {
		domain := built.Machines[i].Domain
		record, err := layout.RecordOf(domain)
		if err != nil {
			t.Fatal(err)
		}
		var first []string
		for _, parameter := range domain.Devices.Interfaces[0].FilterRef.Parameters {
			if parameter.Name == "SERVICE_FIRST" {
				first = append(first, parameter.Value)
			}
		}
		if got := layout.PortsText(record.Ports); got != want.ports || strings.Join(first, " ") != want.firstAllowed {
			t.Errorf("%s has the ports %q, and may reach %v; want %v", record.Name, got, first, want)
		}
	}
}
