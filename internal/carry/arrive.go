package carry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/virtspace/virtspace/internal/archive"
	"github.com/virtspace/virtspace/internal/boot"
	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/converge"
	"github.com/virtspace/virtspace/internal/deadline"
	"github.com/virtspace/virtspace/internal/family"
	"github.com/virtspace/virtspace/internal/hold"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/plaintext"
	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/internal/progress"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Options are what restore, clone and move have in common.
type Options struct {
	// Manifest is optional. It has the project's network, and may have the workspace's entry.
	Manifest *spec.Manifest
	Review   plan.Review
	// NoStart leaves a restored workspace, or a clone, stopped.
	NoStart bool
	boot.Options
}

// Arrived is a workspace that has been made around its disks.
type Arrived struct {
	Name string `json:"name"`
	// Entry goes under `workspaces:`. It is empty if the manifest has one.
	Entry string `json:"entry,omitempty"`
	// Network is the `network:` for a manifest that is yet to be written, unless the default will do.
	Network string `json:"network,omitempty"`

	stopped bool
}

// arrive makes a stopped machine through the planner. unload makes its disks.
func arrive(ctx context.Context, c *connection.Conn, project state.Project, came *layout.Arrival, o Options, unload func(context.Context, *layout.Machine) error) (Arrived, error) {
	if err := spec.CheckName(came.As); err != nil {
		return Arrived{}, err
	}
	if o.Manifest != nil && slices.ContainsFunc(o.Manifest.Workspaces, func(w spec.Workspace) bool {
		return w.Name == came.As && !slices.ContainsFunc(w.Hosts, func(h spec.Host) bool { return h.Name == came.As })
	}) {
		return Arrived{}, fmt.Errorf("%s stands for several workspaces in the manifest: choose another name, such as %[1]s-0", came.As)
	}
	manifest, known, err := came.Into(o.Manifest)
	if err != nil {
		return Arrived{}, err
	}
	result := Arrived{Name: came.As, stopped: manifest.Workspaces[len(manifest.Workspaces)-1].Stopped}
	if !known {
		result.Entry = came.Entry()
		if before, _ := layout.RecordOf(came.Definition); before != nil && len(before.Ports) > 0 && !came.Copy {
			progress.Warn(ctx, came.As, "only a manifest opens ports on a host, so add `ports` to its entry; it had "+plaintext.Line(layout.PortsText(before.Ports)))
		}
	}
	if before, _ := layout.RecordOf(came.Definition); !known && before != nil && before.BMC != nil {
		progress.Warn(ctx, came.As, "only a manifest gives it a BMC, so add `bmc` to its entry")
	}
	if o.Manifest == nil {
		result.Network, err = came.NetworkText(), keepNetworks(ctx, c.Host, project, manifest)
	}
	manifest.Networks = slices.Clone(manifest.Networks)
	for _, nic := range manifest.Workspaces[len(manifest.Workspaces)-1].NICs {
		if !known && came.Network.InternetOnly && manifest.Filterable(nic) { // it must not reach more than it did
			manifest.NetworkOf(nic).InternetOnly = true
		}
	}
	if err != nil {
		return result, err
	}
	wish := converge.WishOf(project, manifest, converge.UpOptions{Names: []string{came.As}, NoStart: true})
	wish.Arrival = came
	return result, converge.Arrive(ctx, c, wish, o.Review, o.Options, unload)
}

// keepNetworks leaves the project's networks as they are, where no manifest says how they should be.
func keepNetworks(ctx context.Context, host *libvirt.Host, project state.Project, manifest *spec.Manifest) error {
	s, err := state.ReadProject(ctx, host, project.Name)
	var records []layout.Record
	for _, m := range state.Filter(s.Machines, func(m *state.Machine) bool { return m.Project == project.Name }) {
		records = append(records, m.Record)
	}
	for _, own := range s.OwnNetworks(project.Name) {
		read := layout.NetworkSpecOf(own.Config, records)
		if network := manifest.NetworkOf(spec.NIC{Joins: read.Name}); network.Name == read.Name {
			*network = read
		}
	}
	return err
}

// start starts a machine that has arrived, unless it is to stay stopped.
func start(ctx context.Context, c *connection.Conn, project state.Project, arrived Arrived, o Options, result string) error {
	if o.NoStart || arrived.stopped {
		progress.Done(ctx, arrived.Name, result+", and stopped")
		return nil
	}
	return boot.Start(ctx, c, project, []string{arrived.Name}, o.Options)
}

// upload makes a qcow2 volume with the content of such a file.
func upload(ctx context.Context, host *libvirt.Host, into layout.Volume, label string, content io.Reader, size int64) error {
	if err := host.Volumes.Create(ctx, into.Pool.Name, into.XML()); err != nil {
		return err
	}
	meter := progress.NewMeter(ctx, into.Name.Machine, "writing "+label, size)
	return host.Volumes.Upload(ctx, state.LibvirtVolume(into), io.TeeReader(content, meter), 0, size)
}

// settle gives a machine whose disks are in place the rest of what it came with, and a copy its own identity.
func settle(ctx context.Context, c *connection.Conn, want *layout.Machine, came *archive.Machine) error {
	name := want.Record.Name
	if err := hold.Install(ctx, c.Host, want.Domain, came.Variables, came.TPM); errors.Is(err, hold.ErrOtherFirmware) {
		progress.Warn(ctx, name, "it starts with fresh UEFI variables: "+err.Error())
	} else if err != nil {
		return err
	}
	if !want.Arrival.Copy {
		return nil
	}
	if built := want.Record.Build; !built.Agent || !family.Of(built.Kind).Sealable() {
		progress.Warn(ctx, name, "it has a new UUID and MAC, but only cloud-init with the agent can renew what is inside: change its host name, machine-id and host keys yourself")
		return nil
	}
	progress.Stage(ctx, name, "removing the old identity")
	cleaner, err := layout.NewCleaner(want)
	if err != nil {
		return err
	}
	defer func() {
		cleanup, cancel := deadline.ForCleanup(ctx)
		defer cancel()
		_ = c.Host.Volumes.Delete(cleanup, state.LibvirtVolume(cleaner.Settings)) // gc finds what stays
	}()
	_, err = boot.Seal(ctx, c.Host, want.Record, cleaner)
	return err
}

// requireRoom takes the pool's free space as it is now.
func requireRoom(ctx context.Context, host *libvirt.Host, pool string, needs uint64) error {
	s := new(state.Survey)
	if err := libvirt.IgnoreNotFound(host.Pools.Refresh(ctx, pool, 0)); err != nil {
		return nil //nolint:nilerr // a pool that is yet to be started has no count
	}
	if err := s.ReadPools(ctx, host); err != nil {
		return err
	}
	return state.RequireSpace(s.Pool(pool), needs)
}
