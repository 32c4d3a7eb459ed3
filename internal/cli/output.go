package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// terminal is the user's side: results go to stdout, progress and questions to stderr.
type terminal struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	progress       *progress
}

type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
	faint  colour = "2"
)

// palette is true where colours are wanted.
type palette bool

func paletteFor(out io.Writer) palette {
	forced := cmp.Or(os.Getenv("CLICOLOR_FORCE"), "0") != "0"
	return palette(os.Getenv("NO_COLOR") == "" && (forced || canRedraw(out)))
}

func (p palette) paint(c colour, text string) string {
	if !p || text == "" || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func canRedraw(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// terminalIn returns the descriptor of an input that is a terminal.
func terminalIn(in io.Reader) (fd int, isTerminal bool) {
	if file, ok := in.(*os.File); ok {
		return int(file.Fd()), term.IsTerminal(int(file.Fd()))
	}
	return 0, false
}

// formatFlag is true for JSON.
type formatFlag bool

func (f *formatFlag) String() string { return map[formatFlag]string{false: "text", true: "json"}[*f] }
func (f *formatFlag) Type() string   { return "format" }

func (f *formatFlag) Set(value string) error {
	switch strings.ToLower(value) {
	case "json":
		*f = true
	case "text", "table":
		*f = false
	default:
		return fmt.Errorf("write text or json")
	}
	return nil
}

func outputFlag(command *cobra.Command) *formatFlag {
	asJSON := new(formatFlag)
	command.Flags().VarP(asJSON, "output", "o", "text or json")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return asJSON
}

// result is what a command can print as JSON.
type result interface {
	[]workspace.Status | []workspace.Image | []workspace.Disk | []workspace.Snapshot | []workspace.Check | []workspace.Standby |
		[]workspace.BackedUp | []workspace.Arrived | workspace.Adopted | *workspace.Info | pushReport |
		*workspace.Plan | *isobuilder.Report | settings | versionInfo | pingReport | validation | inventory | executorConfig
}

func printJSON[R result](t *terminal, value R) error {
	t.progress.pause()
	encoder := json.NewEncoder(t.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printResult prints either form. The first row is the table's heading.
func printResult[R result](t *terminal, asJSON formatFlag, value R, rows [][]string) error {
	if asJSON {
		return printJSON(t, value)
	}
	return t.printTable(rows)
}

func byteSize(size uint64) string { return spec.Size(size).Rounded() }

func yesNo(value bool) string { return map[bool]string{false: "no", true: "yes"}[value] }
