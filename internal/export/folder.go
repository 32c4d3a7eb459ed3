package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/connection"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/internal/terraform"
)

func hostDigest(c *connection.Conn) string { return layout.Digest("host", c.Config.URI) }

// memoryOf refuses a folder whose state is about something else, which an apply would destroy or forget.
// The state may be out of sight: in a backend, or with whoever committed the export.
func memoryOf(c *connection.Conn, folder *terraform.Folder, project state.Project, s *state.Survey) (terraform.Memory, error) {
	memory, err := folder.Memory()
	if err != nil {
		return memory, err
	}
	configured, cloned := folder.Configured(), memory.Project == ""
	held := cmp.Or(configured.Project, memory.Project)
	onHost := slices.ContainsFunc(s.Machines, func(m *state.Machine) bool { return m.Project == held && m.Backend != "" })
	mayBeInUse := cloned || folder.HoldsResources() || folder.HasOtherStates()
	if held != "" && held != project.Name && (mayBeInUse || onHost) {
		return memory, fmt.Errorf("the export in %s holds project %s, and an apply would destroy that to make %s\n"+
			"fix: write `name: %[2]s` in the manifest if that is the one you mean, or use another folder for %[3]s", folder.Dir, held, project.Name)
	}
	otherURI := memory.Host != hostDigest(c)
	if cloned { // the export's may name a socket too
		otherURI = held != "" && configured.URI != "" && !strings.HasPrefix(configured.URI, c.Config.URI)
	}
	// Those who share a state may each reach the host in their own way.
	if otherURI && (!cloned && folder.HoldsResources() || mayBeInUse && !onHost) {
		return memory, fmt.Errorf("the export in %s was made with another libvirt URI: pass that one with -c, or use another folder for this host", folder.Dir)
	}
	if otherURI || memory.Project != project.Name {
		return terraform.Memory{}, nil
	}
	return memory, nil
}

// readFolder takes in the earlier export, unless that is of something else and not in use.
func (e *exporter) readFolder() (err error) {
	if e.earlier, err = memoryOf(e.Conn, e.folder, e.Project, e.Survey); err != nil {
		return err
	}
	e.moves = terraform.Moves{}
	if e.earlier.Project != "" || !e.folder.HasMemory() || e.Host != nil {
		if configured := e.folder.Configured(); cmp.Or(configured.Project, e.project) == e.project {
			e.configured, e.moves = configured, e.folder.Moves()
		}
	}
	return e.requireMemory()
}

// requireMemory refuses to guess at a host that cannot be reached, where the folder's export was made with more than its memory has.
func (e *exporter) requireMemory() error {
	if e.Host != nil {
		return nil
	}
	complete := e.earlier.Project != "" || !e.folder.HoldsResources()
	for _, configured := range e.configured.Machines {
		record := layout.Record(e.earlier.Machines[configured.Name].Record)
		complete = complete && record.VolumePrefix() == configured.VolumePrefix && record.Build.Base == configured.Base
		for _, name := range configured.Disks {
			complete = complete && slices.ContainsFunc(e.earlier.DataDisks, func(disk terraform.RememberedDisk) bool { return disk.Machine == configured.Name && disk.Name == name })
		}
	}
	if complete {
		return nil
	}
	return fmt.Errorf("nothing was written: libvirt cannot be reached, and %s/ in %s is missing or older than the rest, as after a clone or a pull; "+
		"an export that guessed at the host could make the next apply destroy every disk\nfix: export again where the host can be reached", terraform.PrivateDir, e.folder.Dir)
}
