// Package advice rewords errors for a claim's user. The code that the controller
// shares with the command line advises commands, and that user has only the API.
package advice

import (
	"regexp"
	"slices"
	"strings"
)

// What a claim's user can do.
const (
	AskAdministrator = "an administrator of the Host must mend this"
	Restart          = "to restart the VM, set spec.running to false, and back"
	Rebuild          = "to start afresh, raise spec.rebuild, which destroys all but the kept disks"
	LogIn            = "to look into it, log in with the connection Secret"
	growDisk         = "to make room, raise spec.overrides.disk"
)

// evidenceMark starts a line of the guest's own output, which is never changed.
const evidenceMark = "  | "

var (
	// command matches a quoted command line, but not a quoted `key: value`, and what else speaks of the command line.
	command = regexp.MustCompile("`(up|--[a-z][^`]*|[a-z][a-z0-9_-]* [^`]*)`|\\b(pass|with|longer) --[a-z]|\\bvirsh\\b|\\b(run|upgrade) virtspace\\b|\\brun the command\\b")
	// guestCommand is one that the user can run, after a login.
	guestCommand = regexp.MustCompile("`(sshd|cloud-init) [^`]*`")
	// clause reaches to the next "; " or ": " outside of backquotes.
	clause = regexp.MustCompile("(?:`[^`]*`|.)*?(?:[;:] |$)")
	aside  = regexp.MustCompile(` \([^()]*\)`)
)

// counterparts have the API's way for a command.
var counterparts = []struct {
	command *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile("a larger `disk`"), growDisk},
	{regexp.MustCompile("`virtspace (logs [^-]|ssh [^-])"), LogIn},
	{regexp.MustCompile("--restart|`virtspace restart"), Restart},
	{regexp.MustCompile("--replace"), Rebuild},
}

// Reword takes the commands out of a message, and says what its reader can do instead.
// Where the API has nothing in their place, that is otherwise, which may be empty.
func Reword(message, otherwise string) string {
	var lines, evidence, dropped []string
	for line := range strings.SplitSeq(message, "\n") {
		if strings.HasPrefix(line, evidenceMark) {
			evidence = append(evidence, line)
			continue
		}
		rest, commands := withoutCommands(line)
		if dropped = append(dropped, commands...); rest != "" {
			lines = append(lines, rest)
		}
	}
	var remedies []string
	for _, each := range counterparts {
		if slices.ContainsFunc(dropped, each.command.MatchString) {
			remedies = append(remedies, each.remedy)
		}
	}
	switch {
	case len(remedies) > 0:
		lines = append(lines, "fix: "+strings.Join(remedies, "; "))
	case otherwise != "":
		lines = append(lines, "fix: "+otherwise)
	case len(dropped) > 0:
		lines = append(lines, "fix: "+AskAdministrator)
	}
	// The end of a long message is cut off, so the evidence goes there.
	return strings.Join(append(lines, evidence...), "\n")
}

func hasCommand(text string) bool {
	return command.MatchString(guestCommand.ReplaceAllString(text, ""))
}

func withoutCommands(line string) (rest string, dropped []string) {
	if !hasCommand(line) {
		return line, nil
	}
	if strings.HasPrefix(line, "fix: ") {
		return "", []string{line}
	}
	drop := func(part string) string {
		if !hasCommand(part) {
			return part
		}
		dropped = append(dropped, part)
		return ""
	}
	rest = clause.ReplaceAllStringFunc(aside.ReplaceAllStringFunc(line, drop), drop)
	return strings.TrimRight(rest, ";: "), dropped
}

// Reworded is Reword for an error, which stays of its kind.
func Reworded(err error, otherwise string) error {
	return rewordedError{err, Reword(err.Error(), otherwise)}
}

type rewordedError struct {
	cause error
	text  string
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.cause }
