package isobuilder

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"runtime"
	"slices"
	"testing"
)

func TestCutArchivesAreRefused(t *testing.T) {
	archive := newc(newcFile("config.ign", []byte("{}")))
	for name, whole := range (files{"xz": xzipped(t, archive), "gzip": gzipped(t, archive), "plain": archive[:len(archive)-3]}) {
		if in, err := parseInitrd(whole); err != nil || in.used != len(whole) {
			t.Fatalf("%s: got %+v, %v", name, in, err)
		}
		for length := 1; length < len(whole); length++ {
			if _, err := parseInitrd(whole[:length]); err == nil {
				t.Errorf("%s passes when cut to %d of %d bytes", name, length, len(whole))
			}
		}
	}
}

func TestUnreadableInitrds(t *testing.T) {
	packed := xzipped(t, configArchive())
	damaged := bytes.Clone(packed)
	damaged[len(damaged)-30]++
	for name, test := range map[string]struct {
		area []byte
		want string
	}{
		"damaged xz":      {damaged, "damaged"},
		"xz filter":       {xzipped(t, configArchive(), "--x86", "--lzma2=preset=0"), "filter other than LZMA2"},
		"bare config":     {gzipped(t, []byte(discoveryConfig)), "not a whole cpio archive"},
		"trailing bytes":  {slices.Concat(packed, []byte("\x00\x00x")), "something other than xz, gzip or cpio"},
		"xz bomb":         {xzipped(t, make([]byte, maxUnpackedSize+1)), "more than 16 MiB"},
		"gzip bombs":      {bytes.Repeat(gzipped(t, newc(newcFile("a", make([]byte, 1<<20)))), 17), "more than 16 MiB"},
		"too many files":  {newc(bytes.Repeat(newcFile("a", nil), maxMembers+1)), "more than 10000 files"},
		"too many pieces": {bytes.Repeat(newc(), maxSegments+1), "more than 256 archives"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := parseInitrd(test.area)
			wantError(t, err, test.want)
		})
	}
}

func TestHugeXZDictionaryIsNotAllocated(t *testing.T) {
	packed := xzipped(t, configArchive(), "-T1")
	header := packed[xzFrameSize : xzFrameSize+12]
	header[4] = 40 // 4 GiB
	binary.LittleEndian.PutUint32(header[8:], crc32.ChecksumIEEE(header[:8]))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	in, err := parseInitrd(packed)
	runtime.ReadMemStats(&after)
	must(t, err)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 || string(in.find("config.ign").content) != discoveryConfig {
		t.Errorf("allocated %d MiB, or read another config", allocated>>20)
	}
}

func TestResultStaysWithinTheReadersLimits(t *testing.T) {
	_, err := withFragment(zeroPadded(bytes.Repeat(newc(), maxSegments), areaSize))
	wantError(t, err, "is full")
}

func FuzzInitrd(f *testing.F) {
	packed, err := packArchive(compressionXZ, nil, "a/b", []byte("c"))
	must(f, err)
	f.Add(packed)
	f.Add(gzipped(f, configArchive()))
	f.Add(newc(newcRecord("link", 0o120777, []byte("a")), newcFile(fragmentPath, nil)))
	f.Add(slices.Concat(configArchive(), packed))
	f.Fuzz(func(t *testing.T, content []byte) {
		_, _ = parseInitrd(content) // no padding to hide a read past the end
		area := zeroPadded(content, len(content)+8192)
		before, err := parseInitrd(area)
		if err != nil {
			return
		}
		patched, err := withFragment(area)
		if err != nil {
			return
		}
		after, err := parseInitrd(patched)
		must(t, err)
		if ours := after.find(fragmentPath); len(patched) != len(area) || ours == nil || !bytes.Equal(ours.content, fragment()) {
			t.Fatal("the area changed its size, or lacks the agent script")
		}
		for _, m := range before.members {
			if m.name != fragmentPath && !slices.ContainsFunc(after.members, func(kept member) bool { return bytes.Equal(kept.raw, m.raw) }) {
				t.Fatalf("%q was not kept", m.name)
			}
		}
	})
}
