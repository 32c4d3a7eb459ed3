package libvirt

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	rpc "github.com/digitalocean/go-libvirt"
)

// The kinds of failure that callers act on. Match them with errors.Is.
var (
	// ErrNotFound means that the object named in a call does not exist.
	ErrNotFound = errors.New("no such object")
	// ErrDisconnected means that the daemon cannot be reached, or went away.
	ErrDisconnected = errors.New("no connection to libvirtd")
	// ErrSubnetInUse means that a network did not start because the host has a
	// route to its subnet already.
	ErrSubnetInUse = errors.New("subnet in use")
)

// kindError adds a kind to an error without changing its text.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

func classify(err error) error {
	var netErr *net.OpError
	switch {
	case err == nil:
		return nil
	case hasCode(err, rpc.ErrNoDomain, rpc.ErrNoNetwork, rpc.ErrNoStoragePool, rpc.ErrNoStorageVol, rpc.ErrNoDomainSnapshot, rpc.ErrNoInterface):
		return kindError{err, ErrNotFound}
	// libvirt has no code for these two: they are internal and system errors.
	case mentions(err, "already in use by interface"):
		return kindError{err, ErrSubnetInUse}
	case mentions(err, "No space left on device"):
		return fmt.Errorf("the host's disk is full; free some space (see `virtspace image prune` and `virtspace gc`) and run the command again: %w", err)
	case errors.Is(err, rpc.ErrInterrupted), errors.Is(err, syscall.EINVAL), errors.Is(err, syscall.EPIPE),
		errors.Is(err, io.ErrClosedPipe), errors.Is(err, os.ErrClosed), errors.As(err, &netErr):
		return kindError{errors.New("the connection to libvirtd was lost; run the command again to finish"), ErrDisconnected}
	}
	return err
}

func hasCode(err error, codes ...rpc.ErrorNumber) bool {
	var refusal rpc.Error
	if !errors.As(err, &refusal) {
		return false
	}
	for _, code := range codes {
		if refusal.Code == uint32(code) {
			return true
		}
	}
	return false
}

func mentions(err error, text string) bool {
	var refusal rpc.Error
	return errors.As(err, &refusal) && strings.Contains(refusal.Message, text)
}

// IgnoreNotFound is for removals: what is gone already needs no more work.
func IgnoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
