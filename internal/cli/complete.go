package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/workspace"
)

// askHost gives up quickly, and says nothing: a shell has nowhere to show an error.
func (a *app) askHost(command *cobra.Command, ask func(context.Context, *workspace.Client) error) {
	ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
	defer cancel()
	_ = a.connected(ctx, func(client *workspace.Client) error { return ask(ctx, client) })
}

// completeNames offers the manifest's workspaces, and asks the host only without one.
func (a *app) completeNames(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if manifest, _, err := a.projects.loadManifest(); err == nil {
		for _, group := range manifest.Workspaces {
			names = append(names, group.Name)
			for _, host := range group.Hosts {
				names = append(names, host.Name)
			}
		}
	} else if project, err := a.projects.find(); err == nil {
		a.askHost(command, func(ctx context.Context, client *workspace.Client) (err error) {
			names, err = client.Names(ctx, project)
			return err
		})
	}
	return unused(names, args), cobra.ShellCompDirectiveNoFileComp
}

func unused(names, args []string) []string {
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(args, name) })
}

func (a *app) completeFirstName(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeNames(command, args, prefix)
}

// completeSnapshot offers a workspace, and then its snapshots.
func (a *app) completeSnapshot(command *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	project, err := a.projects.find()
	if len(args) != 1 || err != nil {
		return a.completeFirstName(command, args, prefix)
	}
	a.askHost(command, func(ctx context.Context, client *workspace.Client) error {
		snapshots, err := client.Snapshots(ctx, project, args)
		for _, snapshot := range snapshots {
			names = append(names, snapshot.Name)
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeImages offers what a manifest may name. The shell adds files.
func (a *app) completeImages(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	return unused(a.imageNames(command, "catalogue", "committed", "base"), args), cobra.ShellCompDirectiveDefault
}

// completeStoredImages offers those on the host.
func (a *app) completeStoredImages(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	return unused(a.imageNames(command, "committed", "base", "iso"), args), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) imageNames(command *cobra.Command, kinds ...string) (names []string) {
	a.askHost(command, func(ctx context.Context, client *workspace.Client) error {
		images, err := client.Images(ctx)
		for _, image := range images {
			if slices.Contains(kinds, image.Kind) {
				names = append(names, image.Name)
			}
		}
		return err
	})
	return names
}

func (a *app) completeImageFlags(command *cobra.Command) {
	if command.Flags().Lookup("image") != nil {
		_ = command.RegisterFlagCompletionFunc("image", a.completeImages)
	}
	for _, child := range command.Commands() {
		a.completeImageFlags(child)
	}
}
