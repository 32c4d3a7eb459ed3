package upkeep

import (
	"errors"
	"testing"

	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/schedule"
)

func TestTheLogGetsNothingThatAGuestHasSaid(t *testing.T) {
	failure := &ready.Failure{Stage: "probes", Message: "psql postgres://u:hunter2@db", Output: []string{"hunter2"}}
	got := forTheLog(&schedule.FleetError{Outcomes: []schedule.Outcome{{Name: "a"}, {Name: "b", Err: failure}, {Name: "c", Err: errors.New("no memory")}}})
	if want := "b: it was not ready at the stage probes; `virtspace info` says why; c: no memory"; got != want {
		t.Errorf("got %s", got)
	}
}
