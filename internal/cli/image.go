package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// storageCommands work on images, disks, snapshots and ISOs.
type storageCommands struct{ *app }

func (c storageCommands) imageCommand() *cobra.Command {
	rm := &cobra.Command{
		Use:               "rm IMAGE...",
		Short:             "Delete images by name, source or id, unless a volume uses them",
		Example:           "  virtspace image rm debian-12",
		ValidArgsFunction: c.completeStoredImages,
		Args:              between(1, -1),
	}
	yes := yesFlag(rm)
	rm.RunE = c.onHost(func(ctx context.Context, client *workspace.Client, names []string) error {
		return client.RemoveImages(ctx, names, c.review(ctx, *yes, ""))
	})

	prune := &cobra.Command{
		Use:     "prune",
		Short:   "Delete the images that nothing uses, apart from committed ones",
		Example: "  virtspace image prune --dry-run\n  virtspace image prune --yes",
		Args:    between(0, 0),
	}
	review := c.sweepFlags(prune, "Every image is in use, or committed.")
	prune.RunE = c.onHost(func(ctx context.Context, client *workspace.Client, _ []string) error {
		return client.PruneImages(ctx, review(ctx))
	})
	return parent("image", "Manage the host's base images", c.imageLsCommand(), c.imagePullCommand(), c.imagePushCommand(), c.imageCommitCommand(), jobCommands(c).imageWarmCommand(), rm, prune)
}

func (c storageCommands) imageLsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the host's images, then the rest of the catalogue",
		Example: "  virtspace image ls",
		Args:    between(0, 0),
	}
	asJSON := outputFlag(command)
	command.RunE = c.onHost(func(ctx context.Context, client *workspace.Client, _ []string) error {
		images, err := client.Images(ctx)
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "KIND", "ID", "SIZE", "ON DISK", "USED BY"}}
		for _, image := range images {
			row := []string{image.Name, image.Kind, image.ID, "", "", strings.Join(image.UsedBy, ", ")}
			if image.ID != "" {
				row[3], row[4] = byteSize(image.SizeBytes), byteSize(image.UsedBytes)
			}
			if len(image.UsedBy) > 3 {
				row[5] = image.UsedBy[0] + " and " + counted(len(image.UsedBy)-1, "other")
			}
			rows = append(rows, row)
		}
		return printResult(c.terminal, *asJSON, images, rows)
	})
	return command
}

func (c storageCommands) imagePullCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pull IMAGE",
		Short: "Put an image on the host, or fetch its newest build",
		Long: "IMAGE is a catalogue name, a URL, an oci:// reference or a path. Workspaces that exist\n" +
			"keep the build that they were made from.",
		ValidArgsFunction: c.completeImages,
		Example:           "  virtspace image pull debian-13\n  virtspace image pull https://images.example/base.qcow2.xz --sha256 9f86…",
		Args:              between(1, 1),
	}
	arch := command.Flags().String("arch", "", "amd64 or arm64 (default: the host's)")
	digest := command.Flags().String("sha256", "", "the `digest` of the file as published")
	command.RunE = func(command *cobra.Command, args []string) error {
		if *arch != "" && spec.Arch(*arch) != spec.AMD64 && spec.Arch(*arch) != spec.ARM64 {
			return usageError(command, "--arch takes amd64 or arm64")
		}
		if !isDigest(*digest) {
			return usageError(command, "--sha256 takes 64 hex digits")
		}
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		source, err := spec.ParseSource(args[0], dir)
		if err != nil {
			return err
		}
		source.SHA256 = strings.ToLower(*digest)
		return c.connected(command.Context(), func(client *workspace.Client) error { return client.Pull(command.Context(), *source, spec.Arch(*arch)) })
	}
	return command
}

type pushReport struct {
	Image string `json:"image"`
}

func (c storageCommands) imagePushCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "push IMAGE oci://REGISTRY/REPOSITORY:TAG",
		Short:             "Put an image of the host's in a registry, and print its reference by digest",
		Long:              "It is laid out as a containerDisk of KubeVirt's. Passwords come from `docker login`.",
		Example:           "  virtspace image push toolchain oci://registry.example/lab/toolchain:1",
		Args:              between(2, 2),
		ValidArgsFunction: c.completeStoredImages,
	}
	asJSON := outputFlag(command)
	command.RunE = c.onHost(func(ctx context.Context, client *workspace.Client, args []string) error {
		to, err := spec.ParseSource(args[1], "/")
		if err != nil {
			return err
		}
		pinned, err := client.Push(ctx, args[0], *to)
		if err != nil {
			return err
		}
		return printResult(c.terminal, *asJSON, pushReport{pinned}, [][]string{{pinned}})
	})
	return command
}

func (c storageCommands) imageCommitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "commit WORKSPACE NAME",
		Short: "Make a reusable image of a workspace's root disk",
		Long: "The image has no machine-id, host keys, cloud-init state or keys of virtspace's. The\n" +
			"workspace's own disk is not changed; if it runs, it is shut down meanwhile.\n" +
			"Manifests then say `image: NAME`.",
		Example:           "  virtspace image commit builder toolchain",
		Args:              between(2, 2),
		ValidArgsFunction: c.completeFirstName,
	}
	var options workspace.WaitOptions
	stopFlags(command, "stop-timeout")
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		options.StopTimeout, options.Force = stopping(command, "stop-timeout")
		return client.Commit(ctx, project, args[0], args[1], options)
	})
	return command
}
