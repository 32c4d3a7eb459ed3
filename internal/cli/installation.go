package cli

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/version"
	"github.com/virtspace/virtspace/workspace"
)

func (a *app) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "doctor",
		Short:   "Check that the host can run workspaces, and say how to mend it",
		Long:    "Nothing is changed. The exit status is 1 if a check fails; warnings leave it 0.",
		Example: "  virtspace doctor\n  virtspace -c qemu+ssh://nas/system doctor",
		Args:    between(0, 0),
	}
	asJSON := outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := a.config()
		if err != nil {
			return err
		}
		checks := workspace.Doctor(command.Context(), config)
		if *asJSON {
			err = printJSON(a, checks)
		} else {
			a.printChecks(checks)
		}
		if slices.ContainsFunc(checks, func(c workspace.Check) bool { return c.Verdict == workspace.VerdictFail }) {
			return exitError{1, err}
		}
		return err
	}
	return command
}

func (a *app) printChecks(checks []workspace.Check) {
	colours := map[workspace.Verdict]colour{workspace.VerdictOK: green, workspace.VerdictWarn: yellow, workspace.VerdictFail: red}
	for _, check := range checks {
		fmt.Fprintf(a.stdout, "%s %-12s %s\n", paletteFor(a.stdout).paint(colours[check.Verdict], fmt.Sprintf("%-8s", check.Verdict)), check.Name, check.Detail)
		if check.Fix != "" {
			fmt.Fprintf(a.stdout, "%22sfix: %s\n", "", check.Fix)
		}
	}
}

type versionInfo struct {
	Version        string `json:"version"`
	Platform       string `json:"platform"`
	AgentProtocol  int    `json:"agent_protocol"`
	MetadataFormat int    `json:"metadata_format"`
}

func (a *app) versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Example: "  virtspace version", Args: between(0, 0)}
	asJSON := outputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		info := versionInfo{version.Version, runtime.GOOS + "/" + runtime.GOARCH, protocol.Version, layout.RecordVersion}
		return printResult(a, *asJSON, info, [][]string{{"virtspace " + info.Version + " " + info.Platform}})
	}
	return command
}
