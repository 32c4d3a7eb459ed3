package terraform

import "testing"

// These files are in users' exports, and must be read for good.
func TestAnExportOfFormat1(t *testing.T) {
	const dir = "testdata/format-1/"
	memory, err := (&Folder{root: dir}).Memory()
	if db := memory.Machines["db"]; err != nil || memory.Project != "exported" || db.Record.ID != "ec0d6ab53f95" || !db.Record.NICs[0].IP.IsValid() || len(db.Disks) != 3 {
		t.Errorf("got %+v, %v", memory, err)
	}
	// Without them, `keep` would give a disk another volume.
	if disks := memory.DataDisks; len(disks) != 2 || disks[0].Machine != "db" || disks[0].Pool != memory.Pool || memory.Machines["db"].Disks[disks[1].Volume] == 0 {
		t.Errorf("the data disks are %+v", disks)
	}
	for _, name := range ledgerFiles {
		if written, err := decode[ledger](dir + name); err != nil || len(written.Files) == 0 {
			t.Errorf("%s: got %+v, %v", name, written, err)
		}
	}
}

func TestAnExportOfFormat2(t *testing.T) {
	memory, err := (&Folder{root: "testdata/format-2"}).Memory()
	if disks := memory.DataDisks; err != nil || len(disks) != 1 || !disks[0].Keep || disks[0].Name != "pg" || disks[0].Pool.Path == "" || memory.Machines["db"].Disks[disks[0].Volume] != 8<<20 {
		t.Errorf("got %+v, %v", memory, err)
	}
}
