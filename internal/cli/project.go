package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

const manifestName = "virtspace.yaml"

func (a *app) chosenFile() string { return cmp.Or(a.file, os.Getenv("VIRTSPACE_FILE")) }

func (a *app) manifestPath() string {
	path := cmp.Or(a.chosenFile(), ".")
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path
	}
	usual, short := filepath.Join(path, manifestName), filepath.Join(path, "virtspace.yml")
	if _, err := os.Stat(usual); err != nil {
		if _, err := os.Stat(short); err == nil {
			return short
		}
	}
	return usual
}

func (a *app) chosenProject() string { return cmp.Or(a.project, os.Getenv("VIRTSPACE_PROJECT")) }

// projectNamed prefers the flag and the environment to the manifest's name, and that to the folder's.
func (a *app) projectNamed(manifestsName string) (workspace.Project, error) {
	folder, err := filepath.Abs(filepath.Dir(a.manifestPath()))
	project := workspace.Project{Name: cmp.Or(a.chosenProject(), manifestsName), Folder: folder}
	if project.Name == "" {
		project.Name, project.NamedByFolder = spec.NameFromFolder(folder), true
		return project, err
	}
	if err := spec.CheckProjectName(project.Name); err != nil {
		return project, fmt.Errorf("project name: %w", err)
	}
	return project, nil
}

// findProject works with a manifest that is broken or gone.
func (a *app) findProject() (workspace.Project, error) {
	if a.chosenProject() != "" {
		return a.projectNamed("")
	}
	name, err := spec.ReadName(a.manifestPath())
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || a.chosenFile() != "") {
		return workspace.Project{}, fmt.Errorf("%w\n--project NAME works without the manifest", err)
	}
	return a.projectNamed(name)
}

func (a *app) loadManifest() (*spec.Manifest, workspace.Project, error) {
	manifest, err := spec.Load(a.manifestPath())
	if errors.Is(err, fs.ErrNotExist) && !errors.As(err, new(spec.Errors)) {
		err = fmt.Errorf("there is no manifest %s: write one with `virtspace init`, or name one with -f", a.manifestPath())
	}
	if problems, ok := errors.AsType[spec.Errors](err); ok && len(problems) > 1 {
		err = fmt.Errorf("the manifest has %d problems:\n%w", len(problems), err)
	}
	if err != nil {
		return nil, workspace.Project{}, err
	}
	project, err := a.projectNamed(manifest.Name)
	return manifest, project, err
}

// manifestAndConfig is for commands that work with or without a daemon.
func (a *app) manifestAndConfig() (*spec.Manifest, workspace.Project, workspace.Config, error) {
	manifest, project, err := a.loadManifest()
	config, configErr := a.config()
	return manifest, project, config, cmp.Or(err, configErr)
}

// nameOrOnly lets the name be left out where the project has one workspace.
func nameOrOnly(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	names, err := client.Names(ctx, project)
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", fmt.Errorf("project %s has no workspaces on this host: run `virtspace up`", project.Name)
	case len(names) > 1:
		return "", fmt.Errorf("name a workspace: project %s has %s", project.Name, strings.Join(names, ", "))
	}
	return names[0], nil
}

// completeNames offers the manifest's workspaces, and asks the host only without one.
func (a *app) completeNames(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if manifest, _, err := a.loadManifest(); err == nil {
		for _, group := range manifest.Workspaces {
			names = append(names, group.Name)
			for _, host := range group.Hosts {
				names = append(names, host.Name)
			}
		}
	} else if project, err := a.findProject(); err == nil {
		ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
		defer cancel()
		_ = a.connected(ctx, func(client *workspace.Client) (err error) { // a shell has nowhere to show an error
			names, err = client.Names(ctx, project)
			return err
		})
	}
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(args, name) }), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeFirstName(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeNames(command, args, prefix)
}
