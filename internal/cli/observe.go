package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/workspace"
)

// lookCommands show workspaces, and change nothing.
type lookCommands struct{ *app }

func (c lookCommands) lsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "ls [NAME...]",
		Aliases:           []string{"list", "status"},
		Short:             "List workspaces, and whether they are ready now",
		Example:           "  virtspace ls\n  virtspace ls --all -o json",
		ValidArgsFunction: c.completeNames,
	}
	asJSON := outputFlag(command)
	all := command.Flags().BoolP("all", "A", false, "list every project on the host")
	show := func(statuses []workspace.Status, err error) error {
		if err != nil {
			return err
		}
		return printResult(c.terminal, *asJSON, statuses, statusRows(statuses, *all))
	}
	command.RunE = func(command *cobra.Command, names []string) error {
		if *all && len(names) > 0 {
			return usageError(command, "--all takes no names")
		}
		if *all {
			return c.connected(command.Context(), func(client *workspace.Client) error { return show(client.ListAll(command.Context())) })
		}
		return c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
			statuses, err := client.List(ctx, project, names)
			if err == nil && len(statuses) == 0 && !*asJSON {
				fmt.Fprintf(c.stderr, "Project %s has no workspaces on this host; --all lists every project.\n", project.Name)
				return nil
			}
			return show(statuses, err)
		})(command, names)
	}
	return command
}

func statusRows(statuses []workspace.Status, withProject bool) [][]string {
	rows := [][]string{{"PROJECT", "NAME", "STATE", "STAGE", "IP", "CPUS", "MEMORY", "PORTS", "NOTE"}}
	for _, s := range statuses {
		var notes []string
		if s.Detail != "" {
			notes = append(notes, runewidth.Truncate(strings.ReplaceAll(s.Detail, "\t", " "), 60, "…"))
		}
		if s.Asleep {
			notes = append(notes, "asleep, since it was idle")
		}
		var ports []string
		for _, port := range s.Ports {
			ports = append(ports, portText(port))
		}
		if len(s.Pending) > 0 {
			notes = append(notes, "pending restart: "+strings.Join(s.Pending, ", "))
		}
		rows = append(rows, []string{s.Project, s.Name, s.State, s.Stage, s.IP, fmt.Sprint(s.CPUs), byteSize(s.MemoryBytes), strings.Join(ports, ", "), strings.Join(notes, "; ")})
	}
	portsColumn, withPorts := slices.Index(rows[0], "PORTS"), slices.ContainsFunc(statuses, func(s workspace.Status) bool { return len(s.Ports) > 0 })
	for i := range rows {
		if !withPorts {
			rows[i] = slices.Delete(rows[i], portsColumn, portsColumn+1)
		}
		if !withProject {
			rows[i] = rows[i][1:]
		}
	}
	return rows
}

func portText(port workspace.Port) string {
	return port.String() + map[bool]string{false: " (closed)"}[port.Open]
}

func (c lookCommands) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "wait [NAME...]",
		Short:             "Wait until running workspaces are ready in this boot",
		Example:           "  virtspace wait\n  virtspace wait worker --for installed --timeout 1h",
		ValidArgsFunction: c.completeNames,
	}
	stage := command.Flags().String("for", workspace.StageReady, "the `stage`: ready, booting, discovered or installed")
	timeout := command.Flags().Duration("timeout", 0, "how long each may take (default: its agent.timeout)")
	stages := []string{workspace.StageReady, workspace.StageBooting, workspace.StageDiscovered, workspace.StageInstalled}
	_ = command.RegisterFlagCompletionFunc("for", cobra.FixedCompletions(stages, cobra.ShellCompDirectiveNoFileComp))
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		return client.Wait(ctx, project, names, strings.ToLower(*stage), *timeout)
	})
	return command
}

// onWorkspace runs a command on the workspace that its first argument names, or the only one.
func (a *app) onWorkspace(do func(ctx context.Context, client *workspace.Client, project workspace.Project, name string) error) func(*cobra.Command, []string) error {
	return a.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, args []string) error {
		name, err := nameOrOnly(ctx, client, project, args)
		if err != nil {
			return err
		}
		return do(ctx, client, project, name)
	})
}

type pingReport struct {
	Name         string    `json:"name"`
	Sent         int       `json:"sent"`
	Received     int       `json:"received"`
	Milliseconds []float64 `json:"round_trips_ms"`
}

func (c lookCommands) pingCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "ping [NAME]",
		Short:             "Make round trips to a workspace's agent",
		Long:              "Ask the agent over the virtio console, which works with the guest's network down.",
		Example:           "  virtspace ping dev",
		Args:              between(0, 1),
		ValidArgsFunction: c.completeFirstName,
	}
	count, asJSON := command.Flags().UintP("count", "n", 3, "how many round trips"), outputFlag(command)
	command.RunE = c.onWorkspace(func(ctx context.Context, client *workspace.Client, project workspace.Project, name string) error {
		report := pingReport{Name: name, Milliseconds: []float64{}}
		err := client.Ping(ctx, project, name, int(max(*count, 1)), func(took time.Duration, lost error) {
			text := "no reply from " + name
			if report.Sent++; lost == nil {
				report.Received++
				report.Milliseconds = append(report.Milliseconds, float64(took.Microseconds())/1000)
				text = fmt.Sprintf("reply from %s in %.1f ms", name, float64(took.Microseconds())/1000)
			}
			if !*asJSON {
				fmt.Fprintln(c.stdout, text)
			}
		})
		switch {
		case report.Sent == 0:
		case bool(*asJSON):
			err = cmp.Or(err, printJSON(c.terminal, report))
		default:
			fmt.Fprintf(c.stdout, "%d/%d replies\n", report.Received, report.Sent)
		}
		return err
	})
	return command
}

func (c lookCommands) logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "logs [NAME]",
		Short:             "Print the agent's log of this boot, or the serial console's",
		Example:           "  virtspace logs dev --follow\n  virtspace logs dev --console",
		Args:              between(0, 1),
		ValidArgsFunction: c.completeFirstName,
	}
	follow := command.Flags().BoolP("follow", "F", false, "go on printing new lines")
	console := command.Flags().Bool("console", false, "print the serial console since the last start; this needs no agent")
	asJSON := outputFlag(command)
	command.MarkFlagsMutuallyExclusive("console", "output")
	command.RunE = c.onWorkspace(func(ctx context.Context, client *workspace.Client, project workspace.Project, name string) error {
		if *console {
			return client.ConsoleLog(ctx, project, name, *follow, c.stdout)
		}
		return client.Logs(ctx, project, name, *follow, func(line workspace.LogLine) {
			if *asJSON {
				_ = json.NewEncoder(c.stdout).Encode(line) // a closed pipe ends the program
			} else {
				fmt.Fprintln(c.stdout, logText(line))
			}
		})
	})
	return command
}

// logText sets the agent's own remarks off from what a stage printed.
func logText(line workspace.LogLine) string {
	at := line.Time.Format(time.TimeOnly)
	if remark, ours := strings.CutPrefix(line.Text, "virtspace: "); ours {
		return at + " == " + remark
	}
	return at + " " + line.Stage + ": " + line.Text
}
