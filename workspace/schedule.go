package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// order is the sequence in which machines are worked on.
type order int

const (
	sideBySide order = iota
	// dependenciesFirst skips a machine if one that it depends on has failed.
	dependenciesFirst
	dependentsFirst
)

const (
	// DefaultParallel is how many workspaces boot or shut down at once.
	DefaultParallel = 16
	// apiWorkers is how many machines are made or removed at once.
	apiWorkers = 8
)

// reportedError is a failure of an earlier round of work, which has been shown already.
type reportedError struct{ error }

func (e reportedError) Unwrap() error { return e.error }

// each does work for every record, and lets the rest finish when one fails.
func (c *Client) each(ctx context.Context, records []layout.Record, sequence order, parallel int, work func(ctx context.Context, index int) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	waitsFor := predecessors(records, sequence)
	outcomes, finished := make([]Outcome, len(records)), make([]chan struct{}, len(records))
	for i := range finished {
		finished[i] = make(chan struct{})
	}
	slots := make(chan struct{}, max(parallel, 1))
	var workers sync.WaitGroup
	for i, record := range records {
		workers.Go(func() {
			defer close(finished[i])
			outcome := &outcomes[i]
			outcome.Name = record.Name
			for _, other := range waitsFor[i] {
				if <-finished[other]; outcomes[other].Err != nil && sequence == dependenciesFirst && ctx.Err() == nil {
					outcome.Skipped, outcome.Err = true, fmt.Errorf("it depends on %s, which is not ready", records[other].Name)
					c.report(Event{Kind: EventSkipped, Subject: record.Name, Text: outcome.Err.Error()})
					return
				}
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			if ctx.Err() != nil {
				return
			}
			if outcome.Err = work(ctx, i); errors.Is(outcome.Err, libvirt.ErrDisconnected) {
				abort(outcome.Err) // one message says it for all
			}
			if outcome.Err != nil && ctx.Err() == nil && !errors.As(outcome.Err, new(reportedError)) {
				c.report(Event{Kind: EventFailed, Subject: record.Name, Err: outcome.Err})
			}
		})
	}
	workers.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Err != nil }) {
		return &FleetError{outcomes}
	}
	return nil
}

func (c *Client) eachMachine(ctx context.Context, machines []*machine, sequence order, parallel int, work func(context.Context, *machine) error) error {
	records := make([]layout.Record, len(machines))
	for i, m := range machines {
		records[i] = m.Record
	}
	return c.each(ctx, records, sequence, parallel, func(ctx context.Context, i int) error { return work(ctx, machines[i]) })
}

// predecessors lists, for each record, those to wait for. Records written from
// different manifests can form a cycle, which is cut where it closes.
func predecessors(records []layout.Record, sequence order) [][]int {
	waitsFor := make([][]int, len(records))
	if sequence == sideBySide {
		return waitsFor
	}
	members := map[string][]int{}
	for i, record := range records {
		members[record.Group] = append(members[record.Group], i)
	}
	entered, left := make([]bool, len(records)), make([]bool, len(records))
	var visit func(i int)
	visit = func(i int) {
		if entered[i] {
			return
		}
		entered[i] = true
		for _, group := range records[i].DependsOn {
			for _, other := range members[group] {
				switch visit(other); {
				case !left[other]:
				case sequence == dependentsFirst:
					waitsFor[other] = append(waitsFor[other], i)
				default:
					waitsFor[i] = append(waitsFor[i], other)
				}
			}
		}
		left[i] = true
	}
	for i := range records {
		visit(i)
	}
	return waitsFor
}

// withDependencies adds all that the chosen machines need, directly or not.
func withDependencies(chosen, all []*machine) []*machine {
	needed := map[string]bool{}
	for queue := slices.Clone(chosen); len(queue) > 0; queue = queue[1:] {
		for _, group := range queue[0].DependsOn {
			if !needed[group] {
				needed[group] = true
				queue = append(queue, filter(all, func(m *machine) bool { return m.Group == group })...)
			}
		}
	}
	return filter(all, func(m *machine) bool { return needed[m.Group] || slices.Contains(chosen, m) })
}
