package archive

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"runtime"

	"github.com/klauspost/compress/zstd"

	"github.com/virtspace/virtspace/internal/layout"
)

// Writer takes each workspace of its index in turn: the Machine, and then its disks in the portrait's order.
type Writer struct {
	index  Index
	out    *counter
	packer *zstd.Encoder
	files  *tar.Writer
	sums   []byte
}

type counter struct {
	io.Writer
	written int64
}

func (c *counter) Write(data []byte) (int, error) {
	n, err := c.Writer.Write(data)
	c.written += int64(n)
	return n, err
}

// NewWriter writes the index.
func NewWriter(out io.Writer, index Index) (w *Writer, err error) {
	index.Version = Version
	w = &Writer{index: index, out: &counter{Writer: out}}
	const window, mostWorkers = 256 << 10, 4 // these two bound its memory
	w.packer, err = zstd.NewWriter(w.out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(window),
		zstd.WithConcurrentBlocks(true), zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), mostWorkers)))
	if err != nil {
		return nil, err
	}
	w.files = tar.NewWriter(w.packer)
	text, err := json.MarshalIndent(index, "", "  ")
	return w, cmp.Or(err, w.addBytes(indexFile, text))
}

func (w *Writer) add(name string, size int64, write func(io.Writer) error) error {
	if err := w.files.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.index.Created}); err != nil {
		return err
	}
	sum := sha256.New()
	if err := write(io.MultiWriter(w.files, sum)); err != nil {
		return err
	}
	w.sums = fmt.Appendf(w.sums, "%x  %s\n", sum.Sum(nil), name)
	return w.files.Flush()
}

func (w *Writer) addBytes(name string, content []byte) error {
	return w.add(name, int64(len(content)), func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	})
}

// AddMachine begins a workspace.
func (w *Writer) AddMachine(m Machine) error {
	portrait, err := json.MarshalIndent(m.Portrait, "", "  ")
	definition, xmlErr := m.Definition.Marshal()
	var settings []byte
	if m.Settings != nil && err == nil {
		settings, err = json.MarshalIndent(m.Settings, "", "  ")
	}
	err = cmp.Or(err, xmlErr)
	for _, file := range []struct {
		name    string
		content []byte
	}{{portraitFile, portrait}, {definitionFile, []byte(definition)}, {seedFile, m.Seed}, {settingsFile, settings}, {variablesFile, m.Variables}, {tpmFile, m.TPM}} {
		if file.content != nil && err == nil {
			err = w.addBytes(m.Name+"/"+file.name, file.content)
		}
	}
	return err
}

// AddDisk takes the size bytes of a qcow2 file from write.
func (w *Writer) AddDisk(machine string, disk layout.PortraitDisk, size int64, write func(io.Writer) error) error {
	return w.add(diskPath(machine, disk), size, write)
}

// Close writes the checksums and the trailer. Without them, an archive is refused.
func (w *Writer) Close() error {
	if err := cmp.Or(w.addBytes(sumsFile, w.sums), w.files.Close(), w.packer.Close()); err != nil {
		return err
	}
	_, err := w.out.Write(trailer(w.index.ID, w.out.written))
	return err
}
