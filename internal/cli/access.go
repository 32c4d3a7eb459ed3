package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/internal/openssh"
	"github.com/virtspace/virtspace/workspace"
)

// sshOptions are keyword and value, for all but the address and the user.
func sshOptions(access workspace.Access) [][2]string {
	options := [][2]string{{"IdentityFile", openssh.ConfigPath(access.IdentityFile)}}
	if access.ECDSAIdentityFile != "" {
		options = append(options, [2]string{"IdentityFile", openssh.ConfigPath(access.ECDSAIdentityFile)})
	}
	options = append(options, [][2]string{
		{"HostKeyAlias", access.Domain},
		{"UserKnownHostsFile", openssh.ConfigPath(access.KnownHostsFile)},
		{"StrictHostKeyChecking", "yes"},
		{"CheckHostIP", "no"},
		{"UpdateHostKeys", "no"},
	}...)
	// A full ssh-agent would use up the server's tries before the right key's turn.
	if !access.UsersKeys {
		options = append(options, [2]string{"IdentitiesOnly", "yes"})
	}
	if access.ProxyCommand != "" {
		options = append(options, [2]string{"ProxyCommand", access.ProxyCommand})
	}
	return options
}

func sshConfig(accesses []workspace.Access) string {
	var blocks []string
	for _, access := range accesses {
		block := fmt.Sprintf("Host %s %s\n  HostName %s\n  User %s\n", access.Name, access.Domain, access.Address, access.User)
		for _, option := range sshOptions(access) {
			block += "  " + option[0] + " " + option[1] + "\n"
		}
		blocks = append(blocks, block)
	}
	return strings.Join(blocks, "\n")
}

func (c enterCommands) sshConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ssh-config [NAME...]",
		Short: "Print an OpenSSH config for ssh, scp, rsync and editors",
		Long: "Each workspace gets the host names NAME and PROJECT.NAME, with its host key pinned.\n" +
			"Run it again after a rebuild, which changes that key.",
		Example:           "  virtspace ssh-config > ssh_config && ssh -F ssh_config dev",
		ValidArgsFunction: c.completeNames,
		RunE: c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
			accesses, err := client.Access(ctx, project, names)
			if err == nil {
				_, err = fmt.Fprint(c.stdout, sshConfig(accesses))
			}
			return err
		}),
	}
}
