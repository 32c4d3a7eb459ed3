// Package connection holds what every verb works with: the host, the settings, the client key and the agents.
package connection

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/virtspace/virtspace/internal/image"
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

// StateFolder is StateDir, or its default.
func (c Config) StateFolder() string { return c.withDefaults().StateDir }

// CacheFolder is CacheDir, or its default.
func (c Config) CacheFolder() string { return c.withDefaults().CacheDir }

// Conn is one libvirt host, with what this installation brings to it. It is safe for concurrent use.
type Conn struct {
	Config    Config
	Host      *libvirt.Host
	Catalogue image.Catalogue
	Identity  func() (*ssh.Identity, error)
	Tools     func() (*Tools, error)
}

// Offline returns a Conn without a Host, for what works when no daemon can be reached.
func Offline(config Config) *Conn {
	config = config.withDefaults()
	return &Conn{
		Config:    config,
		Catalogue: image.Builtin().With(config.Images),
		Identity:  sync.OnceValues(func() (*ssh.Identity, error) { return ssh.LoadIdentity(config.StateDir) }),
		Tools:     sync.OnceValues(func() (*Tools, error) { return findTools(config.AgentDir) }),
	}
}

// Open opens the host that config names.
func Open(ctx context.Context, config Config) (*Conn, error) {
	c := Offline(config)
	var err error
	if c.Host, err = libvirt.Open(ctx, c.Config.URI, c.Config.Jump); err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the client's connections.
func (c *Conn) Close() { c.Host.Close() }
