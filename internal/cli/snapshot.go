package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/workspace"
)

func (c storageCommands) snapshotCommand() *cobra.Command {
	create := &cobra.Command{
		Use:               "create WORKSPACE [SNAPSHOT]",
		Short:             "Save a workspace's disks, and its memory if it runs",
		Long:              "The snapshot's name, by default made from the time, is printed.",
		Example:           "  virtspace snapshot create db before-upgrade",
		Args:              between(1, 2),
		ValidArgsFunction: c.completeFirstName,
		RunE: c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
			name := append(args, workspace.SnapshotNameFor(time.Now()))[1]
			if err := client.CreateSnapshot(ctx, project, args[0], name); err != nil {
				return err
			}
			c.progress.pause()
			_, err := fmt.Fprintln(c.stdout, name)
			return err
		}),
	}
	return parent("snapshot", "Save workspaces, and go back", create, c.snapshotLsCommand(), c.snapshotRestoreCommand(), c.snapshotRmCommand())
}

func (c storageCommands) snapshotLsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "ls [WORKSPACE...]",
		Aliases:           []string{"list"},
		Short:             "List snapshots",
		Example:           "  virtspace snapshot ls db",
		ValidArgsFunction: c.completeNames,
	}
	asJSON := outputFlag(command)
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		snapshots, err := client.Snapshots(ctx, project, names)
		if err != nil {
			return err
		}
		rows := [][]string{{"WORKSPACE", "SNAPSHOT", "CREATED", "MEMORY", "CURRENT"}}
		for _, s := range snapshots {
			rows = append(rows, []string{s.Workspace, s.Name, s.Created.Format(time.DateTime), yesNo(s.Running), yesNo(s.Current)})
		}
		return printResult(c.terminal, *asJSON, snapshots, rows)
	})
	return command
}

func (c storageCommands) snapshotRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore WORKSPACE SNAPSHOT",
		Short: "Put a workspace back as it was",
		Long: "The present is saved first, as the snapshot before-restore-TIME. Then all disks go back,\n" +
			"kept ones too, and so does the power state. A running guest gets the right time and the\n" +
			"current agent settings, and is waited for.",
		Example:           "  virtspace snapshot restore db before-upgrade",
		Args:              between(2, 2),
		ValidArgsFunction: c.completeSnapshot,
	}
	yes := yesFlag(command)
	var options workspace.WaitOptions
	stopFlags(command, "stop-timeout")
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "how long it may take to be ready (default: its agent.timeout)")
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		options.StopTimeout, options.Force = stopping(command, "stop-timeout")
		return client.RestoreSnapshot(ctx, project, args[0], args[1], c.review(ctx, *yes, ""), options)
	})
	return command
}

func (c storageCommands) snapshotRmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "rm WORKSPACE SNAPSHOT",
		Short:             "Delete a snapshot",
		Example:           "  virtspace snapshot rm db before-upgrade",
		Args:              between(2, 2),
		ValidArgsFunction: c.completeSnapshot,
	}
	yes := yesFlag(command)
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		return client.RemoveSnapshot(ctx, project, args[0], args[1], c.review(ctx, *yes, ""))
	})
	return command
}
