package farm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Formats are those that Write knows.
var Formats = []string{"baremetalhost", "install-config", "agent-config", "ironic"}

// WriteOptions are those of Write.
type WriteOptions struct {
	JSON bool
	// CAFile is where the reader has the BMCs' certificate authority. Without it, the reader is told not to verify them.
	CAFile string
}

// Write returns the nodes that a format is for: those with a BMC, or for agent-config those that can be installed.
func (f *Farm) Write(format string, options WriteOptions) (text []byte, err error) {
	chosen := &Farm{f.Project, slices.DeleteFunc(slices.Clone(f.Nodes), func(n Node) bool {
		return map[bool]bool{true: !n.Installable, false: n.BMC == nil}[format == "agent-config"]
	})}
	switch {
	case !slices.Contains(Formats, format):
		return nil, fmt.Errorf("there is no format %q, only %v", format, Formats)
	case len(chosen.Nodes) == 0 && format == "agent-config":
		return nil, errors.New("no workspace here can be installed: that takes `blank: true` or a discovery_iso")
	case len(chosen.Nodes) == 0:
		return nil, errors.New("no workspace here has a BMC: add `bmc: true`, and run `virtspace up`")
	case format == "baremetalhost":
		text, err = json.MarshalIndent(chosen.bareMetalHosts(options), "", "  ")
	case format == "install-config":
		text, err = json.MarshalIndent(chosen.installConfig(options), "", "  ")
	case format == "agent-config":
		text, err = json.MarshalIndent(chosen.agentConfig(), "", "  ")
	default:
		text, err = json.MarshalIndent(chosen.ironicNodes(options), "", "  ")
	}
	if err != nil || options.JSON {
		return append(text, '\n'), err
	}
	return asYAML(text)
}

// asYAML keeps the order of the keys.
func asYAML(text []byte) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	if err := restyle(&root); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(&root)
	return out.Bytes(), err
}

// restyle has the library quote each text anew, which it also does for a MAC that YAML 1.1 would read as a number.
func restyle(node *yaml.Node) error {
	if node.Style = 0; node.Tag == "!!str" {
		return node.Encode(node.Value)
	}
	for _, child := range node.Content {
		if err := restyle(child); err != nil {
			return err
		}
	}
	return nil
}
