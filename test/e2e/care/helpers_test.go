//go:build e2e

package care

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

// root runs a script through the agent, which also works on a host whose guests this lab cannot reach.
func root(p *harness.Project, name, script string, flags ...string) string {
	return strings.TrimSpace(p.OK(append(flags, "rescue", name, "--", "sh", "-ec", script)...).Stdout)
}

// bySerial is the shell's word for a disk. The tiny guest has no udev.
func bySerial(serial string) string {
	return `/dev/$(grep -lx ` + serial + ` /sys/block/vd*/serial | cut -d/ -f4)`
}

func info(t *testing.T, p *harness.Project, name string, flags ...string) (read workspace.Info) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(p.OK(append(flags, "info", name, "-o", "json")...).Stdout), &read))
	return read
}

func appendTo(t *testing.T, p *harness.Project, entry string) {
	t.Helper()
	path := filepath.Join(p.Dir, "virtspace.yaml")
	harness.Write(t, path, harness.Read(t, path)+entry)
}

func edit(t *testing.T, p *harness.Project, old, replacement string) {
	t.Helper()
	path := filepath.Join(p.Dir, "virtspace.yaml")
	text := harness.Read(t, path)
	if !strings.Contains(text, old) {
		t.Fatalf("the manifest lacks %q:\n%s", old, text)
	}
	harness.Write(t, path, strings.Replace(text, old, replacement, 1))
}

func sizeOf(t *testing.T, p *harness.Project, file string) int64 {
	t.Helper()
	stat, err := os.Stat(filepath.Join(p.Dir, file))
	harness.Must(t, err)
	return stat.Size()
}

func noScratch(t *testing.T, p *harness.Project) {
	t.Helper()
	for _, object := range p.Objects() {
		if strings.Contains(object, ".scratch-") {
			t.Errorf("%s is left on the host", object)
		}
	}
}

// identityOf is what no two machines may share.
const identityOf = `hostname; cat /sys/class/net/eth0/address /sys/class/dmi/id/product_uuid; dropbearkey -y -f /etc/dropbear/dropbear_ed25519_host_key | grep ^ssh- | cut -d' ' -f2`
