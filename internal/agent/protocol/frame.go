package protocol

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// MaxFrame is the longest frame that a reader accepts. QEMU drops what a
// console writes faster than the host reads, so senders stay far below it.
const MaxFrame = 64 << 10

const (
	frameMagic  = "virtspace "
	frameHeader = frameMagic + "%08x " // CRC-32 of the JSON that follows
)

// Message is what a frame carries.
type Message interface{ Request | Response }

// WriteFrame sends a message as one line. The leading newline ends whatever a
// killed sender left half written.
func WriteFrame[M Message](w io.Writer, message M) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	frame := fmt.Appendf(nil, "\n"+frameHeader+"%s\n", crc32.ChecksumIEEE(body), body)
	if len(frame) > MaxFrame {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", len(frame), MaxFrame)
	}
	_, err = w.Write(frame)
	return err
}

// FrameReader reads messages, and passes over everything else.
type FrameReader[M Message] struct{ lines *bufio.Reader }

// NewFrameReader reads from r, holding at most MaxFrame bytes of it.
func NewFrameReader[M Message](r io.Reader) *FrameReader[M] {
	return &FrameReader[M]{bufio.NewReaderSize(r, MaxFrame)}
}

// Next returns the next intact message. It fails only when the stream does.
func (r *FrameReader[M]) Next() (M, error) {
	for {
		var message M
		line, err := r.lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil {
			return message, err
		}
		if body, ok := frameBody(line); ok && json.Unmarshal(body, &message) == nil {
			return message, nil
		}
	}
}

func frameBody(line []byte) ([]byte, bool) {
	const headerLength = len(frameMagic) + len("00000000 ")
	line = bytes.TrimRight(line, "\r\n")
	if len(line) < headerLength {
		return nil, false
	}
	body := line[headerLength:]
	return body, bytes.HasPrefix(line, fmt.Appendf(nil, frameHeader, crc32.ChecksumIEEE(body)))
}
