package advice

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestTheCauseStaysAndTheRemedyChanges(t *testing.T) {
	for _, c := range []struct{ message, otherwise, want string }{
		{"stage booting", "", "stage booting"},
		{"it needs `firmware: uefi`", "ask", "it needs `firmware: uefi`\nfix: ask"},
		{"probe: curl --fail x; `sshd -t` tells why", "", "probe: curl --fail x; `sshd -t` tells why"},
		{"pool a has no volume \"b\": see `virsh vol-list a`", "", "pool a has no volume \"b\"\nfix: " + AskAdministrator},
		{"no such share: run `virtspace up --restart`", "ask", "no such share\nfix: " + Restart},
		{"refused\nfix: on the host, run `sudo systemctl start x`; or wait", "ask", "refused\nfix: ask"},
		{"the disk is full; free some (see `virtspace gc`) and run the command again: ENOSPC", "ask", "the disk is full; ENOSPC\nfix: ask"},
		{"the root is full: set a larger `disk` and run `virtspace up`; or delete something", "", "the root is full: or delete something\nfix: " + growDisk},
		{
			"stage setup: exit 3\n  | try `make all`\nit is left running: see `virtspace logs a`\nit stays failed: rebuild with `virtspace up --replace a`", "ask",
			"stage setup: exit 3\nit is left running\nit stays failed\nfix: " + LogIn + "; " + Rebuild + "\n  | try `make all`",
		},
	} {
		if got := Reword(c.message, c.otherwise); got != c.want {
			t.Errorf("got  %q\nwant %q", got, c.want)
		}
	}
}

// A message that is added to one of these packages is checked too.
func TestNoSharedMessageKeepsItsCommand(t *testing.T) {
	shared := []string{
		"agent", "apply", "boot", "channel", "connection", "converge", "doctor", "family", "hold", "image", "kube/hypervisor", "layout",
		"libvirt", "lock", "login", "networks", "observe", "plan", "ready", "registry", "state", "store", "../isobuilder", "../spec",
	}
	advises := regexp.MustCompile("`(virtspace|up|virsh|sudo|qemu-img|docker|make|journalctl) |`up`|`--[a-z]|\\bvirsh [a-z]| --(replace|restart|force|project|take-over|accept|timeout)\\b")
	found := 0
	for _, folder := range shared {
		for _, text := range textsIn(t, filepath.Join("../..", folder)) {
			if !advises.MatchString(text) {
				continue
			}
			found++
			if got := Reword(text, ""); advises.MatchString(got) || !strings.Contains(got, "fix: ") {
				t.Errorf("%s: %q becomes %q", folder, text, got)
			}
		}
	}
	if found < 50 {
		t.Errorf("only %d messages advise a command: has the code moved?", found)
	}
}

func textsIn(t *testing.T, folder string) (texts []string) {
	err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value)                                   // it has been parsed
				texts = append(texts, text+strings.Repeat("`", strings.Count(text, "`")%2)) // another literal may end the quote
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func FuzzTheGuestsOutputStays(f *testing.F) {
	f.Add("failed: run `virtspace up`", "see `virsh list`")
	f.Fuzz(func(t *testing.T, message, output string) {
		line := evidenceMark + strings.ReplaceAll(output, "\n", " ")
		if got := Reword(message+"\n"+line, ""); !slices.Contains(strings.Split(got, "\n"), line) {
			t.Errorf("%q is not in %q", line, got)
		}
	})
}
