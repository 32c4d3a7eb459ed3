package script

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/agent/protocol"
)

func TestTextFitsInAMIMEPart(t *testing.T) {
	if !strings.HasPrefix(Text(), "#!/bin/sh\n") {
		t.Error("the script does not start with a shebang")
	}
	for line := range strings.Lines(Text()) {
		if strings.HasPrefix(line, "--") {
			t.Errorf("%q could pass for a MIME boundary", line)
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
	check.Stdin = strings.NewReader(Text())
	if output, err := check.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
