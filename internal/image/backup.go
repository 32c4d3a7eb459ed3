package image

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// HeadSize is as much of a qcow2 file as CheckCopy and Rebase take.
const HeadSize = 4 << 10

const (
	extensionBackingFormat = 0xe2792aca
	longestBackingName     = 1023
)

// CheckCopy refuses all but the start of a self-contained qcow2 file of that virtual size, as QEMU writes for a backup.
func CheckCopy(head []byte, size uint64) error {
	const rounding = 1 << 10
	h, err := parseQCOW2(head)
	switch {
	case err != nil:
		return err
	case h.Version != 3 || h.Length < uint32(binary.Size(h)) || h.Length > 512 || h.Length%8 != 0 || h.clusterSize() < HeadSize || h.Snapshots != 0:
		return errors.New("it is not a qcow2 file as a backup has them")
	case h.Size < size || h.Size-size >= rounding:
		return fmt.Errorf("it holds a disk of %d bytes, and is listed with %d", h.Size, size)
	}
	return nil
}

// Detach changes, in place, the head of an overlay that QEMU has written into that of a file on its own.
func Detach(head []byte) error {
	h := new(qcow2Header)
	if _, err := binary.Decode(head, binary.BigEndian, h); err != nil || h.Version != 3 || int(h.Length) > len(head) {
		return errors.New("QEMU has not written a qcow2 file of version 3")
	}
	h.BackingOffset, h.BackingLength, h.Autoclear = 0, 0, 0
	clear(head[h.Length:])
	_, err := binary.Encode(head, binary.BigEndian, h)
	return err
}

// Rebase changes, in place, a head that has passed CheckCopy into that of an overlay on another file.
func Rebase(head []byte, backing, format string) error {
	h, err := parseQCOW2(head)
	if err != nil {
		return err
	}
	if len(backing) > longestBackingName {
		return fmt.Errorf("the path %s is too long for a qcow2 file to name", backing)
	}
	extensions := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, extensionBackingFormat), uint32(len(format)))
	extensions = append(append(extensions, format...), make([]byte, -len(format)&7+8)...) // padding, and the end of the list
	h.BackingOffset, h.BackingLength, h.Autoclear = uint64(h.Length)+uint64(len(extensions)), uint32(len(backing)), 0
	clear(head[h.Length:])
	copy(head[h.Length:], append(extensions, backing...))
	_, err = binary.Encode(head, binary.BigEndian, h)
	return err
}
