package isobuilder

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// patch checks what holds for every ISO, and returns the result and its area.
func patch(t *testing.T, iso []byte) (result, area []byte) {
	t.Helper()
	before := bytes.Clone(iso)
	patched, err := discover(iso)
	must(t, err)
	result = readAll(t, patched)
	offset, area := patched.Area()
	if !bytes.Equal(iso, before) {
		t.Error("the input was modified")
	}
	if !bytes.Equal(result, slices.Concat(iso[:offset], area, iso[int(offset)+len(area):])) {
		t.Error("bytes outside the area changed")
	}
	for name, input := range (files{"doing it twice": iso, "patching the result": result}) {
		again, err := discover(input)
		must(t, err)
		if !bytes.Equal(readAll(t, again), result) {
			t.Errorf("%s gives other bytes", name)
		}
	}
	if !inspect(t, result).Agent {
		t.Error("Inspect sees no agent")
	}
	return result, area
}

func unpack(t *testing.T, program string, area []byte) []byte {
	t.Helper()
	if program == "xz" {
		return tool(t, area, "xz", "-d", "--single-stream")
	}
	return tool(t, area, "gzip", "-d")
}

// filled returns a copy of iso with content in its blank area.
func filled(t *testing.T, iso, content []byte) []byte {
	t.Helper()
	iso = bytes.Clone(iso)
	copy(iso[inspect(t, iso).Area.Offset:], content)
	return iso
}

func bothConfigs() files {
	return files{"config.ign": []byte(discoveryConfig), fragmentPath: fragment()}
}

func TestCoreOSISOs(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("../../shared/fixtures/coreos-iso/*.iso.xz")
	if len(fixtures) == 0 {
		t.Skip("coreos-installer's fixtures/iso are not in ../shared/fixtures/coreos-iso beside the project")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			iso := tool(t, nil, "xz", "-dc", fixture)
			want := extractISO(t, iso)
			result, area := patch(t, iso)
			want[defaultAreaFile] = area
			wantFiles(t, extractISO(t, result), want)
			wantFiles(t, extractCPIO(t, unpack(t, "xz", area)), files{fragmentPath: fragment()})

			// As the assisted installer fills it.
			_, area = patch(t, filled(t, iso, gzipped(t, configArchive())))
			wantFiles(t, extractCPIO(t, unpack(t, "gzip", area)), bothConfigs())
		})
	}
}

func TestEveryWayToNameTheArea(t *testing.T) {
	t.Parallel()
	const igninfo, bootFile = "coreos/igninfo.json", "images/cdboot.img"
	area, other := zeroPadded(xzipped(t, configArchive()), areaSize), noise(3001)
	for name, test := range map[string]struct {
		igninfo, file string
		before, after []byte
	}{
		"no igninfo":        {"", defaultAreaFile, nil, nil},
		"file":              {`{"file": "images/ignition.img"}`, defaultAreaFile, nil, nil},
		"nulls":             {`{"file": "/IMAGES/cdboot.img", "offset": null, "length": null, "new": 1}`, bootFile, nil, nil},
		"offset":            {`{"file": "images/cdboot.img", "offset": 3001}`, bootFile, other, nil},
		"length":            {`{"file": "images/cdboot.img", "length": 262144}`, bootFile, nil, other},
		"offset and length": {`{"file": "images/cdboot.img", "offset": 3001, "length": 262144}`, bootFile, other, other},
	} {
		for _, options := range []string{"-J -iso-level 3", "--norock"} {
			t.Run(name+" "+options, func(t *testing.T) {
				t.Parallel()
				tree := files{defaultAreaFile: make([]byte, areaSize)}
				tree[test.file] = slices.Concat(test.before, area, test.after)
				if test.igninfo != "" {
					tree[igninfo] = []byte(test.igninfo)
				}
				for i := range 50 { // a listing of several sectors
					tree[fmt.Sprintf("images/a%d.img", i)] = []byte{1}
				}
				iso := makeISO(t, tree, strings.Fields(options)...)
				result, patchedArea := patch(t, iso)
				if at := bytes.Index(iso, area); len(patchedArea) != areaSize || !bytes.Equal(result[at:at+areaSize], patchedArea) {
					t.Error("another region was patched")
				}
				wantFiles(t, extractCPIO(t, unpack(t, "xz", patchedArea)), bothConfigs())
			})
		}
	}

	t.Run("coreiso+ header alone", func(t *testing.T) {
		iso := makeISO(t, files{"padding": area})
		header := binary.LittleEndian.AppendUint64([]byte("coreiso+"), uint64(bytes.Index(iso, area)))
		copy(iso[32768-24:], binary.LittleEndian.AppendUint64(header, areaSize))
		result, _ := patch(t, iso)
		wantFiles(t, extractCPIO(t, unpack(t, "xz", extractISO(t, result)["padding"])), bothConfigs())
	})
}

func TestExistingMembersAreKept(t *testing.T) {
	t.Parallel()
	records := [][]byte{newcFile("config.ign", []byte(discoveryConfig)), newcRecord("link", 0o120777, []byte("config.ign"))}
	for _, folder := range []string{"usr", "usr/lib", "usr/lib/ignition", "usr/lib/ignition/base.d"} {
		records = append(records, newcRecord(folder, 0o40750, nil))
	}
	records = append(records, newcFile("usr/lib/ignition/base.d/10-theirs.ign", noise(1001)))
	want := bothConfigs()
	want["usr/lib/ignition/base.d/10-theirs.ign"] = noise(1001)
	archive, blank := newc(records...), liveISO(t, make([]byte, areaSize))
	for name, test := range map[string]struct {
		content []byte
		program string
	}{
		"xz":              {xzipped(t, archive), "xz"},
		"xz in blocks":    {xzipped(t, archive, "-T2", "--block-size=500", "--check=sha256"), "xz"},
		"xz, no check":    {xzipped(t, archive, "--check=none", "--lzma2=dict=8MiB"), "xz"},
		"gzip":            {gzipped(t, zeroPadded(archive, 5120)), "gzip"},
		"uncompressed":    {archive, "gzip"},
		"an older script": {gzipped(t, newc(append(records, newcFile("./"+fragmentPath, []byte("{}")))...)), "gzip"},
	} {
		t.Run(name, func(t *testing.T) {
			_, area := patch(t, filled(t, blank, test.content))
			joined := unpack(t, test.program, area)
			wantFiles(t, extractCPIO(t, joined), want)
			if !bytes.HasPrefix(joined, slices.Concat(records...)) || bytes.Count(joined, []byte(fragmentPath)) != 1 {
				t.Error("a member's record changed, or ours is not there exactly once")
			}
			if test.program == "xz" && area[7] != 1 {
				t.Error("the xz check is not CRC32, which Linux needs")
			}
		})
	}
}

func TestSeveralArchivesAreKeptAsTheyAre(t *testing.T) {
	older := newc(newcFile(fragmentPath, []byte("{}")))
	existing := slices.Concat(older, make([]byte, 8), xzipped(t, older), make([]byte, 3), gzipped(t, configArchive()))
	_, area := patch(t, liveISO(t, zeroPadded(existing, areaSize)))
	added, kept := bytes.CutPrefix(area, existing)
	if !kept {
		t.Fatal("the existing archives changed")
	}
	wantFiles(t, extractCPIO(t, unpack(t, "gzip", added)), files{fragmentPath: fragment()})
}

func TestFullArea(t *testing.T) {
	t.Parallel()
	content := noise(areaSize - 1000)
	_, err := discover(liveISO(t, zeroPadded(gzipped(t, newc(newcFile("config.ign", content))), areaSize)))
	wantError(t, err, "embed area is full", "of its 262144 bytes", "smaller config", "agent: {enabled: false}")

	// With its large dictionary, xz sees a repeat that we do not.
	content = noise(20000)
	existing := xzipped(t, newc(newcFile("config.ign", slices.Concat(content, make([]byte, 1<<20), content))), "-1", "--lzma2=preset=1,dict=2MiB")
	area, err := withFragment(zeroPadded(existing, 30000))
	must(t, err)
	if !bytes.HasPrefix(area, existing) {
		t.Error("the tightly packed archive was not kept")
	}
}

func TestUnusableISOs(t *testing.T) {
	t.Parallel()
	placeholder := bytes.Repeat([]byte("?"), 100)
	template := makeISO(t, files{"coreos/igninfo.json": placeholder, "a.img": make([]byte, 5000)})
	described := func(igninfo string) []byte {
		return bytes.Replace(template, placeholder, fmt.Appendf(nil, "%-100s", igninfo), 1)
	}
	good := liveISO(t, make([]byte, areaSize))
	plain := makeISO(t, files{"images/other.img": {1}})
	header := func(offset, length uint64) []byte {
		iso := bytes.Clone(plain)
		copy(iso[32768-24:], binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64([]byte("coreiso+"), offset), length))
		return iso
	}
	for name, test := range map[string]struct {
		iso  []byte
		want string
	}{
		"empty":            {nil, "not an ISO"},
		"not an ISO":       {noise(100000), "not an ISO"},
		"truncated":        {good[:len(good)-sectorSize], "truncated"},
		"no area":          {plain, "no Ignition embed area"},
		"area is a folder": {makeISO(t, files{defaultAreaFile + "/a": {1}}), "no Ignition embed area"},
		"empty area":       {liveISO(t, nil), "0 of its 0 bytes"},
		"foreign content":  {liveISO(t, noise(5000)), "embed area is unreadable"},
		"igninfo not JSON": {described("file: a.img"), "igninfo.json is invalid"},
		"file absent":      {described(`{"file": "b.img"}`), `"b.img", which is not on the ISO`},
		"too long":         {described(`{"file": "a.img", "offset": 1, "length": 5000}`), "outside"},
		"offset too far":   {described(`{"file": "a.img", "offset": 5001}`), "outside"},
		"negative":         {described(`{"file": "a.img", "offset": -2048}`), "outside"},
		"overflow":         {described(`{"file": "a.img", "offset": 9223372036854775807, "length": 9}`), "outside"},
		"over the header":  {header(0, 5000), "overlaps"},
		"past the end":     {header(1<<40, 5000), "points past its own end"},
		"huge":             {header(40960, 1<<40), "limit of 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := discover(test.iso)
			wantError(t, err, test.want)
		})
	}
}

func TestPatchedReadsInAnyPieces(t *testing.T) {
	t.Parallel()
	patched, err := discover(liveISO(t, make([]byte, 10001)))
	must(t, err)
	want := readAll(t, patched)
	_, area := patched.Area()
	clear(area) // it is the caller's own copy
	must(t, iotest.TestReader(io.NewSectionReader(patched, 0, patched.Size()), want))
}

func TestLargeISOStreams(t *testing.T) {
	const size, areaAt = 1200 << 20, 1100 << 20
	iso := liveISO(t, make([]byte, areaSize))
	binary.LittleEndian.PutUint32(iso[firstDescriptor+pvdSectors:], size/sectorSize)
	binary.LittleEndian.PutUint32(iso[bytes.Index(iso, []byte("IGNITION.IMG;1"))-31:], areaAt/sectorSize)
	path := filepath.Join(writeTree(t, files{"iso": iso}), "iso")
	must(t, os.Truncate(path, size))
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	patched, err := Discovery(file, size)
	must(t, err)
	_, area := patched.Area()
	stream, buffer := io.NewSectionReader(patched, 0, patched.Size()), make([]byte, 1<<20)
	for at := 0; at < size; at += len(buffer) {
		_, err := io.ReadFull(stream, buffer)
		must(t, err)
		if at == areaAt && (!bytes.HasPrefix(buffer, area) || !bytes.HasPrefix(area, []byte(xzMagic))) {
			t.Error("the stream lacks the new area")
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
		t.Errorf("allocated %d MiB in all", allocated>>20)
	}
}

func FuzzISO(f *testing.F) {
	// The system area is left out, so that mutations land where they matter.
	for _, iso := range [][]byte{
		liveISO(f, zeroPadded(configArchive(), 6000)),
		makeISO(f, files{"coreos/igninfo.json": []byte(`{"file":"a","offset":1,"length":5000}`), "a": make([]byte, 6000)}, "--norock"),
		makeISO(f, files{"meta-data": []byte("instance-id: a\n")}, "-V", "cidata"),
	} {
		f.Add(iso[firstDescriptor-legacyHeaderSize:])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		iso := append(make([]byte, firstDescriptor-legacyHeaderSize), data...)
		if report, err := Inspect(bytes.NewReader(iso), int64(len(iso))); err == nil && strings.ContainsAny(report.String(), "\x1b\r\x00") {
			t.Fatalf("the report could steer a terminal: %q", report)
		}
		patched, err := discover(iso)
		if err != nil {
			return
		}
		offset, area := patched.Area()
		if offset < firstDescriptor || !bytes.Equal(readAll(t, patched), slices.Concat(iso[:offset], area, iso[int(offset)+len(area):])) {
			t.Fatal("bytes outside the area changed")
		}
	})
}
