package isobuilder

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
)

const (
	defaultAreaFile = "images/ignition.img"
	// maxAreaSize is 64 times what CoreOS reserves.
	maxAreaSize    = 16 << 20
	maxIgninfoSize = 64 << 10

	// The oldest images end their system area with this, an offset and a length.
	legacyMagic      = "coreiso+"
	legacyHeaderSize = 24
)

// embedArea is the part of an ISO that the boot loader passes on as an initrd.
type embedArea struct {
	// file is empty if only the legacy header names the area.
	file    string
	offset  int64
	content []byte
}

// findArea looks where coreos-installer does, then where it used to. It
// returns nil if the ISO has no embed area.
func (v *volume) findArea() (*embedArea, error) {
	// Without Rock Ridge, the extension is cut to three letters.
	for _, path := range []string{"coreos/igninfo.json", "coreos/igninfo.jso"} {
		info, err := v.find(path)
		if err != nil {
			return nil, err
		}
		if info != nil {
			return v.describedArea(*info)
		}
	}
	file, err := v.find(defaultAreaFile)
	if err != nil {
		return nil, err
	}
	if file != nil {
		return v.areaInFile(defaultAreaFile, *file, 0, file.length)
	}
	header, err := v.read(firstDescriptor-legacyHeaderSize, legacyHeaderSize)
	if err != nil || string(header[:8]) != legacyMagic {
		return nil, err
	}
	return v.readArea("", int64(binary.LittleEndian.Uint64(header[8:])), int64(binary.LittleEndian.Uint64(header[16:])))
}

func (v *volume) describedArea(igninfo record) (*embedArea, error) {
	text, err := v.head(igninfo, maxIgninfoSize)
	if err != nil {
		return nil, err
	}
	var info struct {
		File   string `json:"file"`
		Offset int64  `json:"offset"`
		Length *int64 `json:"length"`
	}
	if err := json.Unmarshal(text, &info); err != nil {
		return nil, fmt.Errorf("the ISO's coreos/igninfo.json is invalid: %w", err)
	}
	file, err := v.find(info.File)
	if err != nil {
		return nil, err
	}
	if file == nil {
		return nil, fmt.Errorf("the ISO's coreos/igninfo.json puts the Ignition embed area in %.100q, which is not on the ISO", info.File)
	}
	length := file.length - info.Offset
	if info.Length != nil {
		length = *info.Length
	}
	return v.areaInFile(info.File, *file, info.Offset, length)
}

func (v *volume) areaInFile(path string, file record, offset, length int64) (*embedArea, error) {
	if offset < 0 || length < 0 || offset > file.length-length {
		return nil, fmt.Errorf("the ISO's coreos/igninfo.json puts the Ignition embed area outside %.100q", path)
	}
	if file.scattered {
		return nil, fmt.Errorf("the ISO's Ignition embed area, %.100q, is not in one piece", path)
	}
	return v.readArea(path, file.offset+offset, length)
}

func (v *volume) readArea(path string, offset, length int64) (*embedArea, error) {
	switch {
	case length > maxAreaSize:
		return nil, fmt.Errorf("the ISO's Ignition embed area has %d bytes, more than the limit of %d MiB", length, maxAreaSize>>20)
	case length == 0:
		return &embedArea{file: path}, nil
	case offset < firstDescriptor+2*sectorSize:
		return nil, errors.New("the ISO's Ignition embed area overlaps its volume descriptors")
	}
	content, err := v.read(offset, length)
	if err != nil {
		return nil, err
	}
	return &embedArea{path, offset, content}, nil
}
