//go:build e2e

// Package install tests what a user gets from `make install` and `make package`.
package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestWhatIsInstalledWorksWithoutTheCheckout(t *testing.T) {
	harness.RequireLab(t)
	if _, err := os.Stat(filepath.Join(harness.Root(), ".git")); err != nil {
		t.Skip("this is no git checkout, so there is nothing to clone")
	}
	dir := t.TempDir()
	harness.Sh(t, `cd "$2" && git -c safe.directory='*' clone --quiet "file://$1" clone && git -C clone tag --force v9.8.7
		unset MAKEFLAGS MAKELEVEL VERSION; make -C clone install package PREFIX="$2/my prefix" && mv clone/dist . && rm -rf clone
		mkdir -p deb/var/lib/dpkg && touch deb/var/lib/dpkg/status
		dpkg --root deb --log /dev/null --force-depends --install dist/virtspace_9.8.7_*.deb
		tar --extract --file dist/virtspace-9.8.7-linux-*.tar.gz`, harness.Root(), dir)
	files := []string{"bin/virtspace", "libexec/virtspace/virtspace-agent-linux-arm64", "share/man/man1/virtspace-up.1.gz", "share/bash-completion/completions/virtspace"}
	harness.Exec(t, "sh", "-c", `rpm --dbpath "$0/db" --query --list --package "$0"/dist/virtspace-9.8.7-1.*.rpm`, dir).OK(t, files...)

	for name, prefix := range map[string]string{"make": "my prefix", "deb": "deb/usr", "tarball": "virtspace-9.8.7"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, file := range files {
				_, err := os.Stat(filepath.Join(dir, prefix, file))
				harness.Must(t, err)
			}
			p := harness.NewProject(t, name, "workspaces: {dev: {@small@}}")
			installed := func(args string) harness.Result {
				return harness.Finish(t, p.Program(filepath.Join(dir, prefix, "bin/virtspace"), strings.Fields(args)...))
			}
			installed("version").OK(t, "virtspace 9.8.7 ")
			installed("up").OK(t, "dev: ready")
			harness.Equal(t, "the host name", installed("exec dev -- hostname").OK(t).Stdout, "dev\n")
		})
	}
}

func TestTheCLIBuildsForMacOS(t *testing.T) {
	harness.Long(t, "it compiles everything again")
	program := filepath.Join(t.TempDir(), "virtspace")
	harness.Sh(t, `GOOS=darwin GOARCH=arm64 go -C "$1" build -o "$2" ./cmd/virtspace`, harness.Root(), program)
	harness.Exec(t, "go", "version", "-m", program).OK(t, "GOOS=darwin")
}
