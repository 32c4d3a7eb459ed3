package hypervisor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/store"
	"github.com/virtspace/virtspace/spec"
)

// Inventory is what a host has to offer, and who uses it.
type Inventory struct {
	// Began is when the measuring did.
	Began time.Time
	Arch  spec.Arch
	KVM   bool
	CPUs  uint
	// FreeDisk is the space in the settings' pool.
	Memory, FreeDisk spec.Size
	// Images and Templates name the bases and ISOs, and the warm templates, as Images does.
	Images, Templates []string
	// ImageIDs has, for each of Images, the contents that go by that name.
	ImageIDs map[string][]string
	Tenants  []Tenant
	// KeptDisks are those of every project and pool.
	KeptDisks []KeptDisk
}

// Tenant is a domain, or the disks of a workspace that has none.
type Tenant struct {
	// Project and Name are empty unless it is virtspace's.
	Project, Name string
	// Defined says that there is a domain.
	Defined bool
	// CPUs and Memory are zero unless it runs.
	CPUs   uint
	Memory spec.Size
	// Written is the space that its disks take in the settings' pool.
	Written spec.Size
}

// Inventory measures the host. It makes the settings' pool if there is none, since only a pool tells of free space.
func (h *Host) Inventory(ctx context.Context) (*Inventory, error) {
	c, began := h.Conn, time.Now()
	s, pool, err := surveyWithPool(ctx, c)
	if err != nil {
		return nil, err
	}
	caps, capsErr := c.Host.Node.Capabilities(ctx)
	cpus, cpusErr := c.Host.Node.CPUs(ctx)
	memory, _, memoryErr := c.Host.Node.Memory(ctx)
	if err := cmp.Or(capsErr, cpusErr, memoryErr); err != nil {
		return nil, err
	}
	inventory := &Inventory{Arch: layout.ArchOf(caps.Arch), KVM: caps.NoKVM == "", CPUs: cpus, Memory: spec.Size(memory), FreeDisk: spec.Size(pool.Available)}
	inventory.Began, inventory.ImageIDs = began, map[string][]string{}
	for id, stored := range state.ContentsOf(pool) {
		if !stored.Complete() {
			continue
		}
		described, err := state.DescribeImage(ctx, c.Host, stored)
		if libvirt.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if stored.Name.Kind == layout.SharedWarm {
			inventory.Templates = append(inventory.Templates, described.Sources...)
		} else {
			inventory.Images = append(inventory.Images, described.Sources...)
			for _, source := range described.Sources {
				inventory.ImageIDs[source] = append(inventory.ImageIDs[source], id)
			}
		}
	}
	slices.Sort(inventory.Images)
	slices.Sort(inventory.Templates)
	inventory.Images, inventory.Templates = slices.Compact(inventory.Images), slices.Compact(inventory.Templates)
	if inventory.KeptDisks, err = keptDisks(ctx, c.Host, s); err != nil {
		return nil, err
	}
	inventory.Tenants, err = tenants(ctx, c.Host, s, pool.Name)
	return inventory, err
}

func surveyWithPool(ctx context.Context, c *connection.Conn) (*state.Survey, *libvirt.Pool, error) {
	s, err := state.Read(ctx, c.Host)
	if err != nil {
		return nil, nil, err
	}
	pool, err := state.ChoosePool(c.Host, s, c.Config.Pool)
	if err == nil {
		err = store.EnsurePool(ctx, c.Host, s, pool)
	}
	if err == nil {
		err = c.Host.Pools.Refresh(ctx, pool.Name, 0) // libvirt measures the free space only then
	}
	if err == nil {
		err = s.ReadPools(ctx, c.Host)
	}
	if err == nil && s.Pool(pool.Name) == nil {
		err = libvirt.ErrNotFound
	}
	return s, s.Pool(pool.Name), err
}

func tenants(ctx context.Context, host *libvirt.Host, s *state.Survey, pool string) ([]Tenant, error) {
	var tenants []Tenant
	places := map[[2]string]int{}
	for _, domain := range s.Domains {
		tenant := Tenant{Defined: true}
		if m, _ := state.MachineOf(domain); m != nil {
			tenant.Project, tenant.Name = m.Project, m.Name
			places[[2]string{m.Project, m.Name}] = len(tenants)
		}
		if live := domain.Live; live != nil && live.VCPU != nil {
			tenant.CPUs, tenant.Memory = live.VCPU.Value, layout.MemoryOf(live)
		}
		tenants = append(tenants, tenant)
	}
	for project, volumes := range s.Owned {
		for _, volume := range volumes {
			key := [2]string{project, volume.Parsed.Machine}
			at, known := places[key]
			if !volume.IsDisk() || volume.Pool != pool {
				continue
			}
			if !known {
				at, places[key] = len(tenants), len(tenants)
				tenants = append(tenants, Tenant{Project: project, Name: volume.Parsed.Machine})
			}
			info, err := host.Volumes.Info(ctx, volume.Volume)
			if libvirt.IgnoreNotFound(err) != nil {
				return nil, err
			}
			tenants[at].Written += spec.Size(info.Allocation)
		}
	}
	return tenants, nil
}
