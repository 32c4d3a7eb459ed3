package jobs

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/virtspace/virtspace/internal/plan"
	"github.com/virtspace/virtspace/spec"
)

// jobManifest drops all that two machines could not have at once.
func jobManifest(manifest *spec.Manifest, workspace spec.Workspace, options Options) (*spec.Manifest, error) {
	job := &spec.Manifest{Dir: manifest.Dir, File: manifest.File, Pool: manifest.Pool, Network: manifest.Network, Networks: slices.Clone(manifest.Networks)}
	fixed := func(nic spec.NIC) bool {
		network := job.NetworkOf(nic)
		return nic.MAC != "" || nic.IP.IsValid() && (network == nil || network.Mode == "" || network.NoDHCP)
	}
	switch {
	case workspace.Image == nil || workspace.Agent.Disabled:
		return nil, fmt.Errorf("workspace %s cannot run jobs: that takes an `image` and the agent", workspace.Name)
	case len(workspace.PCI)+len(workspace.USB) > 0 || slices.ContainsFunc(workspace.NICs, fixed):
		return nil, fmt.Errorf("workspace %s cannot run jobs: they would collide on its host devices or fixed addresses", workspace.Name)
	}
	joined := map[*spec.Network]bool{}
	for _, nic := range workspace.NICs {
		joined[cmp.Or(job.NetworkOf(nic), &job.Network)] = true
	}
	filtered := false
	for network := range joined {
		filtered = filtered || network.InternetOnly || !network.Unfiltered && !options.Unfiltered
	}
	if filtered && slices.ContainsFunc(workspace.NICs, func(nic spec.NIC) bool { return !job.Filterable(nic) }) {
		return nil, fmt.Errorf("workspace %s is on an existing network, a bridge or a VLAN, or on one without DHCP, where a job cannot be kept off the host and the LAN\nfix: give it a network of its own, or %s", workspace.Name, plan.UnfilteredJobs)
	}
	for network := range joined {
		if network.InternetOnly = filtered; filtered {
			network.Allow = slices.Concat(network.Allow, options.Allow)
		}
	}
	unshare(&job.Network)
	for i := range job.Networks {
		unshare(&job.Networks[i])
	}
	workspace.Hosts, workspace.DependsOn, workspace.Autostart = []spec.Host{{Name: workspace.Name}}, nil, false
	workspace.Stopped, workspace.Ports, workspace.IdleStop, workspace.BMC, workspace.Boot = false, nil, 0, nil, nil
	if workspace.Graphics != nil {
		workspace.Graphics = new(*workspace.Graphics)
		workspace.Graphics.Port = 0
	}
	if !options.Lasting {
		workspace.TTL = cmp.Or(workspace.TTL, DefaultJobTTL)
	}
	workspace.NICs, workspace.Disks = slices.Clone(workspace.NICs), slices.Clone(workspace.Disks)
	for i := range workspace.NICs {
		workspace.NICs[i].IP, workspace.NICs[i].IP6, workspace.NICs[i].Gateway = netip.Addr{}, netip.Addr{}, netip.Addr{}
	}
	for i := range workspace.Disks {
		workspace.Disks[i].Keep = false
	}
	job.Workspaces = []spec.Workspace{workspace}
	return job, nil
}

func unshare(network *spec.Network) {
	if network.Reserved = nil; network.Mode != "" {
		network.CIDR, network.CIDR6 = netip.Prefix{}, netip.Prefix{}
	} else {
		network.Register, network.DNS = false, spec.DNS{}
	}
}

// withoutWork drops what may hold a job's secrets or depend on them.
func withoutWork(workspace spec.Workspace) spec.Workspace {
	workspace.Agent.Env, workspace.Agent.StartupScript, workspace.Agent.Ready = nil, "", nil
	return workspace
}
