package page

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/schedule"
)

// answerTime is how long a plan waits for its answer.
const answerTime = 5 * time.Minute

var errDeclined = errors.New("nothing was changed")

// task is the last thing that a browser has asked for on one machine.
type task struct {
	Verb, Step string
	// Plan is set while it waits for an answer, which must repeat Question.
	Plan, Question string
	Finished       bool
	Problem        string

	answers chan bool
}

// tasks outlast the requests that begin them.
type tasks struct {
	planText func(*plan.Plan) string
	running  sync.WaitGroup

	mu        sync.Mutex
	byMachine map[string]*task
}

func newTasks(planText func(*plan.Plan) string) *tasks {
	return &tasks{planText: planText, byMachine: map[string]*task{}}
}

// of returns a copy, or nil.
func (t *tasks) of(machine string) *task {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := t.byMachine[machine]; last != nil {
		return new(*last)
	}
	return nil
}

func (t *tasks) edit(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

// begin does nothing while the machine has an unfinished task, which its page shows. The channel is closed once the new one asks or ends.
func (t *tasks) begin(ctx context.Context, machine, verb string, work func(context.Context, plan.Review) error) <-chan struct{} {
	settled := make(chan struct{})
	settle := sync.OnceFunc(func() { close(settled) })
	t.mu.Lock()
	defer t.mu.Unlock()
	if earlier := t.byMachine[machine]; earlier != nil && !earlier.Finished {
		settle()
		return settled
	}
	own := &task{Verb: verb}
	t.byMachine[machine] = own
	ctx = progress.With(ctx, func(event progress.Event) {
		if event.Text != "" {
			t.edit(func() { own.Step = event.Text })
		}
	})
	t.running.Go(func() {
		defer settle()
		t.finish(machine, own, work(ctx, func(p *plan.Plan) error { return t.ask(ctx, own, p, settle) }))
	})
	return settled
}

func (t *tasks) ask(ctx context.Context, own *task, p *plan.Plan, asked func()) error {
	if !p.NeedsConsent() {
		return nil
	}
	answers := make(chan bool, 1)
	t.edit(func() { own.Plan, own.Question, own.answers = t.planText(p), rand.Text(), answers })
	defer t.edit(func() { own.Plan, own.Question = "", "" })
	asked()
	select {
	case yes := <-answers:
		if yes {
			return nil
		}
	case <-time.After(answerTime):
	case <-ctx.Done():
	}
	return errDeclined
}

// answer counts only for the plan that the browser has shown.
func (t *tasks) answer(machine, question string, yes bool) {
	t.edit(func() {
		if own := t.byMachine[machine]; own != nil && own.Question != "" && own.Question == question {
			own.Plan, own.Question = "", ""
			own.answers <- yes
		}
	})
}

func (t *tasks) finish(machine string, own *task, err error) {
	shownFor := 15 * time.Second
	t.edit(func() {
		own.Finished = true
		if fleet, ok := errors.AsType[*schedule.FleetError](err); ok && len(fleet.Outcomes) == 1 {
			err = fleet.Outcomes[0].Err
		}
		if errors.Is(err, errDeclined) {
			own.Step = err.Error()
		} else if err != nil {
			own.Problem, shownFor = err.Error(), 10*time.Minute
		}
	})
	time.AfterFunc(shownFor, func() {
		t.edit(func() {
			if t.byMachine[machine] == own {
				delete(t.byMachine, machine)
			}
		})
	})
}
