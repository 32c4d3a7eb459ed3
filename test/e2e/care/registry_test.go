//go:build e2e

package care

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// startRegistry returns the address of one with TLS and a password, and the folder with its cacert.pem.
func startRegistry(t *testing.T) (address, certificates string) {
	address, certificates = "127.0.0.1:5443", t.TempDir()
	harness.IssueCertificates(t, certificates, "127.0.0.1")
	harness.Sh(t, `htpasswd -Bbc "$1/passwords" ada hunter2`, certificates)
	harness.Background(t, exec.Command("docker-registry", "serve", harness.Write(t, filepath.Join(certificates, "config.yml"), fmt.Sprintf(`version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %[1]s/blobs}}
http: {addr: %[2]q, tls: {certificate: %[1]s/servercert.pem, key: %[1]s/serverkey.pem}}
auth: {htpasswd: {realm: lab, path: %[1]s/passwords}}
`, certificates, address))))
	harness.Eventually(t, "the registry listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address, certificates
}

func TestImagesGoThroughARegistry(t *testing.T) {
	t.Parallel()
	address, certificates := startRegistry(t)
	p := harness.NewProject(t, "registry", "workspaces: {builder: {@small@}}")
	p.OK("up")
	root(p, "builder", "echo baked >/note")
	p.OK("image", "commit", "builder", "baked")
	tagged := "oci://" + address + "/lab/baked:1"
	p.Run("image", "push", "baked", tagged).Fails(t, "SSL_CERT_FILE")
	p.Env = []string{"SSL_CERT_FILE=" + filepath.Join(certificates, "cacert.pem")}
	p.Run("image", "push", "baked", tagged).Fails(t, "docker login "+address)
	skopeo := func(args ...string) string {
		t.Helper()
		return strings.TrimSpace(harness.Finish(t, p.Program("skopeo", append([]string{"--insecure-policy"}, args...)...)).OK(t).Stdout)
	}
	logins := "--authfile=" + filepath.Join(p.Home, ".docker", "config.json")
	skopeo("login", logins, "-u", "ada", "-p", "hunter2", address)
	pinned := strings.TrimSpace(p.OK("image", "push", "baked", tagged).Lacks(t, "hunter2").Stdout)

	remote, copied := "docker://"+address+"/lab/baked", t.TempDir()
	harness.Equal(t, "what skopeo sees", skopeo("inspect", logins, "--format", "oci://{{.Name}}@{{.Digest}} {{.Architecture}}", remote+":1"), pinned+" amd64")
	skopeo("copy", logins, remote+":1", "oci:"+copied+"/layout:1")
	harness.Equal(t, "its files", harness.Sh(t, `cd "$1" && umoci unpack --image layout:1 bundle >&2 && cd bundle/rootfs && qemu-img check -q disk/* && stat -c '%n %u' disk/*`, copied), "disk/disk.img 107")

	// KubeVirt's images are built from a Dockerfile, with any name for the disk.
	harness.Sh(t, `cd "$1" && umoci new --image layout:theirs && umoci unpack --image layout:theirs theirs && mkdir theirs/rootfs/disk
		qemu-img convert -O raw "$2" theirs/rootfs/disk/tiny.raw && umoci repack --image layout:theirs theirs && umoci new --image layout:empty`, copied, harness.Guest(t, "tiny"))
	skopeo("copy", logins, "oci:"+copied+"/layout:theirs", remote+":theirs")
	skopeo("copy", logins, "oci:"+copied+"/layout:empty", remote+":empty")
	p.Run("image", "pull", "oci://"+address+"/lab/baked:empty").Fails(t, "no file in /disk")
	p.Run("image", "pull", "oci://"+address+"/lab/baked:2").Fails(t, "check the repository and its tag")

	p.Write(fmt.Sprintf("defaults: {cpus: 1, memory: 192MiB, disk: 256MiB}\nworkspaces: {pinned: {image: %q}, theirs: {image: %q}}", pinned, "oci://"+address+"/lab/baked:theirs"))
	p.OK("up", "--yes")
	harness.Equal(t, "what was committed", p.Shell("pinned", "cat /note"), "baked")
	p.Converged()
}
