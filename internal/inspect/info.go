// Package inspect describes a workspace in full, and measures what workspaces use. It changes nothing.
package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/ready"
	"github.com/virtspace/virtspace/internal/snapshots"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
)

// Info has the fields of a Status, and more.
type Info struct {
	ready.Status
	Kind     string `json:"kind"`
	Arch     string `json:"arch"`
	Firmware string `json:"firmware"`
	// Accel is kvm or tcg.
	Accel          string               `json:"accel"`
	NICs           []NIC                `json:"nics"`
	Disks          []Disk               `json:"disks"`
	Snapshots      []snapshots.Snapshot `json:"snapshots"`
	PendingChanges []layout.Change      `json:"pending_changes"`
	LastFailure    *LastFailure         `json:"last_failure,omitempty"`
	// BMC is nil unless it has one.
	BMC *bmc.Access `json:"bmc,omitempty"`
	// IdleStopSeconds is zero without `idle_stop`.
	IdleStopSeconds int64 `json:"idle_stop_seconds,omitempty"`
}

// NIC is a network card.
type NIC struct {
	MAC string `json:"mac"`
	// Network is libvirt's, or a bridge of the host.
	Network   string   `json:"network"`
	Addresses []string `json:"addresses"`
}

// Disk is one that the guest writes to.
type Disk struct {
	Name      string `json:"name"`
	Target    string `json:"target"`
	Path      string `json:"path"`
	Keep      bool   `json:"keep"`
	SizeBytes uint64 `json:"size_bytes"`
	// UsedBytes is the space that it takes on the host, without a base that it shares.
	UsedBytes uint64 `json:"used_bytes"`
}

// LastFailure is the latest time that the workspace did not get ready.
type LastFailure struct {
	// Time is zero for a failure that no command has waited for.
	Time  time.Time `json:"time,omitzero"`
	Stage string    `json:"stage"`
	// Message is known for as long as the agent or the console's log tells it.
	Message string `json:"message,omitempty"`
}

// Describe asks the host, and the agent of a workspace that runs.
func Describe(ctx context.Context, c *connection.Conn, project state.Project, name string) (*Info, error) {
	m, err := state.FindMachine(ctx, c.Host, project, name)
	if err != nil {
		return nil, err
	}
	statuses, err := ready.DescribeAll(ctx, c.Host, []*state.Machine{m})
	if err != nil {
		return nil, err
	}
	return Complete(ctx, c, m, statuses[0])
}

// Complete adds the rest to a machine's status.
func Complete(ctx context.Context, c *connection.Conn, m *state.Machine, status ready.Status) (info *Info, err error) {
	firmware, _ := layout.BootModeOf(m.Domain.Config).Firmware()
	info = &Info{
		Status: status, IdleStopSeconds: m.IdleSeconds,
		Kind: string(cmp.Or(m.Build.Kind, layout.KindCloudInit)), Arch: string(m.Build.Arch), Firmware: string(firmware),
		Accel: map[bool]string{true: "kvm", false: "tcg"}[m.Current().Type == layout.TypeKVM], PendingChanges: append([]layout.Change{}, m.Pending()...),
	}
	if info.Snapshots, err = snapshots.Of(ctx, c.Host, m); err != nil {
		return nil, err
	}
	if info.BMC, err = bmc.AccessTo(ctx, c.Host, m); err != nil {
		return nil, err
	}
	info.NICs, info.LastFailure = nicsOf(m, info.Status), lastFailure(ctx, c, m, info.Status)
	info.Disks, err = disksOf(ctx, c.Host, m)
	return info, err
}

func nicsOf(m *state.Machine, status ready.Status) []NIC {
	nics := []NIC{}
	for _, nic := range m.NICs {
		described := NIC{MAC: nic.MAC, Network: cmp.Or(nic.Network, nic.Bridge), Addresses: []string{}}
		for _, card := range status.Interfaces {
			if card.MAC == nic.MAC {
				described.Addresses = append(described.Addresses, card.Addresses...)
			}
		}
		if known := cmp.Or(state.AddressText(nic.IP), map[bool]string{true: status.IP}[nic.MAC == status.MAC]); len(described.Addresses) == 0 {
			described.Addresses = slices.Compact(slices.DeleteFunc([]string{known, state.AddressText(nic.IP6)}, func(text string) bool { return text == "" }))
		}
		nics = append(nics, described)
	}
	return nics
}

func disksOf(ctx context.Context, host *libvirt.Host, m *state.Machine) ([]Disk, error) {
	s, err := state.ReadProject(ctx, host, m.Project)
	if err != nil {
		return nil, err
	}
	disks := []Disk{}
	for _, device := range layout.OwnDisks(m.Current()) {
		disk := Disk{Name: device.Target.Dev, Target: device.Target.Dev, Path: layout.DiskPath(device), Keep: true}
		if at := slices.IndexFunc(s.Owned[m.Project], func(v state.Volume) bool { return v.Path == disk.Path }); at >= 0 {
			own := s.Owned[m.Project][at]
			disk.Name, disk.Keep = cmp.Or(own.Parsed.Disk, string(own.Parsed.Role)), own.Kept
		} else if owned, _ := layout.ParseVolumeName(disk.Path); owned.Exported {
			disk.Name, disk.Keep = cmp.Or(owned.Disk, string(owned.Role)), false
		}
		disk.SizeBytes, disk.UsedBytes, _ = host.Backups.DiskSizes(ctx, m.UUID(), disk.Target) // one that is missing has none
		if volume, listed := s.Volumes[disk.Path]; listed {                                    // for a running guest, the other call tells how far the file has been written
			if file, err := host.Volumes.Info(ctx, volume); err == nil {
				disk.UsedBytes = file.Allocation
			}
		}
		disks = append(disks, disk)
	}
	return disks, ctx.Err()
}

func lastFailure(ctx context.Context, c *connection.Conn, m *state.Machine, status ready.Status) *LastFailure {
	noted, current := layout.LastFailureOf(m.Domain.Config), status.Failure
	if current == nil && !status.Ready && !m.IsAdopted() {
		console, _ := store.ConsoleTail(ctx, c, m) // the rest is worth telling without it
		current = ready.BootFailure(console)
	}
	switch {
	case current != nil && current.Stage == noted.Stage:
		return &LastFailure{noted.Time, current.Stage, current.Message}
	case current != nil:
		return &LastFailure{Stage: current.Stage, Message: current.Message}
	case noted.Stage != "":
		return &LastFailure{Time: noted.Time, Stage: noted.Stage}
	}
	return nil
}
