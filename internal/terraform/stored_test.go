package terraform

import "testing"

// These files are in users' exports, and must be read for good.
func TestAnExportOfFormat1(t *testing.T) {
	const dir = "testdata/format-1/"
	memory, err := decode[Memory](dir + memoryFile)
	if db := memory.Machines["db"]; err != nil || memory.Project != "exported" || db.Record.ID != "ec0d6ab53f95" || !db.Record.NICs[0].IP.IsValid() || len(db.Disks) != 3 {
		t.Errorf("got %+v, %v", memory, err)
	}
	for _, name := range ledgerFiles {
		if written, err := decode[ledger](dir + name); err != nil || len(written.Files) == 0 {
			t.Errorf("%s: got %+v, %v", name, written, err)
		}
	}
}
