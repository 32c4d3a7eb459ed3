package terraform

import (
	"errors"
	"fmt"
	"slices"

	"github.com/virtspace/virtspace/spec"
)

// refusal is a manifest key that an export cannot carry.
type refusal[T spec.Network | spec.Workspace] struct {
	key, reason string
	used        func(T) bool
}

var networkRefusals = []refusal[spec.Network]{
	{"register", "the provider cannot add entries to a network that it did not make", func(n spec.Network) bool { return n.Register }},
}

const onlyVirtio = "the modules attach every disk by virtio"

var workspaceRefusals = []refusal[spec.Workspace]{
	{"domain_xml", "the provider takes no XML", func(w spec.Workspace) bool { return w.DomainXML != "" }},
	{"warm", "the provider cannot restore saved memory", func(w spec.Workspace) bool { return w.Warm != spec.WarmOff && w.Standby == 0 }},
	{"standby", "jobs do not go through the engine", func(w spec.Workspace) bool { return w.Standby > 0 }},
	{"ttl", "only the engine may remove what its state holds", func(w spec.Workspace) bool { return w.TTL != 0 }},
	{"ports", "the provider restarts a machine for each change of its metadata", func(w spec.Workspace) bool { return len(w.Ports) > 0 }},
	{"idle_stop", "the engine would take a stopped machine for drift", func(w spec.Workspace) bool { return w.IdleStop != 0 }},
	{"adopted", "the engine manages only what it has made", func(w spec.Workspace) bool { return w.Adopted }},
	{"bmc", "the engine would take what a BMC does for drift", func(w spec.Workspace) bool { return w.BMC != nil }},
	{"blank", "the modules make every root disk from a base", func(w spec.Workspace) bool { return w.Blank }},
	{"boot", "the modules have one boot order", func(w spec.Workspace) bool { return len(w.Boot) > 0 && !w.Blank }},
	{"root_disk", onlyVirtio, func(w spec.Workspace) bool { return w.RootDisk != spec.RootDisk{} }},
	{"disks.bus", onlyVirtio, func(w spec.Workspace) bool {
		return slices.ContainsFunc(w.Disks, func(disk spec.Disk) bool { return disk.Bus != "" && disk.WWN == "" })
	}},
	{"disks.wwn", onlyVirtio, func(w spec.Workspace) bool {
		return slices.ContainsFunc(w.Disks, func(disk spec.Disk) bool { return disk.WWN != "" })
	}},
}

func refuse[T spec.Network | spec.Workspace](refusals []refusal[T], value T, where string) []error {
	var problems []error
	for _, r := range refusals {
		if r.used(value) {
			problems = append(problems, fmt.Errorf("%s%s cannot go to Terraform: %s; remove it, or use the libvirt backend", where, r.key, r.reason))
		}
	}
	return problems
}

// CheckKeys refuses, by name, each key of a manifest that an export would lose.
func CheckKeys(manifest *spec.Manifest) error {
	var problems []error
	for _, network := range manifest.AllNetworks() {
		problems = append(problems, refuse(networkRefusals, network, network.Key()+".")...)
	}
	if manifest.RenamedFrom != "" {
		problems = append(problems, errors.New("the project's renamed_from cannot go to Terraform: the provider would replace the images under its disks; keep the old `name:`, or use the libvirt backend"))
	}
	for _, group := range manifest.Workspaces {
		problems = append(problems, refuse(workspaceRefusals, group, "workspace "+group.Name+": ")...)
	}
	return errors.Join(problems...)
}
