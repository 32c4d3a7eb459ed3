// Command bench measures the built CLI in the lab, and says for each of the
// project's speed targets whether it is met. Run it with `make bench`.
//
// A benchmark is a file that calls register from its init function.
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

var benchmarks = map[string]func(*bench) error{}

func register(name string, run func(*bench) error) { benchmarks[name] = run }

// bench is what a benchmark gets.
type bench struct {
	// runs is how many samples to take the median of.
	runs int
	// dir is for projects and the user's home, and is removed at the end.
	dir    string
	missed int
}

func main() {
	only := flag.String("only", "", "run just the benchmark with this `name`")
	runs := flag.Int("runs", 5, "how many samples each median is of")
	flag.Parse()
	if err := run(*only, *runs); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only string, runs int) error {
	names := slices.Sorted(maps.Keys(benchmarks))
	switch {
	case os.Getenv("VIRTSPACE_LAB") != "1":
		return errors.New("benchmarks run only in the lab: use `make bench`")
	case runs < 1:
		return errors.New("-runs must be 1 or more")
	case only != "" && benchmarks[only] == nil:
		return fmt.Errorf("there is no benchmark %q; there are %s", only, strings.Join(names, ", "))
	case only != "":
		names = []string{only}
	}
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{runs: runs, dir: dir}
	for _, name := range names {
		fmt.Println(name)
		if err := benchmarks[name](b); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if b.missed > 0 {
		return fmt.Errorf("targets missed: %d", b.missed)
	}
	return nil
}

// median prints the samples' median and range, and returns the median in seconds.
func (b *bench) median(what string, samples []time.Duration) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	n := len(sorted)
	middle := (sorted[(n-1)/2] + sorted[n/2]).Seconds() / 2
	fmt.Printf("  %-52s %7.2f s  (%.2f to %.2f, %d runs)\n", what, middle, sorted[0].Seconds(), sorted[n-1].Seconds(), n)
	return middle
}

func (b *bench) atMost(what string, got, limit float64) {
	b.judge(what, got, "at most", limit, got <= limit)
}
func (b *bench) atLeast(what string, got, limit float64) {
	b.judge(what, got, "at least", limit, got >= limit)
}

// judge prints the verdict on a target.
func (b *bench) judge(what string, got float64, bound string, limit float64, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
		b.missed++
	}
	fmt.Printf("  %-52s %7.2f    %s %g: %s\n", what, got, bound, limit, verdict)
}
