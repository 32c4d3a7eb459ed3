package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

const noChanges = "No changes: the host is as the manifest says."

// changeCommands make, start, stop and remove workspaces.
type changeCommands struct{ *app }

func (c changeCommands) planFlags(command *cobra.Command, options *workspace.UpOptions) {
	flags := command.Flags()
	flags.BoolVar(&options.Restart, "restart", false, "restart the workspaces whose changes need it")
	flags.StringSliceVar(&options.Replace, "replace", nil, "rebuild this `workspace` from its image; only kept disks stay")
	flags.BoolVar(&options.NoStart, "no-start", false, "make the workspaces, but start none")
	flags.BoolVar(&options.TakeOver, "take-over", false, "record this folder as the project's origin, and this host as the owner of its disks")
	flags.BoolVar(&c.overrides.warm, "warm", false, "restore new workspaces from a template, which the first use makes")
	flags.DurationVar(&c.overrides.ttl, "ttl", 0, "let gc --expired remove the workspaces this long after the last up")
	_ = command.RegisterFlagCompletionFunc("replace", c.completeNames)
}

func startFlags(command *cobra.Command, options *workspace.WaitOptions) {
	flags := command.Flags()
	flags.BoolVar(&options.NoWait, "no-wait", false, "wait only for workspaces that others depend on")
	flags.DurationVar(&options.Timeout, "timeout", 0, "how long each may take to be ready (default: its agent.timeout)")
	parallelFlag(command, options)
}

func parallelFlag(command *cobra.Command, options *workspace.WaitOptions) {
	command.Flags().IntVar(&options.Parallel, "parallel", workspace.DefaultParallel, "how many boot or shut down at once")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if options.Parallel < 1 || options.Timeout < 0 {
			return usageError(command, "--parallel must be 1 or more, and --timeout not negative")
		}
		return nil
	}
}

// onManifest runs a command that needs the whole manifest.
func (a *app) onManifest(do func(context.Context, *workspace.Client, workspace.Project, *spec.Manifest, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		manifest, project, err := a.projects.loadManifest()
		if err != nil {
			return err
		}
		for i := range manifest.Workspaces {
			if err := a.overrides.apply(&manifest.Workspaces[i]); err != nil {
				return err
			}
		}
		return a.connected(command.Context(), func(client *workspace.Client) error { return do(command.Context(), client, project, manifest, args) })
	}
}

func (c changeCommands) upCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "up [NAME...]",
		Short: "Make the host match the manifest, and wait until each workspace is ready",
		Long: "Carry out what `plan` shows, start the workspaces after what they depend on, and\n" +
			"wait for their agents. Exit status 0 means that this boot's cloud-init, startup\n" +
			"script and probes succeeded. After an interruption, run it again.",
		Example:           "  virtspace up\n  virtspace up web --restart\n  virtspace up --replace db --yes",
		ValidArgsFunction: c.completeNames,
	}
	var options workspace.UpOptions
	c.planFlags(command, &options)
	startFlags(command, &options.WaitOptions)
	stopFlags(command, "stop-timeout")
	command.Flags().StringSliceVar(&options.Accept, "accept", nil, "go on with this `workspace` although its first boot failed")
	_ = command.RegisterFlagCompletionFunc("accept", c.completeNames)
	yes, backend := yesFlag(command), backendFlags(command)
	command.RunE = c.onManifest(func(ctx context.Context, client *workspace.Client, project workspace.Project, manifest *spec.Manifest, names []string) error {
		options.Names, options.Review = names, c.review(ctx, *yes, noChanges)
		options.StopTimeout, options.Force = stopping(command, "stop-timeout")
		return backend.on(client).Up(ctx, project, manifest, options)
	})
	return command
}

func (c changeCommands) planCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show how the host differs from the manifest",
		Long: "Show what `up` would do with the same flags. Each change is live, needs a restart,\n" +
			"or replaces the disk. Changes made with virsh show too. Nothing is changed.",
		Example:           "  virtspace plan\n  virtspace plan --detailed-exitcode -o json",
		ValidArgsFunction: c.completeNames,
	}
	var options workspace.UpOptions
	c.planFlags(command, &options)
	asJSON, backend := outputFlag(command), backendFlags(command)
	detailed := command.Flags().Bool("detailed-exitcode", false, "exit with 2 if anything differs, apart from stopped workspaces")
	command.RunE = c.onManifest(func(ctx context.Context, client *workspace.Client, project workspace.Project, manifest *spec.Manifest, names []string) error {
		options.Names = names
		plan, err := backend.on(client).Plan(ctx, project, manifest, options)
		if err != nil {
			return err
		}
		if err := c.showPlan(plan, *asJSON, noChanges); err != nil || !*detailed || !plan.Differs() {
			return err
		}
		return exitError{status: 2}
	})
	return command
}

func (c changeCommands) downCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "down [NAME...]",
		Short: "Remove workspaces with their disks",
		Long: "Remove workspaces, dependents first, and the network once nothing is on it. Kept\n" +
			"disks, images and whatever is not virtspace's stay. No manifest is needed, but\n" +
			"the disks that one keeps stay too. Without names, the standby VMs go as well.",
		Example:           "  virtspace down\n  virtspace down web-2 --yes\n  virtspace down --project lab",
		ValidArgsFunction: c.completeNames,
	}
	var options workspace.DownOptions
	stopFlags(command, "stop-timeout")
	yes, backend := yesFlag(command), backendFlags(command)
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		options.Names, options.Review = names, c.review(ctx, *yes, "Project "+project.Name+" has nothing to remove on this host.")
		options.Manifest, options.Review = c.projects.keeping(project, options.Review)
		options.StopTimeout, options.Force = stopping(command, "stop-timeout")
		if err := backend.on(client).Down(ctx, project, options); err != nil || len(names) > 0 {
			return err
		}
		if !hasStandby(options.Manifest) {
			if waiting, err := client.Runners.Standby(ctx, project); len(waiting) == 0 {
				return err
			}
		}
		_, err := client.Runners.DrainStandby(ctx, project, nil)
		return err
	})
	return command
}

func (c changeCommands) startCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "start [NAME...]",
		Short:             "Start workspaces, after what they depend on, and wait until they are ready",
		Example:           "  virtspace start\n  virtspace start web --no-wait",
		ValidArgsFunction: c.completeNames,
	}
	var options workspace.WaitOptions
	startFlags(command, &options)
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		return client.Start(ctx, project, names, options)
	})
	return command
}

func (c changeCommands) stopCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "stop [NAME...]",
		Short:             "Shut workspaces down, dependents first",
		Example:           "  virtspace stop\n  virtspace stop db --timeout 10m",
		ValidArgsFunction: c.completeNames,
	}
	var options workspace.WaitOptions
	parallelFlag(command, &options)
	stopFlags(command, "timeout")
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		options.StopTimeout, options.Force = stopping(command, "timeout")
		return client.Stop(ctx, project, names, options)
	})
	return command
}

func (c changeCommands) restartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "restart [NAME...]",
		Short:             "Shut workspaces down and start them, which applies pending changes",
		Example:           "  virtspace restart web",
		ValidArgsFunction: c.completeNames,
	}
	var options workspace.WaitOptions
	startFlags(command, &options)
	stopFlags(command, "stop-timeout")
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		options.StopTimeout, options.Force = stopping(command, "stop-timeout")
		return client.Restart(ctx, project, names, options)
	})
	return command
}

func (c changeCommands) gcCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "gc",
		Short: "Show, then remove, what is virtspace's and orphaned",
		Long: "Look through every project for half-made workspaces, volumes whose domain is gone,\n" +
			"unused networks and unfinished uploads. Kept disks, images, and what a running\n" +
			"command may be making are never removed.",
		Example: "  virtspace gc --dry-run\n  virtspace gc --expired --yes",
		Args:    between(0, 0),
	}
	review := c.sweepFlags(command, "There is nothing to remove.")
	expired := command.Flags().Bool("expired", false, "remove the workspaces whose lease has ended instead, and nothing else")
	command.RunE = c.onHost(func(ctx context.Context, client *workspace.Client, _ []string) error {
		if *expired {
			return client.Reap(ctx, review(ctx))
		}
		return client.GC(ctx, review(ctx))
	})
	return command
}
