package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

func (c careCommands) rescueCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rescue [NAME] [--from IMAGE] [-- COMMAND [ARGUMENT...]]",
		Short: "Get a root shell without the network, or at the disks of a guest that does not boot",
		Long: "The shell goes over the agent's channel, so it needs no network, SSH server or password.\n" +
			"With --from, the workspace is shut down, and that image boots with its disks attached as\n" +
			"/dev/disk/by-id/virtio-broken-vda and so on. The exit status is the command's, or 255.",
		Example:           "  virtspace rescue db\n  virtspace rescue db -- df -h /\n  virtspace rescue db --from debian-13 --force",
		ValidArgsFunction: c.completeFirstName,
	}
	from := command.Flags().String("from", "", "boot this `image` instead: a catalogue name, URL or path")
	_ = command.RegisterFlagCompletionFunc("from", c.completeImages)
	terminal := command.Flags().BoolP("tty", "t", false, "give the command a terminal")
	var options workspace.WaitOptions
	command.Flags().DurationVar(&options.Timeout, "timeout", 0, "how long the image may take to be ready (default 10m)")
	stopFlags(command, "stop-timeout")
	command.RunE = func(command *cobra.Command, args []string) error {
		nameEnds := min(1, len(args))
		if command.ArgsLenAtDash() == 0 {
			nameEnds = 0
		}
		options.StopTimeout, options.Force = stopping(command, "stop-timeout")
		root, status := c.rootCommand(args[nameEnds:], *terminal), 0
		outliveBrokenPipes() // a rescue system must be shut down in good order
		err := c.onWorkspace(func(ctx context.Context, client *workspace.Client, project workspace.Project, name string) (err error) {
			if *from == "" {
				status, err = client.Care.Rescue(ctx, project, name, root)
				return err
			}
			dir, _ := os.Getwd() // without one, only a relative path fails
			image, err := spec.ParseSource(*from, dir)
			if err == nil {
				status, err = client.Care.RescueFrom(ctx, project, name, *image, root, options)
			}
			return err
		})(command, args[:nameEnds])
		switch {
		case err != nil:
			return exitError{statusNotRun, err}
		case status != 0:
			return exitError{status: status}
		}
		return nil
	}
	return command
}

func (c careCommands) rootCommand(args []string, wantsTerminal bool) workspace.RootCommand {
	root := workspace.RootCommand{Args: args, Stdin: c.stdin, Stdout: c.stdout, Stderr: c.stderr}
	fd, interactive := terminalIn(c.stdin)
	if wantsTerminal || interactive && len(args) == 0 {
		root.Terminal = cmp.Or(os.Getenv("TERM"), "xterm")
		root.Size = func() (columns, rows int) {
			columns, rows, _ = term.GetSize(fd) // without a terminal here, that one has no size
			return columns, rows
		}
	}
	root.Begin = func() (end func()) {
		c.progress.pause()
		if root.Terminal != "" && interactive {
			if cooked, err := term.MakeRaw(fd); err == nil {
				return func() { _ = term.Restore(fd, cooked) }
			}
		}
		return func() {}
	}
	return root
}
