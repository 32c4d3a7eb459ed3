package ports

import (
	"errors"
	"syscall"
)

// buffer holds the largest datagram.
type buffer [64 << 10]byte

var spareBuffers = make(chan *buffer, 128)

func takeBuffer() *buffer {
	select {
	case spare := <-spareBuffers:
		return spare
	default:
		return new(buffer)
	}
}

func (b *buffer) giveBack() {
	select {
	case spareBuffers <- b:
	default:
	}
}

// receive gives pass the next data from a socket. Unlike io.Copy it holds neither a buffer
// nor a pipe while it waits, which is what most connections do for most of their life.
func receive(socket syscall.RawConn, pass func([]byte) error) error {
	var into *buffer
	var n int
	var readErr error
	err := socket.Read(func(fd uintptr) bool {
		into = takeBuffer()
		for readErr = syscall.EINTR; errors.Is(readErr, syscall.EINTR); {
			n, readErr = syscall.Read(int(fd), into[:])
		}
		if errors.Is(readErr, syscall.EAGAIN) {
			into.giveBack()
			into = nil
		}
		return into != nil
	})
	if err != nil {
		return err
	}
	defer into.giveBack()
	if readErr != nil {
		return readErr
	}
	return pass(into[:n])
}
