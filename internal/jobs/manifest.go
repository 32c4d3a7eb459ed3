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
	network := manifest.Network
	fixed := func(nic spec.NIC) bool {
		return nic.MAC != "" || nic.IP.IsValid() && (nic.Network != "" || nic.Bridge != "" || network.Mode == "")
	}
	switch {
	case workspace.Image == nil || workspace.Agent.Disabled:
		return nil, fmt.Errorf("workspace %s cannot run jobs: that takes an `image` and the agent", workspace.Name)
	case len(workspace.PCI)+len(workspace.USB) > 0 || slices.ContainsFunc(workspace.NICs, fixed):
		return nil, fmt.Errorf("workspace %s cannot run jobs: they would collide on its host devices or fixed addresses", workspace.Name)
	}
	if network.InternetOnly = network.InternetOnly || !network.Unfiltered && !options.Unfiltered; network.InternetOnly {
		if network.Mode == "" || !workspace.Filterable() {
			return nil, fmt.Errorf("workspace %s is on an existing network, a bridge or a VLAN, where a job cannot be kept off the host and the LAN\nfix: give it a network of its own, or %s", workspace.Name, plan.UnfilteredJobs)
		}
		network.Allow = slices.Concat(network.Allow, options.Allow)
	}
	if network.Mode != "" {
		network.CIDR, network.Reserved = netip.Prefix{}, nil
	} else {
		network.Register, network.DNS, network.Reserved = false, spec.DNS{}, nil
	}
	workspace.Hosts, workspace.DependsOn, workspace.Autostart = []spec.Host{{Name: workspace.Name}}, nil, false
	workspace.Stopped, workspace.Ports, workspace.IdleStop = false, nil, 0
	if workspace.Graphics != nil {
		workspace.Graphics = new(*workspace.Graphics)
		workspace.Graphics.Port = 0
	}
	if !options.Lasting {
		workspace.TTL = cmp.Or(workspace.TTL, DefaultJobTTL)
	}
	workspace.NICs, workspace.Disks = slices.Clone(workspace.NICs), slices.Clone(workspace.Disks)
	for i := range workspace.NICs {
		workspace.NICs[i].IP, workspace.NICs[i].Gateway = netip.Addr{}, netip.Addr{}
	}
	for i := range workspace.Disks {
		workspace.Disks[i].Keep = false
	}
	return &spec.Manifest{Dir: manifest.Dir, File: manifest.File, Pool: manifest.Pool, Network: network, Workspaces: []spec.Workspace{workspace}}, nil
}

// withoutWork drops what may hold a job's secrets or depend on them.
func withoutWork(workspace spec.Workspace) spec.Workspace {
	workspace.Agent.Env, workspace.Agent.StartupScript, workspace.Agent.Ready = nil, "", nil
	return workspace
}
