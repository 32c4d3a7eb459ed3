package script

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

var awkward = protocol.Settings{
	Token: "secret", StartupScript: "END_OF_SETTINGS\n--boundary\n$(exit 1) `é` \\" + strings.Repeat("x", 2000),
}

func withSettings(t *testing.T) string {
	t.Helper()
	text, err := WithSettings(awkward)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestScriptLeavesTheSettingsToRootAlone(t *testing.T) {
	_, rest, _ := strings.Cut(Text(), "\n")
	prelude, ok := strings.CutSuffix(withSettings(t), rest)
	if !ok {
		t.Fatal("the agent script does not follow the settings")
	}
	root := t.TempDir()
	shell := exec.Command("sh")
	shell.Dir, shell.Stdin = root, strings.NewReader(strings.ReplaceAll(prelude, "/run/virtspace", "./run/virtspace"))
	if output, err := shell.CombinedOutput(); err != nil || len(output) > 0 {
		t.Fatalf("%v\n%s", err, output)
	}
	file, err := os.Open(filepath.Join(root, protocol.SeedSettingsFile))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if info, _ := file.Stat(); info.Mode() != 0o600 {
		t.Errorf("the file has mode %s", info.Mode())
	}
	got, err := protocol.DecodeSettings(base64.NewDecoder(base64.StdEncoding, file))
	if diff := cmp.Diff(awkward, got); err != nil || diff != "" {
		t.Errorf("error %v\n%s", err, diff)
	}
}

func TestTextFitsInAMIMEPart(t *testing.T) {
	if !strings.HasPrefix(Text(), "#!/bin/sh\n") || !strings.HasPrefix(withSettings(t), "#!/bin/sh\n") {
		t.Error("the script does not start with a shebang")
	}
	for line := range strings.Lines(withSettings(t)) {
		if strings.HasPrefix(line, "--") || len(line) > 998 || strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII }) {
			t.Errorf("%q could pass for a MIME boundary, or is not a short line of ASCII", line)
		}
	}
}

func TestTextLooksForTheToolsSerial(t *testing.T) {
	if !strings.Contains(Text(), `"$serial" = `+protocol.SerialTools+" ") {
		t.Errorf("the script does not look for %s", protocol.SerialTools)
	}
}

func TestShellcheck(t *testing.T) {
	if _, err := exec.LookPath("shellcheck"); err != nil {
		t.Skip("shellcheck is not installed")
	}
	check := exec.Command("shellcheck", "--shell=sh", "-")
	check.Stdin = strings.NewReader(withSettings(t))
	if output, err := check.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
