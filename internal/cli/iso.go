package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/workspace"
)

func (c storageCommands) isoCommand() *cobra.Command {
	return parent("iso", "Build and look into ISOs, without libvirt", c.isoDiscoveryCommand(), c.isoSeedCommand(), c.isoInspectCommand())
}

func outFileFlag(command *cobra.Command) *string {
	out := command.Flags().StringP("output", "o", "", "the `file` to write")
	_ = command.MarkFlagRequired("output")
	return out
}

func openISO(path string) (*os.File, os.FileInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a file", path)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func (c storageCommands) isoDiscoveryCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "discovery IN -o OUT",
		Short: "Copy a discovery ISO, with the agent script added",
		Long: "Only the Ignition embed area differs, and the config that is there stays byte for\n" +
			"byte. `up` does this by itself.",
		Example: "  virtspace iso discovery cluster.iso -o cluster-agent.iso",
		Args:    between(1, 1),
	}
	out := outFileFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		file, info, err := openISO(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		if existing, err := os.Stat(*out); err == nil && os.SameFile(info, existing) {
			return fmt.Errorf("%s is the input, which is never changed: name another file with -o", *out)
		}
		patched, err := isobuilder.Discovery(file, info.Size())
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		return copyWhole(command.Context(), *out, io.NewSectionReader(patched, 0, patched.Size()))
	}
	return command
}

func (c storageCommands) isoSeedCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "seed WORKSPACE -o OUT",
		Short:             "Write a workspace's NoCloud seed, or its Ignition config",
		Example:           "  virtspace iso seed db -o seed.iso",
		Args:              between(1, 1),
		ValidArgsFunction: c.completeFirstName,
	}
	out := outFileFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		manifest, project, config, err := c.manifestAndConfig()
		if err != nil {
			return err
		}
		seed, err := workspace.Seed(command.Context(), config, project, manifest, args[0])
		if err != nil {
			return err
		}
		return copyWhole(command.Context(), *out, bytes.NewReader(seed))
	}
	return command
}

func (c storageCommands) isoInspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "inspect FILE",
		Short:   "Describe a seed or discovery ISO by names and sizes, without its secrets",
		Example: "  virtspace iso inspect cluster.iso",
		Args:    between(1, 1),
	}
	asJSON := outputFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		file, info, err := openISO(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		report, err := isobuilder.Inspect(file, info.Size())
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if *asJSON {
			return printJSON(c.terminal, report)
		}
		_, err = fmt.Fprintln(c.stdout, strings.TrimSpace(report.String()))
		return err
	}
	return command
}
