package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/image"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/plaintext"
	"github.com/virtspace/virtspace/spec"
)

const (
	mostWorkspaces = 1000
	largestWindow  = 32 << 20
	largestText    = 1 << 20
	// mostBesideDisks bounds what Verify keeps in memory.
	mostBesideDisks = 1 << 30
)

// largest has the limit of each file beside a workspace's disks. They come in this order.
var (
	smallFiles = []string{portraitFile, definitionFile, seedFile, settingsFile, variablesFile, tpmFile}
	largest    = map[string]int64{portraitFile: largestText, definitionFile: largestText, seedFile: 16 << 20, settingsFile: 4 * largestText, variablesFile: 64 << 20, tpmFile: largestText}
	idPattern  = regexp.MustCompile(`^[0-9a-f]{12}$`)
)

// File is an archive whose start and end make sense. Nothing else in it counts until Verify has passed.
type File struct {
	Index
	Name string
	// Machines are set by Verify.
	Machines []Machine

	content *io.SectionReader
	// members has what Verify has found, in order.
	members []member
	// reader has come to members[at].
	reader *reader
	at     int
}

type member struct {
	name string
	size int64
	sum  [sha256.Size]byte
}

// reader goes through the members once.
type reader struct {
	*tar.Reader
	unpacker *zstd.Decoder
}

func newReader(content io.Reader) (*reader, error) {
	unpacker, err := zstd.NewReader(content, zstd.WithDecoderMaxWindow(largestWindow), zstd.WithDecoderConcurrency(1))
	return &reader{tar.NewReader(unpacker), unpacker}, err
}

// next refuses anything but a plain file: a sparse one could stand for any amount of zeros.
func (r *reader) next() (*tar.Header, error) {
	header, err := r.Next()
	if err == nil && (header.Typeflag != tar.TypeReg || header.PAXRecords["GNU.sparse.size"]+header.PAXRecords["GNU.sparse.realsize"] != "") {
		return nil, fmt.Errorf("its member %.80q is no plain file", header.Name)
	}
	return header, err
}

func (f *File) refuse(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%s cannot be used: %s", f.Name, plaintext.Clip(plaintext.Line(err.Error()), 500))
}

// Open reads only an archive's two ends.
func Open(name string, content io.ReaderAt, size int64) (*File, error) {
	f := &File{Name: name, content: io.NewSectionReader(content, 0, size)}
	if err := f.readIndex(); err != nil {
		return nil, f.refuse(err)
	}
	end := make([]byte, trailerSize)
	if _, err := content.ReadAt(end, max(0, size-int64(trailerSize))); err != nil || !bytes.Equal(end, trailer(f.ID, size-int64(trailerSize))) {
		return nil, f.refuse(errors.New("it is cut short, or has been changed or packed anew: copy it again, as `virtspace backup` wrote it"))
	}
	return f, nil
}

func (f *File) readIndex() error {
	r, err := newReader(io.NewSectionReader(f.content, 0, f.content.Size()))
	if err != nil {
		return err
	}
	defer r.unpacker.Close()
	header, err := r.next()
	if err != nil || header.Name != indexFile || header.Size > largestText {
		return errors.New("it is no backup of virtspace's, or is damaged at its start")
	}
	err = json.NewDecoder(r).Decode(&f.Index)
	switch {
	case f.Version > Version:
		return fmt.Errorf("it has format %d, and this virtspace reads up to %d: upgrade virtspace", f.Version, Version)
	case err != nil || f.Version < 1 || !idPattern.MatchString(f.ID) || len(f.Workspaces) == 0:
		return errors.New("its " + indexFile + " is damaged")
	case len(f.Workspaces) > mostWorkspaces:
		return fmt.Errorf("it lists %d workspaces, and the limit is %d", len(f.Workspaces), mostWorkspaces)
	}
	for i, name := range f.Workspaces {
		if spec.CheckName(name) != nil || slices.Contains(f.Workspaces[:i], name) {
			return fmt.Errorf("it lists a workspace as %.80q, which is no name or is there twice", name)
		}
	}
	return nil
}

// verifier is one reading of a whole archive.
type verifier struct {
	*File
	*reader
	ctx context.Context
	// header is of the member that comes next.
	header *tar.Header
	kept   int64
}

// Verify reads all, and checks it against its checksums. meter is given the bytes of the file as they are read.
func (f *File) Verify(ctx context.Context, meter io.Writer) error {
	r, err := newReader(io.TeeReader(io.NewSectionReader(f.content, 0, f.content.Size()), meter))
	if err != nil {
		return err
	}
	defer r.unpacker.Close()
	f.members, f.Machines = nil, nil
	if err := (&verifier{File: f, reader: r, ctx: ctx}).all(); err != nil {
		f.members, f.Machines = nil, nil
		return f.refuse(err)
	}
	return nil
}

// Size is the length of the archive.
func (f *File) Size() int64 { return f.content.Size() }

func (v *verifier) all() (err error) {
	if v.header, err = v.next(); err != nil {
		return err
	}
	if err := v.take(indexFile, largestText, nil); err != nil {
		return err
	}
	for _, name := range v.Workspaces {
		machine, err := v.machine(name)
		if err != nil {
			return err
		}
		v.Machines = append(v.Machines, machine)
	}
	var want bytes.Buffer
	for _, read := range v.members {
		fmt.Fprintf(&want, "%x  %s\n", read.sum, read.name)
	}
	sums, err := v.takeBytes(sumsFile, int64(2*want.Len()))
	if err != nil {
		return err
	}
	for line := range strings.Lines(want.String()) {
		if !bytes.HasPrefix(sums, []byte(line)) {
			return fmt.Errorf("it is damaged: %s does not match its checksum", strings.Fields(line)[1])
		}
		sums = sums[len(line):]
	}
	if v.header != nil || len(sums) > 0 {
		return errors.New("it has more than its " + indexFile + " lists")
	}
	if extra, err := io.CopyN(io.Discard, v.unpacker, largestText); !errors.Is(err, io.EOF) { // zstd's own checksum is at the end
		return fmt.Errorf("it is damaged %d bytes after its last member: %w", extra, cmp.Or(err, errors.New("more follows")))
	}
	return nil
}

// take reads the member that must come next. look may be nil.
func (v *verifier) take(name string, limit int64, look func(io.Reader) error) (err error) {
	switch {
	case v.header == nil:
		return fmt.Errorf("it lacks %s", name)
	case v.header.Name != name:
		return fmt.Errorf("it has %.80q where %s belongs", v.header.Name, name)
	case v.header.Size > limit:
		return fmt.Errorf("its %s has %d bytes, and the limit is %d", name, v.header.Size, limit)
	}
	sum := sha256.New()
	content := io.TeeReader(interruptible{v.ctx, v.reader}, sum)
	if look != nil {
		if err := look(content); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if _, err = io.Copy(io.Discard, content); err == nil {
		v.members = append(v.members, member{name, v.header.Size, [sha256.Size]byte(sum.Sum(nil))})
		if v.header, err = v.next(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("it is damaged in or after %s: %w", name, err)
	}
	return nil
}

func (v *verifier) takeBytes(name string, limit int64) (content []byte, err error) {
	err = v.take(name, min(limit, mostBesideDisks-v.kept), func(r io.Reader) (err error) {
		content = make([]byte, v.header.Size)
		_, err = io.ReadFull(r, content)
		return err
	})
	v.kept += int64(len(content))
	return content, err
}

func (v *verifier) machine(name string) (m Machine, err error) {
	files := map[string][]byte{}
	for _, file := range smallFiles {
		if required := file == portraitFile || file == definitionFile; required || v.header != nil && v.header.Name == name+"/"+file {
			if files[file], err = v.takeBytes(name+"/"+file, largest[file]); err != nil {
				return m, err
			}
		}
	}
	if m, err = machineOf(files); err == nil && m.Name != name {
		err = errors.New("it describes another")
	}
	if err != nil {
		return m, fmt.Errorf("workspace %s is not described in a way that can be used: %w", name, err)
	}
	for _, disk := range m.Disks {
		// The rest is for qcow2's tables.
		err := v.take(diskPath(name, disk), int64(disk.Size+disk.Size/64+16<<20), func(content io.Reader) error {
			head := make([]byte, image.HeadSize)
			if _, err := io.ReadFull(content, head); err != nil {
				return err
			}
			return image.CheckCopy(head, disk.Size)
		})
		if err != nil {
			return m, err
		}
	}
	return m, nil
}

func machineOf(files map[string][]byte) (Machine, error) {
	m := Machine{Portrait: new(layout.Portrait), Variables: files[variablesFile], TPM: files[tpmFile]}
	if err := json.Unmarshal(files[portraitFile], m.Portrait); err != nil {
		return m, err
	}
	m.Definition, m.Seed = new(libvirtxml.Domain), files[seedFile]
	if files[settingsFile] != nil {
		m.Settings = new(protocol.Settings)
		if json.Unmarshal(files[settingsFile], m.Settings) != nil {
			return m, errors.New("its " + settingsFile + " is not what the agent takes")
		}
	}
	if err := cmp.Or(m.Definition.Unmarshal(string(files[definitionFile])), m.Check()); err != nil {
		return m, err
	}
	for i, text := range m.LeftOut {
		m.LeftOut[i] = plaintext.Clip(plaintext.Line(text), 300)
	}
	m.Image = plaintext.Line(m.Image)
	_, _, err := (&layout.Arrival{Portrait: m.Portrait, As: m.Name}).Into(nil)
	return m, err
}

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(into []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(into)
}

func (f *File) find(machine string, disk layout.PortraitDisk) int {
	return slices.IndexFunc(f.members, func(m member) bool { return m.name == diskPath(machine, disk) })
}

// DiskSize is the length of a disk's file, in an archive that is verified.
func (f *File) DiskSize(machine string, disk layout.PortraitDisk) int64 {
	return f.members[f.find(machine, disk)].size
}

// ReadDisk gives read a disk's file, and fails if that is not what Verify saw. It is quickest in the archive's order.
func (f *File) ReadDisk(machine string, disk layout.PortraitDisk, read func(content io.Reader) error) (err error) {
	at := f.find(machine, disk)
	if f.reader == nil || f.at > at {
		f.Close()
		if f.reader, err = newReader(io.NewSectionReader(f.content, 0, f.content.Size())); err != nil {
			return err
		}
	}
	for ; f.at <= at; f.at++ {
		if _, err := f.reader.next(); err != nil {
			return f.refuse(err)
		}
	}
	sum := sha256.New()
	content := bufio.NewReaderSize(io.TeeReader(f.reader, sum), 256<<10)
	head, err := content.Peek(image.HeadSize)
	if err = cmp.Or(err, image.CheckCopy(head, disk.Size)); err != nil {
		return f.refuse(err)
	}
	if err := read(content); err != nil {
		return err
	}
	if [sha256.Size]byte(sum.Sum(nil)) != f.members[at].sum {
		return f.refuse(errors.New("it has changed while it was read"))
	}
	return nil
}

// Close releases what ReadDisk holds, and leaves the content open.
func (f *File) Close() {
	if f.reader != nil {
		f.reader.unpacker.Close()
	}
	f.reader, f.at = nil, 0
}
