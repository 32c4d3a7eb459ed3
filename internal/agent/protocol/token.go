package protocol

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// partSize leaves a part's frame well below MaxFrame.
const partSize = 16 << 10

// Part is a piece of encoded settings.
type Part struct {
	// Signature is that of the whole, and tells one delivery from another.
	Signature string `json:"signature"`
	Offset    int    `json:"offset"`
	Total     int    `json:"total"`
	Data      []byte `json:"data"`
}

func keyedHash(token string, fields ...string) string {
	mac := hmac.New(sha256.New, []byte(token))
	for _, field := range fields {
		fmt.Fprintf(mac, "%d:%s", len(field), field)
	}
	return hex.EncodeToString(mac.Sum(nil))
}

// Prove shows that whoever holds the token says this status, in the domain with that UUID.
func Prove(token, challenge, domain string, status Status) string {
	return keyedHash(token, "proof", challenge, strings.ToLower(domain),
		status.BootID, status.InstanceID, status.SettingsHash, string(status.Stage))
}

// Proves checks the answer to a challenge. A guest without SMBIOS cannot see its UUID, and names none.
func (r Response) Proves(token, challenge, domain string) bool {
	return r.Status != nil && slices.ContainsFunc([]string{domain, ""}, func(domain string) bool {
		return hmac.Equal([]byte(r.Proof), []byte(Prove(token, challenge, domain, *r.Status)))
	})
}

// Parts cuts settings up for OpDeliver. Their token signs them, and is left out.
func Parts(settings Settings) ([]Part, error) {
	token := settings.Token
	settings.Token = ""
	data, err := EncodeSettings(settings)
	signature := keyedHash(token, "settings", string(data))
	var parts []Part
	for piece := range slices.Chunk(data, partSize) {
		parts = append(parts, Part{Signature: signature, Offset: len(parts) * partSize, Total: len(data), Data: piece})
	}
	return parts, err
}

// Signs reports whether the part belongs to these bytes, sent by a holder of the token.
func (p Part) Signs(token string, whole []byte) bool {
	return hmac.Equal([]byte(p.Signature), []byte(keyedHash(token, "settings", string(whole))))
}
