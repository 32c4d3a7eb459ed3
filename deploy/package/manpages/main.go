// Command manpages writes the CLI's man pages and shell completions under a share folder:
//
//	manpages VERSION FOLDER
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/virtspace/virtspace/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manpages VERSION FOLDER")
		os.Exit(2)
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "manpages:", err)
		os.Exit(1)
	}
}

func write(version, share string) error {
	var errs []error
	in := func(dir, name string) string {
		errs = append(errs, os.MkdirAll(filepath.Join(share, dir), 0o755))
		return filepath.Join(share, dir, name)
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	man, bash, zsh, fish := in("man/man1", ""), in("bash-completion/completions", "virtspace"), in("zsh/site-functions", "_virtspace"), in("fish/vendor_completions.d", "virtspace.fish")
	return errors.Join(append(errs,
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "virtspace " + version, Manual: "virtspace"}, man),
		root.GenBashCompletionFileV2(bash, true), root.GenZshCompletionFile(zsh), root.GenFishCompletionFile(fish, true))...)
}
