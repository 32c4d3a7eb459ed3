package state

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/family"
	"github.com/virtspace/virtspace/internal/fault"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
)

// Machine is a domain of virtspace's, with the record in its definition.
type Machine struct {
	layout.Record
	Domain *libvirt.Domain
	// rootGone is set by a survey that has seen its root disk to be missing.
	rootGone bool
	// Snapshots is empty until ReadSnapshots has run.
	Snapshots []libvirt.Snapshot
}

// MachineOf is nil for a domain that is not virtspace's.
func MachineOf(domain *libvirt.Domain) (*Machine, error) {
	record, err := layout.RecordOf(domain.Config)
	if record == nil {
		return nil, err
	}
	return &Machine{Record: *record, Domain: domain}, nil
}

// Active is true also of a guest that is paused or has crashed.
func (m *Machine) Active() bool { return m.Domain.Live != nil }

// Current is the definition that the guest runs with, or else will.
func (m *Machine) Current() *libvirtxml.Domain { return cmp.Or(m.Domain.Live, m.Domain.Config) }

// currentNICs are those that the guest has now, whatever waits for its restart.
func (m *Machine) currentNICs() []layout.NIC {
	if booted, _ := layout.RecordOf(m.Domain.Live); booted != nil {
		return booted.NICs
	}
	return m.NICs
}

// Pending lists the changes that wait for a restart.
func (m *Machine) Pending() []layout.Change {
	if !m.Active() {
		return nil
	}
	pending := layout.CompareDomains(m.Domain.Live, m.Domain.Config)
	if due := m.DueName(m.Domain.Config); due != "" {
		pending = append(pending, layout.Change{Field: "domain name", From: m.Domain.Config.Name, To: due, Effect: layout.EffectRestart})
	}
	return pending
}

// Disposable reports that a machine has no disk with data: it was never finished, or its removal got past its disks.
func (m *Machine) Disposable() bool {
	return m.Phase == layout.PhaseDeleting && m.rootGone && !m.IsAdopted() || m.Phase == layout.PhaseWarming || m.Phase == layout.PhaseCreating && !m.Active()
}

// Autostarts is true also where `virtspace serve` has taken that over from libvirt.
func (m *Machine) Autostarts() bool { return m.Domain.Autostart || m.StartsInOrder }

// Asleep reports that idle_stop has stopped it, so that a connection to one of its ports starts it.
func (m *Machine) Asleep() bool {
	return m.IdleSeconds > 0 && !m.Stopped && m.Domain.State != libvirt.Running && layout.SignAsleep.In(m.Domain.Config) != ""
}

// BMCHoldsPower reports that a client of its BMC has turned it on or off, which is then no drift.
func (m *Machine) BMCHoldsPower() bool {
	return m.BMC != nil && layout.BMCStateOf(m.Domain.Config).HoldsPower
}

// WritesToFolder reports a mount of the host's that is not read-only.
func (m *Machine) WritesToFolder() bool {
	return slices.ContainsFunc(m.Current().Devices.Filesystems, func(f libvirtxml.DomainFilesystem) bool { return f.ReadOnly == nil })
}

// RequireWhole fails for a machine that a command has not finished with.
func (m *Machine) RequireWhole() error {
	if m.Phase == layout.PhaseComplete {
		return nil
	}
	return fault.NotReady(fmt.Errorf("workspace %s is incomplete: a command is still %s it, or was interrupted; `virtspace up` finishes that", m.Name, m.Phase))
}

// RequireRunning says what to do about a machine that does not run.
func (m *Machine) RequireRunning() error {
	if m.Domain.State == libvirt.Running {
		return nil
	}
	return cmp.Or(m.RequireWhole(), fault.NotReady(fmt.Errorf("workspace %s is %s: run `virtspace start %[1]s`", m.Name, m.Domain.State)))
}

// standbyLease also ends with a start that has the old id by chance, as one after the host's reboot may.
func (m *Machine) standbyLease() (has, lasts bool) {
	has, sameID := layout.StandbyOf(m.Domain.Config, m.Domain.Live)
	return has, sameID && (m.Domain.Unpaused || m.Domain.State != libvirt.Running)
}

// Untaken reports a standby VM that no job has taken.
func (m *Machine) Untaken() bool {
	has, _ := m.standbyLease()
	return m.Job && has
}

// StandsBy reports one that a job could take: it has run ever since it was made.
func (m *Machine) StandsBy() bool {
	_, lasts := m.standbyLease()
	return m.Job && lasts && m.Domain.State == libvirt.Running
}

// Expired reports that its lease has ended.
func (m *Machine) Expired(now time.Time) bool {
	if m.TTLSeconds == 0 {
		return false
	}
	if has, lasts := m.standbyLease(); has {
		return m.Job && !lasts
	}
	expires := layout.LeaseOf(m.Domain.Config)
	return !expires.IsZero() && now.After(expires) && m.Backend == ""
}

// LeaseMayBeOld reports a lease that a snapshot holds too. A revert may have brought it back, so its end proves nothing.
// It needs the snapshots to have been read.
func (m *Machine) LeaseMayBeOld() bool {
	return !m.Job && slices.ContainsFunc(m.Snapshots, func(s libvirt.Snapshot) bool {
		return layout.SameLease(m.Domain.Config, s.Domain) || s.InactiveDomain != nil && layout.SameLease(m.Domain.Config, &s.InactiveDomain.Domain)
	})
}

// Protect keys the machine's records, in memory only, and reports whether any needed that.
func (m *Machine) Protect(key layout.HashKey) (changed bool) {
	for _, definition := range []*libvirtxml.Domain{m.Domain.Config, m.Domain.Live} {
		if plain, _ := layout.RecordOf(definition); plain != nil && plain.Protected(key).Element() != plain.Element() {
			layout.SetRecord(definition, plain.Protected(key))
			changed = true
		}
	}
	m.Record = m.Protected(key)
	return changed
}

// RequireAgent fails unless an agent could answer now.
func (m *Machine) RequireAgent() error {
	if !m.Build.Agent {
		return fmt.Errorf("workspace %s has no agent (agent.enabled is false): see `virtspace logs --console %[1]s`", m.Name)
	}
	return m.RequireRunning()
}

// WithDependencies adds all that the chosen machines need, directly or not.
func WithDependencies(chosen, all []*Machine) []*Machine {
	needed := map[string]bool{}
	for queue := slices.Clone(chosen); len(queue) > 0; queue = queue[1:] {
		for _, group := range queue[0].DependsOn {
			if !needed[group] {
				needed[group] = true
				queue = append(queue, Filter(all, func(m *Machine) bool { return m.Group == group })...)
			}
		}
	}
	return Filter(all, func(m *Machine) bool { return needed[m.Group] || slices.Contains(chosen, m) })
}

// WithDependents adds all that need one of the chosen machines, directly or not.
func WithDependents(chosen, all []*Machine) []*Machine {
	found := slices.Clone(chosen)
	seen := map[string]bool{}
	for i := 0; i < len(found); i++ {
		if group := found[i].Group; !seen[group] {
			seen[group] = true
			found = append(found, Filter(all, func(m *Machine) bool { return slices.Contains(m.DependsOn, group) })...)
		}
	}
	return Filter(all, func(m *Machine) bool { return slices.Contains(found, m) })
}

// SnapshotTitle names a snapshot in a plan.
func (m *Machine) SnapshotTitle(name string) string { return "snapshot " + m.Name + "@" + name }

// HasSnapshot needs the snapshots to have been read.
func (m *Machine) HasSnapshot(name string) bool {
	return slices.ContainsFunc(m.Snapshots, func(s libvirt.Snapshot) bool { return s.Name == name })
}

// SnapshotsNeeding names those that cannot be restored without one of the disks.
func (m *Machine) SnapshotsNeeding(disks []libvirt.Volume) (titles []string) {
	for _, snapshot := range m.Snapshots {
		if slices.ContainsFunc(disks, func(disk libvirt.Volume) bool { return slices.Contains(layout.PathsOf(snapshot.Domain), disk.Path) }) {
			titles = append(titles, m.SnapshotTitle(snapshot.Name))
		}
	}
	return titles
}

// NewID returns a random id for a machine, a job or a template.
func NewID() string {
	id := make([]byte, 6)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}

// IsAdopted reports that another tool has made the machine. It has no root volume of virtspace's.
func (m *Machine) IsAdopted() bool { return m.Build.Kind == layout.KindAdopted }

// Family is that of the guest.
func (m *Machine) Family() family.Family { return family.Of(m.Build.Kind) }

// StandIn lets a domain that is no workspace be started, stopped and waited for. It has only a name, a UUID and NICs.
func StandIn(domain *libvirt.Domain) *Machine {
	m := &Machine{Record: layout.Record{Name: domain.Config.Name, DomainUUID: domain.Config.UUID}, Domain: domain}
	for _, device := range cmp.Or(m.Current().Devices, new(libvirtxml.DomainDeviceList)).Interfaces {
		m.NICs = append(m.NICs, layout.NIC{MAC: device.MAC.Address, Network: layout.NetworkOf(device)}) // libvirt always fills the MAC in
	}
	return m
}
