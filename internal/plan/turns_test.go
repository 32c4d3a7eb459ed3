package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

func TestAWaveHasAQuarterOfAnEntryAndOfEachRole(t *testing.T) {
	for _, c := range []struct {
		masters, others int
		want            string
	}{
		{3, 0, "[0 1 2]"},
		{3, 2, "[0 1 2 3 4]"},
		{3, 5, "[0 1 2 0 1 2 3 4]"},
		{3, 9, "[0 1 2 0 0 1 1 2 2 3 3 4]"},
		{0, 8, "[0 0 1 1 2 2 3 3]"},
	} {
		group := spec.Workspace{Name: "node", Hosts: append(slices.Repeat([]spec.Host{{Role: "master"}}, c.masters), make([]spec.Host, c.others)...)}
		turns := NewTurns(&spec.Manifest{Workspaces: []spec.Workspace{group}})
		var waves []int
		for _, host := range group.Hosts {
			waves = append(waves, turns.Next(layout.Record{Group: group.Name, Role: host.Role}))
		}
		if got := fmt.Sprint(waves); got != c.want {
			t.Errorf("%d masters and %d others: got %s, want %s", c.masters, c.others, got, c.want)
		}
	}
}
