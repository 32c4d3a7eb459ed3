// Command summary turns the output of `go test -json` into a short report.
//
//	summary record [-each] FILE   show progress from stdin, and save it in FILE
//	summary total FOLDER          add up the folder's STEP.json and STEP.failed files
//
// Both exit with 1 if anything failed, or if no test ran.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	ok, err := run(os.Args[1:], os.Stdin, os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "summary:", err)
	}
	if err != nil || !ok {
		os.Exit(1)
	}
}

func run(args []string, in io.Reader, out io.Writer) (ok bool, err error) {
	switch {
	case len(args) == 2 && args[0] == "record":
		return record(args[1], in, out, false)
	case len(args) == 3 && args[0] == "record" && args[1] == "-each":
		return record(args[2], in, out, true)
	case len(args) == 2 && args[0] == "total":
		return total(args[1], out)
	}
	return false, errors.New("usage: summary record [-each] FILE | summary total FOLDER")
}

func record(path string, in io.Reader, out io.Writer, showEach bool) (bool, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return false, err
	}
	file, err := os.Create(path)
	if err != nil {
		return false, err
	}
	found, err := follow(io.TeeReader(in, file), out, showEach)
	if err := errors.Join(err, file.Close()); err != nil {
		return false, err
	}
	if len(found) == 0 {
		return false, errors.New("no test ran")
	}
	return found.count(failed) == 0, nil
}

func total(folder string, out io.Writer) (bool, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return false, err
	}
	all := results{}
	failedSteps := map[string]bool{}
	// In name order, STEP.failed comes before STEP.json.
	for _, entry := range entries {
		switch step, kind, _ := strings.Cut(entry.Name(), "."); kind {
		case "failed":
			failedSteps[step] = true
		case "json":
			found, err := readResults(filepath.Join(folder, entry.Name()))
			if err != nil {
				return false, err
			}
			if found.count(failed) > 0 {
				delete(failedSteps, step) // its tests say why
			}
			all.merge(found)
		}
	}
	for step := range failedSteps {
		all[testID{pkg: "make " + step}] = result{outcome: failed}
	}
	all.report(out)
	return all.count(failed) == 0 && all.count(passed) > 0, nil
}

func readResults(path string) (results, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return follow(file, io.Discard, false)
}
