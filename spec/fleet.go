package spec

import (
	"slices"
	"strings"
)

// checkNames makes sure that a name on the command line means one thing, and
// that no two displays want one port.
func (p *parser) checkNames(entries []*entry) {
	workspaces := map[string]*entry{}
	for _, e := range entries {
		workspaces[e.Name] = e
	}
	machines, ports := map[string]*node{}, map[int]*entry{}
	for _, e := range entries {
		for i, host := range e.Hosts {
			place := e.machines[i].name
			switch first, namesake := machines[host.Name], workspaces[host.Name]; {
			case host.Name == "":
			case first != nil:
				place.errorf("there is a machine called %s already, from %s: choose another name", clip(host.Name), p.place(first))
			case namesake != nil && namesake != e:
				if !slices.ContainsFunc(namesake.Hosts, func(other Host) bool { return other.Name == host.Name }) {
					place.errorf("%s is also the workspace on %s: choose another name", clip(host.Name), p.place(namesake.key))
				}
				fallthrough
			default:
				machines[host.Name] = place.node
			}
		}
		if e.Graphics != nil && e.Graphics.Port != 0 && len(e.Hosts) == 1 {
			if other := ports[e.Graphics.Port]; other != nil && listenersOverlap(e.Graphics, other.Graphics) {
				e.displayPort.errorf("%s and %s both want port %d: choose another", clip(other.Name), clip(e.Name), e.Graphics.Port)
			}
			ports[e.Graphics.Port] = e
		}
	}
}

func listenersOverlap(a, b *Graphics) bool {
	return a.Listen == b.Listen || a.Listen.IsUnspecified() || b.Listen.IsUnspecified()
}

// maxSuggestions bounds the searches among a large project's names.
const maxSuggestions = 50

// checkDependencies fills DependsOn, and refuses unknown names and cycles.
func (p *parser) checkDependencies(entries []*entry) {
	var names []string
	byName, owners := map[string]*entry{}, map[string]string{}
	for _, e := range entries {
		names, byName[e.Name] = append(names, clip(e.Name)), e
		for _, host := range e.Hosts {
			owners[host.Name] = e.Name
		}
	}
	places := map[*entry][]field{}
	for _, e := range entries {
		listed := map[string]bool{}
		for _, f := range e.dependsOn {
			switch name, ok := f.word(); {
			case !ok || listed[name] || p.full():
			case byName[name] != nil && byName[name].Stopped && !e.Stopped:
				f.errorf("%s has `running: false`, so it is never ready: remove this link, or give %s that key too", clip(name), clip(e.Name))
			case byName[name] != nil:
				listed[name] = true
				e.DependsOn, places[e] = append(e.DependsOn, name), append(places[e], f)
			case owners[name] != "":
				f.errorf("%s is a machine, not a workspace: did you mean %q?", clip(name), clip(owners[name]))
			case len(names) > 10 && (len(p.findings) > maxSuggestions || nearest(name, names) == ""):
				f.errorf("there is no workspace %q: name a key under `workspaces:`", clip(name))
			default:
				f.errorf("there is no workspace %q: %s", clip(name), suggest(name, names))
			}
		}
	}

	var trail []string
	onTrail, done := map[string]int{}, map[string]bool{}
	var visit func(e *entry)
	visit = func(e *entry) {
		if done[e.Name] || p.full() {
			return
		}
		onTrail[e.Name], trail = len(trail), append(trail, clip(e.Name))
		for i, name := range e.DependsOn {
			if start, loops := onTrail[name]; !loops {
				visit(byName[name])
			} else if !p.full() {
				places[e][i].errorf("dependency cycle %s -> %s: remove one of these links", strings.Join(trail[start:], " -> "), clip(name))
			}
		}
		delete(onTrail, e.Name)
		trail, done[e.Name] = trail[:len(trail)-1], true
	}
	for _, e := range entries {
		visit(e)
	}
}
