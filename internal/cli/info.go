package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/workspace"
)

func (c lookCommands) infoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "info [NAME]",
		Short:             "Show a workspace's shape, addresses, disks, snapshots and last failure",
		Example:           "  virtspace info db\n  virtspace info db -o json",
		Args:              between(0, 1),
		ValidArgsFunction: c.completeFirstName,
	}
	asJSON, credentials := outputFlag(command), command.Flags().Bool("credentials", false, "include the password of its BMC")
	command.RunE = c.onWorkspace(func(ctx context.Context, client *workspace.Client, project workspace.Project, name string) error {
		info, err := client.Care.Info(ctx, project, name)
		if err == nil && info.BMC != nil && *credentials {
			var farm *workspace.Farm
			if farm, err = client.Metal.Farm(ctx, project, []string{info.Name}, true); err == nil {
				info.BMC = farm.Nodes[slices.IndexFunc(farm.Nodes, func(n workspace.FarmNode) bool { return n.Name == info.Name })].BMC
			}
		}
		switch {
		case err != nil:
			return err
		case bool(*asJSON):
			return printJSON(c.terminal, info)
		}
		_, err = fmt.Fprint(c.stdout, infoText(info))
		return err
	})
	return command
}

func infoText(info *workspace.Info) string {
	var text strings.Builder
	last := ""
	line := func(label, value string) {
		fmt.Fprintf(&text, "%-13s %s\n", map[bool]string{true: label + ":"}[label != last], value)
		last = label
	}
	line("workspace", fmt.Sprintf("%s (project %s, domain %s)", info.Name, info.Project, info.Domain))
	line("state", strings.TrimSuffix(info.State+", "+info.Stage, ", ")+parenthesized(info.Detail))
	line("image", cmp.Or(info.Image, info.Kind))
	line("shape", fmt.Sprintf("%d vCPU, %s, %s, %s, %s", info.CPUs, byteSize(info.MemoryBytes), info.Arch, info.Firmware, info.Accel))
	line("user", info.User)
	if info.Role != "" {
		line("role", info.Role)
	}
	if bmc := info.BMC; bmc != nil {
		line("bmc", bmc.URL)
		line("bmc", "user "+bmc.Username+", password "+cmp.Or(bmc.Password, "shown with --credentials"))
	}
	line("autostart", yesNo(info.Autostart))
	for _, nic := range info.NICs {
		line("addresses", fmt.Sprintf("%s (%s on %s)", cmp.Or(strings.Join(nic.Addresses, ", "), "none"), nic.MAC, cmp.Or(nic.Network, "the host")))
	}
	for _, port := range info.Ports {
		line("ports", portText(port))
	}
	if info.IdleStopSeconds > 0 {
		line("idle stop", fmt.Sprint("after ", time.Duration(info.IdleStopSeconds)*time.Second, map[bool]string{true: " (asleep now)"}[info.Asleep]))
	}
	for _, disk := range info.Disks {
		line("disks", fmt.Sprintf("%s: %s used of %s (%s)", disk.Name, byteSize(disk.UsedBytes), byteSize(disk.SizeBytes), disk.Target+map[bool]string{true: ", kept"}[disk.Keep]))
	}
	for _, snapshot := range info.Snapshots {
		line("snapshots", snapshot.Name+parenthesized(snapshot.Created.Format(time.DateTime)))
	}
	for _, change := range info.PendingChanges {
		line("pending", changeText(workspace.Change{Change: change}, false))
	}
	if failure := info.LastFailure; failure != nil {
		when := map[bool]string{false: failure.Time.Local().Format(time.DateTime)}[failure.Time.IsZero()]
		line("last failure", strings.TrimSuffix("stage "+failure.Stage+parenthesized(when)+": "+failure.Message, ": "))
	}
	return text.String()
}

func (c lookCommands) topCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "top [NAME...]",
		Short: "Show each workspace's use of CPU, memory, disk and network, live",
		Long: "The host measures them, so no agent is needed. 100% is one of its threads. On a terminal\n" +
			"this goes on until Ctrl-C; otherwise it prints once. JSON has one line for each interval.",
		Example:           "  virtspace top\n  virtspace top --all -o json --count 10",
		ValidArgsFunction: c.completeNames,
	}
	asJSON, inEvery := outputFlag(command), allFlag(command, "show every project on the host")
	interval := command.Flags().Duration("interval", 2*time.Second, "how long to measure each time")
	count := command.Flags().UintP("count", "n", 0, "how many times to print")
	command.RunE = c.onProject(func(ctx context.Context, client *workspace.Client, project workspace.Project, names []string) error {
		project = inEvery(project)
		if *interval < 100*time.Millisecond || project.Name == "" && len(names) > 0 {
			return usageError(command, "--interval must be 100ms or more, and --all takes no names")
		}
		live := canRedraw(c.stdout) && !bool(*asJSON)
		var shown uint
		var printErr error
		err := client.Care.Watch(ctx, project, names, *interval, func(usages []workspace.Usage) bool {
			if live && *count != 1 {
				fmt.Fprint(c.stdout, "\x1b[H\x1b[2J")
			}
			if *asJSON {
				printErr = json.NewEncoder(c.stdout).Encode(usages)
			} else {
				printErr = c.printTable(usageRows(usages, project.Name == ""))
			}
			shown++
			return printErr == nil && (shown < *count || *count == 0 && live)
		})
		if ctx.Err() != nil && live {
			return nil // Ctrl-C is how it ends
		}
		return cmp.Or(err, printErr)
	})
	return command
}

func usageRows(usages []workspace.Usage, withProject bool) [][]string {
	rows := [][]string{{"NAME", "CPU", "MEMORY", "READ/S", "WRITE/S", "NET IN/S", "NET OUT/S", "STATE"}}
	for _, u := range usages {
		row := []string{u.Name, "", "", "", "", "", "", u.State}
		if withProject {
			row[0] = u.Project + "." + u.Name
		}
		if u.State != "stopped" {
			copy(row[1:], []string{
				fmt.Sprintf("%.0f%%", u.CPUPercent), byteSize(u.ResidentBytes) + "/" + byteSize(u.MemoryBytes),
				byteSize(u.DiskRead), byteSize(u.DiskWritten), byteSize(u.Received), byteSize(u.Sent),
			})
		}
		rows = append(rows, row)
	}
	return rows
}
