package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/workspace"
)

func (c manifestCommands) exportCommand() *cobra.Command {
	return parent("export", "Write the manifest for another tool", c.exportTerraformCommand())
}

func (c manifestCommands) exportTerraformCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "terraform DIR",
		Short: "Write a root module for OpenTofu or Terraform",
		Long: "Write the modules, values, images and ISOs that make the same VMs as `up` with\n" +
			"terraform-provider-libvirt and virtspace's own provider. Nothing on the host changes.\n" +
			"Exporting again keeps the addresses, and overwrites no file that you edited.",
		Example:           "  virtspace export terraform infra\n  tofu -chdir=infra init\n  tofu -chdir=infra apply\n  virtspace wait",
		Args:              between(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	var options workspace.ExportOptions
	flags := command.Flags()
	flags.BoolVar(&options.Wait, "wait", false, "make apply wait until each workspace is ready")
	flags.BoolVar(&options.NoStart, "no-start", false, "leave it to start and stop whether workspaces run")
	flags.StringSliceVar(&options.Replace, "replace", nil, "make the next apply rebuild this `workspace` from its image")
	flags.BoolVar(&options.TakeOver, "take-over", false, "make the next apply record this folder as the project's origin")
	_ = command.RegisterFlagCompletionFunc("replace", c.completeNames)
	command.RunE = func(command *cobra.Command, args []string) error {
		if args[0] == "" {
			return usageError(command, "the folder's name is empty")
		}
		manifest, project, err := c.projects.loadManifest()
		if err != nil {
			return err
		}
		config, err := c.config()
		if err == nil {
			err = workspace.ExportTerraform(command.Context(), config, project, manifest, args[0], options)
		}
		if err == nil {
			c.progress.pause()
			fmt.Fprintf(c.stderr, "Exported to %s: run `init` and `apply` there, with tofu or terraform.\n", args[0])
		}
		return err
	}
	return command
}

// backendChoice is what the flags of up, plan and down say is to carry the work out.
type backendChoice struct {
	name  string
	where workspace.TerraformOptions
}

func backendFlags(command *cobra.Command) *backendChoice {
	choice, backends, flags := new(backendChoice), []string{"libvirt", "terraform"}, command.Flags()
	flags.StringVar(&choice.name, "backend", backends[0], "what carries the work out: libvirt, or terraform for OpenTofu or Terraform")
	flags.StringVar(&choice.where.Engine, "engine", "", "with --backend terraform: the `program` to run (default tofu, else terraform)")
	flags.StringVar(&choice.where.Dir, "dir", "", "with --backend terraform: the `folder` of the export and its state (default .virtspace/terraform/PROJECT)")
	_ = command.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp))
	_ = command.RegisterFlagCompletionFunc("engine", cobra.FixedCompletions([]string{"tofu", "terraform"}, cobra.ShellCompDirectiveDefault))
	_ = command.MarkFlagDirname("dir")
	command.Args = func(command *cobra.Command, _ []string) error {
		switch {
		case !slices.Contains(backends, choice.name):
			return usageError(command, fmt.Sprintf("there is no backend %q: write libvirt, or terraform for either engine", choice.name))
		case choice.native() && choice.where != workspace.TerraformOptions{}:
			return usageError(command, "--engine and --dir need --backend terraform")
		}
		return nil
	}
	return choice
}

func (b *backendChoice) native() bool { return b.name != "terraform" }

func (b *backendChoice) on(client *workspace.Client) workspace.Backend {
	if b.native() {
		return client
	}
	return client.Terraform(b.where)
}
