//go:build linux

package guest

import (
	"os"
	"testing"
)

// These files are on users' disks, and must be read for good.
func TestFilesOfFormat1(t *testing.T) {
	const instance = "virtspace-208f09943f84"
	m := &machine{root: t.TempDir()}
	if err := os.CopyFS(m.path(stateDir), os.DirFS("testdata/format-1")); err != nil {
		t.Fatal(err)
	}
	first := loadRecord[firstBoot](m, firstBootFile, instance)
	for what, read := range map[string]bool{
		"the version":    m.checkRecords(instance) == nil,
		"the first boot": first.Phase == firstBootFailed && first.Message == "runcmd failed" && first.BootID != "" && len(first.Output) == 1,
		"the keys":       len(loadRecord[[]string](m, authorizedFile, instance)) == 1,
		"the disks":      loadRecord[map[string]uint64](m, disksFile, instance)["pg"] == 8<<20,
		"the settings":   loadRecord[delivered](m, deliveredFile, instance).Settings.Hostname == "db",
	} {
		if !read {
			t.Errorf("%s: not read as it was written", what)
		}
	}
}
