package layout

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// VolumesPrefix starts the name of each. Volumes have no metadata, so their names are the record:
//
//	vs1.PROJECT.MACHINE.ID.ROLE.EXTENSION  belongs to one machine
//	vs1._.KIND.KEY.EXTENSION               is shared by all projects
const VolumesPrefix = "vs1."

// ExportedPrefix starts the names of the volumes that another backend owns.
const ExportedPrefix = "vstf1."

// Role is what a machine's volume is for.
type Role string

// The roles. Those from RoleData on are followed by the disk's name.
const (
	RoleRoot     Role = "root"
	RoleSeed     Role = "seed"
	RoleSettings Role = "settings"
	RoleConsole  Role = "console"
	// RoleOwner is an empty volume whose extension says which place and origin the others belong to.
	RoleOwner Role = "owner"
	// RoleName is an empty volume whose extension says what the project and the machine are called now.
	RoleName Role = "name"
	// RoleTaken is an empty volume that the one job makes which gets a standby VM.
	RoleTaken Role = "taken"
	// RoleMedia is an ISO that a BMC has fetched.
	RoleMedia Role = "media"
	RoleData  Role = "data"
	RoleKept  Role = "kept"
	// RoleKeepMarker makes the data disk of that name a kept one, since volumes cannot be renamed.
	RoleKeepMarker Role = "keep"
	// RoleCalled does for the data disk of that name what RoleName does for the machine.
	RoleCalled Role = "called"
	// RoleScratch lives only as long as the command that made it.
	RoleScratch Role = "scratch"
)

// VolumeName is the name of a volume that belongs to one machine.
type VolumeName struct {
	Project, Machine, ID string
	Role                 Role
	Disk                 string
	// Extension is also whatever libvirt derives: rotated logs, external snapshots.
	Extension string
	// Exported marks a volume that another backend has made.
	Exported bool
	// StoredAs has those of the names in the file's that have changed since, as volumes cannot be renamed.
	StoredAs Names
}

var (
	ownedName  = regexp.MustCompile(`^vs(?:tf)?1\.([a-z0-9-]+)\.([a-z0-9-]+)\.([0-9a-f]{12})\.(?:(root|seed|settings|console|owner|name|taken|media)|(data|kept|keep|called|scratch)-([a-z0-9-]+))\.(.+)$`)
	sharedName = regexp.MustCompile(`^vs1\._\.(base|iso|tools|blank|image|warm|key|ref|claim)\.([a-z0-9_-]+)\.([a-z0-9_-]+)$`)
	anyVersion = regexp.MustCompile(`^vs([0-9]{1,6})\.([a-z0-9_-]+)\.[^.]+\.[^.]+\.`)
)

func (n VolumeName) String() string {
	role, stored := string(n.Role), n.Stored()
	if stored.Disk != "" {
		role += "-" + stored.Disk
	}
	prefix := VolumesPrefix
	if n.Exported {
		prefix = ExportedPrefix
	}
	return prefix + strings.Join([]string{stored.Project, stored.Machine, n.ID, role, n.Extension}, ".")
}

// ParseVolumeName reads the name or path of a machine's volume.
func ParseVolumeName(name string) (VolumeName, bool) {
	m := ownedName.FindStringSubmatch(path.Base(name))
	if m == nil {
		return VolumeName{}, false
	}
	return VolumeName{Project: m[1], Machine: m[2], ID: m[3], Role: Role(m[4] + m[5]), Disk: m[6], Extension: m[7], Exported: strings.HasPrefix(m[0], ExportedPrefix)}, true
}

// BackendsAlone is true of what only the backend that made it may touch. Data disks and their marks can outlive its state.
func (n VolumeName) BackendsAlone() bool {
	return n.Exported && n.Disk == "" && n.Role != RoleOwner && n.Role != RoleName
}

// KeepMarker is the volume that turns this data disk into a kept one.
func (n VolumeName) KeepMarker() VolumeName {
	n.Role, n.Extension = RoleKeepMarker, "marker"
	return n
}

// MayBeNewer is a quick test of whether CheckVolumeVersion could refuse a name.
func MayBeNewer(name string) bool {
	return strings.HasPrefix(name, "vs") && !strings.HasPrefix(name, VolumesPrefix)
}

// IsOfProject is a quick test of whether a name could be that of one of the project's volumes.
func IsOfProject(name, project string) bool {
	rest, ours := strings.CutPrefix(name, VolumesPrefix)
	if !ours {
		rest, ours = strings.CutPrefix(name, ExportedPrefix)
	}
	owner, _, _ := strings.Cut(rest, ".")
	return ours && owner == project
}

// CheckVolumeVersion refuses a volume of the project that a later release made.
func CheckVolumeVersion(name, project string) error {
	if m := anyVersion.FindStringSubmatch(name); m != nil && m[2] == project {
		if version, _ := strconv.Atoi(m[1]); version > 1 {
			return fmt.Errorf("volume %s has name format %d, and this virtspace reads up to 1: upgrade virtspace", name, version)
		}
	}
	return nil
}

// SharedKind is what a shared volume holds.
type SharedKind string

// The kinds of shared volume.
const (
	SharedBase  SharedKind = "base"  // an uploaded disk image; the key is its digest
	SharedISO   SharedKind = "iso"   // a discovery ISO
	SharedTools SharedKind = "tools" // the agents
	SharedBlank SharedKind = "blank" // an empty base; the key is its size
	SharedImage SharedKind = "image" // a committed image; the key is NAME_ARCH_TIME
	SharedWarm  SharedKind = "warm"  // a template for warm starts
	SharedKey   SharedKind = "key"   // the pool's HashKey
	// SharedClaim says that a place (the key) made some content (the extension).
	SharedClaim SharedKind = "claim"
	// SharedRef leads from a source (the key) to its content (the extension),
	// so that nothing is downloaded or hashed twice.
	SharedRef SharedKind = "ref"
)

// SharedName is the name of a volume that any project may use.
type SharedName struct {
	Kind           SharedKind
	Key, Extension string
}

func (n SharedName) String() string {
	return VolumesPrefix + strings.Join([]string{"_", string(n.Kind), n.Key, n.Extension}, ".")
}

// ParseSharedName reads the name or path of a shared volume.
func ParseSharedName(name string) (SharedName, bool) {
	if name = path.Base(name); !IsOfProject(name, "_") { // a pool may list thousands
		return SharedName{}, false
	}
	m := sharedName.FindStringSubmatch(name)
	if m == nil {
		return SharedName{}, false
	}
	return SharedName{SharedKind(m[1]), m[2], m[3]}, true
}

// Content is the same for a shared volume, its marker, and every ref and claim to it.
func (n SharedName) Content() string {
	if n.Kind == SharedRef || n.Kind == SharedClaim {
		return n.Extension
	}
	return string(n.Kind) + "-" + n.Key
}

const markerPrefix = "done-"

// Marker is the volume whose existence says that n is complete. size is that
// of the disk that a guest sees.
func (n SharedName) Marker(size uint64) SharedName {
	n.Extension = markerPrefix + strconv.FormatUint(size, 10)
	return n
}

// MarkedSize returns the size that a marker holds, and false for any other volume.
func (n SharedName) MarkedSize() (uint64, bool) {
	digits, isMarker := strings.CutPrefix(n.Extension, markerPrefix)
	size, err := strconv.ParseUint(digits, 10, 64)
	return size, isMarker && err == nil
}

// Ref is the volume that leads from a source to n.
func (n SharedName) Ref(sourceKey string) SharedName {
	return SharedName{SharedRef, sourceKey, n.Content()}
}

// BlankName is the empty base of that size.
func BlankName(size uint64) SharedName {
	return SharedName{SharedBlank, strconv.FormatUint(size, 10), FormatQCOW2}
}

// IsOurs reports whether a volume's name is in virtspace's format, and the volume not another backend's alone.
func IsOurs(name string) bool {
	owned, isOwned := ParseVolumeName(name)
	return isOwned && !owned.BackendsAlone() || sharedName.MatchString(name)
}
