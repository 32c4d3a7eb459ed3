package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"
	cryptossh "golang.org/x/crypto/ssh"

	"github.com/virtspace/virtspace/internal/openssh"
	"github.com/virtspace/virtspace/internal/ssh"
	"github.com/virtspace/virtspace/workspace"
)

// workDir is where --copy puts its folder, below the login's home.
const workDir = "work"

// throwaway is the work of `run` in the guest.
type throwaway struct {
	copyDir, artifactDir string
	artifacts, command   []string
	terminal             bool
}

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [--image IMAGE | WORKSPACE] -- COMMAND [ARGUMENT...]",
		Short: "Run a program in a throwaway VM",
		Long: "Make a VM in a project of its own, once the host has memory for it, run the program\n" +
			"there, and remove the VM however that ends. The exit status is the program's, or 255\n" +
			"if it could not be run. If this process is killed, the VM goes when its lease ends.",
		Example: "  virtspace run --image debian-13 --warm -- uname -a\n" +
			"  virtspace run builder --copy . --artifact dist --env CI_TOKEN -- make release",
		ValidArgsFunction: a.completeFirstName,
	}
	var machine machineFlags
	var job throwaway
	machine.addShape(command)
	flags := command.Flags()
	flags.StringArrayVarP(&machine.env, "env", "e", nil, "a `variable`, as NAME=VALUE, or NAME to pass a secret on from this shell")
	flags.BoolVar(&machine.warm, "warm", false, "restore the VM from a template, which the first use makes")
	flags.BoolVar(&machine.nested, "nested", false, "require that the guest can use KVM")
	flags.DurationVar(&machine.ttl, "ttl", 0, "how long the VM outlives this process, if that is killed (default 10m)")
	flags.StringVar(&job.copyDir, "copy", "", "a `folder` to copy to ~/"+workDir+", where the program then runs")
	flags.StringArrayVar(&job.artifacts, "artifact", nil, "a file or folder to copy back afterwards, by its `path` from where the program runs")
	flags.StringVar(&job.artifactDir, "artifact-dir", ".", "the `folder` that takes the artifacts")
	flags.BoolVarP(&job.terminal, "tty", "t", false, "give the program a terminal")
	command.RunE = func(command *cobra.Command, args []string) error {
		dash := command.ArgsLenAtDash()
		if dash < 0 || dash > 1 || dash == len(args) {
			return exitError{statusNotRun, usageError(command, "write the program and its arguments after --")}
		}
		job.command = args[dash:]
		outliveBrokenPipes() // or `run … | head` would leave the VM behind
		status, err := a.runThrowaway(command.Context(), &machine, args[:dash], job)
		if stop, ok := errors.AsType[interrupted](err); ok {
			return exitError{status: 128 + int(stop.signal)}
		}
		if err != nil {
			return exitError{cmp.Or(status, statusNotRun), err}
		}
		if status != 0 {
			return exitError{status: status}
		}
		return nil
	}
	return command
}

func (a *app) runThrowaway(ctx context.Context, flags *machineFlags, names []string, work throwaway) (status int, err error) {
	plan, err := a.blueprintOf(flags, names)
	if err != nil {
		return 0, err
	}
	if info, err := os.Stat(work.copyDir); work.copyDir != "" && (err != nil || !info.IsDir()) {
		return 0, fmt.Errorf("--copy: %s is not a folder", work.copyDir)
	}
	options, err := a.jobOptions(plan, flags.timeout)
	if err != nil {
		return 0, err
	}
	err = a.connected(ctx, func(client *workspace.Client) error {
		job, err := client.StartJob(ctx, plan.manifest, plan.machine, options)
		if err != nil {
			return err
		}
		defer func() {
			// The program's status stands: the lease sees to the machine.
			if err := job.Remove(ctx); err != nil {
				a.progress.report(workspace.Event{Kind: workspace.EventWarning, Text: "the VM stays until its lease ends: " + err.Error()})
			}
		}()
		connection, err := client.Login(ctx, job.Project, job.Workspace, false)
		if err != nil {
			return err
		}
		defer connection.Close()
		status, err = a.work(ctx, connection, job.Workspace, work)
		return err
	})
	return status, err
}

func (a *app) work(ctx context.Context, connection *cryptossh.Client, name string, work throwaway) (status int, err error) {
	line, dir := openssh.QuoteAll(work.command), "."
	if work.copyDir != "" {
		if err := a.copy(ctx, connection, name, ssh.Copy{Sources: []string{work.copyDir + "/."}, Target: workDir, Upload: true}); err != nil {
			return 0, err
		}
		line, dir = "cd "+workDir+" && "+line, workDir
	}
	a.progress.pause()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout, stderr := pipeWatcher{a.stdout, cancel}, pipeWatcher{a.stderr, cancel}
	status, err = ssh.Run(ctx, connection, ssh.Command{Line: line, Stdin: a.stdin, Stdout: stdout, Stderr: stderr, Terminal: work.terminal})
	if err != nil {
		return 0, err
	}
	// A failed program's logs are wanted most.
	for _, artifact := range work.artifacts {
		source, parent := path.Clean(artifact), work.artifactDir
		if filepath.IsLocal(source) {
			parent = filepath.Join(parent, filepath.Dir(source))
		}
		if !path.IsAbs(source) {
			source = dir + "/" + source
		}
		copyErr := os.MkdirAll(parent, 0o777)
		if copyErr == nil {
			copyErr = a.copy(ctx, connection, name, ssh.Copy{Sources: []string{source}, Target: parent})
		}
		if copyErr != nil {
			err = errors.Join(err, fmt.Errorf("artifact %s: %w", artifact, copyErr))
		}
	}
	return status, err
}

func (a *app) imageWarmCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "warm [--image IMAGE | WORKSPACE]",
		Short: "Make the template for warm starts ahead of its first use",
		Long: "The template serves machines of the same image, user-data and shape. It is tried\n" +
			"once, without the workspace's startup script and probes.",
		Example:           "  virtspace image warm builder\n  virtspace image warm --image debian-13 --memory 4GiB",
		Args:              between(0, 1),
		ValidArgsFunction: a.completeFirstName,
	}
	machine := machineFlags{warm: true}
	machine.addShape(command)
	command.RunE = func(command *cobra.Command, names []string) error {
		plan, err := a.blueprintOf(&machine, names)
		if err != nil {
			return err
		}
		options, err := a.jobOptions(plan, machine.timeout)
		if err != nil {
			return err
		}
		return a.connected(command.Context(), func(client *workspace.Client) error {
			return client.Warm(command.Context(), plan.manifest, plan.machine, options)
		})
	}
	return command
}
