// Package placement chooses hosts for claims, and keeps count of what each
// host has promised. It knows neither Kubernetes nor libvirt.
package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Amount is a number of CPUs, and bytes of memory and of disk.
type Amount struct{ CPUs, Memory, Disk int64 }

// Plus adds two amounts.
func (a Amount) Plus(b Amount) Amount {
	return Amount{a.CPUs + b.CPUs, a.Memory + b.Memory, a.Disk + b.Disk}
}

// Minus may give negative parts.
func (a Amount) Minus(b Amount) Amount { return a.Plus(Amount{-b.CPUs, -b.Memory, -b.Disk}) }

// AtLeast is the larger of each part.
func (a Amount) AtLeast(b Amount) Amount {
	return Amount{max(a.CPUs, b.CPUs), max(a.Memory, b.Memory), max(a.Disk, b.Disk)}
}

// shortage names a part of which more is wanted than is free.
func shortage(free, wanted Amount) string {
	switch {
	case wanted.Memory > max(free.Memory, 0):
		return "too little free memory"
	case wanted.CPUs > max(free.CPUs, 0):
		return "too few free CPUs"
	case wanted.Disk > max(free.Disk, 0):
		return "too little free disk"
	}
	return ""
}

// Candidate is a host, as one claim sees it.
type Candidate struct {
	Name     string
	Capacity Amount
	// Unfit says why the claim cannot go there, whatever is free.
	Unfit                 string
	HasImage, HasTemplate bool
}

// Booking is a claim's room on a host.
type Booking struct {
	// ID tells a claim from an earlier one of the same name.
	ID   string
	Host string
	// Group is empty, or names claims to keep apart.
	Group string
	Amount
}

type membership struct{ host, group string }

// Ledger holds the bookings, by the claim's name. It is safe for concurrent use.
type Ledger struct {
	mu       sync.Mutex
	bookings map[string]Booking
	used     map[string]Amount
	counts   map[string]int
	members  map[membership]int
}

// NewLedger returns an empty one.
func NewLedger() *Ledger {
	return &Ledger{bookings: map[string]Booking{}, used: map[string]Amount{}, counts: map[string]int{}, members: map[membership]int{}}
}

// Place books the best host that has room: the one with the fewest of the
// group, then with a warm template, with the image, and with most free memory.
// A claim that has a booking gets that again, since it may have been recorded.
func (l *Ledger) Place(claim string, wanted Booking, hosts []Candidate) (Booking, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if booked, ok := l.bookings[claim]; ok && booked.ID == wanted.ID {
		return booked, nil
	}
	l.remove(claim)
	var best *Candidate
	refusals := map[string]int{}
	for i := range hosts {
		host := &hosts[i]
		if reason := cmp.Or(host.Unfit, shortage(l.free(host), wanted.Amount)); reason != "" {
			refusals[reason]++
		} else if best == nil || l.compare(host, best, wanted.Group) < 0 {
			best = host
		}
	}
	if best == nil {
		return Booking{}, noRoom(refusals)
	}
	wanted.Host = best.Name
	l.add(claim, wanted)
	return wanted, nil
}

func (l *Ledger) free(host *Candidate) Amount { return host.Capacity.Minus(l.used[host.Name]) }

func (l *Ledger) compare(a, b *Candidate, group string) int {
	lacks := func(has bool) int {
		if has {
			return 0
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(l.members[membership{a.Name, group}], l.members[membership{b.Name, group}]),
		lacks(a.HasTemplate)-lacks(b.HasTemplate),
		lacks(a.HasImage)-lacks(b.HasImage),
		cmp.Compare(l.free(b).Memory, l.free(a).Memory),
		strings.Compare(a.Name, b.Name),
	)
}

func noRoom(refusals map[string]int) error {
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(refusals)) {
		reasons = append(reasons, fmt.Sprintf("%s (%d)", reason, refusals[reason]))
	}
	return fmt.Errorf("no host can take it: %s", cmp.Or(strings.Join(reasons, ", "), "there is no Host"))
}

// Grow raises a booking to at least wanted, if its host has the room, and returns what is booked.
func (l *Ledger) Grow(claim string, wanted, capacity Amount) (Amount, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	booked := l.bookings[claim]
	grown := booked.AtLeast(wanted)
	if reason := shortage(capacity.Minus(l.used[booked.Host]), grown.Minus(booked.Amount)); reason != "" {
		return booked.Amount, fmt.Errorf("host %s has %s for the new size", booked.Host, reason)
	}
	booked.Amount = grown
	l.remove(claim)
	l.add(claim, booked)
	return grown, nil
}

// Record enters a booking that was made elsewhere, whether or not there is room.
func (l *Ledger) Record(claim string, booking Booking) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(claim)
	l.add(claim, booking)
}

// Release frees a claim's room, if it has any.
func (l *Ledger) Release(claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(claim)
}

// Booking returns a claim's, or the zero value.
func (l *Ledger) Booking(claim string) Booking {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bookings[claim]
}

// Usage sums up a host's bookings.
func (l *Ledger) Usage(host string) (used Amount, claims int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.used[host], l.counts[host]
}

func (l *Ledger) add(claim string, booking Booking) {
	l.bookings[claim] = booking
	l.used[booking.Host] = l.used[booking.Host].Plus(booking.Amount)
	l.counts[booking.Host]++
	if booking.Group != "" {
		l.members[membership{booking.Host, booking.Group}]++
	}
}

func (l *Ledger) remove(claim string) {
	booking, ok := l.bookings[claim]
	if !ok {
		return
	}
	delete(l.bookings, claim)
	l.used[booking.Host] = l.used[booking.Host].Minus(booking.Amount)
	l.counts[booking.Host]--
	key := membership{booking.Host, booking.Group}
	if l.members[key]--; l.members[key] <= 0 {
		delete(l.members, key)
	}
}
