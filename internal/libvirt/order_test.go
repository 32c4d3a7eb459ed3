package libvirt

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/digitalocean/go-libvirt/socket"
)

// packets encodes words such as "2data=x": a serial, what the packet is, and its payload.
func packets(words string) (stream []byte) {
	kinds := map[string][2]int{
		"reply": {socket.Reply, socket.StatusOK}, "refusal": {socket.Reply, socket.StatusError}, "event": {socket.Message, socket.StatusOK},
		"data": {socket.Stream, socket.StatusContinue}, "end": {socket.Stream, socket.StatusOK}, "abort": {socket.Stream, socket.StatusError},
	}
	for word := range strings.FieldsSeq(words) {
		name, payload, _ := strings.Cut(word[1:], "=")
		for _, value := range []int{headerBytes + len(payload), 0, 0, 0, kinds[name][0], int(word[0] - '0'), kinds[name][1]} {
			stream = binary.BigEndian.AppendUint32(stream, uint32(value))
		}
		stream = append(stream, payload...)
	}
	return stream
}

type readingConn struct {
	net.Conn
	source io.Reader
}

func (c readingConn) Read(into []byte) (int, error) { return c.source.Read(into) }

func ordered(stream []byte) ([]byte, error) {
	return io.ReadAll(inOrder(readingConn{source: iotest.HalfReader(bytes.NewReader(stream))}))
}

func TestAStreamFollowsItsReplyAndEndsOnce(t *testing.T) {
	for sent, want := range map[string]string{
		"1reply=a 2reply 2data=x 2end 3reply":    "1reply=a 2reply 2data=x 2end 3reply",
		"1data=x 1data=y 1reply 1data=z 1end":    "1reply 1data=x 1data=y 1data=z 1end",
		"1data=x 1data 1reply 1end 2reply":       "1reply 1data=x 1data 2reply",
		"1data=x 0event=e 1reply":                "0event=e 1reply 1data=x",
		"1reply 1abort=why 1data=x 1abort=again": "1reply 1abort=why",
		"1data=x 1refusal=no 2reply 2data=y":     "1refusal=no 2reply 2data=y",
		"1reply 1data 2reply 1end 2data=y":       "1reply 1data 2reply 2data=y",
	} {
		if got, err := ordered(packets(sent)); err != nil || !bytes.Equal(got, packets(want)) {
			t.Errorf("%s: want %s, got %q, %v", sent, want, got, err)
		}
	}
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	if _, err := ordered([]byte("Welcome to the server, where a login script talks\n")); err == nil || !strings.Contains(err.Error(), "Welcome") {
		t.Errorf("got %v", err)
	}
}

func FuzzOrderedPacketsAreWhole(f *testing.F) {
	f.Add(packets("1data=x 1reply 1end 1data=y 2refusal"))
	f.Add(packets("1reply=abc")[:30])
	f.Fuzz(func(t *testing.T, stream []byte) {
		once, _ := ordered(stream)
		for rest := once; len(rest) > 0; rest = rest[field(rest, 0):] {
			if len(rest) < headerBytes || int(field(rest, 0)) > len(rest) {
				t.Fatalf("a packet of %q is cut short", once)
			}
		}
		if len(once) > len(stream) {
			t.Errorf("%q grew to %q", stream, once)
		}
	})
}
