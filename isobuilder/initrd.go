package isobuilder

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/cavaliergopher/cpio"
	"github.com/ulikunitz/xz"
)

const (
	maxUnpackedSize = 16 << 20
	maxMembers      = 10000
	maxSegments     = 256

	gzipMagic      = "\x1f\x8b"
	cpioMagic      = "07070"
	cpioHeaderSize = 110
	cpioTrailer    = "TRAILER!!!\x00"

	compressionXZ   = "xz"
	compressionGzip = "gzip"
	compressionNone = "none"
)

var (
	errTooLarge = fmt.Errorf("it unpacks to more than %d MiB", maxUnpackedSize>>20)
	errBadCPIO  = errors.New("it is not a whole cpio archive in newc format")
)

// initrd is the content of an embed area: as Linux reads it, any number of
// cpio archives, each compressed or not, with zeros between and after them.
type initrd struct {
	members  []member
	archives int
	// compressions has one entry for each segment.
	compressions []string
	// used is where the last segment ends.
	used int
}

type member struct {
	// name has no leading "./" or "/".
	name    string
	regular bool
	content []byte
	// raw is the whole record, header and padding included.
	raw []byte
}

func parseInitrd(area []byte) (*initrd, error) {
	in := new(initrd)
	budget := maxUnpackedSize
	for rest := skipZeros(area); len(rest) > 0; rest = skipZeros(area[in.used:]) {
		if len(in.compressions) == maxSegments {
			return nil, fmt.Errorf("it holds more than %d archives", maxSegments)
		}
		var (
			compression string
			decoder     io.Reader
			length      int
			err         error
		)
		packed := bytes.NewReader(rest)
		switch {
		case bytes.HasPrefix(rest, []byte(cpioMagic)):
			compression = compressionNone
			length, err = in.addArchive(rest)
		case bytes.HasPrefix(rest, []byte(xzMagic)):
			compression = compressionXZ
			decoder, length, err = openXZ(rest)
		case bytes.HasPrefix(rest, []byte(gzipMagic)):
			compression = compressionGzip
			decoder, err = openGzip(packed)
		default:
			err = fmt.Errorf("at byte %d it holds something other than xz, gzip or cpio", len(area)-len(rest))
		}
		if err == nil && decoder != nil {
			err = in.addCompressed(decoder, &budget)
		}
		if err != nil {
			return nil, err
		}
		if compression == compressionGzip {
			length = len(rest) - packed.Len()
		}
		in.compressions = append(in.compressions, compression)
		in.used = len(area) - len(rest) + length
	}
	return in, nil
}

// openGzip reads no byte past the end of one gzip member.
func openGzip(packed *bytes.Reader) (io.Reader, error) {
	decoder, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	decoder.Multistream(false)
	return decoder, nil
}

func (in *initrd) addCompressed(decoder io.Reader, budget *int) error {
	archives, err := io.ReadAll(io.LimitReader(decoder, int64(*budget)+1))
	if err != nil {
		return fmt.Errorf("its compressed data is cut short or damaged (%w)", err)
	}
	if *budget -= len(archives); *budget < 0 {
		return errTooLarge
	}
	for archives = skipZeros(archives); len(archives) > 0; {
		length, err := in.addArchive(archives)
		if err != nil {
			return err
		}
		archives = skipZeros(archives[length:])
	}
	return nil
}

// addArchive reads the archive that data starts with, and returns its length.
func (in *initrd) addArchive(data []byte) (int, error) {
	in.archives++
	for at := 0; len(in.members) <= maxMembers; {
		rest := data[at:]
		source := bytes.NewReader(rest)
		header, err := cpio.NewReader(source).Next()
		start := len(rest) - source.Len()
		if errors.Is(err, io.EOF) && start > cpioHeaderSize && string(rest[cpioHeaderSize:start]) == cpioTrailer {
			return min(at+start+padding(start), len(data)), nil
		}
		if err != nil || header.Size < 0 || header.Size > int64(source.Len()) {
			return 0, errBadCPIO
		}
		end := start + int(header.Size)
		if end+padding(end) > len(rest) {
			return 0, errBadCPIO
		}
		in.members = append(in.members, member{
			name:    strings.TrimPrefix(path.Clean("/"+header.Name), "/"),
			regular: header.Mode&cpio.ModeType == cpio.TypeReg,
			content: rest[start:end],
			raw:     rest[:end+padding(end)],
		})
		at += end + padding(end)
	}
	return 0, fmt.Errorf("it holds more than %d files", maxMembers)
}

// find returns the member that is left at name once all are unpacked, or nil.
func (in *initrd) find(name string) *member {
	for i := len(in.members) - 1; i >= 0; i-- {
		if in.members[i].name == name {
			return &in.members[i]
		}
	}
	return nil
}

// packArchive returns a compressed archive of the kept members, then one more
// file and the parent folders it lacks, which Linux does not make by itself.
func packArchive(compression string, kept []member, name string, content []byte) ([]byte, error) {
	var archive bytes.Buffer
	have := map[string]bool{}
	for _, m := range kept {
		archive.Write(m.raw)
		have[m.name] = true
	}
	writer := cpio.NewWriter(&archive)
	for i, letter := range name {
		if letter == '/' && !have[name[:i]] {
			if err := writer.WriteHeader(&cpio.Header{Name: name[:i], Mode: cpio.TypeDir | 0o755, Links: 2}); err != nil {
				return nil, err
			}
		}
	}
	if err := writer.WriteHeader(&cpio.Header{Name: name, Mode: cpio.TypeReg | 0o644, Links: 1, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if err := writeAndClose(writer, content); err != nil {
		return nil, err
	}

	var (
		packed  bytes.Buffer
		encoder io.WriteCloser
		err     error
	)
	if compression == compressionGzip {
		encoder, err = gzip.NewWriterLevel(&packed, gzip.BestCompression)
	} else {
		// Linux knows no other check, and allocates the whole dictionary.
		encoder, err = xz.WriterConfig{CheckSum: xz.CRC32, DictCap: 1 << 20}.NewWriter(&packed)
	}
	if err == nil {
		err = writeAndClose(encoder, archive.Bytes())
	}
	return packed.Bytes(), err
}

func writeAndClose(w io.WriteCloser, data []byte) error {
	_, err := w.Write(data)
	return errors.Join(err, w.Close())
}

func skipZeros(data []byte) []byte { return bytes.TrimLeft(data, "\x00") }

// padding is what n lacks to be a multiple of four.
func padding(n int) int { return -n & 3 }
