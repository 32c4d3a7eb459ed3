package isobuilder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Ignition merges every file of this folder beneath the user's config, and
// applies them also when there is no such config.
const fragmentPath = "usr/lib/ignition/base.d/50-virtspace.ign"

// Patched reads as an ISO whose embed area has been replaced.
type Patched struct {
	original *io.SectionReader
	area     *embedArea
}

// Discovery adds the agent script to the Ignition embed area of a CoreOS live
// ISO, and keeps every file that is there. It reads only a few folders and the
// area, and never writes to iso, which must stay open while the result is read.
// An ISO that has the script already comes back unchanged.
func Discovery(iso io.ReaderAt, size int64) (*Patched, error) {
	v, err := openVolume(iso, size)
	if err != nil {
		return nil, err
	}
	area, err := v.findArea()
	switch {
	case err != nil:
	case area == nil:
		err = errors.New("the ISO has no Ignition embed area (coreos/igninfo.json or " + defaultAreaFile + "), so it is not a CoreOS live or discovery ISO")
	default:
		area.content, err = withFragment(area.content)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot add the agent: %w; to boot this ISO untouched, set `agent: {enabled: false}`", err)
	}
	return &Patched{io.NewSectionReader(iso, 0, size), area}, nil
}

// Size is that of the original ISO.
func (p *Patched) Size() int64 { return p.original.Size() }

// Area returns the one region in which the result may differ from its input:
// a copy of the input becomes the result once content is written at offset.
func (p *Patched) Area() (offset int64, content []byte) {
	return p.area.offset, bytes.Clone(p.area.content)
}

// ReadAt implements [io.ReaderAt].
func (p *Patched) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := p.original.ReadAt(buffer, offset)
	start := max(offset, p.area.offset)
	end := min(offset+int64(n), p.area.offset+int64(len(p.area.content)))
	if start < end {
		copy(buffer[start-offset:end-offset], p.area.content[start-p.area.offset:])
	}
	return n, err
}

func unreadableArea(err error) error {
	return fmt.Errorf("the ISO's Ignition embed area is unreadable: %w", err)
}

// withFragment returns the new content of an area, at the same length.
func withFragment(area []byte) ([]byte, error) {
	existing, err := parseInitrd(area)
	if err != nil {
		return nil, unreadableArea(err)
	}
	ours := fragment()
	if present := existing.find(fragmentPath); present != nil && bytes.Equal(present.content, ours) {
		return area, nil
	}
	// The ISO's kernel and tools are known to read what is there already.
	compression := compressionXZ
	if n := len(existing.compressions); n > 0 && existing.compressions[n-1] != compressionXZ {
		compression = compressionGzip
	}

	// One archive is best, as cpio and most other tools stop after the first.
	// Several are never joined: each has its own numbering of hard links.
	if existing.archives <= 1 {
		kept := slices.DeleteFunc(existing.members, func(m member) bool { return m.name == fragmentPath })
		joined, err := packArchive(compression, kept, fragmentPath, ours)
		if err != nil {
			return nil, err
		}
		if len(joined) <= len(area) {
			return finishArea(joined, len(area))
		}
	}
	// A second archive may still fit, if the first was packed better than we can.
	appended, err := packArchive(compression, nil, fragmentPath, ours)
	if err != nil {
		return nil, err
	}
	if existing.used+len(appended) > len(area) {
		return nil, fmt.Errorf("the ISO's Ignition embed area is full: %d of its %d bytes are in use, and the agent script needs %d; make the ISO with a smaller config",
			existing.used, len(area), len(appended))
	}
	return finishArea(slices.Concat(area[:existing.used], appended), len(area))
}

// finishArea pads content, unless our addition took it past a limit of our own reader.
func finishArea(content []byte, length int) ([]byte, error) {
	if _, err := parseInitrd(content); err != nil {
		return nil, fmt.Errorf("the ISO's Ignition embed area is full: with the agent script, %w; make the ISO with a smaller config", err)
	}
	return append(content, make([]byte, length-len(content))...), nil
}
