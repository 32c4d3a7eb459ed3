package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// machineFlags describe a throwaway machine, or change one of the manifest's.
type machineFlags struct {
	image, memory, disk string
	cpus                uint
	env                 []string
	warm, nested        bool
	ttl, timeout        time.Duration
}

func (f *machineFlags) addShape(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.image, "image", "", "a catalogue `name`, URL or path, instead of a workspace of the manifest")
	flags.UintVar(&f.cpus, "cpus", 0, "virtual CPUs (default 2)")
	flags.StringVar(&f.memory, "memory", "", "memory, as a `size` (default 2GiB)")
	flags.StringVar(&f.disk, "disk", "", "the root disk's `size` (default 20GiB)")
	flags.DurationVar(&f.timeout, "timeout", 0, "how long the machine may take to be ready (default: its agent.timeout)")
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (f *machineFlags) apply(machine *spec.Workspace) (err error) {
	if f.memory != "" {
		if machine.Memory, err = spec.ParseMemory(f.memory); err != nil {
			return fmt.Errorf("--memory: %w", err)
		}
	}
	if f.disk != "" {
		if machine.Disk, err = spec.ParseDisk(f.disk); err != nil {
			return fmt.Errorf("--disk: %w", err)
		}
	}
	if err := checkTTL(f.ttl); err != nil {
		return err
	}
	machine.CPUs, machine.TTL, machine.Nested = cmp.Or(f.cpus, machine.CPUs), cmp.Or(f.ttl, machine.TTL), machine.Nested || f.nested
	if f.warm {
		machine.Warm = cmp.Or(machine.Warm, spec.WarmProject)
	}
	env := map[string]spec.Value{}
	maps.Copy(env, machine.Agent.Env)
	for i, assignment := range f.env {
		name, value, given := strings.Cut(assignment, "=")
		if !variableName.MatchString(name) {
			return fmt.Errorf("--env number %d does not start with a variable's name: write NAME=VALUE, or NAME to pass this shell's on", i+1)
		}
		if env[name] = (spec.Value{Text: value}); !given {
			env[name] = spec.Value{FromEnv: name}
		}
	}
	machine.Agent.Env = env
	return nil
}

func checkTTL(ttl time.Duration) error {
	if ttl != 0 && ttl < time.Second {
		return errors.New("--ttl must be a second or more")
	}
	return nil
}

// blueprint is what a job's machine is made from.
type blueprint struct {
	manifest *spec.Manifest
	machine  spec.Workspace
	origin   string
}

func imageBlueprint(image string) (blueprint, error) {
	dir, err := os.Getwd()
	if err != nil {
		return blueprint{}, err
	}
	if _, err := spec.ParseSource(image, dir); err != nil {
		return blueprint{}, fmt.Errorf("--image: %w", err)
	}
	manifest, err := spec.Parse(fmt.Appendf(nil, "workspaces: {job: {image: %s}}", layout.YAMLScalar(image)), filepath.Join(dir, manifestName))
	if err != nil {
		return blueprint{}, err
	}
	return blueprint{manifest: manifest, machine: manifest.Workspaces[0]}, nil
}

// manifestBlueprint takes the only workspace if name is empty.
func (c jobCommands) manifestBlueprint(name string) (blueprint, error) {
	manifest, project, err := c.projects.loadManifest()
	if err != nil {
		return blueprint{}, err
	}
	var names []string
	for _, group := range manifest.Workspaces {
		isMember := slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return host.Name == name })
		if names = append(names, group.Name); group.Name == name || isMember || name == "" && len(manifest.Workspaces) == 1 {
			return blueprint{manifest, group, project.Name}, nil
		}
	}
	return blueprint{}, fmt.Errorf("name a workspace of the manifest (%s), or pass --image", strings.Join(names, ", "))
}

func (c jobCommands) blueprintOf(flags *machineFlags, names []string) (plan blueprint, err error) {
	switch {
	case flags.image != "" && len(names) > 0:
		return plan, errors.New("give --image or a workspace, not both; the command goes after --")
	case flags.image != "":
		plan, err = imageBlueprint(flags.image)
	default:
		plan, err = c.manifestBlueprint(strings.Join(names, ""))
	}
	if err != nil {
		return plan, err
	}
	err = flags.apply(&plan.machine)
	return plan, err
}

func (c jobCommands) jobOptions(plan blueprint, timeout time.Duration) (workspace.JobOptions, error) {
	s, err := c.settings()
	if err != nil {
		return workspace.JobOptions{}, err
	}
	options, err := s.Runner.jobOptions()
	options.Origin, options.Timeout = plan.origin, timeout
	return options, err
}
