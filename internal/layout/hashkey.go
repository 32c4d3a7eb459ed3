package layout

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// HashKeySize is the length of a HashKey.
const HashKeySize = 32

// HashKeyName is the volume that holds a pool's HashKey.
var HashKeyName = SharedName{SharedKey, "hashes", FormatRaw}

// HashKey keeps the hashes in metadata and in volumes' names from confirming a guess at a secret.
// libvirt's read-only socket shows those, but no volume's content.
type HashKey []byte

func (k HashKey) sum(text string) string {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func (k HashKey) prefix() string { return k.sum("fingerprint")[:6] + ":" }

// Protect turns a plain hash into a keyed one. One that has a key already stays as it is.
func (k HashKey) Protect(hash string) string {
	if hash == "" || strings.Contains(hash, ":") {
		return hash
	}
	return k.prefix() + k.sum(hash)
}

// made is false of a hash whose key was lost, and which can therefore be compared with nothing.
func (k HashKey) made(hash string) bool { return strings.HasPrefix(hash, k.prefix()) }

func (k HashKey) protectAll(hashes []Hash) []Hash {
	hashes = slices.Clone(hashes)
	for i, hash := range hashes {
		if hash.Field != fieldNICs { // the record shows those anyway
			hashes[i].Value = k.Protect(hash.Value)
		}
	}
	return hashes
}

// Protected returns the record with every hash that may stand for a secret keyed.
func (r Record) Protected(key HashKey) Record {
	r.Build, r.Settings, r.DomainXML = r.Build.protected(key), key.protectAll(r.Settings), key.Protect(r.DomainXML)
	return r
}

func (b Built) protected(key HashKey) Built {
	b.FirstBoot, b.Image.SourceKey = key.protectAll(b.FirstBoot), key.Protect(b.Image.SourceKey)
	return b
}

// comparableWith takes the manifest's word for what was hashed under a lost key. The other choice would be to call for a rebuild.
func (b Built) comparableWith(wanted Built, key HashKey) Built {
	b = b.protected(key)
	for i, hash := range b.FirstBoot {
		at := slices.IndexFunc(wanted.FirstBoot, func(h Hash) bool { return h.Field == hash.Field })
		if at >= 0 && (hash.Field != fieldNICs && !key.made(hash.Value) || hash.Value == unknownHash && wanted.FirstBoot[at].Value != "") {
			b.FirstBoot[i] = wanted.FirstBoot[at]
		}
	}
	if !key.made(b.Image.SourceKey) && b.Image.Source == wanted.Image.Source {
		b.Image.SourceKey = wanted.Image.SourceKey
	}
	return b
}
