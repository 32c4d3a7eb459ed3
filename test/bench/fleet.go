package main

import (
	"fmt"
	"time"
)

func init() { register("fleet", fleet) }

// fleetSamples are the measurements of one size of fleet.
type fleetSamples struct {
	project
	up, plan, down []time.Duration
	peakBytes      int64
}

// fleet compares `up --no-start` and `plan` with bare API calls, and 200 workspaces with 20.
// The image is on the host already, for both sides.
func fleet(b *bench) error {
	small, err := b.newFleet(20)
	if err != nil {
		return err
	}
	large, err := b.newFleet(200)
	if err != nil {
		return err
	}
	objects, err := objectsOf(small.project)
	if err != nil {
		return err
	}
	var bare []time.Duration
	for run := range b.runs {
		took, err := objects.makeBare()
		if err != nil {
			return err
		}
		bare = append(bare, took)
		// The copies have the project's names and metadata, so down removes them.
		if _, err := small.run("down", "--yes"); err != nil {
			return err
		}
		if err := small.measure(); err != nil {
			return err
		}
		if run%2 == 0 {
			if err := large.measure(); err != nil {
				return err
			}
		}
	}
	calls := b.median("bare API calls, 20 workspaces", bare)
	up, plan := b.median("up --no-start, 20", small.up), b.median("no-op plan, 20", small.plan)
	b.median("down, 20", small.down)
	largeUp, largePlan := b.median("up --no-start, 200", large.up), b.median("no-op plan, 200", large.plan)
	b.median("down, 200", large.down)
	b.atMost("up / bare calls", up/calls, 3)
	b.atMost("no-op plan / bare calls", plan/calls, 1)
	b.atMost("up per workspace, at 200 / at 20", largeUp/10/up, 1.5)
	b.atMost("no-op plan per workspace, at 200 / at 20", largePlan/10/plan, 1.5)
	b.atMost("most resident at 200, in MB", float64(large.peakBytes)/1e6, 150)
	return nil
}

func (b *bench) newFleet(count int) (*fleetSamples, error) {
	image, err := guest("tiny")
	if err != nil {
		return nil, err
	}
	p, err := b.project(fmt.Sprint("fleet-", count), fmt.Sprintf("workspaces: {vm: {image: %q, count: %d}}", image, count))
	return &fleetSamples{project: p}, err
}

func (f *fleetSamples) measure() error {
	for _, step := range []struct {
		samples *[]time.Duration
		args    []string
	}{{&f.up, []string{"up", "--no-start"}}, {&f.plan, []string{"plan", "--detailed-exitcode"}}, {&f.down, []string{"down", "--yes"}}} {
		got, err := f.run(step.args...)
		if err != nil {
			return err
		}
		*step.samples, f.peakBytes = append(*step.samples, got.took), max(f.peakBytes, got.peakBytes)
	}
	return nil
}
