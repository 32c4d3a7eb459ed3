package isobuilder

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/kdomanski/iso9660"
)

const (
	sectorSize = 2048
	// firstDescriptor is where ECMA-119 puts the first volume descriptor.
	firstDescriptor = 16 * sectorSize
	// minImageSize keeps every probe for a superblock, of which the furthest
	// start at 64 KiB, inside the device.
	minImageSize = 128 << 10
)

// Offsets in the primary volume descriptor (ECMA-119, 8.4).
const (
	pvdSystem        = 8
	pvdLabel         = 40
	pvdSectors       = 80
	pvdPathTableSize = 132
	pvdPathTableL    = 140
	pvdPathTableM    = 148
	pvdRoot          = 156
	pvdCreated       = 813
	pvdModified      = 830
	pvdEffective     = 864
)

// writeISO returns an image with the files in its root folder. The names must
// be short and in lower case, or the library changes them.
func writeISO(label string, files map[string][]byte) (_ []byte, err error) {
	writer, err := iso9660.NewWriter()
	if err != nil {
		return nil, fmt.Errorf("building the %s ISO: %w; point TMPDIR at a writable folder", label, err)
	}
	defer func() { err = errors.Join(err, writer.Cleanup()) }()
	size := minImageSize
	for name, content := range files {
		if err := writer.AddFile(bytes.NewReader(content), name); err != nil {
			return nil, fmt.Errorf("building the %s ISO: %w", label, err)
		}
		size += len(content)
	}
	image := bytes.NewBuffer(make([]byte, 0, size))
	if err := writer.WriteTo(image, label); err != nil {
		return nil, fmt.Errorf("building the %s ISO: %w", label, err)
	}
	return finish(image.Bytes()), nil
}

// finish removes the time and the operating system that the library stamps,
// and adds the path tables that it leaves out and strict readers want.
func finish(image []byte) []byte {
	tables := uint32(len(image) / sectorSize)
	image = append(image, make([]byte, max(2*sectorSize, minImageSize-len(image)))...)
	pvd := image[firstDescriptor:]
	copy(pvd[pvdSystem:], fmt.Sprintf("%-32s", "LINUX"))
	for _, offset := range []int{pvdCreated, pvdModified, pvdEffective} {
		copy(pvd[offset:], "2000010100000000\x00")
	}

	const tableSize = 10 // one record, for the root
	root := binary.LittleEndian.Uint32(pvd[pvdRoot+2:])
	for i, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		sector := tables + uint32(i)
		table := image[sector*sectorSize:]
		table[0] = 1
		order.PutUint32(table[2:], root)
		order.PutUint16(table[6:], 1)
		order.PutUint32(pvd[[]int{pvdPathTableL, pvdPathTableM}[i]:], sector)
		order.PutUint32(pvd[pvdPathTableSize+4*i:], tableSize)
		order.PutUint32(pvd[pvdSectors+4*i:], uint32(len(image)/sectorSize))
	}
	return image
}
