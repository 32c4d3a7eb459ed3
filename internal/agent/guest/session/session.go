// Package session is the forced command of the agent's SSH keys. It does what
// the SSH server would have done, with agent.env added to the environment.
package session

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/pkg/sftp"
)

// EnvFile holds agent.env, as EncodeEnv writes it.
const EnvFile = "/run/virtspace/agent.env"

const originalCommand = "SSH_ORIGINAL_COMMAND"

// EncodeEnv ends each NAME=VALUE with a NUL, so that values need no quoting.
func EncodeEnv(env map[string]string) []byte {
	var data []byte
	for _, name := range slices.Sorted(maps.Keys(env)) {
		data = fmt.Appendf(data, "%s=%s\x00", name, env[name])
	}
	return data
}

// Run replaces this process with the user's shell, or serves SFTP.
func Run() error {
	command := os.Getenv(originalCommand)
	if needsOwnSFTP(command) {
		return serveSFTP(stdio{os.Stdin, os.Stdout})
	}
	shell := cmp.Or(os.Getenv("SHELL"), "/bin/sh")
	argv := shellArgv(shell, command)
	// Nothing about the env may lock people out: not a missing file, nor one too large to exec with.
	encoded, _ := os.ReadFile(EnvFile)
	err := syscall.Exec(shell, argv, environment(os.Environ(), encoded))
	if errors.Is(err, syscall.E2BIG) {
		fmt.Fprintln(os.Stderr, "virtspace-agent: agent.env is too large for the kernel, and is left out")
		err = syscall.Exec(shell, argv, environment(os.Environ(), nil))
	}
	return fmt.Errorf("cannot start %s: %w", shell, err)
}

// shellArgv takes an empty command for none, which is how dropbear says it.
func shellArgv(shell, command string) []string {
	if command == "" {
		return []string{"-" + path.Base(shell)}
	}
	return []string{path.Base(shell), "-c", command}
}

func environment(inherited []string, encoded []byte) []string {
	values := map[string]string{}
	for _, entry := range slices.Concat(inherited, strings.Split(string(encoded), "\x00")) {
		if name, _, ok := strings.Cut(entry, "="); ok && name != "" {
			values[name] = entry
		}
	}
	delete(values, originalCommand)
	return slices.Sorted(maps.Values(values))
}

// needsOwnSFTP is true for an SFTP subsystem that no shell could start.
func needsOwnSFTP(command string) bool {
	words := strings.Fields(command)
	if len(words) == 0 {
		return false
	}
	if path.IsAbs(words[0]) && path.Base(words[0]) == "sftp-server" {
		_, err := os.Stat(words[0])
		return err != nil
	}
	return words[0] == "internal-sftp"
}

type stdio struct {
	io.Reader
	io.WriteCloser
}

func serveSFTP(stream io.ReadWriteCloser) error {
	server, err := sftp.NewServer(stream)
	if err != nil {
		return err
	}
	if err := server.Serve(); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("sftp: %w", err)
	}
	return nil
}
