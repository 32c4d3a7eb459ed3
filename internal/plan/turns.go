package plan

import (
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// waveSize is how many of that many machines restart at a time. Three or five that need a quorum keep it.
func waveSize(machines int) int { return min(max(machines/4, 1), 10) }

// peers are the machines of an entry: all of them, or those of one role.
type peers struct {
	group, role string
	all         bool
}

func peersOf(group, role string) [2]peers {
	return [2]peers{{group: group, all: true}, {group: group, role: role}}
}

// Turns puts the machines that restart into waves.
type Turns struct {
	machines map[peers]int
	waves    []map[peers]int
}

// NewTurns has given none yet.
func NewTurns(manifest *spec.Manifest) *Turns {
	t := &Turns{machines: map[peers]int{}}
	for _, group := range manifest.Workspaces {
		for _, host := range group.Hosts {
			for _, among := range peersOf(group.Name, group.For(host).Role) {
				t.machines[among]++
			}
		}
	}
	return t
}

// Next puts a machine into the first wave that has room for one more of its entry and of its role.
func (t *Turns) Next(m layout.Record) (wave int) {
	among := peersOf(m.Group, m.Role)
	for ; ; wave++ {
		if wave == len(t.waves) {
			t.waves = append(t.waves, map[peers]int{})
		}
		if taken := t.waves[wave]; taken[among[0]] < waveSize(t.machines[among[0]]) && taken[among[1]] < waveSize(t.machines[among[1]]) {
			taken[among[0]]++
			taken[among[1]]++
			return wave
		}
	}
}
