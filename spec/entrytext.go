package spec

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// EntryLike returns a workspace's entry in the manifest at path as that of another, single machine,
// indented to go under `workspaces:`. It leaves out what two machines cannot share. It is empty if there is no such entry.
func EntryLike(path, workspace, name string) string {
	data, err := readHead(path, maxFileSize)
	var manifest struct {
		Workspaces map[string]yaml.Node `yaml:"workspaces"`
	}
	if err != nil || yaml.Unmarshal(cleanText(data), &manifest) != nil {
		return ""
	}
	entry, found := manifest.Workspaces[workspace]
	if !found || entry.Kind != yaml.MappingNode {
		return ""
	}
	dropKeys(&entry, "count", "hosts", "renamed_from", "pci", "usb", "standby", "ports")
	for i := 0; i < len(entry.Content); i += 2 {
		value := entry.Content[i+1]
		for _, part := range append([]*yaml.Node{value}, value.Content...) {
			if key := entry.Content[i].Value; key == "nics" || key == "disks" || key == "graphics" {
				dropKeys(part, "ip", "mac", "gateway", "renamed_from", "port")
			}
		}
	}
	entry.Anchor, entry.HeadComment, entry.FootComment = "", "", ""
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	if encoder.SetIndent(2); encoder.Encode(map[string]map[string]*yaml.Node{"workspaces": {name: &entry}}) != nil {
		return ""
	}
	return strings.TrimPrefix(text.String(), "workspaces:\n")
}

func dropKeys(mapping *yaml.Node, names ...string) {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); {
		if slices.Contains(names, mapping.Content[i].Value) {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
		} else {
			i += 2
		}
	}
}
