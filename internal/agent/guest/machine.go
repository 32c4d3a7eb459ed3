//go:build linux

package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	runDir   = "/run/virtspace"     // this boot
	stateDir = "/var/lib/virtspace" // across boots

	recordVersion = 1
)

// machine is the guest's files and programs, below root.
type machine struct {
	root      string
	kernel    kernel
	agentPath string
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) exists(name string) bool {
	_, err := os.Stat(m.path(name))
	return err == nil
}

// text returns a small file without surrounding space, or "" if it is unreadable.
func (m *machine) text(name string) string {
	data, _ := os.ReadFile(m.path(name))
	return string(bytes.TrimSpace(data))
}

func (m *machine) number(name string) uint64 {
	value, _ := strconv.ParseUint(m.text(name), 10, 64)
	return value
}

// glob returns names as the guest sees them.
func (m *machine) glob(pattern string) []string {
	matches, _ := filepath.Glob(m.path(pattern))
	for i, match := range matches {
		matches[i] = filepath.Join("/", strings.TrimPrefix(match, m.root))
	}
	return matches
}

// readFrom returns up to limit bytes of a file, from offset on.
func (m *machine) readFrom(name string, offset, limit int64) []byte {
	file, err := os.Open(m.path(name))
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.NewSectionReader(file, offset, limit))
	return data
}

func (m *machine) size(name string) int64 {
	info, err := os.Stat(m.path(name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// owner is whom a file belongs to.
type owner struct{ uid, gid int }

func agentOwner() owner { return owner{os.Getuid(), os.Getgid()} }

func ownerOf(info os.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// writeFile replaces a file atomically and durably. It reports whether the file differed.
func (m *machine) writeFile(name string, data []byte, mode os.FileMode, to owner) (bool, error) {
	target := m.path(name)
	if resolved, err := filepath.EvalSymlinks(target); err == nil {
		target = resolved
	}
	if fileIs(target, data, mode, to) {
		return false, nil
	}
	file, err := os.CreateTemp(filepath.Dir(target), ".virtspace-")
	if err != nil {
		return false, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Chown(to.uid, to.gid), file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return false, fmt.Errorf("cannot write %s: %w", name, err)
	}
	if err := os.Rename(file.Name(), target); err != nil {
		return false, err
	}
	dir, err := os.Open(filepath.Dir(target))
	if err != nil {
		return true, err
	}
	return true, errors.Join(dir.Sync(), dir.Close())
}

func fileIs(path string, data []byte, mode os.FileMode, to owner) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(data)) || ownerOf(info) != to.uid {
		return false
	}
	current, err := os.ReadFile(path)
	return err == nil && bytes.Equal(current, data)
}

// record is a file of the agent's own. It counts for one instance only, so
// that a copied disk starts afresh.
type record[T any] struct {
	Version    int    `json:"version"`
	InstanceID string `json:"instance_id"`
	Value      T      `json:"value"`
}

// loadRecord returns the zero value if the instance has no readable record.
func loadRecord[T any](m *machine, name, instanceID string) T {
	var stored record[T]
	if json.Unmarshal([]byte(m.text(name)), &stored) != nil || stored.Version != recordVersion || stored.InstanceID != instanceID {
		stored = record[T]{}
	}
	return stored.Value
}

// checkRecords refuses what a newer agent left for this instance, which would otherwise count as absent.
func (m *machine) checkRecords(instanceID string) error {
	for _, name := range m.glob(stateDir + "/*.json") {
		var stored record[json.RawMessage]
		if json.Unmarshal([]byte(m.text(name)), &stored) == nil && stored.InstanceID == instanceID && stored.Version > recordVersion {
			return fmt.Errorf("%s has format %d, and this agent reads up to %d: rebuild the workspace with `virtspace up --replace`",
				name, stored.Version, recordVersion)
		}
	}
	return nil
}

func saveRecord[T any](m *machine, name, instanceID string, value T) error {
	data, err := json.Marshal(record[T]{recordVersion, instanceID, value})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(m.path(filepath.Dir(name)), 0o755); err != nil {
		return err
	}
	_, err = m.writeFile(name, data, 0o600, agentOwner())
	return err
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
