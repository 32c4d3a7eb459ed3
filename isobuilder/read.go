package isobuilder

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	maxDescriptors = 32
	maxFolderSize  = 1 << 20
	maxPathDepth   = 16
)

// volume reads an ISO 9660 file system. The library's reader will not do: it
// hides where a file lies, and trusts the lengths in the image.
type volume struct {
	iso   io.ReaderAt
	size  int64
	label string
	root  record
}

// record is a file or folder.
type record struct {
	// name is the Rock Ridge name if there is one, else plainName.
	name, plainName string
	offset, length  int64
	folder          bool
	// scattered content is not one run of bytes.
	scattered bool
}

func damagedISO(why string) error {
	return fmt.Errorf("the ISO is truncated or damaged: %s; download it again", why)
}

func openVolume(iso io.ReaderAt, size int64) (*volume, error) {
	v := &volume{iso: iso, size: size}
	for i := range int64(maxDescriptors) {
		offset := firstDescriptor + i*sectorSize
		if offset+sectorSize > size {
			break
		}
		descriptor, err := v.read(offset, sectorSize)
		if err != nil {
			return nil, err
		}
		if string(descriptor[1:6]) != "CD001" {
			break
		}
		if descriptor[0] != 1 {
			continue
		}
		if need := int64(binary.LittleEndian.Uint32(descriptor[pvdSectors:])) * sectorSize; need > size {
			return nil, damagedISO(fmt.Sprintf("it has %d of %d bytes", size, need))
		}
		v.label = strings.TrimRight(string(descriptor[pvdLabel:pvdLabel+32]), " \x00")
		if v.root, err = parseRecord(descriptor[pvdRoot : pvdRoot+34]); err != nil {
			return nil, err
		}
		return v, nil
	}
	return nil, errors.New("not an ISO: it has no ISO 9660 volume descriptor")
}

// read trusts its caller to have bounded length.
func (v *volume) read(offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || offset > v.size-length {
		return nil, damagedISO("it points past its own end")
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(v.iso, offset, length), data); err != nil {
		return nil, fmt.Errorf("reading the ISO at byte %d: %w", offset, err)
	}
	return data, nil
}

// head returns at most limit bytes from the start of a file.
func (v *volume) head(file record, limit int64) ([]byte, error) {
	if file.length == 0 {
		return nil, nil // an empty file's offset means nothing
	}
	return v.read(file.offset, min(file.length, limit))
}

func (v *volume) list(folder record) ([]record, error) {
	if folder.length > maxFolderSize {
		return nil, fmt.Errorf("the ISO has a folder listing of more than %d KiB", maxFolderSize>>10)
	}
	listing, err := v.head(folder, maxFolderSize)
	if err != nil {
		return nil, err
	}
	var records []record
	for sector := range slices.Chunk(listing, sectorSize) {
		for len(sector) > 0 && sector[0] != 0 {
			length := int(sector[0])
			if length > len(sector) {
				return nil, damagedISO("a directory record is cut short")
			}
			child, err := parseRecord(sector[:length])
			if err != nil {
				return nil, err
			}
			if child.plainName != "\x00" && child.plainName != "\x01" { // . and ..
				records = append(records, child)
			}
			sector = sector[length:]
		}
	}
	return records, nil
}

// find returns the file at path in any letter case, or nil.
func (v *volume) find(path string) (*record, error) {
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if len(names) == 0 || len(names) > maxPathDepth {
		return nil, nil
	}
	current := v.root
	for depth, name := range names {
		children, err := v.list(current)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(children, func(child record) bool {
			return child.folder == (depth < len(names)-1) && (strings.EqualFold(child.name, name) || strings.EqualFold(child.plainName, name))
		})
		if i < 0 {
			return nil, nil
		}
		current = children[i]
	}
	return &current, nil
}

// parseRecord reads a directory record (ECMA-119, 9.1).
func parseRecord(raw []byte) (record, error) {
	const nameAt, flagFolder, flagMultiExtent = 33, 0x02, 0x80
	if len(raw) <= nameAt || nameAt+int(raw[nameAt-1]) > len(raw) {
		return record{}, damagedISO("a directory record is cut short")
	}
	nameEnd := nameAt + int(raw[nameAt-1])
	name, _, _ := strings.Cut(string(raw[nameAt:nameEnd]), ";")
	r := record{
		plainName: strings.TrimSuffix(name, "."),
		offset:    (int64(binary.LittleEndian.Uint32(raw[2:])) + int64(raw[1])) * sectorSize,
		length:    int64(binary.LittleEndian.Uint32(raw[10:])),
		folder:    raw[25]&flagFolder != 0,
		scattered: raw[25]&flagMultiExtent != 0 || raw[26] != 0,
	}
	// Rock Ridge entries follow: two letters, a length, a version, then data.
	for extra := raw[min(nameEnd+nameEnd%2, len(raw)):]; len(extra) >= 4 && extra[2] >= 4 && int(extra[2]) <= len(extra); extra = extra[extra[2]:] {
		if string(extra[:2]) == "NM" && extra[2] > 5 {
			r.name += string(extra[5:extra[2]])
		}
	}
	if r.name == "" {
		r.name = strings.ToLower(r.plainName) // as Linux shows it
	}
	return r, nil
}
