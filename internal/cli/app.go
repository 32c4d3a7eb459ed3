// Package cli is virtspace's command line: flags, settings, prompts and output.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/internal/sharedlogin"
	"github.com/virtspace/virtspace/internal/version"
	"github.com/virtspace/virtspace/workspace"
)

// app is one run of the program.
type app struct {
	*terminal
	root     *cobra.Command
	projects projectFinder
	// overrides are flags that stand for a key in every workspace.
	overrides machineFlags
	// program is this one's path, for the work that it leaves to another process. It may be empty.
	program string
}

// exitError ends the program with a status. Without err, all has been said.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", e.status) }

// Main runs a command line, and returns its exit status.
func Main(args []string) int {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	cancelOnSignal(cancel)
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	a.program, _ = os.Executable() // without it, all is done in this process
	return a.run(ctx, args)
}

// Commands returns the tree of commands, to describe it.
func Commands() *cobra.Command { return newApp(nil, io.Discard, io.Discard).root }

func (a *app) run(ctx context.Context, args []string) int {
	a.root.SetArgs(args)
	err := a.root.ExecuteContext(workspace.WithProgress(ctx, a.progress.report))
	a.progress.pause()
	if stop, ok := errors.AsType[interrupted](context.Cause(ctx)); ok && err != nil {
		fmt.Fprintln(a.stderr, "interrupted")
		return 128 + int(stop.signal)
	}
	status := 0
	if exit, ok := errors.AsType[exitError](err); ok {
		status, err = exit.status, exit.err
	} else if err != nil {
		status = 1
	}
	if errors.Is(err, sharedlogin.ErrReported) {
		return status
	}
	// The failure of a lone workspace has been shown in full, and needs no summary.
	if fleet, ok := errors.AsType[*workspace.FleetError](err); err != nil && (!ok || len(fleet.Outcomes) > 1) {
		fmt.Fprintf(a.stderr, "%s %v\n", paletteFor(a.stderr).paint(red, "error:"), err)
	}
	return status
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	a := &app{terminal: &terminal{stdin, stdout, stderr, newProgress(stderr)}}
	a.root = &cobra.Command{
		Use:   "virtspace",
		Short: "Turn one YAML file into ready libvirt VMs",
		Long: "virtspace makes the disks, network and VMs that virtspace.yaml describes, and\n" +
			"waits until the agent in each guest says that it works.",
		Example:       "  virtspace init\n  virtspace up\n  virtspace ssh dev\n  virtspace down",
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	a.root.SetIn(stdin)
	a.root.SetOut(stdout)
	a.root.SetErr(stderr)
	a.root.SetFlagErrorFunc(func(command *cobra.Command, err error) error { return usageError(command, err.Error()) })
	flags := a.root.PersistentFlags()
	flags.StringP("connect", "c", "", "the libvirt `URI` (default qemu:///system)")
	flags.StringVarP(&a.projects.file, "file", "f", "", "the manifest's `path` (default ./virtspace.yaml)")
	flags.StringVar(&a.projects.project, "project", "", "the project's `name`, instead of the manifest's; it also allows destroying what another folder has made")
	flags.String("pool", "", "the storage pool's `name`, unless the manifest has one (default virtspace)")

	manifest, change, look, enter := manifestCommands{a}, changeCommands{a}, lookCommands{a}, enterCommands{a}
	jobs, care, storage, installation := jobCommands{a}, careCommands{a}, storageCommands{a}, installationCommands{a}
	serving := serveCommands{a}
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"The manifest", []*cobra.Command{manifest.initCommand(), manifest.validateCommand(), manifest.renderCommand(), manifest.schemaCommand(), manifest.exportCommand()}},
		{"Making and changing", []*cobra.Command{change.upCommand(), change.planCommand(), change.downCommand(), change.startCommand(), change.stopCommand(), change.restartCommand(), change.gcCommand()}},
		{"Looking", []*cobra.Command{look.lsCommand(), look.infoCommand(), look.topCommand(), look.waitCommand(), look.pingCommand(), look.logsCommand(), look.consoleCommand()}},
		{"Entering", []*cobra.Command{enter.sshCommand(), enter.execCommand(), enter.cpCommand(), enter.forwardCommand(), enter.sshConfigCommand(), enter.inventoryCommand()}},
		{"Looking after a VM", []*cobra.Command{care.backupCommand(), care.restoreCommand(), care.cloneCommand(), care.moveCommand(), care.adoptCommand(), care.rescueCommand()}},
		{"Serving", []*cobra.Command{serving.serveCommand(), serving.uiCommand()}},
		{"Throwaway VMs", []*cobra.Command{jobs.runCommand(), jobs.standbyCommand(), jobs.gitlabCommand()}},
		{"Storage", []*cobra.Command{storage.snapshotCommand(), storage.imageCommand(), storage.diskCommand(), storage.isoCommand()}},
		{"The installation", []*cobra.Command{installation.doctorCommand(), installation.configCommand(), installation.versionCommand()}},
	} {
		a.root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			a.root.AddCommand(command)
		}
	}
	a.root.AddCommand(enter.holdLoginCommand(), jobs.garmCommand())
	a.completeImageFlags(a.root)
	return a
}

func usageError(command *cobra.Command, problem string) error {
	return fmt.Errorf("%s\nusage: %s\nsee `%s --help`", problem, command.UseLine(), command.CommandPath())
}

// between accepts that many arguments; most may be -1 for any number.
func between(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(command, "an argument is missing")
		case most >= 0 && len(args) > most:
			return usageError(command, fmt.Sprintf("the argument %q is one too many", args[most]))
		}
		return nil
	}
}

// parent makes a command that only holds others. Unlike cobra's own, it fails on an unknown one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, RunE: func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(command, fmt.Sprintf("%s has no command %q", use, args[0]))
		}
		return command.Help()
	}}
	command.AddCommand(children...)
	return command
}

// action is a command's work, once it has a host and knows its project.
type action func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error

// onProject runs a command that needs no more of the manifest than its name.
func (a *app) onProject(do action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		project, err := a.projects.find()
		if err != nil {
			return err
		}
		return a.connected(command.Context(), func(client *workspace.Client) error { return do(command.Context(), client, project, args) })
	}
}

func (a *app) connected(ctx context.Context, do func(*workspace.Client) error) error {
	config, err := a.config()
	if err != nil {
		return err
	}
	client, err := workspace.Connect(ctx, config)
	if err != nil {
		return err
	}
	defer client.Close()
	return do(client)
}

// onHost runs a command that concerns no project.
func (a *app) onHost(do func(context.Context, *workspace.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		return a.connected(command.Context(), func(client *workspace.Client) error { return do(command.Context(), client, args) })
	}
}
