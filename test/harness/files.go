package harness

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Sh runs a script that must succeed, with args as $1 and so on.
func Sh(t testing.TB, script string, args ...string) string {
	t.Helper()
	return strings.TrimSpace(Exec(t, "sh", append([]string{"-ec", script, "sh"}, args...)...).OK(t).Stdout)
}

// Read returns a file's content.
func Read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Must(t, err)
	return string(data)
}

// Write makes a file and its folders, and returns its path.
func Write(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// Background runs a command until the test ends, and returns its output as it comes.
func Background(t testing.TB, command *exec.Cmd) *bufio.Reader {
	t.Helper()
	stdout, err := command.StdoutPipe()
	Must(t, err)
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	Must(t, err)
	command.Stderr = stderr
	Must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
		stderr.Close()
		if said := Read(t, stderr.Name()); t.Failed() && said != "" {
			t.Logf("%s said:\n%s", command, said)
		}
	})
	return bufio.NewReader(stdout)
}

// IssueCertificates makes a CA, and the files that libvirt wants for a server at an address and for a client.
func IssueCertificates(t testing.TB, dir, address string) {
	t.Helper()
	Sh(t, `cd "$1"
		for who in ca server client; do certtool --generate-privkey --bits 2048 --outfile ${who}key.pem; done
		printf 'cn = lab\nca\ncert_signing_key\n' >ca.info
		printf 'cn = host\nip_address = %s\ntls_www_server\nsigning_key\nencryption_key\n' "$2" >server.info
		printf 'cn = laptop\ntls_www_client\nsigning_key\nencryption_key\n' >client.info
		certtool --generate-self-signed --load-privkey cakey.pem --template ca.info --outfile cacert.pem
		for who in server client; do
			certtool --generate-certificate --load-privkey ${who}key.pem --load-ca-certificate cacert.pem --load-ca-privkey cakey.pem \
				--template $who.info --outfile ${who}cert.pem
		done`, dir, address)
}
