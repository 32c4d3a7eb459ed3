package isobuilder

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Report describes an ISO by names and sizes alone, so it holds no secret.
type Report struct {
	Label string `json:"label"`
	Size  int64  `json:"size"`
	// Kind is seed, tools, discovery (it has an Ignition embed area) or other.
	Kind string `json:"kind"`
	// Agent says that the ISO carries the agent script.
	Agent bool `json:"agent"`

	// Files are those of a seed or tools ISO.
	Files      []ReportFile `json:"files,omitempty"`
	InstanceID string       `json:"instance_id,omitempty"`
	Hostname   string       `json:"hostname,omitempty"`

	Area *ReportArea `json:"area,omitempty"`
	// Members are the regular files in the area.
	Members []ReportFile   `json:"members,omitempty"`
	Configs []ReportConfig `json:"configs,omitempty"`
}

// ReportFile is a file on an ISO or in its embed area.
type ReportFile struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// ReportArea is an Ignition embed area.
type ReportArea struct {
	// File is empty when only the header of an old ISO names the area.
	File string `json:"file"`
	// Offset counts from the start of the ISO.
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
	Used   int64 `json:"used"`
	// Compression is xz, gzip or none, or several joined by "+". It is empty if the area is.
	Compression string `json:"compression"`
}

// ReportConfig is an Ignition config in an embed area.
type ReportConfig struct {
	Member  string   `json:"member"`
	Version string   `json:"version,omitempty"`
	Users   []string `json:"users,omitempty"`
	Files   []string `json:"files,omitempty"`
	Units   []string `json:"units,omitempty"`
	Agent   bool     `json:"agent"`
	// Problem says why the other fields are empty.
	Problem string `json:"problem,omitempty"`
}

// String returns the report as lines for a terminal.
func (r *Report) String() string {
	var out strings.Builder
	field := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(&out, "%-13s%s\n", name, printable(value))
				name = ""
			}
		}
	}
	field("label", r.Label)
	field("size", fmt.Sprintf("%d bytes", r.Size))
	field("kind", r.Kind)
	if r.Agent {
		field("agent", "yes")
	} else if r.Kind != "tools" {
		field("agent", "no")
	}
	field("instance id", r.InstanceID)
	field("host name", r.Hostname)
	field("files", withSizes(r.Files)...)
	if area := r.Area; area != nil {
		field("embed area",
			fmt.Sprintf("%s, at byte %d of the ISO", cmp.Or(area.File, "named by the ISO's header"), area.Offset),
			fmt.Sprintf("%d of %d bytes used (%s)", area.Used, area.Length, cmp.Or(area.Compression, "empty")))
	}
	field("members", withSizes(r.Members)...)
	for _, config := range r.Configs {
		out.WriteString("\n")
		field("config", config.Member)
		field("  problem", config.Problem)
		field("  version", config.Version)
		field("  users", config.Users...)
		field("  files", config.Files...)
		field("  units", config.Units...)
	}
	return out.String()
}

func withSizes(files []ReportFile) (lines []string) {
	for _, file := range files {
		lines = append(lines, fmt.Sprintf("%s (%d bytes)", file.Name, file.Size))
	}
	return lines
}

// printable escapes whatever could steer a terminal.
func printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
