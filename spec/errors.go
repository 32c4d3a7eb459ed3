package spec

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"
)

// Error is one mistake in a manifest, or in a file that it names.
type Error struct {
	File string
	// Line and Column count from 1, and are zero when unknown.
	Line, Column int
	// Field is a path such as workspaces.db.agent.ready[0].tcp. It is empty for
	// a mistake in the file as a whole.
	Field   string
	Message string
}

// Error returns FILE:LINE:COLUMN: FIELD: MESSAGE, without the unknown parts.
func (e Error) Error() string {
	text := e.File
	if e.Line > 0 {
		text += fmt.Sprintf(":%d", e.Line)
		if e.Column > 0 {
			text += fmt.Sprintf(":%d", e.Column)
		}
	}
	if e.Field != "" {
		text += ": " + e.Field
	}
	return strings.TrimLeft(text+": ", ": ") + e.Message
}

// Errors is every mistake in a manifest, in the file's order.
type Errors []Error

// Error returns a line per mistake.
func (e Errors) Error() string {
	lines := make([]string, len(e))
	for i, mistake := range e {
		lines[i] = mistake.Error()
	}
	return strings.Join(lines, "\n")
}

// clip makes a user's text fit for one line of a message.
func clip(text string) string {
	const longest = 80
	var out []rune
	for _, r := range text {
		if len(out) == longest {
			return string(out) + "…"
		}
		if unicode.IsControl(r) {
			r = ' '
		}
		out = append(out, r)
	}
	return string(out)
}

// synonyms maps the words of other tools to ours.
var synonyms = map[string]string{
	"ram": "memory", "mem": "memory", "vcpu": "cpus", "vcpus": "cpus", "cores": "cpus",
	"replicas": "count", "disk_size": "disk", "iso": "discovery_iso", "box": "image",
	"cloud_init": "user_data", "cloud_config": "user_data", "username": "user",
	"ssh_keys": "ssh_authorized_keys", "authorized_keys": "ssh_authorized_keys",
	"vms": "workspaces", "machines": "workspaces", "services": "workspaces", "project": "name",
	"environment": "env", "script": "startup_script", "probes": "ready", "port": "tcp", "exec": "command",
	"subnet": "cidr", "address": "ip", "hostname": "name", "interfaces": "nics", "needs": "depends_on",
	"x86_64": "amd64", "x64": "amd64", "aarch64": "arm64",
	"efi": "uefi", "ovmf": "uefi", "qemu": "tcg", "routed": "route", "none": "isolated",
}

// nearest returns the choice that word is most likely a slip for, if any.
func nearest(word string, choices []string) string {
	word = strings.ToLower(clip(word))
	best, bestDistance := "", min(len(word)/4+1, 3)+1
	synonym := synonyms[strings.ReplaceAll(word, "-", "_")]
	for _, choice := range choices {
		if synonym == choice {
			return choice
		}
		if max(len(word)-len(choice), len(choice)-len(word)) >= bestDistance {
			continue
		}
		distance := levenshtein.Distance(word, choice, nil)
		if distance == 2 && isSwap(word, choice) {
			distance = 1
		}
		if distance < bestDistance {
			best, bestDistance = choice, distance
		}
	}
	return best
}

// isSwap reports whether a and b differ by two neighbours changing places.
func isSwap(a, b string) bool {
	for i := 0; i+1 < len(a); i++ {
		if a[:i]+a[i+1:i+2]+a[i:i+1]+a[i+2:] == b {
			return true
		}
	}
	return false
}

// suggest ends a message about a word that is none of the choices.
func suggest(word string, choices []string) string {
	if choice := nearest(word, choices); choice != "" {
		return fmt.Sprintf("did you mean %q?", choice)
	}
	return "use " + either(choices)
}

// either lists words as "a, b or c".
func either(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
