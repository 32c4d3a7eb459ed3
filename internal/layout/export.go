package layout

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// ExportedName is the name of a project's own copy of a shared volume:
//
//	vstf1.PROJECT._.KIND.KEY.EXTENSION
func ExportedName(project string, name SharedName) string {
	return ExportedPrefix + project + "." + strings.TrimPrefix(name.String(), VolumesPrefix)
}

// ParseExportedName reads the name or path that ExportedName has made.
func ParseExportedName(name string) (SharedName, bool) {
	rest, exported := strings.CutPrefix(path.Base(name), ExportedPrefix)
	if _, rest, _ = strings.Cut(rest, "."); !exported {
		return SharedName{}, false
	}
	return ParseSharedName(VolumesPrefix + rest)
}

// StateKey is what another backend's state knows the machine by. A renaming does not change it.
func (r Record) StateKey() string { return cmp.Or(r.BackendKey, r.Name) }

// DiskKey is StateKey for one of the machine's data disks. A kept one that an earlier machine has left is taken up anew.
func (r Record) DiskKey(disk Volume) string {
	if disk.Name.ID == r.ID {
		return disk.Name.Stored().Disk
	}
	return disk.Name.Disk
}

// VolumePrefix is what the names of the machine's volumes have before their role.
func (r Record) VolumePrefix() string {
	return strings.TrimSuffix(r.Root().Name.String(), "."+string(RoleRoot)+"."+FormatQCOW2)
}

// ExportedContent lists the paths of the machine's image and tools, where its export uploads them.
func (r Record) ExportedContent() []string {
	return slices.DeleteFunc([]string{r.Build.Image.Path, r.Build.Tools}, func(path string) bool {
		_, exported := ParseExportedName(path)
		return !exported
	})
}

// ExportBlank moves a discovery worker from the blank base that all projects share to its project's own.
func (m *Machine) ExportBlank() {
	built := &m.Record.Build
	if shared, native := ParseSharedName(built.Base); native && built.Kind.Installs() {
		built.Base = built.Pool.PathOf(ExportedName(m.Record.Project, shared))
		m.Root.Backing.Path = built.Base
		SetRecord(m.Domain, m.Record)
	}
}
