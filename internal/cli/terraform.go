package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// addTerraform adds `export terraform`, and gives up, plan and down a second backend.
func (a *app) addTerraform() {
	for _, command := range a.root.Commands() {
		switch command.Name() {
		case "up":
			addBackend(command, a.terraformUp)
		case "plan":
			addBackend(command, a.terraformPlan)
		case "down":
			addBackend(command, a.terraformDown)
		case "render":
			export := parent("export", "Write the manifest for another tool", a.exportTerraformCommand())
			export.GroupID = command.GroupID
			defer a.root.AddCommand(export)
		}
	}
}

func (a *app) exportTerraformCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "terraform DIR",
		Short: "Write a root module for OpenTofu or Terraform",
		Long: "Write the modules, values, images and ISOs that make the same VMs as `up` with\n" +
			"terraform-provider-libvirt. Nothing on the host changes. Exporting again keeps the\n" +
			"addresses, and overwrites no file that you edited.",
		Example:           "  virtspace export terraform infra\n  tofu -chdir=infra init\n  tofu -chdir=infra apply\n  virtspace wait",
		Args:              between(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	var options workspace.ExportOptions
	flags := command.Flags()
	flags.BoolVar(&options.Wait, "wait", false, "make apply wait until each workspace is ready; needs terraform-provider-virtspace")
	flags.BoolVar(&options.NoStart, "no-start", false, "make apply start no workspace")
	flags.StringSliceVar(&options.Replace, "replace", nil, "make the next apply rebuild this `workspace` from its image")
	_ = command.RegisterFlagCompletionFunc("replace", a.completeNames)
	command.RunE = func(command *cobra.Command, args []string) error {
		if args[0] == "" {
			return usageError(command, "the folder's name is empty")
		}
		manifest, project, err := a.loadManifest()
		if err != nil {
			return err
		}
		config, err := a.config()
		if err == nil {
			err = workspace.ExportTerraform(command.Context(), config, project, manifest, args[0], options)
		}
		if err == nil {
			a.progress.pause()
			fmt.Fprintf(a.stderr, "Exported to %s: run `init` and `apply` there, with tofu or terraform.\n", args[0])
		}
		return err
	}
	return command
}

type runFunc = func(*cobra.Command, []string) error

// addBackend makes a command run onTerraform instead of its own work under --backend terraform.
func addBackend(command *cobra.Command, onTerraform func(flagValues, workspace.TerraformOptions) runFunc) {
	var options workspace.TerraformOptions
	backends, flags, native := []string{"libvirt", "terraform"}, command.Flags(), command.RunE
	backend := flags.String("backend", backends[0], "what carries the work out: libvirt, or terraform for OpenTofu or Terraform")
	flags.StringVar(&options.Engine, "engine", "", "with --backend terraform: the `program` to run (default tofu, else terraform)")
	flags.StringVar(&options.Dir, "dir", "", "with --backend terraform: the `folder` of the export and its state (default .virtspace/terraform/PROJECT)")
	_ = command.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp))
	_ = command.RegisterFlagCompletionFunc("engine", cobra.FixedCompletions([]string{"tofu", "terraform"}, cobra.ShellCompDirectiveDefault))
	_ = command.MarkFlagDirname("dir")
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case !slices.Contains(backends, *backend):
			return usageError(command, fmt.Sprintf("there is no backend %q: write libvirt, or terraform for either engine", *backend))
		case *backend == "terraform":
			return onTerraform(flagValues{command}, options)(command, args)
		case options != workspace.TerraformOptions{}:
			return usageError(command, "--engine and --dir need --backend terraform")
		}
		return native(command, args)
	}
}

// flagValues reads the flags that a command shares with its libvirt backend. One that it lacks is zero.
type flagValues struct{ *cobra.Command }

func (v flagValues) on(name string) bool {
	set, _ := v.Flags().GetBool(name)
	return set
}

func (v flagValues) upOptions(names []string) workspace.UpOptions {
	flags := v.Flags()
	options := workspace.UpOptions{Names: names, Restart: v.on("restart"), NoStart: v.on("no-start")}
	options.NoWait = v.on("no-wait")
	options.Replace, _ = flags.GetStringSlice("replace")
	options.Accept, _ = flags.GetStringSlice("accept")
	options.Timeout, _ = flags.GetDuration("timeout")
	options.StopTimeout, _ = flags.GetDuration("stop-timeout")
	options.Parallel, _ = flags.GetInt("parallel")
	return options
}

func (a *app) terraformUp(flags flagValues, where workspace.TerraformOptions) runFunc {
	return a.onManifest(func(ctx context.Context, client *workspace.Client, project workspace.Project, manifest *spec.Manifest, names []string) error {
		options := flags.upOptions(names)
		options.Review = a.review(ctx, flags.on("yes"), noChanges)
		return client.UpTerraform(ctx, project, manifest, options, where)
	})
}

func (a *app) terraformPlan(flags flagValues, where workspace.TerraformOptions) runFunc {
	return a.onManifest(func(ctx context.Context, client *workspace.Client, project workspace.Project, manifest *spec.Manifest, names []string) error {
		plan, err := client.PlanTerraform(ctx, project, manifest, flags.upOptions(names), where)
		if err == nil {
			err = a.showPlan(plan, flags.Flag("output").Value.String() == "json", noChanges)
		}
		if err == nil && flags.on("detailed-exitcode") && plan.Differs() {
			return exitError{status: 2}
		}
		return err
	})
}

func (a *app) terraformDown(flags flagValues, where workspace.TerraformOptions) runFunc {
	return a.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		review := a.review(ctx, flags.on("yes"), "Project "+project.Name+" has nothing to remove on this host.")
		return client.DownTerraform(ctx, project, workspace.DownOptions{Names: names, Review: review}, where)
	})
}
