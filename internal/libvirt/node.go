package libvirt

import (
	"context"
	"fmt"

	rpc "github.com/digitalocean/go-libvirt"
)

// Versions describes libvirt and QEMU, for telling whether either has changed.
func (h *Host) Versions(ctx context.Context) (versions string, err error) {
	err = h.call(ctx, "read the versions of libvirt and QEMU", func(l *rpc.Libvirt) error {
		library, err := l.ConnectGetLibVersion()
		if err != nil {
			return err
		}
		qemu, err := l.ConnectGetVersion()
		versions = fmt.Sprintf("libvirt %d, QEMU %d", library, qemu)
		return err
	})
	return versions, err
}

// Memory returns the host's memory in bytes, and how much of it is free or only caches files.
func (h *Host) Memory(ctx context.Context) (total, available uint64, err error) {
	err = h.call(ctx, "read the host's memory", func(l *rpc.Libvirt) error {
		const allCells = -1
		_, count, err := l.NodeGetMemoryStats(0, allCells, 0)
		if err != nil {
			return err
		}
		stats, _, err := l.NodeGetMemoryStats(count, allCells, 0)
		for _, stat := range stats {
			if stat.Field == "total" {
				total = stat.Value << 10
			} else {
				available += stat.Value << 10
			}
		}
		return err
	})
	return total, available, err
}

// CPUs counts the host's threads.
func (h *Host) CPUs(ctx context.Context) (count uint, err error) {
	err = h.call(ctx, "count the host's CPUs", func(l *rpc.Libvirt) error {
		_, _, cpus, _, _, _, _, _, err := l.NodeGetInfo()
		count = uint(cpus)
		return err
	})
	return count, err
}

// ResidentMemory is what a domain's QEMU holds now. It is 0 if that cannot be told.
func (h *Host) ResidentMemory(ctx context.Context, id string) (resident uint64) {
	_ = h.call(ctx, "read the domain's memory", func(l *rpc.Libvirt) error {
		stats, err := l.DomainMemoryStats(domainRef(id), uint32(rpc.DomainMemoryStatNr), 0)
		for _, stat := range stats {
			if stat.Tag == int32(rpc.DomainMemoryStatRss) {
				resident = stat.Val << 10
			}
		}
		return err
	})
	return resident
}

// DefineFilter creates or replaces a network filter.
func (h *Host) DefineFilter(ctx context.Context, filterXML string) error {
	return h.call(ctx, "define the network filter (it needs libvirt's nwfilter driver, ebtables and iptables)", func(l *rpc.Libvirt) error {
		_, err := l.NwfilterDefineXML(filterXML)
		return err
	})
}
