package export

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/terraform"
)

// keyVolume holds the key of the export's hashes, so that a fresh clone can read it back from the host.
func (e *exporter) keyVolume() string { return layout.ExportedName(e.project, layout.HashKeyName) }

// findKey prefers the host's key, which its machines' records were made with.
func (e *exporter) findKey(ctx context.Context) (layout.HashKey, error) {
	whole := func(key []byte) bool { // an upload that was cut short leaves zeros
		return len(key) == layout.HashKeySize && slices.Max(key) > 0
	}
	paths := []string{e.Pool.PathOf(e.keyVolume())}
	for _, m := range e.Existing {
		paths = append(paths, m.Build.Pool.PathOf(e.keyVolume()))
	}
	for _, path := range slices.Compact(paths) {
		if volume, exists := e.Survey.Volumes[path]; exists {
			if key, err := e.Host.Volumes.Download(ctx, volume, 0, layout.HashKeySize); err != nil || whole(key) {
				return key, err
			}
		}
	}
	if key, err := e.folder.Read(terraform.VolumeFile(e.keyVolume())); err != nil || whole(key) {
		return key, err
	}
	return e.newKey(), nil
}

// newKey follows from the client's private key, so that one user's exports are the same byte for byte.
func (e *exporter) newKey() layout.HashKey {
	seed := []byte(rand.Text()) // for a client that cannot keep a key
	if identity, err := e.Identity(); err == nil {
		// Signatures by ed25519 are deterministic, and no login signs a text like this.
		if signature, err := identity.Sign(rand.Reader, []byte("virtspace: the hash key of export "+e.project)); err == nil {
			seed = signature.Blob
		}
	}
	key := sha256.Sum256(seed)
	return key[:]
}

// useKey gives all of the export's machines the same key, and keys in memory the records that the first release wrote.
func (e *exporter) useKey() {
	e.facts.HashKeys = map[string]layout.HashKey{e.Pool.Path: e.key}
	for _, record := range e.prior {
		e.facts.HashKeys[record.Build.Pool.Path] = e.key
		// That release also had one module call for each entry.
		if record.Backend != "" && record.Protected(e.key).Element() != record.Element() {
			e.moves.Add(record.StateKey(), record.Group)
		}
	}
	for _, m := range e.Existing {
		m.Protect(e.key)
	}
}

// settingsFile fills whole sectors. The state has its digest, which the keyed end keeps from confirming a guess at a secret.
func (e *exporter) settingsFile(m *layout.Machine) []byte {
	const sector = 4096
	content := slices.Concat(m.SettingsContent, []byte(e.key.Protect(layout.Digest("settings", m.Record.ID))))
	return append(content, make([]byte, sector-len(content)%sector)...)
}
