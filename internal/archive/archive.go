// Package archive writes and reads backups: tar files packed with zstd, laid out as docs/reference/backup.md says. It reaches no host.
package archive

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
)

// Version is that of the layout.
const Version = 1

// The members of an archive. All but the first and the last are in a folder for their workspace.
const (
	indexFile      = "backup.json"
	portraitFile   = "workspace.json"
	definitionFile = "domain.xml"
	seedFile       = "seed"
	settingsFile   = "settings.json"
	variablesFile  = "uefi-variables"
	tpmFile        = "tpm-state"
	sumsFile       = "SHA256SUMS"
	diskExtension  = ".qcow2"
)

// Index says what an archive is.
type Index struct {
	Version int `json:"version"`
	// ID has 12 hex digits.
	ID         string    `json:"id"`
	Created    time.Time `json:"created"`
	Workspaces []string  `json:"workspaces"`
}

// Machine is all of a workspace but its disks.
type Machine struct {
	*layout.Portrait
	// Variables are its UEFI variables, and TPM that chip's state. Either may be nil.
	Variables, TPM []byte
}

func diskPath(machine string, disk layout.PortraitDisk) string {
	return machine + "/" + disk.Label() + diskExtension
}

// The trailer is a frame that zstd skips. It shows at once that the file is whole.
const (
	skippableMagic = 0x184d2a50
	trailerText    = "virtspace-backup %12s %020d\n"
	trailerSize    = 8 + len("virtspace-backup ") + 12 + 1 + 20 + 1
)

func trailer(id string, length int64) []byte {
	frame := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, skippableMagic), uint32(trailerSize-8))
	return fmt.Appendf(frame, trailerText, id, length)
}
