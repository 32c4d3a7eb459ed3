package terraform

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/virtspace/virtspace/internal/layout"
)

const movesFile = "moved_machines.tf"

// Moves has, by machine, the entries under which a state may still hold it.
// The first release had one module call for each entry, and not for each machine.
type Moves map[string][]string

// Add notes that a state may hold a machine under an entry.
func (m Moves) Add(machine, entry string) {
	if entry != machine && hclsyntax.ValidIdentifier(label(entry)) && hclsyntax.ValidIdentifier(label(machine)) && !slices.Contains(m[machine], entry) {
		m[machine] = append(m[machine], entry)
		slices.Sort(m[machine])
	}
}

// Moves gathers those that the folder tells of. None is ever dropped: some copy of the state may not have been applied yet.
func (f *Folder) Moves() Moves {
	moves := Moves{}
	for name, machine := range f.Configured().Machines {
		moves.Add(name, machine.Entry)
	}
	for _, block := range f.blocks(movesFile, "moved") {
		if from := argumentsOf(block)["from"]; from != nil {
			address, _ := hcl.AbsTraversalForExpr(from) // one that is wrong stays empty
			moves.addAddress(address)
		}
	}
	for _, resource := range f.resources() {
		address, _ := hclsyntax.ParseTraversalAbs([]byte(resource.Module), stateFile, hcl.InitialPos) // the root module has none
		moves.addAddress(address)
	}
	return moves
}

// addAddress takes one that machineAddress wrote, and passes over any other.
func (m Moves) addAddress(address hcl.Traversal) {
	if len(address) != 5 {
		return
	}
	call, _ := address[1].(hcl.TraverseAttr)
	key, indexed := address[4].(hcl.TraverseIndex)
	if entry, ours := strings.CutPrefix(call.Name, label("")); ours && indexed && key.Key.Type() == cty.String {
		m.Add(key.Key.AsString(), entry)
	}
}

func machineAddress(call, machine string) expr {
	return expr(fmt.Sprintf("module.%s.module.machine[%s]", label(call), text(machine)))
}

func readyAddress(call, machine string) expr {
	return expr(fmt.Sprintf("virtspace_ready.%s[%s]", label(call), text(machine)))
}

func (r Root) moves() []byte {
	blocks := []string{header}
	for _, name := range slices.Sorted(maps.Keys(r.Moves)) {
		addresses := []func(call, machine string) expr{machineAddress}
		if slices.ContainsFunc(r.Layout.Machines, func(m *layout.Machine) bool { return m.Record.StateKey() == name && r.awaits(m) }) {
			addresses = append(addresses, readyAddress)
		}
		// A chain, since the engines allow only one move to an address.
		calls := append(slices.Clone(r.Moves[name]), name)
		for _, address := range addresses {
			for i, to := range calls[1:] {
				blocks = append(blocks, block("moved", attribute{"from", address(calls[i], name)}, attribute{"to", address(to, name)}))
			}
		}
	}
	return format(blocks...)
}
