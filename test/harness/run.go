package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// commandLimit only ends a hang; no test asserts a speed. On a busy machine, a test host's `up` takes over 15 minutes.
const commandLimit = 35 * time.Minute

// Result is how a program ended.
type Result struct {
	Command        string
	Stdout, Stderr string
	Status         int
}

func (r Result) String() string {
	return fmt.Sprintf("$ %s\n%s%s(exit status %d)", r.Command, r.Stdout, r.Stderr, r.Status)
}

// Exec runs any program to its end.
func Exec(t testing.TB, name string, args ...string) Result {
	t.Helper()
	return Finish(t, exec.Command(name, args...))
}

// Finish runs a prepared command to its end.
func Finish(t testing.TB, command *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr, command.WaitDelay = &stdout, &stderr, 5*time.Second
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(commandLimit, func() { _ = command.Process.Kill() }).Stop()
	if err := command.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) && !errors.Is(err, exec.ErrWaitDelay) {
		t.Errorf("%s: %v", command, err)
	}
	return Result{strings.Join(command.Args, " "), stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// OK stops the test unless the program succeeded and printed all of texts.
func (r Result) OK(t testing.TB, texts ...string) Result {
	t.Helper()
	return r.Exits(t, 0, texts...)
}

// Fails stops the test unless the program failed and printed all of texts.
func (r Result) Fails(t testing.TB, texts ...string) Result {
	t.Helper()
	if r.Status == 0 {
		t.Fatalf("it should have failed:\n%s", r)
	}
	return r.Exits(t, r.Status, texts...)
}

// Exits stops the test unless the program had that status and printed all of texts, on either stream.
func (r Result) Exits(t testing.TB, status int, texts ...string) Result {
	t.Helper()
	if r.Status != status {
		t.Fatalf("want exit status %d:\n%s", status, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text) {
			t.Fatalf("want %q in the output:\n%s", text, r)
		}
	}
	return r
}

// Lacks stops the test if the program printed any of texts.
func (r Result) Lacks(t testing.TB, texts ...string) Result {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout, text) || strings.Contains(r.Stderr, text) {
			t.Fatalf("want no %q in the output:\n%s", text, r)
		}
	}
	return r
}

// Virsh runs virsh, as a reader that shares no code with the product, and returns its output.
func Virsh(t testing.TB, args ...string) string {
	t.Helper()
	RequireLab(t)
	return strings.TrimSpace(Exec(t, "virsh", append([]string{"--quiet"}, args...)...).OK(t).Stdout)
}

// Eventually stops the test unless the condition comes true within three minutes.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !condition(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
