package terraform

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnEngineIsJudgedByItsOutput(t *testing.T) {
	for script, want := range map[string]string{
		"echo OpenTofu v1.11.0; echo on linux_amd64":         "OpenTofu 1.11.0 (",
		"echo Switching version; echo Terraform v1.10.0-rc1": "Terraform 1.10.0-rc1 (",
		"echo Terraform v1.9.8":                              "too old: install 1.10.0",
		"echo Terragrunt v1.9.0":                             "does not say that it is OpenTofu or Terraform",
		"echo no version is chosen >&2; exit 1":              "no version is chosen",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "terraform"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		engine, err := FindEngine(t.Context(), "")
		got := engine.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestAFolderHasOneUserAtATime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	first, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "another virtspace") {
		t.Errorf("the second user got %v", err)
	}
	if first.Close(); exists(filepath.Dir(dir)) {
		t.Error("folders are left although nothing was written")
	}
}
