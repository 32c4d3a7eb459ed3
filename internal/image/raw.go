package image

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
)

const (
	isoMagic       = "CD001"
	isoSectorSize  = 2048
	isoDescriptors = 16 * isoSectorSize
)

// checkISO compares the size with what the primary volume descriptor states.
func checkISO(head []byte, size int64) error {
	for at := isoDescriptors; at+isoSectorSize <= len(head); at += isoSectorSize {
		if !hasAt(head, at, "\x01"+isoMagic) {
			continue
		}
		blocks, blockSize := binary.LittleEndian.Uint32(head[at+80:]), binary.LittleEndian.Uint16(head[at+128:])
		if need := uint64(blocks) * uint64(blockSize); need > uint64(size) {
			return truncated("the ISO's file system", need, size)
		}
		return nil
	}
	return errors.New("it is a truncated or damaged ISO, with no primary volume descriptor; " + fetchAgain)
}

func checkRaw(content io.ReaderAt, size int64, head []byte) error {
	// A fixed VHD is a raw disk with a footer.
	footer := make([]byte, len(vhd.magic))
	if _, err := content.ReadAt(footer, size-sectorSize); err != nil {
		return err
	}
	if string(footer) == vhd.magic {
		return vhd.refuse(Disk)
	}
	if need := max(gptEnd(head), mbrEnd(head)); need > uint64(size) {
		return truncated("its partition table", need, size)
	}
	return nil
}

// gptEnd returns where the backup GPT header ends, or 0 without a GPT.
func gptEnd(head []byte) uint64 {
	for _, sector := range []int{sectorSize, 4096} {
		if hasAt(head, sector, "EFI PART") && len(head) >= sector+40 {
			backup := binary.LittleEndian.Uint64(head[sector+32:])
			return (min(backup, math.MaxUint64/4096-1) + 1) * uint64(sector)
		}
	}
	return 0
}

// mbrEnd returns where the last MBR partition ends, or 0 without an MBR.
func mbrEnd(head []byte) (end uint64) {
	const unused, protective = 0x00, 0xee
	if !hasAt(head, 510, "\x55\xaa") {
		return 0
	}
	for entry := range slices.Chunk(head[446:510], 16) {
		// A file system's boot sector has the same signature, with code here.
		if entry[0]&0x7f != 0 {
			return 0
		}
		if entry[4] != unused && entry[4] != protective {
			start, length := binary.LittleEndian.Uint32(entry[8:]), binary.LittleEndian.Uint32(entry[12:])
			end = max(end, (uint64(start)+uint64(length))*sectorSize)
		}
	}
	return end
}
