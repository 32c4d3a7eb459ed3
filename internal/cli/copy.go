package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// optionalManifest is nil where there is none. One that is broken is an error: it may describe the network.
func (f *projectFinder) optionalManifest() (*spec.Manifest, error) {
	if f.lacksManifest() {
		return nil, nil
	}
	return spec.LoadUnfinished(f.manifestPath())
}

// lacksManifest counts an empty file too: the shell makes one for `>>virtspace.yaml` before the command runs.
func (f *projectFinder) lacksManifest() bool {
	info, err := os.Stat(f.manifestPath())
	return errors.Is(err, fs.ErrNotExist) && f.chosenFile() == "" || err == nil && info.Size() == 0
}

// copyFlags adds what restore, clone and move share. It returns what completes the options once the flags are read.
func (c careCommands) copyFlags(command *cobra.Command, options *workspace.CopyOptions, mayStayStopped bool) func(context.Context) error {
	if mayStayStopped {
		command.Flags().BoolVar(&options.NoStart, "no-start", false, "leave it stopped")
	}
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "how long it may take to be ready (default: its agent.timeout)")
	stopFlags(command, "stop-timeout")
	yes := yesFlag(command)
	return func(ctx context.Context) (err error) {
		options.Review = c.review(ctx, *yes, "")
		options.StopTimeout, options.Force = stopping(command, "stop-timeout")
		options.Manifest, err = c.projects.optionalManifest()
		return err
	}
}

func (c careCommands) printEntries(arrived []workspace.Arrived, asJSON formatFlag) error {
	if asJSON {
		return printJSON(c.terminal, arrived)
	}
	entries := ""
	for _, one := range arrived {
		entries += one.Entry
	}
	return c.printEntry(entries, arrived[0].Network)
}

// printEntry prints what can be appended to the manifest, or a whole one where there is none.
func (c careCommands) printEntry(entry, network string) error {
	if c.progress.pause(); entry == "" {
		return nil
	}
	path := c.projects.manifestPath()
	if c.projects.lacksManifest() {
		fmt.Fprintf(c.stderr, "Save this as %s:\n", path)
		entry = network + "workspaces:\n" + entry
	} else {
		fmt.Fprintf(c.stderr, "Add this under `workspaces:` in %s, or the next `up` will offer to remove it:\n", path)
	}
	_, err := fmt.Fprint(c.stdout, entry)
	return err
}

func (c careCommands) cloneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "clone NAME NEW",
		Short: "Make an independent copy of a workspace, and print its manifest entry",
		Long: "The original keeps running. The copy has all its data, and its own address, host name,\n" +
			"machine-id and host keys. The user-data does not run again.",
		Example:           "  virtspace clone db db-test >>virtspace.yaml",
		Args:              between(2, 2),
		ValidArgsFunction: c.completeFirstName,
	}
	var options workspace.CopyOptions
	asJSON, prepare := outputFlag(command), c.copyFlags(command, &options, true)
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		if err := prepare(ctx); err != nil {
			return err
		}
		clone, err := client.Care.Clone(ctx, project, args[0], args[1], options)
		if clone.Name == "" {
			return err
		}
		for _, group := range cmp.Or(options.Manifest, new(spec.Manifest)).Workspaces {
			if clone.Entry != "" && slices.ContainsFunc(group.Hosts, func(host spec.Host) bool { return host.Name == args[0] }) {
				clone.Entry = cmp.Or(spec.EntryLike(c.projects.manifestPath(), group.Name, clone.Name), clone.Entry)
			}
		}
		return errors.Join(err, c.printEntries([]workspace.Arrived{clone}, *asJSON))
	})
	return command
}

func (c careCommands) moveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "move NAME --to URI",
		Short: "Take a workspace, with its disks, to another host",
		Long: "It is shut down, copied through this computer, and started there. It leaves this host\n" +
			"only once it is ready on the other. Its snapshots do not go with it.",
		Example:           "  virtspace move db --to qemu+ssh://nas/system\n  virtspace move db --to qemu+ssh://192.168.1.9/system --live",
		Args:              between(1, 1),
		ValidArgsFunction: c.completeFirstName,
	}
	var options workspace.MoveOptions
	to := command.Flags().String("to", "", "the other host's libvirt `URI`")
	_ = command.MarkFlagRequired("to")
	command.Flags().BoolVar(&options.Live, "live", false, "keep it running; the hosts then connect directly, and unencrypted")
	asJSON, prepare := outputFlag(command), c.copyFlags(command, &options.Options, false)
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		if *to == "" {
			return usageError(command, "--to is empty")
		}
		if err := prepare(ctx); err != nil {
			return err
		}
		moved, err := client.Care.Move(ctx, project, args[0], *to, options)
		if err != nil {
			return err
		}
		c.progress.pause()
		fmt.Fprintf(c.stderr, "From now on, use `virtspace -c %s`, or set `uri` in the settings. An `up` on this host would make a new %s.\n", redact.URL(*to), moved.Name)
		return c.printEntries([]workspace.Arrived{moved}, *asJSON)
	})
	return command
}

func (c careCommands) adoptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt DOMAIN | --release NAME",
		Short: "Bring in a VM that another tool has made, and print its manifest entry",
		Long: "Nothing is copied or restarted: the domain keeps its name, devices and MAC, and gets a\n" +
			"record in its metadata. virtspace never deletes its disks. --release gives it back.",
		Example: "  virtspace adopt old-nas --as nas >>virtspace.yaml\n  virtspace adopt --release nas",
		Args:    between(1, 1),
		ValidArgsFunction: func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if command.Flag("release").Changed {
				return c.completeFirstName(command, args, prefix)
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		},
	}
	var options workspace.AdoptOptions
	command.Flags().StringVar(&options.As, "as", "", "the workspace's `name` (default: made from the domain's)")
	release, asJSON := command.Flags().Bool("release", false, "give an adopted workspace back, as it is"), outputFlag(command)
	command.MarkFlagsMutuallyExclusive("as", "release")
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) (err error) {
		adopted := workspace.Adopted{Name: args[0]}
		if *release {
			adopted.Domain, err = client.Care.Release(ctx, project, args[0])
		} else if options.Manifest, err = c.projects.optionalManifest(); err == nil {
			adopted, err = client.Care.Adopt(ctx, project, args[0], options)
		}
		switch {
		case err != nil:
			return err
		case bool(*asJSON):
			return printJSON(c.terminal, adopted)
		case *release:
			fmt.Fprintf(c.stderr, "Domain %s is no longer virtspace's: take %s out of the manifest.\n", adopted.Domain, adopted.Name)
			return nil
		}
		fmt.Fprintf(c.stderr, "Have the tool that made it forget it, or that may still delete it.\n%s\n", workspace.HowToAddAgent)
		return c.printEntry(adopted.Entry, "")
	})
	return command
}
