package connection

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

const agentFilePrefix = "virtspace-agent-linux-"

// Tools are the agents that this installation has, by architecture.
type Tools struct {
	Agents map[string][]byte
	Dir    string
	Name   layout.SharedName
}

// installDirs are where the programs that come with this one may be.
func installDirs() ([]string, error) {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell where virtspace is installed; set agent_dir in the settings: %w", err)
	}
	return []string{filepath.Dir(program), filepath.Join(filepath.Dir(program), "..", "libexec", "virtspace")}, nil
}

// Provider is the path of this installation's terraform-provider-virtspace. It is empty if there is none.
func (c Config) Provider() string {
	dirs, _ := installDirs() // there is none then
	for _, dir := range append(dirs, c.AgentDir) {
		if program, err := exec.LookPath(filepath.Join(dir, "terraform-provider-virtspace")); err == nil && dir != "" {
			return program
		}
	}
	return ""
}

func findTools(dir string) (_ *Tools, err error) {
	dirs := []string{dir}
	if dir == "" {
		if dirs, err = installDirs(); err != nil {
			return nil, err
		}
	}
	for _, dir := range dirs {
		found := &Tools{Agents: map[string][]byte{}, Dir: dir}
		var sums []string
		for _, arch := range []spec.Arch{spec.AMD64, spec.ARM64} {
			if agent, err := os.ReadFile(filepath.Join(dir, agentFilePrefix+string(arch))); err == nil {
				found.Agents[string(arch)] = agent
				sums = append(sums, fmt.Sprintf("%s %x", arch, sha256.Sum256(agent)))
			}
		}
		if len(sums) > 0 {
			found.Name = layout.SharedName{Kind: layout.SharedTools, Key: layout.Digest(sums...), Extension: "iso"}
			return found, nil
		}
	}
	return nil, fmt.Errorf("the agent (%sARCH) is not in %s: run `make build` or `make install`, or set agent_dir in the settings",
		agentFilePrefix, strings.Join(dirs, " or "))
}

// Require fails if there is no agent for an architecture.
func (t *Tools) Require(arch spec.Arch) error {
	if t.Agents[string(arch)] == nil {
		return fmt.Errorf("%s%s is not in %s: run `make build` or `make install`", agentFilePrefix, arch, t.Dir)
	}
	return nil
}
