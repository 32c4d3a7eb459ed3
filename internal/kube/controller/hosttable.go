package controller

import (
	"context"
	"maps"
	"sync"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/kube/placement"
	"github.com/virtspace/virtspace/internal/layout"
)

// hostState is what is known of a Host. It is replaced, never changed.
type hostState struct {
	// trouble is why the last check failed. connection is nil while the host cannot be reached.
	connection *connection
	trouble    error
	// The rest is from the last time that it could.
	inventory hypervisor.Inventory
	capacity  placement.Amount
	// holds has the domain name of each workspace that has a VM or disks
	// there, with what was taken off the capacity for it.
	holds map[string]placement.Amount
}

// hostTable has a state for each Host that has been tried.
type hostTable struct {
	mu     sync.RWMutex
	states map[string]*hostState
}

func (t *hostTable) get(name string) *hostState {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.states[name]
}

func (t *hostTable) all() map[string]*hostState {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.states)
}

// edit replaces a state with a changed copy.
func (t *hostTable) edit(name string, change func(*hostState)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var state hostState
	if old := t.states[name]; old != nil {
		state = *old
	} else if t.states == nil {
		t.states = map[string]*hostState{}
	}
	change(&state)
	t.states[name] = &state
}

func (t *hostTable) remove(name string) {
	t.mu.Lock()
	state := t.states[name]
	delete(t.states, name)
	t.mu.Unlock()
	if state != nil {
		state.connection.close()
	}
}

// remeasure is for a change that the next decision depends on.
func (f *fleet) remeasure(ctx context.Context, host *api.Host, driver Driver) error {
	inventory, err := driver.Inventory(ctx)
	if err == nil {
		f.hosts.edit(host.Name, func(state *hostState) { state.measure(host, inventory, f.ledger) })
	}
	return err
}

// measured reports that the host has answered since the controller started.
func (s *hostState) measured() bool { return s.holds != nil }

// measure works out what claims may have of a host: its limits, less what others use.
func (s *hostState) measure(host *api.Host, inventory *hypervisor.Inventory, ledger *placement.Ledger) {
	if inventory.Began.Before(s.inventory.Began) { // it would bring back what was deleted meanwhile
		inventory = &s.inventory
	}
	const forTheHost, diskStep = 1 << 30, 256 << 20
	measured := placement.Amount{CPUs: int64(inventory.CPUs), Memory: int64(inventory.Memory)&^(1<<20-1) - forTheHost, Disk: int64(inventory.FreeDisk)}
	var others placement.Amount
	s.inventory, s.holds = *inventory, map[string]placement.Amount{}
	for _, tenant := range inventory.Tenants {
		domain, taken := layout.DomainName(tenant.Project, tenant.Name), placement.Amount{}
		if ledger.Booking(domain).Host == host.Name {
			measured.Disk += int64(tenant.Written) // its booking has that too
		} else {
			taken = placement.Amount{CPUs: int64(tenant.CPUs), Memory: int64(tenant.Memory)}
		}
		s.holds[domain], others = taken, others.Plus(taken)
	}
	measured.Disk -= measured.Disk % diskStep // or every write of a guest would change the status
	s.capacity = amountOf(host.Spec.Limits, measured).Minus(others)
}
