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

// installationCommands look at virtspace itself, and at its host.
type installationCommands struct{ *app }

func (c installationCommands) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "doctor",
		Short:   "Check that the host can run workspaces, and say how to mend it",
		Long:    "Nothing is changed. The exit status is 1 if a check fails; warnings leave it 0.",
		Example: "  virtspace doctor\n  virtspace -c qemu+ssh://nas/system doctor",
		Args:    between(0, 0),
	}
	asJSON := outputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		config, err := c.config()
		if err != nil {
			return err
		}
		checks := workspace.Doctor(command.Context(), config)
		if *asJSON {
			err = printJSON(c.terminal, checks)
		} else {
			c.printChecks(checks)
		}
		if slices.ContainsFunc(checks, func(check workspace.Check) bool { return check.Verdict == workspace.VerdictFail }) {
			return exitError{1, err}
		}
		return err
	}
	return command
}

func (c installationCommands) printChecks(checks []workspace.Check) {
	colours := map[workspace.Verdict]colour{workspace.VerdictOK: green, workspace.VerdictWarn: yellow, workspace.VerdictFail: red}
	for _, check := range checks {
		fmt.Fprintf(c.stdout, "%s %-12s %s\n", paletteFor(c.stdout).paint(colours[check.Verdict], fmt.Sprintf("%-8s", check.Verdict)), check.Name, check.Detail)
		if check.Fix != "" {
			fmt.Fprintf(c.stdout, "%22sfix: %s\n", "", check.Fix)
		}
	}
}

type versionInfo struct {
	Version        string `json:"version"`
	Platform       string `json:"platform"`
	AgentProtocol  int    `json:"agent_protocol"`
	MetadataFormat int    `json:"metadata_format"`
}

func (c installationCommands) versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Example: "  virtspace version", Args: between(0, 0)}
	asJSON := outputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		info := versionInfo{version.Version, runtime.GOOS + "/" + runtime.GOARCH, protocol.Version, layout.NewestRecordVersion}
		return printResult(c.terminal, *asJSON, info, [][]string{{"virtspace " + info.Version + " " + info.Platform}})
	}
	return command
}
