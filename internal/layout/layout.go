// Package layout decides every name, address and XML element of a project,
// from its manifest and facts about the host, and tells how two layouts
// differ. It does no I/O: backends carry out what it decides.
package layout

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/spec"
)

// Facts is all that a layout depends on, apart from the manifest.
type Facts struct {
	Project string
	// Origin is recorded for new machines, and with TakeOver for all.
	Origin   Origin
	TakeOver bool
	// Job says that the machines are throwaway ones.
	Job     bool
	JobInfo JobInfo
	// Backend names the tool that is to own everything; it is empty for virtspace itself.
	Backend string
	// Arch is the host's, and KVM says that it can run guests of that arch natively.
	Arch spec.Arch
	KVM  bool
	Pool Pool
	// Logs is the pool for console logs. Where it is zero, they lie with each machine's disks.
	Logs Pool

	// Networks are all of the host's, and Links the subnets of its other interfaces.
	Networks []*libvirtxml.Network
	Links    []netip.Prefix
	// Fence is used under `egress: internet-only`.
	Fence Fence
	// Avoid are subnets that are never chosen, though a manifest may ask for them.
	Avoid []netip.Prefix
	// Leases maps each address leased on a network in `use:` to its MAC.
	Leases map[netip.Addr]string

	// Records are those of the project's machines that are to stay, by name.
	Records map[string]Record
	// Rebuilt names machines that keep only the addresses of their record.
	Rebuilt map[string]bool
	// Registered are the entries that the project has added to others' networks.
	Registered []Entry
	// Selected names the machines to lay out; nil is all. The others keep their addresses.
	Selected map[string]bool

	// Images has the image or discovery ISO of each entry under `workspaces:`.
	Images map[string]Image
	// Installed names the discovery workers that run from their disk, and so keep the ISO that they have.
	Installed map[string]bool
	// RunsOn names the machines that run and may not be restarted.
	RunsOn map[string]bool
	// Tools is the name of the tools volume for new machines.
	Tools string
	// DataDisks are the project's data and kept disks that exist already.
	DataDisks []Volume

	// DiskOrder has the names of a machine's data disks in the order that its guest knows, by machine.
	DiskOrder map[string][]string
	// Previous has the definitions of the machines that are rebuilt, by name.
	Previous map[string]*libvirtxml.Domain
	// Definitions has those of the machines that stay, by name.
	Definitions map[string]*libvirtxml.Domain
	// Revived are the machines whose entry in Records is only what their disks still tell.
	Revived map[string]bool
	// Arrival is nil unless a machine comes with its disks.
	Arrival *Arrival
	// HashKeys has the key of each pool, by its path.
	HashKeys map[string]HashKey
	// Now is when leases begin.
	Now time.Time
	// NewID returns the id of a machine that has none yet.
	NewID func(machine string) string
	// Resolve returns the text of a value that may be a secret.
	Resolve func(spec.Value) (string, error)
}

// Pool is a storage pool that keeps its volumes as files in one folder.
type Pool struct {
	Name string `xml:"name,attr"`
	Path string `xml:"path,attr"`
}

// Image is a base image or ISO, as far as it is known.
type Image struct {
	// Source is how the manifest names it, and SourceKey identifies that.
	Source    string `xml:"source,attr"`
	SourceKey string `xml:"source-key,attr"`
	// Path is empty until the content is known.
	Path   string `xml:"path,attr"`
	Format string `xml:"format,attr"`
	// Size is that of the disk that a guest sees.
	Size uint64 `xml:"size,attr"`
	// UEFI marks an image that a BIOS cannot boot.
	UEFI bool `xml:"-"`
}

// Layout is what a project should look like on one host.
type Layout struct {
	// Networks are those of the project's own that some machine is on.
	Networks []*libvirtxml.Network
	// Machines are the selected ones, in the manifest's order.
	Machines []*Machine
}

// Build lays a project out. Equal inputs give equal layouts.
func Build(manifest *spec.Manifest, facts Facts) (*Layout, error) {
	networks, err := resolveNetworks(manifest, facts)
	if err != nil {
		return nil, err
	}
	seats, err := assignAddresses(manifest, facts, networks)
	if err != nil {
		return nil, err
	}
	result := new(Layout)
	var problems []error
	failedGroups := map[string]bool{}
	for _, seat := range seats {
		if !seat.selected || failedGroups[seat.group.Name] {
			continue
		}
		machine, err := buildMachine(seat, facts, networks)
		if err != nil {
			failedGroups[seat.group.Name] = true
			problems = append(problems, fmt.Errorf("workspace %s: %w", seat.host.Name, err))
			continue
		}
		result.Machines = append(result.Machines, machine)
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	for _, network := range networks {
		if definition := network.ownXML(seats); definition != nil {
			result.Networks = append(result.Networks, definition)
		}
	}
	result.addLeases(facts.Now)
	return result, nil
}
