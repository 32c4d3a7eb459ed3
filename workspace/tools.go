package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/spec"
)

const agentFilePrefix = "virtspace-agent-linux-"

// tools are the agents that this installation has, by architecture.
type tools struct {
	agents map[string][]byte
	dir    string
	name   layout.SharedName
}

func findTools(dir string) (*tools, error) {
	dirs := []string{dir}
	if dir == "" {
		program, err := os.Executable()
		if err == nil {
			program, err = filepath.EvalSymlinks(program)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot tell where virtspace is installed; set agent_dir in the settings: %w", err)
		}
		dirs = []string{filepath.Dir(program), filepath.Join(filepath.Dir(program), "..", "libexec", "virtspace")}
	}
	for _, dir := range dirs {
		found := &tools{agents: map[string][]byte{}, dir: dir}
		var sums []string
		for _, arch := range []spec.Arch{spec.AMD64, spec.ARM64} {
			if agent, err := os.ReadFile(filepath.Join(dir, agentFilePrefix+string(arch))); err == nil {
				found.agents[string(arch)] = agent
				sums = append(sums, fmt.Sprintf("%s %x", arch, sha256.Sum256(agent)))
			}
		}
		if len(sums) > 0 {
			found.name = layout.SharedName{Kind: layout.SharedTools, Key: layout.Digest(sums...), Extension: "iso"}
			return found, nil
		}
	}
	return nil, fmt.Errorf("the agent (%sARCH) is not in %s: run `make build` or `make install`, or set agent_dir in the settings",
		agentFilePrefix, strings.Join(dirs, " or "))
}

func (t *tools) require(arch spec.Arch) error {
	if t.agents[string(arch)] == nil {
		return fmt.Errorf("%s%s is not in %s: run `make build` or `make install`", agentFilePrefix, arch, t.dir)
	}
	return nil
}

func (c *Client) toolsVolume(t *tools) (sharedVolume, error) {
	iso, err := isobuilder.Tools(t.agents)
	size := uint64(len(iso))
	return sharedVolume{
		name: t.name, size: size, needs: size,
		create: func(ctx context.Context, volume libvirt.Volume) error { return c.createRaw(ctx, volume, size) },
		fill:   func(ctx context.Context, volume libvirt.Volume) error { return c.write(ctx, volume, iso) },
	}, err
}
