//go:build e2e

package fleet

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestFullPool(t *testing.T) {
	t.Parallel()
	harness.RequireLab(t)
	const dir = "/var/lib/libvirt/images/small"
	harness.Must(t, os.MkdirAll(dir, 0o711))
	harness.Exec(t, "mount", "-t", "tmpfs", "-o", "size=32m,mode=711", "tmpfs", dir).OK(t)
	p := newProject(t, "full", "pool: small\nworkspaces: {vm: {"+blank+"}}")
	p.WriteFile("blank.img", diskImage("full", 8<<20))
	ballast := filepath.Join(dir, ".ballast")
	leave := func(bytes int64) {
		t.Helper()
		harness.Exec(t, "dd", "if=/dev/zero", "of="+ballast, "bs=64k").Fails(t, "No space")
		info, err := os.Stat(ballast)
		harness.Must(t, err)
		harness.Must(t, os.Truncate(ballast, info.Size()-bytes))
	}
	refused := func() {
		t.Helper()
		p.Run("up", "--no-start").Exits(t, 1, "full", "space", "virtspace image prune")
		noHalfVolume(t, dir)
		files, _ := filepath.Glob(dir + "/vs1.full.*") // the pattern is well formed
		same(t, "the project's volumes", files)
		harness.Equal(t, "the number of workspaces", len(p.List()), 0)
	}

	leave(1 << 20)
	refused() // before the upload

	harness.Must(t, os.Remove(ballast))
	harness.Virsh(t, "pool-refresh", "small")
	leave(1 << 20)
	refused() // during the upload, since libvirt still counts the space as free

	harness.Virsh(t, "pool-refresh", "small")
	harness.Must(t, os.Remove(ballast))
	p.OK("up", "--no-start") // although libvirt still counts the space as used
	p.OK("down", "--yes")

	for _, left := range []int64{0, 32 << 10} { // for no overlay, and for no seed
		leave(left)
		refused()
	}
	harness.Must(t, os.Remove(ballast))
	p.OK("up", "--no-start")
	p.Converged()
}
