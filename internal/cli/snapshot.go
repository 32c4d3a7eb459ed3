package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/workspace"
)

func (a *app) snapshotCommand() *cobra.Command {
	create := &cobra.Command{
		Use:               "create WORKSPACE [SNAPSHOT]",
		Short:             "Save a workspace's disks, and its memory if it runs",
		Long:              "The snapshot's name, by default made from the time, is printed.",
		Example:           "  virtspace snapshot create db before-upgrade",
		Args:              between(1, 2),
		ValidArgsFunction: a.completeFirstName,
		RunE: a.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
			name := append(args, time.Now().Format("20060102-150405"))[1]
			if err := client.CreateSnapshot(ctx, project, args[0], name); err != nil {
				return err
			}
			a.progress.pause()
			_, err := fmt.Fprintln(a.stdout, name)
			return err
		}),
	}
	return parent("snapshot", "Save workspaces, and go back", create, a.snapshotLsCommand(), a.snapshotRestoreCommand(), a.snapshotRmCommand())
}

func (a *app) snapshotLsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "ls [WORKSPACE...]",
		Aliases:           []string{"list"},
		Short:             "List snapshots",
		Example:           "  virtspace snapshot ls db",
		ValidArgsFunction: a.completeNames,
	}
	asJSON := outputFlag(command)
	command.RunE = a.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		snapshots, err := client.Snapshots(ctx, project, names)
		if err != nil {
			return err
		}
		rows := [][]string{{"WORKSPACE", "SNAPSHOT", "CREATED", "MEMORY", "CURRENT"}}
		for _, s := range snapshots {
			rows = append(rows, []string{s.Workspace, s.Name, s.Created.Format(time.DateTime), yesNo(s.Running), yesNo(s.Current)})
		}
		return printResult(a, *asJSON, snapshots, rows)
	})
	return command
}

func (a *app) snapshotRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore WORKSPACE SNAPSHOT",
		Short: "Put a workspace back as it was",
		Long: "All of its disks go back, kept ones too, and so does its power state. A running guest\n" +
			"gets the right time and the current agent settings, and is waited for.",
		Example:           "  virtspace snapshot restore db before-upgrade",
		Args:              between(2, 2),
		ValidArgsFunction: a.completeFirstName,
	}
	yes := yesFlag(command)
	timeout := command.Flags().Duration("timeout", 0, "how long it may take to be ready (default: its agent.timeout)")
	command.RunE = a.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		return client.RestoreSnapshot(ctx, project, args[0], args[1], a.review(ctx, *yes, ""), workspace.WaitOptions{Timeout: *timeout})
	})
	return command
}

func (a *app) snapshotRmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "rm WORKSPACE SNAPSHOT",
		Short:             "Delete a snapshot",
		Example:           "  virtspace snapshot rm db before-upgrade",
		Args:              between(2, 2),
		ValidArgsFunction: a.completeFirstName,
	}
	yes := yesFlag(command)
	command.RunE = a.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		return client.RemoveSnapshot(ctx, project, args[0], args[1], a.review(ctx, *yes, ""))
	})
	return command
}
