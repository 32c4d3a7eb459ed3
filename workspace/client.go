// Package workspace holds virtspace's verbs: the Go API behind its command
// line. libvirt is the only state, so any number of clients may work on one host.
package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ssh"
)

// The defaults of Config.
const (
	DefaultURI  = "qemu:///system"
	DefaultPool = "virtspace"
)

// CatalogueEntry says where an image is published, and how to verify it.
type CatalogueEntry = image.Entry

// Config is a client's settings. Its zero value works.
type Config struct {
	URI string
	// Jump is an SSH destination to reach guests through. With a qemu+ssh URI it is that host.
	Jump string
	// Pool is for manifests that name none.
	Pool string
	// Images extends the catalogue, by name and then architecture.
	Images map[string]map[string]CatalogueEntry
	// AgentDir holds virtspace-agent-linux-ARCH. By default it is the running
	// program's folder, or ../libexec/virtspace from there.
	AgentDir string
	// CacheDir takes downloads, and StateDir the client's SSH key. They default to the XDG folders.
	CacheDir, StateDir string
	// SoleHolder, if set, names this client in its locks, and promises that no other
	// client of that name is at work: Connect breaks the locks that an earlier one left.
	SoleHolder string
	// Report is told of progress, one event at a time.
	Report func(Event)
}

func (c Config) withDefaults() Config {
	home, _ := os.UserHomeDir()
	c.URI, c.Pool = cmp.Or(c.URI, DefaultURI), cmp.Or(c.Pool, DefaultPool)
	if home == "" {
		home = filepath.Join(os.TempDir(), "virtspace-home-"+cmp.Or(os.Getenv("USER"), "default"))
	}
	c.CacheDir = cmp.Or(c.CacheDir, filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "virtspace"))
	c.StateDir = cmp.Or(c.StateDir, filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "virtspace"))
	return c
}

// Client works on one libvirt host. It is safe for concurrent use.
type Client struct {
	config    Config
	host      *libvirt.Host
	catalogue image.Catalogue
	identity  func() (*ssh.Identity, error)
	tools     func() (*tools, error)

	reporting sync.Mutex
}

func newClient(config Config) *Client {
	config = config.withDefaults()
	return &Client{
		config:    config,
		catalogue: image.Builtin().With(config.Images),
		identity:  sync.OnceValues(func() (*ssh.Identity, error) { return ssh.LoadIdentity(config.StateDir) }),
		tools:     sync.OnceValues(func() (*tools, error) { return findTools(config.AgentDir) }),
	}
}

// Connect opens the host that config names.
func Connect(ctx context.Context, config Config) (*Client, error) {
	c := newClient(config)
	var err error
	if c.host, err = libvirt.Open(ctx, c.config.URI, c.config.Jump); err != nil {
		return nil, err
	}
	if c.host.Holder = config.SoleHolder; config.SoleHolder != "" {
		if err := c.host.BreakOwnLocks(ctx); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.host.Close() }

// sweepLock is held while gc or prune removes things. Its holder waits for no
// other lock, but spares what their holders may be making; they wait for it.
const sweepLock = "sweep"

func projectLock(project string) string { return "project-" + project }

func volumeLock(pool, content string) string { return "volume-" + layout.Digest(pool, content)[:16] }

// lock takes a lock. The context ends if the lock is lost; unlock may be called twice.
func (c *Client) lock(ctx context.Context, name string) (held context.Context, unlock func(), err error) {
	waiting := func(holder string) { c.note("waiting for " + holder) }
	if held, unlock, err = c.host.Lock(ctx, name, waiting); err != nil || name == sweepLock {
		return held, unlock, err
	}
	if err := c.host.AwaitUnlocked(held, sweepLock, waiting); err != nil {
		unlock()
		return nil, nil, err
	}
	return held, unlock, nil
}

func (c *Client) locked(ctx context.Context, name string, work func(context.Context) error) error {
	held, unlock, err := c.lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return work(held)
}

// cleanupContext lets an undo step run briefly after Ctrl-C.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
		return nil
	}
}
