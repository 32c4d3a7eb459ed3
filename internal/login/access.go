package login

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/schedule"
	"github.com/virtspace/virtspace/internal/ssh"
	"github.com/virtspace/virtspace/internal/state"
)

// Access is what OpenSSH needs to log in to a workspace.
type Access struct {
	Name, Group, Domain string
	// Role may be empty.
	Role          string
	User, Address string
	// The files are in the client's state folder.
	IdentityFile, KnownHostsFile string
	// ECDSAIdentityFile is a second key to offer, for guests in FIPS mode. It is empty if it could not be made.
	ECDSAIdentityFile string
	// ProxyCommand is empty where guests are reached directly.
	ProxyCommand string
	// UsersKeys says that the guest may know only the user's own keys.
	UsersKeys bool
}

// Prepare prepares logins by other programs: it lets this client's keys in, and
// writes the pinned host keys to files, under the alias Domain. Workspaces that
// have no address or host key yet are left out with a warning.
func Prepare(ctx context.Context, c *connection.Conn, project state.Project, names []string) ([]Access, error) {
	machines, err := state.FindMachines(ctx, c.Host, project, names)
	if err != nil {
		return nil, err
	}
	identity, err := c.Identity()
	if err != nil {
		return nil, err
	}
	all := make([]Access, len(machines))
	err = schedule.EachMachine(ctx, machines, schedule.SideBySide, len(machines), func(ctx context.Context, m *state.Machine) error {
		answer, pinned, err := introduce(ctx, c, m, false)
		if err != nil {
			return err
		}
		address := state.FindAddress(ctx, c.Host, m, answer)
		if !address.IsValid() || len(pinned) == 0 {
			progress.Warn(ctx, m.Name, fmt.Sprintf("left out, since its address or host key is not known yet: start it, and log in once with `virtspace ssh %s`", m.Name))
			return nil
		}
		access := Access{
			Name: m.Name, Group: m.Group, Role: m.Role, Domain: layout.DomainName(m.Project, m.Name), User: m.User, Address: address.String(),
			IdentityFile: identity.Path, ECDSAIdentityFile: identity.ECDSA.Path, ProxyCommand: c.Host.Guests.ProxyCommand(), UsersKeys: mayLackAgent(m),
		}
		if from := layout.LoginPortsOf(m.Current()); from.First != 0 {
			access.ProxyCommand = c.Host.Guests.ProxyCommandFrom(from.First, from.Last)
		}
		access.KnownHostsFile = filepath.Join(c.Config.StateDir, "known_hosts", layout.Digest(c.Config.URI)[:8], access.Domain)
		all[slices.Index(machines, m)] = access
		return ssh.WriteKnownHosts(access.KnownHostsFile, access.Domain, pinned)
	})
	return slices.DeleteFunc(all, func(a Access) bool { return a.Name == "" }), err
}
