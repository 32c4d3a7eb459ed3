package workspace

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	cryptossh "golang.org/x/crypto/ssh"

	"github.com/virtspace/virtspace/internal/agent/client"
	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/ssh"
)

// Login opens an SSH connection to a workspace. The server must have a pinned
// host key; with repin, its current key is pinned instead.
func (c *Client) Login(ctx context.Context, project Project, name string, repin bool) (*cryptossh.Client, error) {
	m, err := c.machine(ctx, project, name)
	if err != nil {
		return nil, err
	}
	if err := m.requireRunning(); err != nil {
		return nil, err
	}
	identity, err := c.identity()
	if err != nil {
		return nil, err
	}
	// The user's own keys may ask for a touch, so they are kept for guests that the agent may not reach.
	credentials := ssh.Credentials{User: m.User, Identity: identity, UsersKeys: m.mayLackAgent()}
	if credentials.HostKeys, err = layout.HostKeysOf(m.domain.Config); err != nil {
		return nil, err
	}
	if address := m.address(nil); address.IsValid() && len(credentials.HostKeys) > 0 && !repin {
		if connection, err := c.dial(ctx, address, credentials); err == nil || ctx.Err() != nil {
			return connection, err
		}
	}
	answer, pinned, err := c.introduce(ctx, m, repin)
	if err != nil {
		return nil, err
	}
	address := c.findAddress(ctx, m, answer)
	if !address.IsValid() {
		return nil, fmt.Errorf("workspace %s has no known address yet: see `virtspace wait %[1]s`, or give its NIC an `ip`", m.Name)
	}
	credentials.HostKeys, credentials.UsersKeys = pinned, true
	connection, err := c.dial(ctx, address, credentials)
	// Where no agent can vouch for the key, it is taken on request, or on first use if none ever could.
	if unknown, ok := errors.AsType[*ssh.HostKeyError](err); ok && answer == nil && (repin || !m.Build.Agent && len(pinned) == 0) {
		credentials.HostKeys = []string{unknown.Key}
		if err := c.pin(ctx, m, credentials.HostKeys); err != nil {
			return nil, err
		}
		c.note(fmt.Sprintf("pinned host key %s for %s", unknown.Fingerprint, m.Name))
		connection, err = c.dial(ctx, address, credentials)
	}
	if err != nil && ctx.Err() == nil {
		return nil, c.explainLogin(m, address, answer, len(pinned) > 0, err)
	}
	return connection, err
}

func (m *machine) mayLackAgent() bool { return !m.Build.Agent || m.Build.Kind == layout.KindDiscovery }

func (c *Client) dial(ctx context.Context, address netip.Addr, credentials ssh.Credentials) (*cryptossh.Client, error) {
	conn, err := c.host.DialGuest(ctx, netip.AddrPortFrom(address, 22).String())
	if err != nil {
		return nil, err
	}
	return ssh.Login(ctx, conn, credentials)
}

// introduce has the agent let this client in, and returns the pinned host keys.
// The answer is nil if there is no agent to give one.
func (c *Client) introduce(ctx context.Context, m *machine, repin bool) (answer *protocol.Status, pinned []string, err error) {
	identity, err := c.identity()
	if err != nil {
		return nil, nil, err
	}
	if m.Build.Agent && m.requireRunning() == nil {
		answer, err = c.ask(ctx, m, protocol.Request{Op: protocol.OpAuthorize, PublicKey: ssh.KeyText(identity.PublicKey())})
		if err != nil && !errors.Is(err, client.ErrSilent) {
			return nil, nil, fmt.Errorf("%s: %w", m.Name, err)
		}
	}
	pinned, err = c.pinReported(ctx, m, answer, repin)
	return answer, pinned, err
}

// pinReported pins the agent's keys if none are pinned, and returns what is
// pinned. A live system makes new keys at each boot, so its pin follows them.
func (c *Client) pinReported(ctx context.Context, m *machine, answer *protocol.Status, repin bool) ([]string, error) {
	pinned, err := layout.HostKeysOf(m.domain.Config)
	if err != nil || answer == nil || len(answer.HostKeys) == 0 {
		return pinned, err
	}
	reported := slices.Sorted(slices.Values(answer.HostKeys))
	if slices.Equal(reported, pinned) || len(pinned) > 0 && !repin && m.Build.Kind != layout.KindDiscovery {
		return pinned, nil
	}
	// Until cloud-init is through, the keys may still be the image's.
	if answer.Stage == protocol.StageSettings || answer.Stage == protocol.StageCloudInit {
		return reported, nil
	}
	return reported, c.pin(ctx, m, reported)
}

func (c *Client) pin(ctx context.Context, m *machine, keys []string) error {
	// Another backend would take a pin for drift, so there the agent vouches for the key at each login.
	if !m.domain.Persistent || m.Backend != "" {
		return nil
	}
	return c.host.SetMetadata(ctx, m.UUID(), layout.HostKeysNamespace, layout.HostKeysElement(keys))
}

func (c *Client) explainLogin(m *machine, address netip.Addr, answer *protocol.Status, pinned bool, err error) error {
	unknown, wrongKey := errors.AsType[*ssh.HostKeyError](err)
	fix := fmt.Sprintf("see `virtspace logs %s`, and check that an SSH server runs in the guest", m.Name)
	switch {
	case wrongKey && answer == nil && m.Build.Kind == layout.KindDiscovery:
		return fmt.Errorf("the host key of %s has changed to %s, as it does when a node is installed: the live system's key was pinned, and the installed one has its own\n"+
			"fix: accept the new key with `virtspace ssh --repin %[1]s`", m.Name, unknown.Fingerprint)
	case wrongKey && answer != nil && !slices.Contains(answer.HostKeys, unknown.Key):
		return fmt.Errorf("the server at %s has the host key %s, which is not that of %s: another machine may have its address", address, unknown.Fingerprint, m.Name)
	case wrongKey && pinned:
		return fmt.Errorf("the host key of %s has changed to %s\nfix: if you expect that, accept it with `virtspace ssh --repin %[1]s`", m.Name, unknown.Fingerprint)
	case answer == nil && m.Build.Agent && m.Build.Kind != layout.KindDiscovery, answer != nil && answer.Stage != protocol.StageReady && answer.Failure == nil:
		fix = fmt.Sprintf("it is not ready yet; run `virtspace wait %s` first", m.Name)
	case answer == nil:
		fix = "the guest has no agent to let this client in: load a key that it accepts into ssh-agent, or wait until it has booted"
	case !c.host.Local() && c.host.ProxyCommand() == "":
		fix = "this computer may have no route to the guests: name an SSH host to go through with the setting `jump`"
	}
	return fmt.Errorf("cannot log in to %s as %s at %s: %w\nfix: %s", m.Name, m.User, address, err, fix)
}

// Access is what OpenSSH needs to log in to a workspace.
type Access struct {
	Name, Group, Domain string
	User, Address       string
	// The files are in the client's state folder.
	IdentityFile, KnownHostsFile string
	// ProxyCommand is empty where guests are reached directly.
	ProxyCommand string
	// UsersKeys says that the guest may know only the user's own keys.
	UsersKeys bool
}

// Access prepares logins by other programs: it lets this client's key in, and
// writes the pinned host keys to files, under the alias Domain. Workspaces that
// have no address or host key yet are left out with a warning.
func (c *Client) Access(ctx context.Context, project Project, names []string) ([]Access, error) {
	machines, err := c.machines(ctx, project, names)
	if err != nil {
		return nil, err
	}
	identity, err := c.identity()
	if err != nil {
		return nil, err
	}
	all := make([]Access, len(machines))
	err = c.eachMachine(ctx, machines, sideBySide, len(machines), func(ctx context.Context, m *machine) error {
		answer, pinned, err := c.introduce(ctx, m, false)
		if err != nil {
			return err
		}
		address := c.findAddress(ctx, m, answer)
		if !address.IsValid() || len(pinned) == 0 {
			c.warn(m.Name, fmt.Sprintf("left out, since its address or host key is not known yet: start it, and log in once with `virtspace ssh %s`", m.Name))
			return nil
		}
		access := Access{
			Name: m.Name, Group: m.Group, Domain: layout.DomainName(m.Project, m.Name), User: m.User, Address: address.String(),
			IdentityFile: identity.Path, ProxyCommand: c.host.ProxyCommand(), UsersKeys: m.mayLackAgent(),
		}
		access.KnownHostsFile = filepath.Join(c.config.StateDir, "known_hosts", layout.Digest(c.config.URI)[:8], access.Domain)
		all[slices.Index(machines, m)] = access
		return ssh.WriteKnownHosts(access.KnownHostsFile, access.Domain, pinned)
	})
	return slices.DeleteFunc(all, func(a Access) bool { return a.Name == "" }), err
}
