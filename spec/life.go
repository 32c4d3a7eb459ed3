package spec

import "slices"

// adoptedKeys are all that virtspace changes of a VM whose definition it has not written.
var adoptedKeys = []string{"adopted", "cpus", "memory", "autostart", "running", "depends_on", "renamed_from", "user", "ssh_authorized_keys", "agent", "ports", "idle_stop"}

func isAdopted(workspace *node) bool { return isOn(workspace.child("adopted")) }

func isOn(key *node) bool {
	if !key.is(scalarNode) {
		return false
	}
	on, _ := parseBool(key.text) // its reader reports what is no boolean
	return on
}

// readLife reads the keys about a workspace's past, and whether it runs.
func (e *entry) readLife(f field) {
	e.renamedFrom = f.get("renamed_from")
	e.RenamedFrom = e.renamedFrom.checked(CheckName)
	e.Adopted, e.Stopped = f.get("adopted").boolean(false), !f.get("running").boolean(true)
}

// readAdopted takes back the built-in defaults, which would change the VM.
func (e *entry) readAdopted(f field) {
	for _, written := range f.pairs {
		if name := written.key.text; workspaceKeys.member(name) != nil && !slices.Contains(adoptedKeys, name) {
			f.p.errorf(written.key, "an adopted workspace keeps the devices and disks that it came with: remove %s, and use `virsh edit`", name)
		}
	}
	if !f.get("cpus").isSet() {
		e.CPUs = 0
	}
	if !f.get("memory").isSet() {
		e.Memory = 0
	}
	if agent := f.get("agent"); !agent.child("enabled").isSet() {
		if e.Agent.Disabled = true; len(e.Agent.Env)+len(e.Agent.StartupScript)+len(e.Agent.Ready) > 0 {
			agent.errorf("an adopted workspace has no agent by default: add `enabled: true`")
		}
	}
}

// checkRenames makes sure that an earlier name leads to one workspace.
func (p *parser) checkRenames(entries []*entry) {
	taken := map[string]bool{}
	for _, e := range entries {
		taken[e.Name] = true
		for _, host := range e.Hosts {
			taken[host.Name] = true
		}
	}
	for _, e := range entries {
		if e.RenamedFrom != "" && taken[e.RenamedFrom] {
			e.renamedFrom.errorf("a workspace here is called %s, or was renamed from it, so it is unclear which gets its disks: rename first, and use the name again once this key is gone", e.RenamedFrom)
		}
		taken[e.RenamedFrom] = true
	}
}
