//go:build e2e

package provider

import (
	"os"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// testdata/state-0 has the provider's resources as their first schema stored them. It stays as it is for good.
func TestStateOfSchema0NeedsNoChange(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	harness.Must(t, os.CopyFS(f.dir, os.DirFS("testdata/state-0")))
	f.under(t, "terraform").run("plan", "-refresh=false", "-detailed-exitcode", "-state=state.json").OK(t, "No changes")
}
