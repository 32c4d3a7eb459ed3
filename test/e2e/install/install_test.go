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

var files = []string{"bin/virtspace", "libexec/virtspace/virtspace-agent-linux-arm64", "libexec/virtspace/terraform-provider-virtspace",
	"share/man/man1/virtspace-up.1.gz", "share/bash-completion/completions/virtspace",
	"lib/systemd/system/virtspace.service", "lib/sysusers.d/virtspace.conf"}

// fromClone runs a script in a new folder that has a tagged clone, and then removes the clone.
func fromClone(t *testing.T, script string) (dir string) {
	harness.RequireLab(t)
	if _, err := os.Stat(filepath.Join(harness.Root(), ".git")); err != nil {
		t.Skip("this is no git checkout, so there is nothing to clone")
	}
	dir = t.TempDir()
	harness.Sh(t, `cd "$2" && git -c safe.directory='*' clone --quiet "file://$1" clone && git -C clone tag --force v9.8.7
		unset MAKEFLAGS MAKELEVEL
		`+script+`
		rm -rf clone`, harness.Root(), dir)
	return dir
}

func boots(t *testing.T, project, prefix string) {
	for _, file := range files {
		_, err := os.Stat(filepath.Join(prefix, file))
		harness.Must(t, err)
	}
	p := harness.NewProject(t, project, "workspaces: {dev: {@small@}}")
	installed := func(args string) harness.Result {
		return harness.Finish(t, p.Program(filepath.Join(prefix, "bin/virtspace"), strings.Fields(args)...))
	}
	installed("version").OK(t, "virtspace 9.8.7 ")
	installed("up").OK(t, "dev: ready")
	harness.Equal(t, "the host name", installed("exec dev -- hostname").OK(t).Stdout, "dev\n")
}

func TestAnInstallationWorksWithoutTheCheckout(t *testing.T) {
	harness.Long(t, "it links every program again")
	boots(t, "make", fromClone(t, `make -C clone install PREFIX="$PWD/my prefix"`)+"/my prefix")
}

func TestPackagesWorkWithoutTheCheckout(t *testing.T) {
	harness.Long(t, "it compresses three packages")
	dir := fromClone(t, `make -C clone package
		mv clone/dist .
		mkdir -p deb/var/lib/dpkg && touch deb/var/lib/dpkg/status
		dpkg --root deb --log /dev/null --force-depends --install dist/virtspace_9.8.7_*.deb
		tar --extract --file dist/virtspace-9.8.7-linux-*.tar.gz`)
	harness.Exec(t, "sh", "-c", `rpm --dbpath "$0/db" --query --list --package "$0"/dist/virtspace-9.8.7-1.*.rpm`, dir).OK(t, files...)
	boots(t, "deb", dir+"/deb/usr")
	boots(t, "tarball", dir+"/virtspace-9.8.7")
}

func TestTheCLIBuildsForMacOS(t *testing.T) {
	harness.Long(t, "it compiles everything again")
	program := filepath.Join(t.TempDir(), "virtspace")
	harness.Sh(t, `GOOS=darwin GOARCH=arm64 go -C "$1" build -o "$2" ./cmd/virtspace`, harness.Root(), program)
	harness.Exec(t, "go", "version", "-m", program).OK(t, "GOOS=darwin")
}
