package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
)

const diskSize = 1 << 20

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// qcow2 has a header as QEMU writes it, and then a note.
func qcow2(note string) []byte {
	file := make([]byte, image.HeadSize)
	copy(file, "QFI\xfb\x00\x00\x00\x03")
	binary.BigEndian.PutUint32(file[20:], 16)
	binary.BigEndian.PutUint64(file[24:], diskSize)
	binary.BigEndian.PutUint32(file[36:], 1)
	binary.BigEndian.PutUint32(file[100:], 112)
	return append(file, note...)
}

func idOf(day int) string { return fmt.Sprintf("%012x", day) }

func machine(name, since string) Machine {
	return Machine{Variables: []byte("variables"), Portrait: &layout.Portrait{
		Project: "lab", Name: name, Identity: layout.Identity{UUID: "5d41402a-bc4b-4a76-b971-9d911017c592"}, Kind: layout.KindCloudInit,
		Image: "debian-13", Agent: true, User: "dev", Arch: "amd64", Firmware: "uefi", CPUs: 1, Memory: 1 << 30,
		Disks:      []layout.PortraitDisk{{Use: layout.UseRoot, Target: "vda", Size: diskSize, Since: since}, {Use: layout.UseData, Name: "pg", Target: "vdb", Size: diskSize}},
		NICs:       []layout.PortraitNIC{{MAC: "52:54:00:00:00:01"}},
		Definition: &libvirtxml.Domain{Name: "lab." + name}, Seed: []byte("seed"), Settings: &protocol.Settings{Env: map[string]string{"TOKEN": "x"}},
	}}
}

func written(t testing.TB, day int, m Machine) []byte {
	var out bytes.Buffer
	w, err := NewWriter(&out, Index{ID: idOf(day), Created: time.Date(2027, 1, day, 0, 0, 0, 0, time.UTC), Workspaces: []string{m.Name}})
	must(t, cmp.Or(err, w.AddMachine(m)))
	for _, disk := range m.Disks {
		content := qcow2(fmt.Sprint(disk.Label(), " of day ", day))
		must(t, w.AddDisk(m.Name, disk, int64(len(content)), func(out io.Writer) error {
			_, err := out.Write(content)
			return err
		}))
	}
	must(t, w.Close())
	return out.Bytes()
}

func verified(t testing.TB, content []byte) (*File, error) {
	file, err := Open("file", bytes.NewReader(content), int64(len(content)))
	if err == nil {
		err = file.Verify(t.Context(), io.Discard)
	}
	return file, err
}

func noteIn(t testing.TB, layer Layer) string {
	var content []byte
	must(t, layer.ReadDisk(layer.Machine, layer.Disk, func(r io.Reader) (err error) {
		content, err = io.ReadAll(r)
		return err
	}))
	return string(content[image.HeadSize:])
}

// The file is of version 1, and stays as it is for good.
func TestAStoredArchiveOpens(t *testing.T) {
	content, err := os.ReadFile("testdata/v1.tar.zst")
	must(t, err)
	file, err := verified(t, content)
	must(t, err)
	got, want := file.Machines[0], machine("db", "")
	if want.Definition.XMLName = got.Definition.XMLName; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got.Portrait, want.Portrait)
	}
	for _, disk := range []layout.PortraitDisk{want.Disks[1], want.Disks[0], want.Disks[1]} {
		if note := noteIn(t, Layer{file, "db", disk}); note != disk.Label()+" of day 1" {
			t.Errorf("%s holds %q", disk.Label(), note)
		}
	}
}

func TestChangesAreStackedInAnyOrderAndThroughARenaming(t *testing.T) {
	var files []*File
	for day, m := range []Machine{machine("db", ""), machine("db", idOf(1)), machine("pg", idOf(2))} {
		file, err := verified(t, written(t, day+1, m))
		must(t, err)
		files = append(files, file)
	}
	if _, err := Combine([]*File{files[0], files[2]}); err == nil || !strings.Contains(err.Error(), idOf(2)) {
		t.Errorf("without the second: %v", err)
	}
	for range files {
		files = append(files[1:], files[0])
		all, err := Combine(files)
		must(t, err)
		var notes []string
		for _, layer := range slices.Concat(all[0].Layers...) {
			notes = append(notes, noteIn(t, layer))
		}
		if got := fmt.Sprint(len(all), all[0].Name, notes); got != "1pg[root of day 1 root of day 2 root of day 3 data-pg of day 3]" {
			t.Errorf("got %s", got)
		}
	}
	circular, err := verified(t, written(t, 1, machine("db", idOf(1))))
	must(t, err)
	if _, err := Combine([]*File{circular}); err == nil {
		t.Error("changes to themselves were taken")
	}
}

func TestNoDamageGoesUnseen(t *testing.T) {
	whole, random := written(t, 1, machine("db", "")), rand.New(rand.NewPCG(1, 1))
	sound, err := verified(t, whole)
	must(t, err)
	for range 200 {
		at, damaged := random.IntN(len(whole)), slices.Clone(whole)
		if _, err := Open("file", bytes.NewReader(whole), int64(at)); err == nil {
			t.Errorf("its first %d bytes were opened", at)
		}
		damaged[at] ^= 1 << random.IntN(8)
		if file, err := verified(t, damaged); err == nil && !slices.Equal(file.members, sound.members) { // zstd has bits that mean nothing
			t.Errorf("a change of byte %d has passed", at)
		}
	}
}

type entry struct {
	tar.Header
	content []byte
}

func unpacked(t testing.TB, content []byte) (entries []entry) {
	r, err := newReader(bytes.NewReader(content))
	must(t, err)
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		content, readErr := io.ReadAll(r)
		must(t, cmp.Or(err, readErr))
		entries = append(entries, entry{*header, content})
	}
}

func tarOf(t testing.TB, entries []entry) []byte {
	var plain bytes.Buffer
	files := tar.NewWriter(&plain)
	for _, e := range entries {
		e.Size = int64(len(e.content))
		must(t, files.WriteHeader(&e.Header))
		_, err := files.Write(e.content)
		must(t, err)
	}
	must(t, files.Close())
	return plain.Bytes()
}

func packed(plain []byte) []byte {
	content := zstd.EncodeTo(nil, plain)
	return append(content, trailer(idOf(1), int64(len(content)))...)
}

func TestHostileArchivesAreRefusedWithTheirCause(t *testing.T) {
	const index, portrait, root = 0, 1, 6
	replace := func(at int, old, replacement string) func([]entry) []entry {
		return func(e []entry) []entry {
			e[at].content = bytes.Replace(e[at].content, []byte(old), []byte(replacement), 1)
			return e
		}
	}
	for cause, change := range map[string]func([]entry) []entry{
		"upgrade virtspace":           replace(index, `"version": 1`, `"version": 2`),
		"which is no name":            replace(index, `"db"`, `"../db"`),
		"no valid name":               replace(portrait, `"pg"`, `"../../etc"`),
		"address is not valid":        replace(portrait, `52:54`, `'/><x`),
		"is not described in a way":   replace(portrait, `"dev"`, `"dev\nmounts: [/]"`),
		"does not match its checksum": replace(root, "of day", "OF DAY"),
		"is listed with 2097152":      replace(portrait, "1048576", "2097152"),
		"names a backing file":        func(e []entry) []entry { must(t, image.Rebase(e[root].content, "/etc/shadow", "raw")); return e },
		"is no plain file": func(e []entry) []entry {
			e[root] = entry{Header: tar.Header{Name: e[root].Name, Typeflag: tar.TypeSymlink, Linkname: "/etc/shadow"}}
			return e
		},
		"where db/root.qcow2 belongs": func(e []entry) []entry { e[root].Name = "/etc/cron.d/x"; return e },
		"and the limit is 1048576":    func(e []entry) []entry { e[portrait].content = make([]byte, 2<<20); return e },
		"lacks SHA256SUMS":            func(e []entry) []entry { return e[:len(e)-1] },
		"has more than":               func(e []entry) []entry { return append(e, e[root]) },
	} {
		_, err := verified(t, packed(tarOf(t, change(unpacked(t, written(t, 1, machine("db", "")))))))
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(tarOf(f, unpacked(f, written(f, 1, machine("db", "")))))
	f.Fuzz(func(t *testing.T, plain []byte) {
		file, err := verified(t, packed(plain))
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x1b\r") {
				t.Errorf("the error could drive a terminal: %q", err)
			}
			return
		}
		for _, m := range file.Machines {
			for _, disk := range m.Disks {
				noteIn(t, Layer{file, m.Name, disk})
			}
		}
	})
}
