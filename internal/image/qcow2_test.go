package image

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
)

func TestQCOW2AsQEMUWritesIt(t *testing.T) {
	for _, options := range []string{
		"", "-c", "-c -o compression_type=zstd", "-o compat=0.10", "-o cluster_size=512",
		"-o cluster_size=2M", "-o extended_l2=on", "-o preallocation=metadata", "-o lazy_refcounts=on",
	} {
		t.Run(options, func(t *testing.T) {
			image := converted(t, strings.Fields("-O qcow2 "+options)...)
			file, err := open(t, image, Disk)
			if err != nil {
				t.Fatal(err)
			}
			if file.Info.Format != QCOW2 || file.Info.VirtualSize != uint64(len(rawDisk())) {
				t.Errorf("got %+v", file.Info)
			}
			for _, length := range []int{50, 600, len(image) / 2, len(image) - 70000} {
				_, err := open(t, image[:length], Disk)
				wantError(t, err, "truncated")
			}
		})
	}
}

func TestVirtualSizeIsTheHeaders(t *testing.T) {
	path := filepath.Join(t.TempDir(), "blank")
	tool(t, nil, "qemu-img", "create", "-f", "qcow2", path, "150G")
	tool(t, nil, "qemu-img", "snapshot", "-c", "first", path)
	file, err := open(t, load(t, path), Disk)
	if err != nil || file.Info.VirtualSize != 150<<30 {
		t.Fatalf("got %+v, %v", file, err)
	}
}

func TestQCOW2ThatNamesAnotherFileIsRefused(t *testing.T) {
	other := save(t, "other", rawDisk())
	for name, test := range map[string]struct {
		options []string
		want    string
	}{
		"backing":    {[]string{"-F", "raw", "-b", other}, "names a backing file"},
		"backing v2": {[]string{"-o", "compat=0.10", "-F", "raw", "-b", other}, "names a backing file"},
		"data":       {[]string{"-o", "data_file=" + other + ".1"}, "external data file"},
		"raw data":   {[]string{"-o", "data_file_raw=on,data_file=" + other + ".2"}, "external data file"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "image")
			tool(t, nil, "qemu-img", append(append([]string{"create", "-f", "qcow2"}, test.options...), path, "128K")...)
			image := append(load(t, path), make([]byte, 1<<20)...)
			for disguise, content := range map[string][]byte{
				"by name alone":      image,
				"with a boot sector": with(image, 446, string(rawDisk()[446:512])),
				"with ISO marks":     with(image, isoDescriptors, "\x01"+isoMagic),
				"with a wrong magic": with(image, 3, "\x00"),
				"compressed":         compress(t, "gzip", image),
			} {
				if _, err := open(t, content, Disk); err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("posing as raw %s: got %v", disguise, err)
				}
				if _, err := open(t, content, InstallISO); err == nil {
					t.Errorf("%s: it passed as an ISO", disguise)
				}
			}
		})
	}
}

func TestBadQCOW2Headers(t *testing.T) {
	for name, test := range map[string]struct {
		offset     int
		text, want string
	}{
		"magic":           {3, "x", "magic number"},
		"version":         {4, be32(4), "version 4"},
		"backing far off": {8, be64(1 << 63), "names a backing file,"},
		"backing name":    {8, be64(4) + be32(4), `("\x00\x00\x00\x03")`},
		"cluster size":    {20, be32(64), "cluster size"},
		"no size":         {24, be64(0), "virtual size 0"},
		"too large":       {24, be64(1 << 63), "L1 table is too small"},
		"encrypted":       {32, be32(2), "encrypted"},
		"huge L1":         {36, be32(1 << 30), "larger than QEMU allows"},
		"L1 far off":      {40, be64(1<<64 - 1), "truncated"},
		"snapshots":       {60, be32(1) + be64(1<<20), "snapshot table"},
		"corrupt":         {72, be64(featureCorrupt), "marked corrupt"},
		"data file bit":   {72, be64(featureDataFile), "external data file"},
		"data file name":  {104, be32(1) + be32(3) + "abc\x00\x00\x00\x00\x00" + be32(extensionDataFile), "external data file"},
		"new feature":     {72, be64(1 << 20), "unknown qcow2 features"},
		"cluster far off": {1536, be64(1 << 20), "data cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := open(t, with(smallQCOW2(), test.offset, test.text), Disk)
			wantError(t, err, test.want)
		})
	}
}

func TestOverlappingL2TablesEndTheWalk(t *testing.T) {
	_, err := open(t, with(with(smallQCOW2(), 36, be32(64)), 1024, strings.Repeat(be64(1536), 64)), Disk)
	wantError(t, err, "overlap")
}

func FuzzExamine(f *testing.F) {
	f.Add(smallQCOW2(), false)
	f.Add(rawDisk()[:1024], false)
	f.Add(with(make([]byte, 1024), 512, "EFI PART"), false)
	f.Add(smallISO(), true)
	f.Add([]byte("\xff\xfe<\x00h\x00"), false)
	f.Fuzz(func(t *testing.T, content []byte, wantISO bool) {
		kind := Disk
		if wantISO {
			kind = InstallISO
		}
		info, err := examine(t.Context(), bytes.NewReader(content), int64(len(content)), kind)
		if err != nil {
			return
		}
		if (info.Format == ISO) != wantISO || info.VirtualSize == 0 || hasAt(content, 0, qcow2Magic) != (info.Format == QCOW2) {
			t.Fatalf("accepted as %+v", info)
		}
		if info.Format == QCOW2 && (!hasAt(content, 8, be64(0)) || content[7] == 3 && content[79]&featureDataFile != 0) {
			t.Fatal("accepted an image that names another file")
		}
	})
}
