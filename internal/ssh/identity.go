// Package ssh logs in to guests, and runs shells, copies and forwards there.
package ssh

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Identity is this client's own key, which the agent is asked to let in.
type Identity struct {
	ssh.Signer
	Path string
}

// LoadIdentity reads the key in dir, and makes it on first use.
func LoadIdentity(dir string) (*Identity, error) {
	path := filepath.Join(dir, "id_ed25519")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createKey(path); err == nil {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep an SSH key in %s: %w\nfix: set XDG_STATE_HOME to a folder that you can write", dir, err)
	}
	signer, err := ssh.ParsePrivateKey(data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): remove it, and a new key is made", path, err)
	}
	return &Identity{signer, path}, nil
}

// createKey links a finished file into place, so that racing processes end up with one key.
func createKey(path string) error {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "virtspace")
	if err != nil {
		return err
	}
	return writeThen(path, pem.EncodeToMemory(block), func(from, to string) error {
		if err := os.Link(from, to); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
}

// WriteKnownHosts replaces a file with one that pins keys for the host alias.
func WriteKnownHosts(path, alias string, keys []string) error {
	var lines []byte
	for _, key := range keys {
		lines = fmt.Appendf(lines, "%s %s\n", alias, key)
	}
	return writeThen(path, lines, os.Rename)
}

func writeThen(path string, data []byte, place func(from, to string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return place(file.Name(), path)
}

// KeyText writes a key as "TYPE BASE64".
func KeyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// usersKeys are those in the user's ssh-agent, and their default ones that have no passphrase.
func usersKeys() (signers []ssh.Signer, release func()) {
	release = func() {}
	if socket := os.Getenv("SSH_AUTH_SOCK"); socket != "" {
		if conn, err := net.Dial("unix", socket); err == nil {
			signers, _ = agent.NewClient(conn).Signers() // an agent that fails has no keys to offer
			release = func() { conn.Close() }
		}
	}
	home, _ := os.UserHomeDir()
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		if data, err := os.ReadFile(filepath.Join(home, ".ssh", name)); err == nil {
			if signer, err := ssh.ParsePrivateKey(data); err == nil {
				signers = append(signers, signer)
			}
		}
	}
	return signers, release
}
