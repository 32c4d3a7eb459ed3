package isobuilder

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"
)

const (
	xzMagic = "\xfd7zXZ\x00"
	// xzFrameSize is that of a stream's header, and of its footer.
	xzFrameSize = 12
)

var errBadXZ = errors.New("its xz stream is cut short or damaged")

// openXZ returns a decoder for the one stream that data starts with, and the
// stream's length. The library can neither stop at the end of a stream that
// other data follows, nor be kept from allocating the 4 GiB dictionary that a
// header may ask for. So this walks the framing (xz-file-format.txt) first, and
// hands over a copy whose dictionaries are no larger than their blocks.
func openXZ(data []byte) (io.Reader, int, error) {
	w := &xzWalker{data: data}
	checkSize := 0
	if check := w.take(xzFrameSize)[7] & 0x0f; check > 0 {
		checkSize = 4 << ((check - 1) / 3)
	}
	type block struct{ start, end, unpacked int }
	var blocks []block
	for start := w.at; ; start = w.at {
		words := int(w.take(1)[0])
		if words == 0 {
			break
		}
		w.skip(4*words + 3)
		end := w.at
		blocks = append(blocks, block{start, end, w.skipChunks()})
		w.skip(padding(w.at) + checkSize)
	}
	if w.varint() != uint64(len(blocks)) {
		return nil, 0, errBadXZ
	}
	for range 2 * len(blocks) {
		w.varint()
	}
	w.skip(padding(w.at) + crc32.Size + xzFrameSize)
	if w.at > len(data) {
		return nil, 0, errBadXZ
	}

	stream := bytes.Clone(data[:w.at])
	for _, b := range blocks {
		if b.unpacked > maxUnpackedSize {
			return nil, 0, errTooLarge
		}
		if err := shrinkDictionary(stream[b.start:b.end], b.unpacked); err != nil {
			return nil, 0, err
		}
	}
	decoder, err := xz.ReaderConfig{DictCap: lzma.MinDictCap, SingleStream: true}.NewReader(bytes.NewReader(stream))
	return decoder, len(stream), err
}

func shrinkDictionary(header []byte, unpacked int) error {
	const hasPackedSize, hasUnpackedSize, moreFilters, lzma2 = 0x40, 0x80, 0x03, 0x21
	fields, sum := header[:len(header)-crc32.Size], header[len(header)-crc32.Size:]
	if crc32.ChecksumIEEE(fields) != binary.LittleEndian.Uint32(sum) {
		return errBadXZ
	}
	w := &xzWalker{data: fields, at: 2}
	for _, flag := range []byte{hasPackedSize, hasUnpackedSize} {
		if fields[1]&flag != 0 {
			w.varint()
		}
	}
	filter := w.take(3)
	if fields[1]&moreFilters != 0 || filter[0] != lzma2 {
		return errors.New("its xz stream uses a filter other than LZMA2")
	}
	filter[2] = min(filter[2], lzma.EncodeDictCap(int64(max(unpacked, lzma.MinDictCap))))
	binary.LittleEndian.PutUint32(sum, crc32.ChecksumIEEE(fields))
	return nil
}

// xzWalker reads zeros past the end of data, which ends every loop over it.
type xzWalker struct {
	data []byte
	at   int
}

func (w *xzWalker) skip(n int) { w.at += n }

func (w *xzWalker) take(n int) []byte {
	if w.skip(n); w.at > len(w.data) {
		return make([]byte, n)
	}
	return w.data[w.at-n : w.at]
}

func (w *xzWalker) varint() uint64 {
	value, n := binary.Uvarint(w.data[min(w.at, len(w.data)):])
	if n <= 0 {
		n = len(w.data) + 1
	}
	w.skip(n)
	return value
}

// skipChunks passes a block's LZMA2 chunks, and returns their unpacked size.
func (w *xzWalker) skipChunks() (unpacked int) {
	const packed, hasProperties = 0x80, 0xc0
	size := func() int { return int(binary.BigEndian.Uint16(w.take(2))) + 1 }
	for {
		control := int(w.take(1)[0])
		if control == 0 {
			return unpacked
		}
		length := size()
		unpacked += length
		if control >= packed {
			unpacked += (control & 0x1f) << 16
			length = size()
		}
		if control >= hasProperties {
			length++
		}
		w.skip(length)
	}
}
