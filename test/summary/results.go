package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// An outcome outranks those before it.
type outcome int

const (
	skipped outcome = iota + 1
	passed
	failed
)

// A testID without a test stands for the package.
type testID struct{ pkg, test string }

func (id testID) String() string {
	return strings.TrimSpace(strings.TrimPrefix(id.pkg, "github.com/virtspace/virtspace/") + " " + id.test)
}

func sortedIDs[V any](m map[testID]V) []testID {
	return slices.SortedFunc(maps.Keys(m), func(a, b testID) int {
		return cmp.Or(cmp.Compare(a.pkg, b.pkg), cmp.Compare(a.test, b.test))
	})
}

type result struct {
	outcome    outcome
	skipReason string
}

type results map[testID]result

// merge counts a test once, though it may run both outside the lab and in it.
func (r results) merge(other results) {
	for id, next := range other {
		if next.outcome > r[id].outcome {
			r[id] = next
		}
	}
}

func (r results) count(wanted outcome) int {
	n := 0
	for _, result := range r {
		if result.outcome == wanted {
			n++
		}
	}
	return n
}

func (r results) report(out io.Writer) {
	ids := sortedIDs(r)
	fmt.Fprintln(out)
	for _, id := range ids {
		if r[id].outcome == skipped {
			fmt.Fprintf(out, "SKIP %s: %s\n", id, r[id].skipReason)
		}
	}
	for _, id := range ids {
		if r[id].outcome == failed {
			fmt.Fprintln(out, "FAIL", id)
		}
	}
	fmt.Fprintf(out, "%d passed, %d failed, %d skipped\n", r.count(passed), r.count(failed), r.count(skipped))
}
