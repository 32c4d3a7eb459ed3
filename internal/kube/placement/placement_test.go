package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

var (
	unit  = Amount{1, 1, 1}
	roomy = Amount{10, 10, 10}
)

func TestPlace(t *testing.T) {
	for name, test := range map[string]struct {
		group string
		hosts []Candidate
		want  string
	}{
		"most free memory":     {"", []Candidate{{Name: "a", Capacity: roomy}, {Name: "b", Capacity: roomy}}, "b"},
		"the image first":      {"", []Candidate{{Name: "a", Capacity: roomy, HasImage: true}, {Name: "b", Capacity: roomy}}, "a"},
		"the template first":   {"", []Candidate{{Name: "a", Capacity: roomy, HasTemplate: true}, {Name: "b", Capacity: roomy, HasImage: true}}, "a"},
		"the group first":      {"web", []Candidate{{Name: "a", Capacity: roomy, HasTemplate: true}, {Name: "b", Capacity: unit}}, "b"},
		"another group":        {"db", []Candidate{{Name: "a", Capacity: roomy}, {Name: "b", Capacity: unit}}, "a"},
		"together if it must":  {"web", []Candidate{{Name: "a", Capacity: roomy}, {Name: "b"}}, "a"},
		"room before an image": {"", []Candidate{{Name: "a", Capacity: unit, HasImage: true}, {Name: "b", Capacity: unit}}, "b"},
		"no hosts":             {"", nil, "no host can take it: there is no Host"},
		"every reason": {
			"", []Candidate{
				{Name: "a", Capacity: unit}, {Name: "b", Capacity: Amount{0, 1, 1}}, {Name: "c", Capacity: Amount{1, 1, 0}},
				{Name: "d", Capacity: roomy, Unfit: "cordoned"}, {Name: "e", Unfit: "cordoned"},
			},
			"no host can take it: cordoned (2), too few free CPUs (1), too little free disk (1), too little free memory (1)",
		},
	} {
		ledger := NewLedger()
		ledger.Record("first", Booking{Host: "a", Group: "web", Amount: unit})
		booked, err := ledger.Place("second", Booking{Group: test.group, Amount: unit}, test.hosts)
		got := booked.Host
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAClaimKeepsItsHostAndItsSuccessorDoesNot(t *testing.T) {
	ledger := NewLedger()
	for _, step := range [][3]string{{"1", "a", "a"}, {"1", "b", "a"}, {"2", "b", "b"}} {
		if got, err := ledger.Place("claim", Booking{ID: step[0], Amount: unit}, []Candidate{{Name: step[1], Capacity: unit}}); err != nil || got.Host != step[2] {
			t.Fatalf("%v: got %+v, %v", step, got, err)
		}
	}
	if used, claims := ledger.Usage("a"); used != (Amount{}) || claims != 0 {
		t.Errorf("a still has %+v for %d claims", used, claims)
	}
}

func TestOnAHostThatHasShrunkOnlyWhatGrowsNeedsRoom(t *testing.T) {
	ledger := NewLedger()
	ledger.Record("claim", Booking{Host: "a", Amount: Amount{4, 4, 4}})
	if got, err := ledger.Grow("claim", Amount{1, 4, 5}, Amount{2, 2, 5}); err != nil || got != (Amount{4, 4, 5}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := ledger.Grow("claim", Amount{1, 5, 5}, Amount{2, 2, 5}); err == nil || got != (Amount{4, 4, 5}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestNoHistoryOvercommitsOrRefusesWhatFits(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	amount := func(most int64) Amount {
		return Amount{1 + random.Int64N(most), 1 + random.Int64N(most), 1 + random.Int64N(most)}
	}
	within := func(a, b Amount) bool { return b.AtLeast(a) == b }
	ledger, model, capacities := NewLedger(), map[string]Booking{}, map[string]Amount{}
	var hosts []Candidate
	for i := range 5 {
		hosts = append(hosts, Candidate{Name: fmt.Sprint("h", i), Capacity: amount(40), HasImage: i%2 == 0})
		capacities[hosts[i].Name] = hosts[i].Capacity
	}
	for step := range 5000 {
		claim, wanted := fmt.Sprint(random.IntN(40)), amount(8)
		var refusal error
		switch booked, exists := model[claim]; {
		case !exists:
			if booked, refusal = ledger.Place(claim, Booking{Group: claim[:1], Amount: wanted}, hosts); refusal == nil {
				model[claim] = booked
			}
		case random.IntN(2) == 0:
			booked.Amount, _ = ledger.Grow(claim, wanted, capacities[booked.Host])
			model[claim] = booked
		default:
			ledger.Release(claim)
			delete(model, claim)
		}
		sums := map[string]Amount{}
		for _, booked := range model {
			sums[booked.Host] = sums[booked.Host].Plus(booked.Amount)
		}
		for name, capacity := range capacities {
			if used, _ := ledger.Usage(name); used != sums[name] || !within(used, capacity) || refusal != nil && within(used.Plus(wanted), capacity) {
				t.Fatalf("step %d: %s has %+v of %+v booked, the model %+v; %+v got %v", step, name, used, capacity, sums[name], wanted, refusal)
			}
		}
	}
}
