package terraform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/go-version"
)

// The products that can be an engine.
const (
	OpenTofu  = "OpenTofu"
	Terraform = "Terraform"
)

// Engine is an installed OpenTofu or Terraform.
type Engine struct {
	Path, Product, Version string
}

func (e Engine) String() string { return fmt.Sprintf("%s %s (%s)", e.Product, e.Version, e.Path) }

var (
	versionLine   = regexp.MustCompile(`(?m)^(OpenTofu|Terraform) v(\d+\.\d+\.\d+\S*)`)
	oldestVersion = version.Must(version.NewVersion("1.10.0"))
)

// FindEngine takes a program's name or path; without one it looks for tofu,
// then terraform. The product is told from what the program says of itself.
func FindEngine(ctx context.Context, program string) (Engine, error) {
	path, err := lookUp(program)
	if err != nil {
		return Engine{}, err
	}
	command := exec.CommandContext(ctx, path, "version")
	command.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", "TF_CLI_ARGS=", "TF_CLI_ARGS_version=")
	output, err := command.Output()
	match := versionLine.FindStringSubmatch(string(output))
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return Engine{}, fmt.Errorf("`%s version` failed: %w\n%s", path, err, strings.TrimSpace(string(exit.Stderr)))
	}
	if err != nil {
		return Engine{}, err
	}
	if match == nil {
		return Engine{}, fmt.Errorf("%s does not say that it is OpenTofu or Terraform: name another program with --engine", path)
	}
	engine := Engine{path, match[1], match[2]}
	if found, err := version.NewVersion(engine.Version); err != nil || found.Core().LessThan(oldestVersion) {
		return Engine{}, fmt.Errorf("%s is too old: install %s or later", engine, oldestVersion)
	}
	return engine, nil
}

func lookUp(program string) (string, error) {
	candidates := []string{"tofu", "terraform"}
	if program != "" {
		candidates = []string{program}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path) // it runs in another folder
		}
	}
	return "", fmt.Errorf("there is no program %s: install OpenTofu or Terraform, or name one with --engine", strings.Join(candidates, " or "))
}
