// Package workspace is the Go API behind virtspace's command line. libvirt is
// the only state, so any number of clients may work on one host.
//
// Connect returns a Client, whose methods are the verbs. A verb that may
// destroy data shows its Plan to a Review first. WithProgress makes a call tell
// what it is doing. Errors match ErrNotFound, ErrRefused, ErrNotReady or
// ErrDisconnected where one of those is the cause.
package workspace

import (
	"context"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/doctor"
	"github.com/virtspace/virtspace/internal/state"
)

// The defaults of Config.
const (
	DefaultURI  = connection.DefaultURI
	DefaultPool = connection.DefaultPool
)

type (
	// Config is a client's settings. Its zero value works.
	Config = connection.Config
	// CatalogueEntry says where an image is published, and how to verify it.
	CatalogueEntry = connection.CatalogueEntry
	// Project names a set of workspaces on a host, and the folder that they come from.
	Project = state.Project
)

// Client works on one libvirt host. It is safe for concurrent use.
type Client struct {
	Runners Runners
	Care    Care
	Metal   Metal
	conn    *connection.Conn
}

// Connect opens the host that config names.
func Connect(ctx context.Context, config Config) (*Client, error) {
	conn, err := connection.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Client{Runners{conn}, Care{conn}, Metal{conn}, conn}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.conn.Close() }

type (
	// Check is one finding of Doctor.
	Check = doctor.Check
	// Verdict is how a Check came out.
	Verdict = doctor.Verdict
)

// The verdicts.
const (
	VerdictOK   = doctor.VerdictOK
	VerdictWarn = doctor.VerdictWarn
	VerdictFail = doctor.VerdictFail
)

// Doctor checks whether a host can run workspaces. It changes nothing.
func Doctor(ctx context.Context, config Config) []Check { return doctor.Examine(ctx, config) }
