package session

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pkg/sftp"
)

func TestEnvironment(t *testing.T) {
	const awkward = "a \"b\" 'c' $d `e`\nf=g"
	encoded := EncodeEnv(map[string]string{"MiXed": awkward, "LANG": "C", "EMPTY": ""})
	got := environment([]string{"HOME=/home/dev", "LANG=de", originalCommand + "=ls"}, encoded)
	if want := []string{"EMPTY=", "HOME=/home/dev", "LANG=C", "MiXed=" + awkward}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestShellArgv(t *testing.T) {
	for command, want := range map[string][]string{"": {"-bash"}, `echo "a b"`: {"bash", "-c", `echo "a b"`}} {
		if got := shellArgv("/bin/bash", command); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", command, got, want)
		}
	}
}

func TestNeedsOwnSFTP(t *testing.T) {
	installed := filepath.Join(t.TempDir(), "sftp-server")
	if err := os.WriteFile(installed, nil, 0o755); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]bool{
		"":                            false,
		"echo internal-sftp":          false,
		installed + " -l INFO":        false,
		"internal-sftp -l INFO":       true,
		installed + ".d/sftp-server ": true,
	} {
		if got := needsOwnSFTP(command); got != want {
			t.Errorf("%q: got %v", command, got)
		}
	}
}

func TestServeSFTP(t *testing.T) {
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- serveSFTP(far) }()
	client, err := sftp.NewClientPipe(near, near)
	if err != nil {
		t.Fatal(err)
	}
	name := filepath.Join(t.TempDir(), "a file")
	file, err := client.Create(name)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.WriteString(file, "content"); err != nil {
		t.Fatal(err)
	}
	client.Close()
	if err := <-served; err != nil {
		t.Error(err)
	}
	if got, _ := os.ReadFile(name); string(got) != "content" {
		t.Errorf("the file holds %q", got)
	}
}
