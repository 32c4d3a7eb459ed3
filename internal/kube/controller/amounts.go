package controller

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/placement"
	"github.com/virtspace/virtspace/spec"
)

// amountOf takes from fallback what resources leaves out.
func amountOf(resources api.Resources, fallback placement.Amount) placement.Amount {
	if resources.CPUs != nil {
		fallback.CPUs = int64(*resources.CPUs)
	}
	if resources.Memory != nil {
		fallback.Memory = resources.Memory.Value()
	}
	if resources.Disk != nil {
		fallback.Disk = resources.Disk.Value()
	}
	return fallback
}

func resourcesOf(amount placement.Amount) api.Resources {
	amount = amount.AtLeast(placement.Amount{})
	return api.Resources{
		CPUs: new(int32(amount.CPUs)), Memory: resource.NewQuantity(amount.Memory, resource.BinarySI), Disk: resource.NewQuantity(amount.Disk, resource.BinarySI),
	}
}

// sizeOf counts the root disk only.
func sizeOf(machine *spec.Workspace) placement.Amount {
	return placement.Amount{CPUs: int64(machine.CPUs), Memory: int64(machine.Memory), Disk: int64(cmp.Or(machine.Disk, spec.DefaultDisk))}
}

// needsOf counts every disk as if it were full.
func needsOf(machine *spec.Workspace) placement.Amount {
	needs := sizeOf(machine)
	for _, disk := range machine.Disks {
		needs.Disk += int64(disk.Size)
	}
	return needs
}

func bookingOf(claim *api.Workspace, amount placement.Amount) placement.Booking {
	booking := placement.Booking{ID: string(claim.UID), Host: claim.Status.Host, Amount: amount}
	if claim.Spec.SpreadGroup != "" {
		booking.Group = claim.Namespace + "/" + claim.Spec.SpreadGroup
	}
	return booking
}
