package terraform_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"go.yaml.in/yaml/v3"

	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// Each would make something named escaped, were it taken for XML, HCL or a path.
var hostileTexts = []string{`"'/><escaped a="`, "${escaped()}%{if escaped}$(escaped)", "\"\nescaped = \"\n", "/../../escaped"}

// eachSpoiled calls try with each key and value of a manifest spoiled in turn, if the parser takes that.
func eachSpoiled(t *testing.T, text, path string, try func(text string, manifest *spec.Manifest)) {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(text), &root); err != nil {
		t.Fatal(err)
	}
	accepted := 0
	var visit func(*yaml.Node)
	visit = func(node *yaml.Node) {
		for _, child := range node.Content {
			visit(child)
		}
		if original := *node; node.Kind == yaml.ScalarNode {
			for _, hostile := range hostileTexts {
				node.SetString(original.Value + hostile)
				spoiled, _ := yaml.Marshal(&root) // it was read as YAML
				if manifest, err := spec.Parse(spoiled, path); err == nil {
					accepted++
					try(string(spoiled), manifest)
				}
			}
			*node = original
		}
	}
	if visit(&root); accepted == 0 {
		t.Error("no field takes free text")
	}
}

func TestHostileTextInEveryFieldIsRefusedOrStaysTextInXML(t *testing.T) {
	const path = "../../spec/testdata/full/virtspace.yaml"
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	s, rendered := newSite(t), 0
	eachSpoiled(t, string(text), path, func(text string, manifest *spec.Manifest) {
		result, err := workspace.Render(t.Context(), s.config, workspace.Project{Name: "lab"}, manifest, nil)
		if err != nil {
			return
		}
		rendered++
		all, _ := result.Network.Marshal() // a failure would leave nothing to find
		for _, domain := range result.Domains {
			xml, err := domain.Marshal()
			if all += xml; err != nil {
				t.Fatal(err)
			}
			for _, disk := range domain.Devices.Disks {
				if filepath.Base(filepath.Join(disk.Source.File.File, "../..")) != "images" {
					t.Fatalf("a disk is at %s for:\n%s", disk.Source.File.File, text)
				}
			}
		}
		if strings.Contains(all, "<escaped") {
			t.Errorf("text became XML for:\n%s", text)
		}
	})
	if rendered == 0 {
		t.Error("nothing was rendered")
	}
}

func TestHostileTextInEveryFieldIsRefusedOrStaysTextInHCL(t *testing.T) {
	const manifest = `
pool: fast
network: {domain: lab.internal, dns: {records: [{name: api, ip: 10.5.0.9}]}}
workspaces:
  dev:
    image: ./disk.img
    user: admin
    disks: [{name: data, size: 1GiB, serial: DATA}]
    nics: [{bridge: br7}]
    mounts: [{source: /a, target: /b}]
    graphics: {type: vnc, password: x}
    agent: {env: {A: b}, startup_script: c, ready: [{command: d}, {http: "http://localhost/"}]}
`
	s, exported := newSite(t), 0
	eachSpoiled(t, manifest, filepath.Join(s.dir, "virtspace.yaml"), func(text string, _ *spec.Manifest) {
		if os.RemoveAll(filepath.Join(s.dir, "out")) != nil || s.try(text, workspace.ExportOptions{}) != nil {
			return
		}
		exported++
		for name, content := range s.files() {
			if filepath.Ext(name) != ".tf" || !strings.Contains(content, "escaped") {
				continue
			}
			tokens, problems := hclsyntax.LexConfig([]byte(content), name, hcl.InitialPos)
			for _, token := range tokens {
				if problems.HasErrors() || token.Type == hclsyntax.TokenIdent && string(token.Bytes) == "escaped" {
					t.Fatalf("text became HCL in %s for:\n%s", name, text)
				}
			}
		}
	})
	if exported == 0 {
		t.Error("nothing was exported")
	}
}
