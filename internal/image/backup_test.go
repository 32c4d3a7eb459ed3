package image

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestQEMUReadsAnOverlayThatWasDetachedAndRebased(t *testing.T) {
	if _, err := exec.LookPath("qemu-io"); err != nil {
		t.Skip("qemu-io is not installed")
	}
	dir := t.TempDir()
	sh := func(script string) {
		t.Helper()
		command := exec.Command("sh", "-ec", script)
		command.Dir = dir
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
	}
	change := func(edit func(head []byte) error) {
		t.Helper()
		file := filepath.Join(dir, "top")
		content, err := os.ReadFile(file)
		if err == nil {
			err = edit(content[:HeadSize])
		}
		if err == nil {
			err = os.WriteFile(file, content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	sh(`qemu-img create -f qcow2 old 1M; qemu-img create -f qcow2 new 1M; qemu-io -c 'write -P 1 0 1M' new
		qemu-img create -f qcow2 -b old -F qcow2 top; qemu-io -c 'write -P 2 0 64k' top; rm old`)
	change(func(head []byte) error {
		if err := CheckCopy(head, 1<<20); err == nil || !strings.Contains(err.Error(), "backing file") {
			t.Errorf("an overlay: %v", err)
		}
		return Detach(head)
	})
	sh(`qemu-img check top; qemu-io -c 'read -P 2 0 64k' -c 'read -P 0 64k 64k' top`)
	change(func(head []byte) error { return CheckCopy(head, 1<<20) })
	change(func(head []byte) error { return Rebase(head, "new", "qcow2") })
	sh(`qemu-img check top; qemu-io -c 'read -P 2 0 64k' -c 'read -P 1 64k 64k' top`)
}
