package isobuilder

import (
	"errors"
	"fmt"
	"regexp"
)

const toolsLabel = "vs-tools"

var archName = regexp.MustCompile(`^[a-z0-9_]{1,16}$`)

// Tools returns the ISO labelled vs-tools, in which the agent script looks for
// the agent. agents maps an architecture, such as amd64, to its binary.
func Tools(agents map[string][]byte) ([]byte, error) {
	if len(agents) == 0 {
		return nil, errors.New("the tools ISO needs at least one agent binary")
	}
	files := map[string][]byte{}
	for arch, binary := range agents {
		if !archName.MatchString(arch) {
			return nil, fmt.Errorf("%q is not an architecture; use a name such as amd64 or arm64", arch)
		}
		if len(binary) == 0 {
			return nil, fmt.Errorf("the agent binary for %s is empty; build or install it again", arch)
		}
		files["agent-"+arch] = binary
	}
	return writeISO(toolsLabel, files)
}
