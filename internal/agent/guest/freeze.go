//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// frozenFile lets a restarted agent thaw what a killed one has frozen.
const frozenFile = runDir + "/frozen.json"

// freezer holds the file systems still for the instant in which the host begins to copy their disks.
type freezer struct {
	storage *storage
	limit   time.Duration

	mu      sync.Mutex
	session string
	frozen  []string
	timer   *time.Timer
	// ended has the sessions that are over, and whether each lasted until the host ended it.
	ended map[string]bool
}

func newFreezer(s *storage, limit time.Duration) *freezer {
	f := &freezer{storage: s, limit: limit, ended: map[string]bool{}, frozen: loadRecord[[]string](s.system, frozenFile, "")}
	f.release()
	return f
}

func (f *freezer) freeze(session string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, over := f.ended[session]; over || session == f.session { // the request came twice
		return nil
	}
	f.end(false)
	var targets []string
	for _, mount := range slices.Backward(f.storage.diskMounts()) { // one may lie in a file on an earlier one
		targets = append(targets, mount.target)
	}
	if err := saveRecord(f.storage.system, frozenFile, "", targets); err != nil {
		return err
	}
	unix.Sync() // the guest still runs meanwhile
	f.session = session
	for _, target := range targets {
		switch err := f.storage.kernel.hold(f.storage.path(target)); {
		case err == nil:
			f.frozen = append(f.frozen, target)
		case !errors.Is(err, unix.EOPNOTSUPP) && !errors.Is(err, unix.EBUSY):
			f.end(false)
			return fmt.Errorf("cannot freeze %s: %w", target, err)
		}
	}
	f.timer = time.AfterFunc(f.limit, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.session == session {
			f.end(false)
		}
	})
	return nil
}

func (f *freezer) thaw(session string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.session == session {
		f.end(true)
	}
	if lasted := f.ended[session]; !lasted {
		f.ended[session] = false // its freeze may be yet to come
		return fmt.Errorf("the file systems were thawed early, as they are after %s", f.limit)
	}
	return nil
}

func (f *freezer) release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.end(false)
}

// end needs mu.
func (f *freezer) end(byHost bool) {
	const mostRemembered = 1000
	for _, target := range slices.Backward(f.frozen) {
		_ = f.storage.kernel.thaw(f.storage.path(target)) // it fails only for one that is not frozen
	}
	if f.timer != nil {
		f.timer.Stop()
	}
	if len(f.ended) > mostRemembered {
		clear(f.ended)
	}
	if f.session != "" {
		f.ended[f.session] = byHost
	}
	f.session, f.frozen = "", nil
	_ = os.Remove(f.storage.path(frozenFile))
}
