package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/virtspace/virtspace/workspace"
)

// careCommands look after a VM over its life.
type careCommands struct{ *app }

// openArchive reads "-", and anything else that cannot be read twice, into a file without a name.
func (c careCommands) openArchive(ctx context.Context, path string) (archive workspace.Archive, done func(), err error) {
	content, name := c.stdin, "the standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return archive, nil, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return workspace.Archive{Name: path, Content: file, Size: info.Size()}, func() { file.Close() }, nil
		}
		defer file.Close()
		content, name = file, path
	}
	folder := workspace.Config{}.CacheFolder()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return archive, nil, err
	}
	spool, err := os.CreateTemp(folder, "restore-")
	if err != nil {
		return archive, nil, err
	}
	defer context.AfterFunc(ctx, func() { spool.Close() })()
	err = os.Remove(spool.Name())
	size, copyErr := io.Copy(spool, content)
	if err = errors.Join(err, copyErr); err != nil {
		spool.Close()
		return archive, nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return workspace.Archive{Name: name, Content: spool, Size: size}, func() { spool.Close() }, nil
}

func (c careCommands) backupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup [NAME...] -o FILE",
		Short: "Write workspaces, with their disks, to one archive",
		Long: "A running guest keeps running; its agent freezes its file systems for an instant. The\n" +
			"archive is a .tar.zst that needs no base image. It holds the workspace's secrets.",
		Example:           "  virtspace backup db -o db.tar.zst\n  virtspace backup db --since db.tar.zst -o db-monday.tar.zst\n  virtspace backup -o - | ssh nas 'cat >lab.tar.zst'",
		ValidArgsFunction: c.completeNames,
	}
	out := command.Flags().StringP("output", "o", "", "the `file` to write, or - for the standard output")
	_ = command.MarkFlagRequired("output")
	since := command.Flags().String("since", "", "write only what has changed since the backup in this `file`")
	yes := yesFlag(command)
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		var earlier *workspace.Archive
		if *since != "" {
			archive, done, err := c.openArchive(ctx, *since)
			if err != nil {
				return err
			}
			defer done()
			earlier = &archive
		}
		return c.writeArchive(ctx, *out, *since, *yes, func(file io.Writer) error { return client.Care.Backup(ctx, project, names, file, earlier) })
	})
	return command
}

func (c careCommands) writeArchive(ctx context.Context, path, since string, yes bool, write func(io.Writer) error) error {
	if path == "-" {
		if file, ok := c.stdout.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			return errors.New("an archive is not for a terminal: name a file with -o, or redirect the output")
		}
		outliveBrokenPipes() // or the guest's copies would stay on the host
		return write(c.stdout)
	}
	if existing, err := os.Stat(path); err == nil {
		earlier, _ := os.Stat(since) // without one, it is not the same
		switch {
		case !existing.Mode().IsRegular():
			return fmt.Errorf("%s is not a plain file: name a file, or use `-o -` and redirect that", path)
		case os.SameFile(existing, earlier):
			return fmt.Errorf("the changes are of no use without %s: name another file with -o", path)
		case !yes && existing.Size() > 0:
			fmt.Fprintf(c.stderr, "%s exists, and later backups may have been made from it.\n", path)
			if err := c.confirm(ctx, "Replace it?"); err != nil {
				return err
			}
		}
	}
	return writeWhole(ctx, path, write)
}

func (c careCommands) restoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE...",
		Short: "Bring workspaces back from a backup, and any changes made since it",
		Long: "The files are verified before anything changes, and may come in any order. A workspace\n" +
			"that exists is replaced only after asking. If the manifest lacks one, its entry is printed.",
		Example: "  virtspace restore db.tar.zst db-monday.tar.zst\n  virtspace restore db.tar.zst --as db-test\n  virtspace restore --check *.tar.zst",
		Args:    between(1, -1),
	}
	var options workspace.RestoreOptions
	flags := command.Flags()
	flags.StringVar(&options.As, "as", "", "make a copy with this `name`, and an identity and address of its own")
	flags.StringSliceVar(&options.Only, "only", nil, "restore only this `workspace` of the backup")
	check := flags.Bool("check", false, "only verify the files and list what they hold; this needs no libvirt")
	asJSON, prepare := outputFlag(command), c.copyFlags(command, &options.Options, true)
	command.RunE = func(command *cobra.Command, paths []string) error {
		var archives []workspace.Archive
		for _, path := range paths {
			archive, done, err := c.openArchive(command.Context(), path)
			if err != nil {
				return err
			}
			defer done()
			archives = append(archives, archive)
		}
		if *check {
			return c.checkArchives(command.Context(), archives, *asJSON)
		}
		return c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, _ []string) error {
			if err := prepare(ctx); err != nil {
				return err
			}
			restored, err := client.Care.Restore(ctx, project, archives, options)
			if len(restored) > 0 {
				err = errors.Join(err, c.printEntries(restored, *asJSON))
			}
			return err
		})(command, paths)
	}
	return command
}

func (c careCommands) checkArchives(ctx context.Context, archives []workspace.Archive, asJSON formatFlag) error {
	contents, err := workspace.CheckBackups(ctx, archives)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "PROJECT", "AS OF", "DISKS", "LACKS"}}
	for _, m := range contents {
		rows = append(rows, []string{m.Name, m.Project, m.Created.Local().Format(time.DateTime), strings.Join(m.Disks, ", "), strings.Join(m.LeftOut, "; ")})
	}
	return printResult(c.terminal, asJSON, contents, rows)
}
