package plan

import (
	"slices"
	"testing"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/internal/state"
)

func TestOnlyDiskRmTakesWhatAnExportHasLeft(t *testing.T) {
	const prefix = "vstf1.lab.db.0123456789ab."
	pool := layout.Pool{Name: "p", Path: "/p"}
	listed := &libvirt.Pool{Name: pool.Name, Path: pool.Path, UUID: "this host", Active: true}
	for _, name := range []string{"root.qcow2", "seed.iso", "data-a.qcow2", "data-b.qcow2", "keep-b.marker", "kept-c.qcow2", "owner." + string(layout.PlaceOf(listed.UUID, pool)) + "-none"} {
		listed.Volumes = append(listed.Volumes, state.VolumeIn(pool, prefix+name))
	}
	s, caller := state.NewSurvey("", nil, nil, []*libvirt.Pool{listed}), state.CallerOf(state.Project{Name: "lab"})
	var kept []string
	for _, disk := range s.DataDisks("lab") {
		if disk.Kept {
			kept = append(kept, disk.Parsed.Disk)
		}
	}
	if len(s.DataDisks("lab")) != 3 || !slices.Equal(kept, []string{"b", "c"}) {
		t.Errorf("the disks are %v, and %v are kept", s.DataDisks("lab"), kept)
	}
	for name, removal := range map[string]Removal{"gc": GC{}, "down": Down{Caller: caller}} {
		if work, err := removal.Plan(s, state.Answers{}); err != nil || len(work.Plan.Steps) > 0 {
			t.Errorf("%s plans %+v, %v", name, work.Plan, err)
		}
	}
	work, err := RemoveDisks{Caller: caller, Names: []string{"b"}}.Plan(s, state.Answers{})
	if want := []libvirt.Volume{listed.Volumes[3], listed.Volumes[4]}; err != nil || !slices.Equal(work.Ops[0].(DeleteVolumes).Volumes, want) {
		t.Errorf("disk rm plans %+v, %v", work, err)
	}
}
