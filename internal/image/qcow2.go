package image

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// The layout is that of docs/interop/qcow2.rst in QEMU, and the limits are QEMU's.
const (
	qcow2Magic = "QFI\xfb"

	featureCorrupt    = 1 << 1
	featureDataFile   = 1 << 2
	featureExtendedL2 = 1 << 4
	knownFeatures     = 1<<5 - 1

	extensionDataFile = 0x44415441

	entryOffsetMask = 0x00ff_ffff_ffff_fe00
	entryCompressed = 1 << 62
	entryReadsZeros = 1

	maxL1Bytes            = 32 << 20
	maxRefcountTableBytes = 8 << 20

	flattenIt = "make a self-contained copy with `qemu-img convert -O qcow2 FILE flat.qcow2`, if you trust its source"
)

type qcow2Header struct {
	Magic, Version        uint32
	BackingOffset         uint64
	BackingLength         uint32
	ClusterBits           uint32
	Size                  uint64
	Encryption            uint32
	L1Entries             uint32
	L1Offset              uint64
	RefcountTableOffset   uint64
	RefcountTableClusters uint32
	Snapshots             uint32
	SnapshotsOffset       uint64
	// Version 3 only.
	Incompatible, Compatible, Autoclear uint64
	RefcountOrder, Length               uint32
}

func (h *qcow2Header) clusterSize() uint64 { return 1 << h.ClusterBits }

func (h *qcow2Header) l2EntrySize() uint64 {
	if h.Incompatible&featureExtendedL2 != 0 {
		return 16
	}
	return 8
}

func damagedQCOW2(why string) error {
	return fmt.Errorf("it is a damaged qcow2 image: %s; %s", why, fetchAgain)
}

func parseQCOW2(head []byte) (*qcow2Header, error) {
	h := new(qcow2Header)
	if _, err := binary.Decode(head, binary.BigEndian, h); err != nil {
		return nil, truncated("the qcow2 header", uint64(binary.Size(h)), int64(len(head)))
	}
	if h.Version == 2 {
		h.Incompatible, h.Length = 0, 72
	}
	switch {
	case h.Version != 2 && h.Version != 3:
		return nil, fmt.Errorf("it is a qcow image of version %d, and only 2 and 3 are known; convert it with `qemu-img convert -O qcow2 FILE image.qcow2`", h.Version)
	case h.BackingOffset != 0:
		return nil, fmt.Errorf("it names a backing file%s, which could expose a file of the host to the guest; %s", h.backingName(head), flattenIt)
	case h.Incompatible&featureDataFile != 0 || h.hasExtension(head, extensionDataFile):
		return nil, errors.New("it names an external data file, which could expose a file of the host to the guest; " + flattenIt)
	case h.Encryption != 0:
		return nil, errors.New("it is an encrypted qcow2 image; make an unencrypted copy with `qemu-img convert`")
	case h.Incompatible&featureCorrupt != 0:
		return nil, errors.New("it is a qcow2 image that QEMU has marked corrupt; fetch it again, or repair a copy with `qemu-img check -r all`")
	case h.Incompatible&^knownFeatures != 0:
		return nil, fmt.Errorf("it uses unknown qcow2 features (%#x); rewrite it with `qemu-img convert -O qcow2 FILE image.qcow2`", h.Incompatible&^knownFeatures)
	case !hasAt(head, 0, qcow2Magic):
		return nil, damagedQCOW2("its magic number is wrong")
	case h.ClusterBits < 9 || h.ClusterBits > 21:
		return nil, damagedQCOW2("its cluster size is impossible")
	case h.Size == 0:
		return nil, errors.New("it is an empty qcow2 image, of virtual size 0; name an image that holds a system")
	case uint64(h.L1Entries)*8 > maxL1Bytes || uint64(h.RefcountTableClusters)*h.clusterSize() > maxRefcountTableBytes:
		return nil, damagedQCOW2("its tables are larger than QEMU allows")
	case h.Size > uint64(h.L1Entries)*(h.clusterSize()/h.l2EntrySize())*h.clusterSize():
		return nil, damagedQCOW2("its L1 table is too small for its virtual size")
	}
	return h, nil
}

func (h *qcow2Header) backingName(head []byte) string {
	if h.BackingOffset >= uint64(len(head)) {
		return ""
	}
	name := head[h.BackingOffset:]
	return fmt.Sprintf(" (%q)", name[:min(len(name), int(min(h.BackingLength, 200)))])
}

func (h *qcow2Header) hasExtension(head []byte, wanted uint32) bool {
	for at := uint64(h.Length); at+8 <= uint64(len(head)); {
		switch binary.BigEndian.Uint32(head[at:]) {
		case 0:
			return false
		case wanted:
			return true
		}
		at += 8 + (uint64(binary.BigEndian.Uint32(head[at+4:]))+7)&^7
	}
	return false
}

// qcow2Image walks the tables, since no header field states the file's length.
type qcow2Image struct {
	*qcow2Header
	content io.ReaderAt
	size    int64
}

// checkQCOW2 returns the virtual size of an image whose tables and clusters
// all lie within the file.
func checkQCOW2(ctx context.Context, content io.ReaderAt, size int64, head []byte) (uint64, error) {
	header, err := parseQCOW2(head)
	if err != nil {
		return 0, err
	}
	q := qcow2Image{header, content, size}
	if q.Snapshots > 0 {
		if err := q.need("the qcow2 snapshot table", q.SnapshotsOffset, 1); err != nil {
			return 0, err
		}
	}
	err = q.eachEntry("the qcow2 refcount table", q.RefcountTableOffset, uint64(q.RefcountTableClusters)*q.clusterSize(), 8, func(entry uint64) error {
		return q.need("a qcow2 refcount block", entry&^511, 1)
	})
	if err != nil {
		return 0, err
	}
	var walked uint64
	err = q.eachEntry("the qcow2 L1 table", q.L1Offset, uint64(q.L1Entries)*8, 8, func(entry uint64) error {
		if err := ctx.Err(); err != nil || entry&entryOffsetMask == 0 {
			return err
		}
		if err := q.eachEntry("a qcow2 L2 table", entry&entryOffsetMask, q.clusterSize(), q.l2EntrySize(), q.checkCluster); err != nil {
			return err
		}
		// This bounds the walk when many entries point at one table.
		if walked += q.clusterSize(); walked > uint64(size) {
			return damagedQCOW2("its L2 tables overlap")
		}
		return nil
	})
	return q.Size, err
}

func (q qcow2Image) checkCluster(entry uint64) error {
	const what = "a qcow2 data cluster"
	if entry&entryCompressed != 0 {
		offsetBits := 62 - (q.ClusterBits - 8)
		offset := entry & (1<<offsetBits - 1)
		moreSectors := entry & (entryCompressed - 1) >> offsetBits
		return q.need(what, max(offset, offset&^511+moreSectors*sectorSize), 1)
	}
	offset := entry & entryOffsetMask
	if offset == 0 || entry&entryReadsZeros != 0 {
		return nil
	}
	// QEMU may leave the file's last cluster short, but only by whole sectors.
	if q.size%sectorSize == 0 {
		return q.need(what, offset, sectorSize)
	}
	return q.need(what, offset, q.clusterSize())
}

func (q qcow2Image) need(what string, offset, length uint64) error {
	if end := min(offset, math.MaxInt64) + length; end > uint64(q.size) {
		return truncated(what, end, q.size)
	}
	return nil
}

// eachEntry visits the first eight bytes of each entry that is in use.
func (q qcow2Image) eachEntry(what string, offset, length, entrySize uint64, visit func(uint64) error) error {
	if err := q.need(what, offset, length); err != nil {
		return err
	}
	table := bufio.NewReaderSize(io.NewSectionReader(q.content, int64(offset), int64(length)), int(min(length, 64<<10)))
	entry := make([]byte, entrySize)
	for range length / entrySize {
		if _, err := io.ReadFull(table, entry); err != nil {
			return fmt.Errorf("reading %s: %w", what, err)
		}
		if value := binary.BigEndian.Uint64(entry); value != 0 {
			if err := visit(value); err != nil {
				return err
			}
		}
	}
	return nil
}
