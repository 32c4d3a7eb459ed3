package layout

import (
	"path"
	"testing"
)

// These names are on users' hosts, and must be read for good.
func TestVolumeNamesOfFormat1(t *testing.T) {
	const id = "0123456789ab"
	for text, want := range map[string]VolumeName{
		"vs1.lab.web-0." + id + ".root.qcow2":        {Project: "lab", Machine: "web-0", ID: id, Role: RoleRoot, Extension: "qcow2"},
		"vs1.lab.db." + id + ".console.log.0":        {Project: "lab", Machine: "db", ID: id, Role: RoleConsole, Extension: "log.0"},
		"vs1.lab.db." + id + ".kept-pg-data.qcow2":   {Project: "lab", Machine: "db", ID: id, Role: RoleKept, Disk: "pg-data", Extension: "qcow2"},
		"vs1.lab.db." + id + ".keep-data-old.marker": {Project: "lab", Machine: "db", ID: id, Role: RoleKeepMarker, Disk: "data-old", Extension: "marker"},
	} {
		if got, ok := ParseVolumeName("/pool/" + text); !ok || got != want || got.String() != text {
			t.Errorf("%s: got %+v", text, got)
		}
	}
	base := SharedName{SharedBase, "abc", FormatQCOW2}
	for text, name := range map[string]SharedName{
		"vs1._.base.abc.qcow2": base, "vs1._.base.abc.done-512": base.Marker(512), "vs1._.ref.key.base-abc": base.Ref("key"),
	} {
		size, isMarker := name.MarkedSize()
		if got, ok := ParseSharedName(text); !ok || got != name || got.Content() != base.Content() || isMarker != (size == 512) {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func TestOthersVolumesAreNotOurs(t *testing.T) {
	for _, name := range []string{
		"", "lab.db.qcow2", "vs1.lab.db.root.qcow2", "vs1.lab.db.0123456789ab.root", "vs1.lab.db.0123456789ab.backup.qcow2",
		"copy-of-vs1.lab.db.0123456789ab.root.qcow2", "vstf1.lab.db.0123456789ab.root.qcow2", "vs2.lab.db.0123456789ab.root.qcow2", "vs1._.base.abc.qcow2.bak",
	} {
		if IsOurs(name) {
			t.Errorf("%q counts as ours", name)
		}
	}
}

func TestOnlyTheProjectsNewerVolumesAreRefused(t *testing.T) {
	for name, refused := range map[string]bool{"vs2.lab.db.x.root": true, "vs10.lab.db.x.root": true, "vs1.lab.db.x.root": false, "vs2.other.db.x.root": false, "vs2.lab.iso": false} {
		if err := CheckVolumeVersion(name, "lab"); (err != nil) != refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzVolumeName(f *testing.F) {
	for _, seed := range []string{"vs1.lab.db.0123456789ab.data-pg.qcow2", "/p/vs1.a.b.0123456789ab.console.log.0", "vs1._.base.abc.done-1", "vs1._.ref.k.base-a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		owned, isOwned := ParseVolumeName(text)
		shared, isShared := ParseSharedName(text)
		name := path.Base(text)
		if isOwned && owned.String() != name || isShared && shared.String() != name || isOwned && isShared || IsOurs(name) != (isOwned || isShared) {
			t.Fatalf("%q reads as %+v and %+v", text, owned, shared)
		}
		if isOwned && CheckVolumeVersion(name, owned.Project) != nil {
			t.Fatalf("%q is of this format, and is refused", text)
		}
	})
}
