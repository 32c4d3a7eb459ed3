package redfish

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

var (
	errNoEntry = &problem{http.StatusUnauthorized, "NoValidSession", errors.New("the user name, the password or the session is not valid; `virtspace info NAME --credentials` shows a machine's")}
	errNoHost  = &problem{http.StatusServiceUnavailable, "ServiceTemporarilyUnavailable", errors.New("libvirt does not answer")}
)

// authenticate takes a session's token, or else a user name and password.
func (c call) authenticate() (*node, error) {
	if token := c.Header.Get("X-Auth-Token"); token != "" {
		return c.admit(c.sessions.use(token))
	}
	var given login
	given.UserName, given.Password, _ = c.BasicAuth()
	return c.admit(given)
}

// admit does not tell a stranger which machines there are.
func (c call) admit(given login) (*node, error) {
	view := c.watcher.View()
	if view.Err != nil { // the last view may have the power wrong
		return nil, errNoHost
	}
	n := c.index(view)[given.UserName]
	if n == nil || n.BMC.Listen != c.door.address || !c.passwords.opens(c.Context(), n.Record, given.Password) {
		return nil, errNoEntry
	}
	return n, nil
}

// passwords remembers each pool's key for a while.
type passwords struct {
	host *libvirt.Host
	mu   sync.Mutex
	keys map[layout.Pool]poolKey
}

type poolKey struct {
	// HashKey is nil if it could not be read.
	layout.HashKey
	read time.Time
}

func newPasswords(host *libvirt.Host) *passwords {
	return &passwords{host: host, keys: map[layout.Pool]poolKey{}}
}

// opens reads the key again sooner for a password that does not fit, since the pool may have a new one.
func (p *passwords) opens(ctx context.Context, record layout.Record, password string) bool {
	for _, age := range []time.Duration{time.Minute, time.Second} {
		key := p.keyOf(ctx, record.Build.Pool, age)
		if key != nil && subtle.ConstantTimeCompare([]byte(key.BMCPassword(record)), []byte(password)) == 1 {
			return true
		}
	}
	return false
}

func (p *passwords) keyOf(ctx context.Context, pool layout.Pool, oldest time.Duration) layout.HashKey {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.keys[pool].read) > oldest {
		key, err := bmc.ReadKey(context.WithoutCancel(ctx), p.host, pool)
		if err != nil {
			key = p.keys[pool].HashKey
		}
		p.keys[pool] = poolKey{key, time.Now()}
	}
	return p.keys[pool].HashKey
}
