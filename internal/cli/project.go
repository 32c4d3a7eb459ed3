package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

const manifestName = "virtspace.yaml"

// projectFinder finds the manifest and the project, from --file, --project and the environment.
type projectFinder struct{ file, project string }

func (f *projectFinder) chosenFile() string { return cmp.Or(f.file, os.Getenv("VIRTSPACE_FILE")) }

func (f *projectFinder) manifestPath() string {
	path := cmp.Or(f.chosenFile(), ".")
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

func (f *projectFinder) chosenProject() string {
	return cmp.Or(f.project, os.Getenv("VIRTSPACE_PROJECT"))
}

// named prefers the flag and the environment to the manifest's name, and that to the folder's.
func (f *projectFinder) named(manifestsName string) (workspace.Project, error) {
	folder, err := filepath.Abs(filepath.Dir(f.manifestPath()))
	project := workspace.Project{Name: cmp.Or(f.chosenProject(), manifestsName), Folder: folder, AnyOrigin: f.project != ""}
	if project.Name == "" {
		project.Name, project.NamedByFolder = spec.NameFromFolder(folder), true
		return project, err
	}
	if err := spec.CheckProjectName(project.Name); err != nil {
		return project, fmt.Errorf("project name: %w", err)
	}
	return project, nil
}

// find works with a manifest that is broken or gone.
func (f *projectFinder) find() (workspace.Project, error) {
	if f.chosenProject() != "" {
		return f.named("")
	}
	name, err := spec.ReadName(f.manifestPath())
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || f.chosenFile() != "") {
		return workspace.Project{}, fmt.Errorf("%w\n--project NAME works without the manifest", err)
	}
	return f.named(name)
}

func (f *projectFinder) loadManifest() (*spec.Manifest, workspace.Project, error) {
	manifest, err := spec.Load(f.manifestPath())
	if errors.Is(err, fs.ErrNotExist) && !errors.As(err, new(spec.Errors)) {
		err = fmt.Errorf("there is no manifest %s: write one with `virtspace init`, or name one with -f", f.manifestPath())
	}
	if problems, ok := errors.AsType[spec.Errors](err); ok && len(problems) > 1 {
		err = fmt.Errorf("the manifest has %d problems:\n%w", len(problems), err)
	}
	if err != nil {
		return nil, workspace.Project{}, err
	}
	project, err := f.named(manifest.Name)
	return manifest, project, err
}

// keeping returns the manifest for `down` to honour its `keep`, or nil. If one that cannot be
// read may keep something, the review refuses a plan that destroys a data disk.
func (f *projectFinder) keeping(project workspace.Project, review workspace.Review) (*spec.Manifest, workspace.Review) {
	manifest, problem := spec.Load(f.manifestPath())
	name, _ := spec.ReadName(f.manifestPath())
	text, _ := os.ReadFile(f.manifestPath()) // without a file nothing is kept
	aboutAnother := name != "" && name != project.Name
	if problem == nil || aboutAnother || !bytes.Contains(bytes.ReplaceAll(text, []byte{0}, nil), []byte("keep")) {
		return manifest, review
	}
	return nil, func(plan *workspace.Plan) error {
		for _, lost := range plan.Destroys() {
			if volume, _ := layout.ParseVolumeName(lost); volume.Role == layout.RoleData {
				return fmt.Errorf("nothing was changed: the manifest may keep disk %s/%s, and cannot be read: %w\nfix: mend it, or run `virtspace down --project %s` in another folder",
					volume.Machine, volume.Disk, problem, project.Name)
			}
		}
		return review(plan)
	}
}

// manifestAndConfig is for commands that work with or without a daemon.
func (a *app) manifestAndConfig() (*spec.Manifest, workspace.Project, workspace.Config, error) {
	manifest, project, err := a.projects.loadManifest()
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
