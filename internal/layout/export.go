package layout

import (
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

// ParseExportedName reads the name or path of a volume that another backend
// owns. It returns the name of either a machine's volume or a shared one.
func ParseExportedName(project, name string) (VolumeName, SharedName) {
	rest, exported := strings.CutPrefix(path.Base(name), ExportedPrefix+project+".")
	if !exported {
		return VolumeName{}, SharedName{}
	}
	owned, isOwned := ParseVolumeName(VolumesPrefix + project + "." + rest)
	owned.Exported = isOwned
	shared, _ := ParseSharedName(VolumesPrefix + rest)
	return owned, shared
}

// VolumePrefix is what the names of the machine's volumes have before their role.
func (r Record) VolumePrefix() string {
	return strings.TrimSuffix(r.Root().Name.String(), "."+string(RoleRoot)+"."+FormatQCOW2)
}

// ExportedContent lists the paths of the machine's image and tools, where its export uploads them.
func (r Record) ExportedContent() []string {
	return slices.DeleteFunc([]string{r.Build.Image.Path, r.Build.Tools}, func(path string) bool {
		_, shared := ParseExportedName(r.Project, path)
		return shared.Kind == ""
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
