package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// goTest returns what `go test -json` prints for a package with these functions.
func goTest(t *testing.T, functions string) []byte {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "go.mod"), "module sample\n")
	write(t, filepath.Join(dir, "sample_test.go"),
		"package sample\nimport (\"os\"; \"testing\")\nvar _ = os.Exit\nvar _ testing.T\n"+functions)
	command := exec.CommandContext(t.Context(), "go", "test", "-json", "-vet=off", ".")
	command.Dir = dir
	events, err := command.Output()
	if len(events) == 0 {
		t.Fatalf("go test printed nothing: %v", err)
	}
	return events
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestRecordThenTotal(t *testing.T) {
	const passes = "func TestA(t *testing.T) {}\n"
	const skips = "func TestB(t *testing.T) { t.Log(`noise`); t.Skip(\"needs\\nKVM\") }\n"
	const fails = "func TestB(t *testing.T) { t.Error(`the evidence`) }\n"
	for _, c := range []struct {
		name       string
		steps      []string
		failedStep string
		progress   string
		report     string
		ok         bool
	}{
		{name: "skip", steps: []string{passes + skips}, progress: "skip sample TestB: needs KVM",
			report: "SKIP sample TestB: needs KVM\n1 passed, 0 failed, 1 skipped", ok: true},
		{name: "skipped in one step and run in another", steps: []string{"func TestB(t *testing.T) {}\n", passes + skips},
			progress: "ok   sample TestB", report: "2 passed, 0 failed, 0 skipped", ok: true},
		{name: "failure", steps: []string{passes + fails}, failedStep: "a", progress: "the evidence",
			report: "FAIL sample TestB\n1 passed, 1 failed, 0 skipped"},
		{name: "exit in mid-test", steps: []string{"func TestA(t *testing.T) { os.Exit(3) }\n"}, progress: "FAIL sample TestA",
			report: "FAIL sample TestA\n0 passed, 1 failed, 0 skipped"},
		{name: "build error", steps: []string{"var _ = missing\n"}, progress: "undefined: missing",
			report: "FAIL sample\n0 passed, 1 failed, 0 skipped"},
		{name: "failed step without tests", steps: []string{passes}, failedStep: "lint",
			report: "FAIL make lint\n1 passed, 1 failed, 0 skipped"},
		{name: "no tests", steps: []string{""}, report: "0 passed, 0 failed, 0 skipped"},
	} {
		t.Run(c.name, func(t *testing.T) {
			folder := t.TempDir()
			var progress, report strings.Builder
			recorded := true
			for i, functions := range c.steps {
				file := filepath.Join(folder, string(rune('a'+i))+".json")
				ok, _ := run([]string{"record", "-each", file}, bytes.NewReader(goTest(t, functions)), &progress)
				recorded = recorded && ok
			}
			if want := c.ok || c.failedStep == "lint"; recorded != want || !strings.Contains(progress.String(), c.progress) {
				t.Errorf("record: ok = %v, want %v and %q in:\n%s", recorded, want, c.progress, &progress)
			}
			if c.failedStep != "" {
				write(t, filepath.Join(folder, c.failedStep+".failed"), "")
			}
			ok, err := run([]string{"total", folder}, nil, &report)
			if got := strings.TrimSpace(report.String()); err != nil || ok != c.ok || got != c.report {
				t.Errorf("total = %v, %v:\n%s\nwant %v:\n%s", ok, err, got, c.ok, c.report)
			}
		})
	}
}

func TestStreamCutShortFails(t *testing.T) {
	events := goTest(t, "func TestA(t *testing.T) {}\n")
	lastLine := bytes.LastIndexByte(bytes.TrimSpace(events), '\n')
	var progress strings.Builder
	ok, err := run([]string{"record", filepath.Join(t.TempDir(), "a.json")}, bytes.NewReader(events[:lastLine]), &progress)
	if ok || err != nil || !strings.Contains(progress.String(), "FAIL sample (did not finish)") {
		t.Errorf("record = %v, %v:\n%s", ok, err, &progress)
	}
}
