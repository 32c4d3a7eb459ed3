package ssh

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestRacingClientsEndUpWithOnePrivateKey(t *testing.T) {
	dir, keys := filepath.Join(t.TempDir(), "state"), make([]string, 8)
	var clients sync.WaitGroup
	for i := range keys {
		clients.Go(func() {
			identity, err := LoadIdentity(dir)
			if err != nil {
				t.Error(err)
				return
			}
			keys[i] = KeyText(identity.PublicKey())
		})
	}
	clients.Wait()
	if len(slices.Compact(keys)) != 1 {
		t.Errorf("got the keys %q", keys)
	}
	path := filepath.Join(dir, "id_ed25519")
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	if err := os.Truncate(path, 20); err != nil {
		t.Fatal(err)
	}
	if _, err := LoadIdentity(dir); err == nil || !strings.Contains(err.Error(), "remove it") {
		t.Errorf("a damaged key gives %v", err)
	}
}
