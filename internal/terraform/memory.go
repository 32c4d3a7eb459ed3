package terraform

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
)

// formatVersion is that of the JSON files that an export keeps for the next one.
// Format 1 knew no kept disks and no renaming, and its reader would destroy those.
const formatVersion = 2

const memoryFile = PrivateDir + "/export.json"

// Memory is what an export tells the next one in its folder.
type Memory struct {
	Version int    `json:"version"`
	Project string `json:"project"`
	// Host is a digest of the URI.
	Host string `json:"host"`
	// Socket, Arch, KVM and Pool stand in for the host while it cannot be reached.
	Socket   string                `json:"socket,omitempty"`
	Arch     spec.Arch             `json:"arch"`
	KVM      bool                  `json:"kvm"`
	Pool     layout.Pool           `json:"pool"`
	OwnPool  bool                  `json:"own_pool,omitempty"`
	Machines map[string]Remembered `json:"machines"`
	// DataDisks are the machines', and the kept ones that none of them has. Names are as in Root.
	DataDisks []RememberedDisk `json:"data_disks,omitempty"`
	Names     []string         `json:"names,omitempty"`
}

// Remembered is a machine as it was exported.
type Remembered struct {
	Record RecordText `json:"record"`
	// Disks has the size of each, by volume name.
	Disks map[string]uint64 `json:"disks"`
}

// RememberedDisk is a data disk, under the names that it has now.
type RememberedDisk struct {
	Volume  string           `json:"volume"`
	Pool    layout.Pool      `json:"pool"`
	Machine string           `json:"machine"`
	Name    string           `json:"name"`
	Keep    bool             `json:"keep,omitempty"`
	Origin  layout.OriginKey `json:"origin,omitempty"`
}

// RecordText is a record that is stored as in a domain's metadata, whose format is versioned.
type RecordText layout.Record

// MarshalText implements [encoding.TextMarshaler].
func (r RecordText) MarshalText() ([]byte, error) { return []byte(layout.Record(r).Element()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *RecordText) UnmarshalText(element []byte) error {
	err := xml.Unmarshal(element, (*layout.Record)(r))
	if r.Version > layout.NewestRecordVersion {
		return &layout.NewerRecordError{Object: "workspace " + r.Name, Project: r.Project, Version: r.Version, Readable: layout.NewestRecordVersion}
	}
	return err
}

// File returns the memory as a file of the export.
func (m Memory) File() File {
	m.Version = formatVersion
	return File{Path: memoryFile, Content: encode(m)}
}

// Memory is zero in a folder without an export.
func (f *Folder) Memory() (Memory, error) {
	memory, err := decode[Memory](f.path(memoryFile))
	if memory.Version == 1 { // it tells of data disks only by their sizes
		for _, machine := range slices.Sorted(maps.Keys(memory.Machines)) {
			for _, volume := range slices.Sorted(maps.Keys(memory.Machines[machine].Disks)) {
				if name, _ := layout.ParseVolumeName(volume); name.Disk != "" {
					memory.DataDisks = append(memory.DataDisks, RememberedDisk{Volume: volume, Pool: memory.Pool, Machine: machine, Name: name.Disk})
				}
			}
		}
	}
	return memory, err
}

// HasMemory is false in a fresh clone.
func (f *Folder) HasMemory() bool { return f.Has(memoryFile) }

func encode[T Memory | ledger](value T) []byte {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		panic(err) // these types hold only text and numbers
	}
	return append(content, '\n')
}

func decode[T Memory | ledger](path string) (value T, err error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err != nil {
		return value, err
	}
	var head struct{ Version int }
	if content = plainText(content); json.Unmarshal(content, &head) == nil && head.Version > formatVersion {
		return value, fmt.Errorf("%s has format %d, and this virtspace reads up to %d: upgrade virtspace", path, head.Version, formatVersion)
	}
	if err := json.Unmarshal(content, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w; restore it, or remove it and export again", path, err)
	}
	return value, nil
}
