package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/virtspace/virtspace/internal/openssh"
	"github.com/virtspace/virtspace/workspace"
)

// inventory is in the form of Ansible's YAML inventory, which JSON is too.
type inventory struct {
	All struct {
		Hosts    map[string]inventoryHost  `json:"hosts" yaml:"hosts"`
		Children map[string]inventoryGroup `json:"children,omitempty" yaml:"children,omitempty"`
	} `json:"all" yaml:"all"`
}

type inventoryHost struct {
	Address string `json:"ansible_host" yaml:"ansible_host"`
	User    string `json:"ansible_user" yaml:"ansible_user"`
	SSHArgs string `json:"ansible_ssh_common_args" yaml:"ansible_ssh_common_args"`
}

type inventoryGroup struct {
	Hosts map[string]struct{} `json:"hosts" yaml:"hosts"`
}

func inventoryOf(accesses []workspace.Access) (result inventory) {
	result.All.Hosts, result.All.Children = map[string]inventoryHost{}, map[string]inventoryGroup{}
	for _, access := range accesses {
		var args []string
		for _, option := range sshOptions(access) {
			args = append(args, "-o", option[0]+"="+option[1])
		}
		result.All.Hosts[access.Name] = inventoryHost{access.Address, access.User, openssh.QuoteAll(args)}
		// Ansible warns of hyphens in a group's name, and of a group named like a host.
		for _, name := range []string{access.Group, map[bool]string{true: "role-" + access.Role}[access.Role != ""]} {
			if group := strings.ReplaceAll(name, "-", "_"); !slices.Contains([]string{"", access.Name, "all", "ungrouped"}, name) {
				if result.All.Children[group].Hosts == nil {
					result.All.Children[group] = inventoryGroup{map[string]struct{}{}}
				}
				result.All.Children[group].Hosts[access.Name] = struct{}{}
			}
		}
	}
	return result
}

func (c enterCommands) inventoryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "inventory [NAME...]",
		Short: "Print an inventory for Ansible, Metal3, OpenShift or Ironic",
		Long: "For Ansible, an entry with `count` or `hosts` becomes a group, and so does each role, as role_NAME.\n" +
			"Host keys are pinned, as by ssh-config. The other formats describe a farm to its installer, and\n" +
			"bmc-ca is the certificate by which that can verify the BMCs.",
		Example: "  virtspace inventory > inventory.yaml && ansible -i inventory.yaml all -m ping\n" +
			"  virtspace inventory --format baremetalhost --credentials | kubectl apply -f -",
		ValidArgsFunction: c.completeNames,
	}
	formats := slices.Concat([]string{"ansible"}, workspace.FarmFormats, []string{"bmc-ca"})
	asJSON, format := outputFlag(command), command.Flags().String("format", "ansible", "the `format`: "+strings.Join(formats, ", "))
	credentials := command.Flags().Bool("credentials", false, "include the BMCs' passwords")
	caFile := command.Flags().String("ca-file", "", "have the installer verify the BMCs, by the bmc-ca that it has at this `path`")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		switch {
		case !slices.Contains(formats, *format):
			return usageError(command, "--format takes one of "+strings.Join(formats, ", "))
		case (*credentials || *caFile != "") && !slices.Contains(workspace.FarmFormats, *format):
			return usageError(command, "--credentials and --ca-file are for the formats "+strings.Join(workspace.FarmFormats, ", "))
		}
		return nil
	}
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		if *format != "ansible" {
			text, err := describeFarm(ctx, client, project, names, *format, *credentials, workspace.FarmOptions{JSON: bool(*asJSON), CAFile: *caFile})
			if err == nil {
				_, err = c.stdout.Write(text)
			}
			return err
		}
		accesses, err := client.Access(ctx, project, names)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(c.terminal, inventoryOf(accesses))
		}
		encoder := yaml.NewEncoder(c.stdout)
		encoder.SetIndent(2)
		return encoder.Encode(inventoryOf(accesses))
	})
	return command
}

func describeFarm(ctx context.Context, client *workspace.Client, project workspace.Project, names []string, format string, credentials bool, options workspace.FarmOptions) ([]byte, error) {
	if format == "bmc-ca" {
		return client.Metal.Authority(ctx)
	}
	farm, err := client.Metal.Farm(ctx, project, names, credentials)
	if err != nil {
		return nil, err
	}
	return farm.Write(format, options)
}
