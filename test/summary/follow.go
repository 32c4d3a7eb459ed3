package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// event is described by `go doc cmd/test2json`.
type event struct {
	Action, Package, Test, Output string
	Elapsed                       float64
}

type follower struct {
	out      io.Writer
	showEach bool
	running  map[testID]*strings.Builder
	results  results
}

// follow prints a line per package, and with showEach per top-level test, and
// the output of whatever fails.
func follow(in io.Reader, out io.Writer, showEach bool) (results, error) {
	f := follower{out, showEach, map[testID]*strings.Builder{}, results{}}
	lines := bufio.NewReader(in)
	for {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) == nil {
			f.handle(e)
		} else {
			fmt.Fprintf(out, "%s", line)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	for _, id := range sortedIDs(f.running) {
		f.fail(id, "did not finish")
	}
	return f.results, nil
}

var framing = regexp.MustCompile(`^\s*(=== [A-Z]+ |--- (PASS|FAIL|SKIP): |FAIL(\t|\n))`)

func (f *follower) handle(e event) {
	id := testID{e.Package, e.Test}
	took := fmt.Sprintf("%.1f s", e.Elapsed)
	switch e.Action {
	case "build-output":
		fmt.Fprint(f.out, e.Output)
	case "start", "run":
		f.running[id] = &strings.Builder{}
	case "output":
		if output := f.running[id]; output != nil && !framing.MatchString(e.Output) {
			output.WriteString(e.Output)
		}
	case "pass", "skip", "fail":
		if id.test == "" {
			f.failUnfinished(id.pkg)
		}
		switch e.Action {
		case "pass":
			f.pass(id, took)
		case "skip":
			f.skip(id)
		default:
			f.fail(id, took)
		}
	}
}

// A panic or a time-out ends a package without a word on its running tests.
func (f *follower) failUnfinished(pkg string) {
	for _, id := range sortedIDs(f.running) {
		if id.pkg == pkg && id.test != "" {
			f.fail(id, "did not finish")
		}
	}
}

func (f *follower) end(id testID) (output string) {
	if builder := f.running[id]; builder != nil {
		output = builder.String()
	}
	delete(f.running, id)
	return output
}

func (f *follower) shown(id testID) bool { return f.showEach && !strings.Contains(id.test, "/") }

func (f *follower) pass(id testID, took string) {
	f.end(id)
	if id.test != "" {
		f.results[id] = result{outcome: passed}
	}
	if id.test == "" || f.shown(id) {
		fmt.Fprintf(f.out, "ok   %s (%s)\n", id, took)
	}
}

var logPrefix = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+:`)

func (f *follower) skip(id testID) {
	// The reason is the last thing that the test logged.
	messages := logPrefix.Split(f.end(id), -1)
	if id.test == "" {
		return
	}
	reason := strings.Join(strings.Fields(messages[len(messages)-1]), " ")
	if reason == "" {
		reason = "no reason given"
	}
	f.results[id] = result{skipped, reason}
	if f.shown(id) {
		fmt.Fprintf(f.out, "skip %s: %s\n", id, reason)
	}
}

func (f *follower) fail(id testID, note string) {
	fmt.Fprintf(f.out, "FAIL %s (%s)\n%s", id, note, f.end(id))
	// A package counts only where no test of its own explains the failure.
	if id.test == "" {
		for other, result := range f.results {
			if other.pkg == id.pkg && result.outcome == failed {
				return
			}
		}
	}
	f.results[id] = result{outcome: failed}
}
