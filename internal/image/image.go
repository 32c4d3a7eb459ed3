// Package image finds, downloads and checks disk images and install ISOs.
//
// Formats are told by content, never by name. Nothing here talks to libvirt:
// an opened [File] is what the caller uploads.
package image

import (
	"context"
	"io"
)

// Format is the format of an image's uncompressed content.
type Format string

// The formats that can be uploaded.
const (
	QCOW2 Format = "qcow2"
	Raw   Format = "raw"
	ISO   Format = "iso"
)

// Kind is what the caller wants to use an image as.
type Kind int

// The uses of an image.
const (
	Disk Kind = iota
	InstallISO
)

// Info describes an image's uncompressed content.
type Info struct {
	Format Format
	// VirtualSize is the size of the disk that a guest sees.
	VirtualSize uint64
	// Size is the length of the content, holes included.
	Size int64
	// SHA256 is the content's digest in lower-case hex.
	SHA256 string
	// Extents cover, in order, everything but long runs of zeros. Such a run
	// may be at the end, and an image of nothing but zeros may have no extent.
	Extents []Extent
}

// Extent is a range of bytes that must be uploaded.
type Extent struct{ Offset, Length int64 }

// Progress is told how far a stage has come, in bytes. The total is 0 when it
// is unknown. A nil Progress is valid.
type Progress func(stage string, done, total int64)

// The stages passed to a [Progress].
const (
	StageWaiting     = "waiting for another download"
	StageDownloading = "downloading"
	StageVerifying   = "verifying"
	StageUnpacking   = "unpacking"
	StageHashing     = "hashing"
)

const bufferSize = 1 << 20

// meter reports the progress of a reader, and stops it when ctx ends.
type meter struct {
	ctx         context.Context
	source      io.Reader
	progress    Progress
	stage       string
	done, total int64
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.source.Read(p)
	m.done += int64(n)
	if n > 0 && m.progress != nil {
		m.progress(m.stage, m.done, m.total)
	}
	return n, err
}
