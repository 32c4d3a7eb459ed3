package plan

import (
	"cmp"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

// Handover is what Up would decide about disks and names, for a layout that another backend carries out.
type Handover struct {
	Renames []Step
	// Asks has a Step's, by machine.
	Asks map[string][]string
	// Refusal is nil unless the layout takes what is another origin's.
	Refusal error
}

// HandOver needs the answers to the scope's Questions.
func HandOver(scope *Scope, found Findings, laidOut *layout.Layout) Handover {
	p := &planner{Scope: scope, Work: newWork(scope.Name), found: found}
	for _, want := range laidOut.Machines {
		setup := &Setup{Want: want, Have: p.Have(want.Record.Name)}
		for _, disk := range want.Data {
			if !p.exists(&disk) {
				setup.NewVolumes = append(setup.NewVolumes, disk)
			}
		}
		p.setups = append(p.setups, setup)
	}
	p.planOwnership()
	handover := Handover{Renames: scope.renames.Plan.Steps, Asks: map[string][]string{}, Refusal: cmp.Or(scope.renames.Refusal, p.Refusal)}
	for _, setup := range p.setups {
		handover.Asks[setup.Want.Record.Name] = setup.asks
	}
	return handover
}

// KeepMarkers are those that the machines' disks lack, of the ones that the manifest keeps. The survey then counts them as kept. The manifest may be nil.
func KeepMarkers(s *state.Survey, machines []*state.Machine, manifest *spec.Manifest) (markers []libvirt.Volume) {
	for _, disk := range honourKeep(s, machines, manifest) {
		markers = append(markers, disk.KeepMarker())
	}
	return markers
}
